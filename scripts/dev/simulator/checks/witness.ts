import type { Report } from "../../../../shared/core/controller/report.ts";
import { LABELS, OBJECTS } from "../../../../shared/core/deployment/resources.ts";
import { expandHostlist } from "../../../../shared/core/slurm/hostlist.ts";
import { isOut, type NodeState } from "../../../../shared/core/slurm/node-state.ts";
import { counterOf, type Stamp } from "../../../../shared/core/formats/stamp.ts";
import type { Vm } from "../../../../emulator/compute/vm.ts";
import type { User } from "../../../../emulator/slurm/model.ts";
import type { VirtualCluster } from "../virtual/cluster.ts";
import type { IoCall } from "../virtual/process.ts";

/**
 * The names of the cluster's own VMs. The rule is repeated here and not imported, so that a fault in the product's own
 * is noticed.
 */
export const OUR_NAME = /^sim-(?!own-)[a-z-]+-\d+$/;

export interface VmStory {
  /** When the hook call or report that the VM was made for got its stamp on the controller. */
  wantedAtMs: number;
  runningAtMs?: number;
  /** When its node was first suspended or rebooted after the VM was made. */
  outlivedAtMs?: number;
  /** A fault stopped it, or keeps it from being of use. */
  isHarmed: boolean;
  /** When a report that showed its node up on it was stored, and when Slurm was read for that report. */
  seenUp?: { storedAtMs: number; readAtMs: number };
  hasRunJob: boolean;
  /** It was made for a job of several nodes, so it may be deleted again if the job cannot get the others. */
  isForGroup: boolean;
}

export interface PersonsMark {
  reason: string;
  /** Set if only the Reason's user shows it to be a person's. */
  user?: User;
  isDrain?: boolean;
  atMs: number;
  /** A stored report has shown it, since the spool was last lost. */
  isReported: boolean;
}

/** What really happened, as the simulator saw it. The checks go by this, never by what the product has stored. */
export class Witness {
  readonly stories = new Map<Vm, VmStory>();
  /**
   * By node: when it was last suspended or rebooted, or Slurm lost its state. Both the hook's call and its spool entry
   * count.
   */
  readonly endedAtMs = new Map<string, number>();
  readonly marks = new Map<string, PersonsMark>();
  /** By node: when a person last took it out, until a report shows it in service and rid of any Reason. */
  readonly takenOutAtMs = new Map<string, number>();
  readonly heldSinceMs = new Map<string, number>();
  readonly recordsLostAtMs: number[] = [];
  /** By node: when Slurm last called the resume hook for it. */
  readonly resumedAtMs = new Map<string, number>();
  /** The VMs whose reported jobs were running when Slurm lost its state, until a person gives those up. */
  readonly forgotten = new Set<Vm>();
  /** The nodes that a person has powered up while they ran a job. */
  readonly poweredUpBusy = new Set<string>();
  /** By node: when Slurm was last read for a report that showed it idle and powered down, after its life had ended. */
  readonly reportedOffAtMs = new Map<string, number>();
  readonly stateLostAtMs: number[] = [];
  wasClockStepped = false;
  wasSpoolLost = false;
  /** The ledger is all that is left of the hook calls that were pruned while no report could be written. */
  wasLedgerLost = false;
  reportedAtMs = -Infinity;
  /** When the agent last read each node. */
  readonly #readAtMs = new Map<string, number>();
  readonly #cluster: VirtualCluster;
  readonly #appendedAtMs = new Map<number, number>();
  readonly #stampedAtMs = new Map<Stamp, number>();
  #counter = 0;
  /** A report has read the jobs, and reads the nodes next. A change of the configuration reads all nodes too. */
  #isReporting = false;
  #reportsRead: { atMs: number; serving: Map<string, Vm> } = { atMs: 0, serving: new Map() };

  constructor(cluster: VirtualCluster) {
    this.#cluster = cluster;
    cluster.around.observers.push((call) => this.#observe(call));
    cluster.endListeners.push((nodes) => this.noteEnd(nodes));
    cluster.resumeListeners.push((nodes) => nodes.forEach((name) => this.resumedAtMs.set(name, this.nowMs)));
    cluster.onVmChange(({ vm, from, to, cause }) => {
      const story = from === undefined ? this.#beginStory(vm) : this.stories.get(vm);
      if (story && to === "RUNNING") story.runningAtMs ??= this.nowMs;
      if (story && cause !== "create" && cause !== "added" && cause !== "delete") story.isHarmed = true;
    });
    cluster.jobListeners.push(({ kind, nodes }) => {
      for (const name of kind === "start" ? nodes : []) {
        const story = this.storyOf(cluster.serving.get(name));
        if (story) story.hasRunJob = true;
      }
    });
  }

  get nowMs(): number {
    return this.#cluster.timeline.nowMs();
  }

  storyOf(vm: Vm | undefined): VmStory | undefined {
    return vm && this.stories.get(vm);
  }

  noteEnd(nodes: string[]): void {
    for (const name of nodes) this.endedAtMs.set(name, this.nowMs);
    for (const [{ name }, story] of this.stories) if (nodes.includes(name)) story.outlivedAtMs ??= this.nowMs;
  }

  noteSpoolLost(): void {
    this.wasSpoolLost = true;
    this.#counter = 0;
    this.noteLedgerLost();
  }

  noteLedgerLost(): void {
    this.wasLedgerLost = true;
    for (const mark of this.marks.values()) mark.isReported = false;
  }

  wasReadSince(name: string, atMs: number): boolean {
    return (this.#readAtMs.get(name) ?? -Infinity) > atMs;
  }

  #beginStory(vm: Vm): VmStory {
    const { slurm } = this.#cluster;
    const generation = vm.labels[LABELS.generation];
    const sizes = slurm.node(vm.name)?.jobs.map((id) => slurm.job(id)?.nodes.length ?? 0) ?? [];
    const story = {
      wantedAtMs: generation === undefined ? this.nowMs : (this.#stampedAtMs.get(Number(generation)) ?? -Infinity),
      isHarmed: false,
      hasRunJob: false,
      isForGroup: sizes.length === 0 || sizes.some((size) => size > 1),
    };
    this.stories.set(vm, story);
    return story;
  }

  /** The last read may be a later one than a report was made from, so only nodes that it too shows as up count. */
  #servingUpNodes(): Map<string, Vm> {
    const { slurm, serving } = this.#cluster;
    return new Map(
      [...serving].filter(([name]) => {
        const node = slurm.node(name);
        return node !== undefined && isUp(node);
      }),
    );
  }

  #observe({ name, args, process }: IoCall): void {
    const [first, second] = args;
    if (name === "spool.append") {
      this.#appendedAtMs.set(++this.#counter, this.nowMs);
      const entry = JSON.parse(String(first)) as { kind: string; nodes: string; isReboot: boolean };
      if (entry.kind === "suspend" || entry.isReboot) this.noteEnd(expandHostlist(entry.nodes));
    } else if (name === "slurm.readNodes") {
      const names = Array.isArray(first) ? (first as string[]) : [];
      for (const node of names) this.#readAtMs.set(node, this.nowMs);
      if (first !== undefined || !this.#isReporting) return;
      this.#isReporting = false;
      this.#reportsRead = { atMs: this.nowMs, serving: this.#servingUpNodes() };
    } else if (name === "slurm.readJobs" && first === "all") {
      this.#isReporting = true;
    } else if (name === "bus.publish" && (process.kind === "hook" || process.kind === "agent")) {
      this.#date((JSON.parse(String(second)) as { stamp: Stamp }).stamp);
    } else if (name === "blobs.write" && first === OBJECTS.report) this.#readReport(String(second));
  }

  #date(stamp: Stamp): void {
    if (!this.#stampedAtMs.has(stamp))
      this.#stampedAtMs.set(stamp, this.#appendedAtMs.get(counterOf(stamp)) ?? -Infinity);
  }

  /** A resume hook that starts after its node's life has ended still gets a VM, which the next report does not want. */
  #noteReportedOff(nodes: string, readAtMs: number): void {
    for (const name of expandHostlist(nodes)) {
      const hasEnded = (this.endedAtMs.get(name) ?? -Infinity) > (this.resumedAtMs.get(name) ?? Infinity);
      if (hasEnded) this.reportedOffAtMs.set(name, readAtMs);
    }
  }

  #readReport(text: string): void {
    const report = JSON.parse(text) as Report;
    const { atMs: readAtMs, serving } = this.#reportsRead;
    this.reportedAtMs = this.nowMs;
    this.#date(report.stamp);
    for (const { nodes, state, life } of report.groups) {
      if (life.call) this.#date(life.call.stamp);
      if (life.endedAt > 0) this.#date(life.endedAt);
      if (this.takenOutAtMs.size > 0 && state.reason === undefined && !isOut(state)) {
        for (const name of expandHostlist(nodes))
          if ((this.takenOutAtMs.get(name) ?? Infinity) < readAtMs) this.takenOutAtMs.delete(name);
      }
      if (state.base === "IDLE" && state.flags.includes("POWERED_DOWN")) this.#noteReportedOff(nodes, readAtMs);
      if (state.reason === undefined && !isUp(state)) continue;
      for (const name of expandHostlist(nodes)) {
        const mark = this.marks.get(name);
        if (mark && mark.reason === state.reason && mark.atMs < readAtMs) mark.isReported = true;
        const story = isUp(state) ? this.storyOf(serving.get(name)) : undefined;
        const isNews = story?.seenUp === undefined || story.seenUp.readAtMs < (this.endedAtMs.get(name) ?? 0);
        if (story && isNews) story.seenUp = { storedAtMs: this.nowMs, readAtMs };
      }
    }
  }
}

/** Slurm leaves POWER_UP on a node that registers just after a repeated power_up. By itself, that flag does nothing. */
export function isUp({ base, flags }: NodeState): boolean {
  const telling = flags.filter((flag) => flag !== "POWER_UP");
  return base !== "DOWN" && !telling.some((flag) => flag.startsWith("POWER") || flag === "INVALID_REG");
}

export function isLive({ status }: Vm): boolean {
  return status === "PROVISIONING" || status === "STAGING" || status === "RUNNING" || status === "REPAIRING";
}
