import { isPersons } from "../../../core/controller/reason-memory.ts";
import { jobsByNode } from "../../../core/controller/report.ts";
import { reasonToKeep } from "../../../core/controller/state-changes.ts";
import { compressHostlist } from "../../../core/slurm/hostlist.ts";
import { isDown, type SlurmJob } from "../../../core/slurm/node-state.ts";
import { jobsLeftBy } from "../../../core/slurm/reasons.ts";
import { commentOnJobs, holdJobs } from "../job-changes.ts";
import type { JobWatch } from "../job-watch.ts";
import type { AgentPorts } from "../ports.ts";
import type { Requeues } from "../requeues.ts";
import { type CommandedNodes, type CommandOf, partsByReason, type Target } from "./nodes.ts";

type Fail = CommandOf<"fail">;
type JobsByNode = Map<string, SlurmJob[]>;

/** The jobs on the node, and those that its VM's shutdown has put off it. */
function jobsOf({ name, state }: Target, byNode: JobsByNode): number[] {
  return [...(byNode.get(name) ?? []).map(({ id }) => id), ...jobsLeftBy(state)];
}

/** Tells jobs what has become of their nodes, and fails those nodes. */
export class Failures {
  readonly #ports: AgentPorts;
  readonly #nodes: CommandedNodes;
  readonly #requeues: Requeues;
  readonly #jobs: JobWatch;

  constructor(ports: AgentPorts, nodes: CommandedNodes, requeues: Requeues, jobs: JobWatch) {
    this.#ports = ports;
    this.#nodes = nodes;
    this.#requeues = requeues;
    this.#jobs = jobs;
  }

  async explain(commands: CommandOf<"explain">[]): Promise<void> {
    const jobs = await this.#jobsUnder(await this.#nodes.fitting(commands));
    await commentOnJobs(this.#ports, new Map(jobs.map(({ id, command }) => [id, command.reason])));
  }

  async fail(commands: Fail[]): Promise<void> {
    const targets = await this.#nodes.fitting(commands);
    if (targets.length === 0) return;
    // The jobs are told first, because srun and jobs that cannot requeue end when their nodes fail.
    const jobs = await this.#jobsUnder(targets);
    const toHold = jobs.filter(({ id, command }) => id === command.holdJob);
    // A job that loses several nodes is told the first cause, or else why it is held.
    const texts = new Map([...jobs.toReversed(), ...toHold].map(({ id, command }) => [id, command.reason]));
    const held = new Set(toHold.map(({ id }) => id));
    await commentOnJobs(this.#ports, texts);
    await holdJobs(this.#ports, [...held]);
    for (const id of texts.keys()) this.#requeues.expect(id, held.has(id));

    const failed = new Map<string, Fail>();
    try {
      for (const part of partsByReason([...new Set(targets.map(({ command }) => command))]))
        await this.#setDown(part, failed);
    } finally {
      // No command fits a node that is DOWN, so a second try of the batch would leave these powered up.
      await this.#powerDown(failed);
    }
  }

  async #powerDown(failed: Map<string, Fail>): Promise<void> {
    // A power-down would clear a person's DRAIN, so the nodes are read once more before it.
    const nodes = [...(await this.#nodes.read([...failed.keys()]))];
    const untouched = nodes.filter(([, node]) => isDown(node.state) && !isPersons(node));
    await this.#nodes.set(
      untouched.map(([name]) => ({ name, change: { state: "power_down_force" }, call: failed.get(name)?.call })),
      "Powered down failed nodes",
    );
  }

  /**
   * Slurm is read again: telling many jobs takes time, in which a job may have started or a person drained a node. The
   * nodes that it may have set DOWN are added to `failed`, also if it throws.
   */
  async #setDown(commands: Fail[], failed: Map<string, Fail>): Promise<void> {
    const byNode = jobsByNode(await this.#ports.slurm.readJobs());
    const isBusy = (name: string): boolean => byNode.get(name)?.some(({ state }) => state === "RUNNING") ?? false;
    const fitting = await this.#nodes.fitting(commands);
    const targets = fitting.filter(({ name, command }) => !(command.sparesBusy && isBusy(name)));
    for (const target of targets) for (const id of jobsOf(target, byNode)) this.#requeues.expect(id, false);
    this.#noteLosses(targets, byNode);
    for (const { name, command } of targets) failed.set(name, command);
    await this.#nodes.set(
      targets.map((target) => ({
        name: target.name,
        change: { state: "down", reason: reasonToKeep(target) ?? target.command.reason },
        call: target.command.call,
      })),
      "Failed nodes",
    );
  }

  /** A job is requeued by the first of its nodes that is failed, so that node's cause is the job's. */
  #noteLosses(targets: Target<Fail>[], byNode: JobsByNode): void {
    const losses = targets.flatMap(({ name, command: { reason } }) =>
      (byNode.get(name) ?? []).flatMap(({ id, state }) => (state === "COMPLETING" ? [] : { id, name, reason })),
    );
    for (const [id, own] of Map.groupBy(losses, (each) => each.id)) {
      const reason = own[0]?.reason ?? "";
      const names = own.flatMap((each) => (each.reason === reason ? each.name : []));
      this.#jobs.noteFailure(id, compressHostlist(names), reason);
    }
  }

  async #jobsUnder<Of extends Fail | CommandOf<"explain">>(
    targets: Target<Of>[],
  ): Promise<{ id: number; command: Of }[]> {
    if (targets.length === 0) return [];
    const byNode = jobsByNode(await this.#ports.slurm.readJobs());
    return targets.flatMap((target) => jobsOf(target, byNode).map((id) => ({ id, command: target.command })));
  }
}
