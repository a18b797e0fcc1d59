import type { Reservation } from "../../shared/core/controller/reservations.ts";
import type { Timeline } from "../timeline.ts";
import { ModelController } from "./model-controller.ts";
import type { JobView } from "./model-job.ts";
import type { NodeView, Slurmd } from "./model-node.ts";
import { ModelPort } from "./model-port.ts";
import { readConfiguration, reviewNodes } from "./model-reconfigure.ts";
import type { ClusterSpec, JobSpec, Release, SlurmModelOptions, User } from "./model-settings.ts";
import type { NodeUpdate } from "./model-updates.ts";

export type { JobView } from "./model-job.ts";
export type { NodeView } from "./model-node.ts";
export type * from "./model-settings.ts";
export type { NodeUpdate } from "./model-updates.ts";

/** A node's daemons set these Reasons as an administrator would, so they replace any Reason. slurmctld's own do not. */
const NODES_OWN_REASONS = new Set(["Kill task failed", "SlurmdSpoolDir is full"]);

/**
 * A slurmctld in memory, with cloud nodes, ReturnToService=0 and no `idle_on_node_suspend`. Beside the Slurm port it
 * offers what people and machines do to Slurm. A person's commands throw while the controller is stopped.
 */
export class SlurmModel extends ModelPort {
  #undoClear: (() => void)[] = [];

  constructor(timeline: Timeline, options: SlurmModelOptions) {
    super(new ModelController(timeline, options));
  }

  /** Returns the job's id. Throws if the partition could never hold it. */
  submit(spec: JobSpec): number {
    return this.submitArray(spec, 1)[0] ?? NaN;
  }

  /** `sbatch --array`. Returns the tasks' own ids: to the port each is a job like any other. */
  submitArray(spec: JobSpec, count: number): number[] {
    this.requireRunning();
    const ids = this.controller.queue.submit(spec, count);
    this.controller.settle();
    return ids;
  }

  cancel(id: number): void {
    this.changeJob(id, (job) => this.controller.queue.cancel(job));
  }

  /** `scancel` of a whole array. */
  cancelArray(ids: number[]): void {
    this.requireRunning();
    const { queue } = this.controller;
    for (const job of ids.flatMap((id) => queue.live.get(id) ?? [])) queue.cancel(job);
    this.controller.settle();
  }

  /** `scontrol hold`, by the job's user or by an administrator. */
  hold(id: number, by: "user" | "administrator" = "user"): void {
    this.changeJob(id, (job) => this.controller.queue.holds.hold(job, by === "user" ? "user" : "other"));
  }

  release(id: number): void {
    this.changeJob(id, (job) => this.controller.queue.holds.release(job));
  }

  setComment(id: number, text: string): void {
    this.changeJob(id, (job) => this.controller.queue.holds.comment(job, text));
  }

  /**
   * An administrator's `scontrol`. By default it runs as SlurmUser, so the Reason's user does not show that it was a
   * person. Returns the refused nodes.
   */
  administer(names: string[], update: NodeUpdate, user: User = "slurm"): string[] {
    return this.updateNodes(names, update, { by: "person", user });
  }

  /** An administrator's reservation, under a name that could be ours. */
  reserveAsPerson(reservation: Reservation): void {
    this.controller.cluster.reservations.set(reservation, true);
  }

  /** slurmburst's own reservations. Works while the controller is stopped. */
  reservations(): Reservation[] {
    return this.controller.cluster.reservations.ours();
  }

  /** Nothing happens if one is running already, or if Slurm has no such node: a real one exits then. */
  startSlurmd(name: string, slurmd: Partial<Slurmd> = {}): void {
    const { cluster } = this.controller;
    const node = cluster.nodes.get(name);
    if (!node || node.slurmd) return;
    this.controller.changeNode(node, () => {
      node.slurmd = { ...slurmd, bootedAtMs: slurmd.bootedAtMs ?? cluster.nowMs() };
      node.owesRegistration = true;
    });
  }

  /** As when a VM vanishes: the controller is not told. */
  stopSlurmd(name: string): void {
    const { cluster } = this.controller;
    const node = cluster.nodes.get(name);
    if (!node) return;
    this.controller.changeNode(node, () => {
      if (node.answers) node.contactAtMs = cluster.nowMs();
      node.slurmd = undefined;
      node.owesRegistration = false;
    });
  }

  /** From now on this script, or none, fails under the node's present `slurmd`. Slurm drains the node when it does. */
  failScript(name: string, script: Slurmd["failing"]): void {
    const slurmd = this.controller.cluster.nodes.get(name)?.slurmd;
    if (slurmd) slurmd.failing = script;
  }

  /** One of Slurm's own drains, as if its cause had just come about. */
  drainAsSlurm(name: string, reason: string): void {
    this.requireRunning();
    const node = this.controller.cluster.nodes.get(name);
    if (node && NODES_OWN_REASONS.has(reason)) this.drainAsNode(name, reason);
    else if (node) this.controller.changeNode(node, () => node.drain(reason));
  }

  /** A drain that a daemon or a script on the node asks for, as root. */
  drainAsNode(name: string, reason: string): void {
    this.updateNodes([name], { state: "drain", reason }, { by: "slurm", user: "root" });
  }

  get traits(): Release {
    return this.controller.cluster.release;
  }

  get isRunning(): boolean {
    return this.controller.isRunning;
  }

  stopController(): void {
    this.controller.isRunning = false;
    this.controller.settle();
  }

  /** `clearState` is `slurmctld -c`. */
  startController({ clearState = false } = {}): void {
    const { cluster, queue } = this.controller;
    if (this.isRunning) return;
    if (clearState) this.#undoClear = [queue.forget(), cluster.forgetNodes()];
    for (const node of cluster.nodes.values()) node.contactAtMs = cluster.nowMs();
    reviewNodes(cluster);
    this.controller.isRunning = true;
    this.controller.settle();
  }

  /** Restarts the controller on the jobs and nodes that it had before the last `clearState`, as from a backup. */
  restoreState(): void {
    this.stopController();
    for (const undo of this.#undoClear.splice(0)) undo();
    this.startController();
  }

  restartController(options: { clearState?: boolean } = {}): void {
    this.stopController();
    this.startController(options);
  }

  /** `scontrol reconfigure`, or the restart that a changed node needs. Nodes that stay keep their state. */
  reconfigure(spec: ClusterSpec = this.controller.cluster.spec): void {
    const { cluster, queue } = this.controller;
    readConfiguration(cluster, queue, spec);
    reviewNodes(cluster);
    this.controller.settle();
  }

  /** This and those below work while the controller is stopped, and change nothing. */
  node(name: string): NodeView | undefined {
    return this.controller.cluster.nodes.get(name)?.view();
  }

  /** Whether a short job that asked for this node would get it, once the node had room. */
  isSchedulable(name: string): boolean {
    const { nodes, reservations } = this.controller.cluster;
    return nodes.get(name)?.canTakeJob === true && !reservations.blocks(name, 1);
  }

  nodes(): NodeView[] {
    return Array.from(this.controller.cluster.nodes.values(), (node) => node.view());
  }

  job(id: number): JobView | undefined {
    return this.controller.queue.all[id - 1]?.view();
  }

  /** Every job ever submitted, oldest first. */
  jobs(): JobView[] {
    return this.controller.queue.all.map((job) => job.view());
  }
}
