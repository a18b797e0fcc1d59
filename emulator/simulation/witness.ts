import type { Report } from "../../shared/core/controller/report.ts";
import { LABELS, OBJECTS } from "../../shared/core/deployment.ts";
import { expandHostlist } from "../../shared/core/hostlist.ts";
import type { NodeState } from "../../shared/core/slurm-state.ts";
import { counterOf, type Stamp } from "../../shared/core/stamp.ts";
import type { Vm } from "../compute/vm.ts";
import type { VirtualCluster } from "../virtual/cluster.ts";
import type { IoCall } from "../virtual/process.ts";

/** Spelt out here, so that a fault in the product's own rule cannot hide itself. */
export const OUR_NAME = /^sim-(?!own-)[a-z-]+-\d+$/;

export interface VmStory {
  /** When the word that it was made for was given on the controller. */
  wantedAtMs: number;
  runningAtMs?: number;
  /** A fault stopped it, or keeps it from being of use. */
  isHarmed: boolean;
  /** When a report that showed its node up on it was stored, and when Slurm was read for that report. */
  seenUp?: { storedAtMs: number; readAtMs: number };
  hasRunJob: boolean;
  /** It was made for a job of several nodes, which may have to give it back. */
  isForGroup: boolean;
}

export interface PersonsMark {
  reason: string;
  atMs: number;
  /** A stored report has shown it, since the spool was last lost. */
  isReported: boolean;
}

/** What really happened, as the harness saw it. The invariants judge by this, never by the product's records. */
export class Witness {
  readonly stories = new Map<Vm, VmStory>();
  /** By node: when its last life ended, by the call of a hook, that hook's entry in the spool, or lost state. */
  readonly endedAtMs = new Map<string, number>();
  readonly marks = new Map<string, PersonsMark>();
  readonly everMarked = new Set<string>();
  readonly heldSinceMs = new Map<string, number>();
  readonly recordsLostAtMs: number[] = [];
  /** By node: when Slurm last called the resume hook for it. */
  readonly resumedAtMs = new Map<string, number>();
  wasClockStepped = false;
  wasSpoolLost = false;
  reportedAtMs = -Infinity;
  /** When the agent last read each node. */
  readonly #readAtMs = new Map<string, number>();
  readonly #cluster: VirtualCluster;
  readonly #appendedAtMs = new Map<number, number>();
  readonly #stampedAtMs = new Map<Stamp, number>();
  #counter = 0;
  #lastFullRead: { atMs: number; serving: Map<string, Vm> } = { atMs: 0, serving: new Map() };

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
  }

  noteSpoolLost(): void {
    this.wasSpoolLost = true;
    this.#counter = 0;
    for (const mark of this.marks.values()) mark.isReported = false;
  }

  wasReadSince(name: string, atMs: number): boolean {
    return (this.#readAtMs.get(name) ?? -Infinity) > atMs;
  }

  #beginStory(vm: Vm): VmStory {
    const { slurm } = this.#cluster;
    const generation = vm.labels[LABELS.generation];
    const job = slurm.job(slurm.node(vm.name)?.job ?? -1);
    const story = {
      wantedAtMs: generation === undefined ? this.nowMs : (this.#stampedAtMs.get(Number(generation)) ?? -Infinity),
      isHarmed: false,
      hasRunJob: false,
      isForGroup: (job?.nodes.length ?? 2) > 1,
    };
    this.stories.set(vm, story);
    return story;
  }

  #observe({ name, args, process }: IoCall): void {
    const [first, second] = args;
    if (name === "spool.append") {
      this.#appendedAtMs.set(++this.#counter, this.nowMs);
      const entry = JSON.parse(String(first)) as { kind: string; nodes: string };
      if (entry.kind === "suspend") this.noteEnd(expandHostlist(entry.nodes));
    } else if (name === "slurm.readNodes") {
      const names = Array.isArray(first) ? (first as string[]) : [];
      for (const node of names) this.#readAtMs.set(node, this.nowMs);
      if (first === undefined) this.#lastFullRead = { atMs: this.nowMs, serving: new Map(this.#cluster.serving) };
    } else if (name === "bus.publish" && (process.kind === "hook" || process.kind === "agent")) {
      this.#date((JSON.parse(String(second)) as { stamp: Stamp }).stamp);
    } else if (name === "blobs.write" && first === OBJECTS.report) this.#readReport(String(second));
  }

  #date(stamp: Stamp): void {
    if (!this.#stampedAtMs.has(stamp))
      this.#stampedAtMs.set(stamp, this.#appendedAtMs.get(counterOf(stamp)) ?? -Infinity);
  }

  #readReport(text: string): void {
    const report = JSON.parse(text) as Report;
    const { atMs: readAtMs, serving } = this.#lastFullRead;
    this.reportedAtMs = this.nowMs;
    this.#date(report.stamp);
    for (const { nodes, state, life } of report.groups) {
      if (life.call) this.#date(life.call.stamp);
      if (life.endedAt > 0) this.#date(life.endedAt);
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

export function isUp({ base, flags }: NodeState): boolean {
  return base !== "DOWN" && !flags.some((flag) => flag.startsWith("POWER") || flag === "INVALID_REG");
}

export function isLive({ status }: Vm): boolean {
  return status === "PROVISIONING" || status === "STAGING" || status === "RUNNING" || status === "REPAIRING";
}
