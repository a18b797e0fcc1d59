import type { Reservation } from "../../shared/core/controller/reservations.ts";
import type { Timeline } from "../timeline.ts";
import { ModelController } from "./model-controller.ts";
import type { JobView } from "./model-job.ts";
import type { NodeView, Slurmd } from "./model-node.ts";
import { ModelPort } from "./model-port.ts";
import type { ClusterSpec, JobSpec, SlurmModelOptions } from "./model-settings.ts";
import type { NodeUpdate } from "./model-updates.ts";

export type { JobView } from "./model-job.ts";
export type { NodeView } from "./model-node.ts";
export type * from "./model-settings.ts";
export type { NodeUpdate } from "./model-updates.ts";

/**
 * A slurmctld in memory, with cloud nodes, ReturnToService=0 and no `idle_on_node_suspend`. Beside the Slurm port it
 * offers what people and machines do to Slurm. A person's commands throw while the controller is stopped.
 */
export class SlurmModel extends ModelPort {
  constructor(timeline: Timeline, options: SlurmModelOptions) {
    super(new ModelController(timeline, options));
  }

  /** Returns the job's id. Throws if the partition could never hold it. */
  submit(spec: JobSpec): number {
    this.requireRunning();
    const id = this.controller.queue.submit(spec);
    this.controller.settle();
    return id;
  }

  cancel(id: number): void {
    this.changeJob(id, (job) => this.controller.queue.cancel(job));
  }

  hold(id: number): void {
    this.changeJob(id, (job) => (job.isHeld = true));
  }

  release(id: number): void {
    this.changeJob(id, (job) => (job.isHeld = false));
  }

  /** An administrator's `scontrol`. Returns the refused nodes. */
  administer(names: string[], update: NodeUpdate): string[] {
    return this.updateNodes(names, update, "person");
  }

  /** An administrator's reservation, under a name that could be ours. */
  reserveAsPerson(reservation: Reservation): void {
    this.controller.cluster.reservations.set(reservation, true);
  }

  /** Ours. Works while the controller is stopped. */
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
    if (clearState) {
      queue.forget();
      cluster.forgetNodes();
    }
    for (const node of cluster.nodes.values()) node.contactAtMs = cluster.nowMs();
    this.controller.isRunning = true;
    this.controller.settle();
  }

  restartController(options: { clearState?: boolean } = {}): void {
    this.stopController();
    this.startController(options);
  }

  /** Nodes that stay keep their state. A job on a removed node fails, and no hook is called for that node. */
  reconfigure(spec: ClusterSpec): void {
    const { cluster, queue } = this.controller;
    const kept = new Set(spec.nodes.map(({ name }) => name));
    for (const node of cluster.nodes.values()) {
      if (kept.has(node.name)) continue;
      node.base = "DOWN";
      queue.evict(node, "nodeRemoved", "person");
    }
    cluster.configure(spec);
    this.controller.settle();
  }

  /** This and the three below work while the controller is stopped, and change nothing. */
  node(name: string): NodeView | undefined {
    return this.controller.cluster.nodes.get(name)?.view();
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
