import type { HoldableJob } from "../../shared/core/budgets/holds.ts";
import type { JobFacts } from "../../shared/core/controller/job-memory.ts";
import { compressHostlist } from "../../shared/core/slurm/hostlist.ts";
import { ENDED_STATES, type SlurmJob } from "../../shared/core/slurm/node-state.ts";
import type { ModelNode, Slurmd } from "./model-node.ts";
import type { JobEvent, JobSpec } from "./model-settings.ts";

export type RestingState = "PENDING" | "COMPLETED" | "CANCELLED" | "NODE_FAIL";

export interface JobView {
  id: number;
  user: string;
  /** LOST is not one of Slurm's states: `slurmctld -c` forgot the job. */
  state: RestingState | "CONFIGURING" | "RUNNING" | "COMPLETING" | "LOST";
  nodes: string[];
  isHeld: boolean;
  comment: string | undefined;
  history: readonly JobEvent[];
}

export class ModelJob {
  readonly id: number;
  readonly spec: JobSpec;
  readonly history: JobEvent[] = [];
  /** Its own, or the default at its submission. */
  partition: string | undefined;
  state: JobView["state"] = "PENDING";
  /** What follows COMPLETING. */
  nextState: RestingState = "COMPLETED";
  nodes: ModelNode[] = [];
  /** The daemon of each node when the job started. None if the start did not reach the first node. */
  launchedOn: (Slurmd | undefined)[] | undefined;
  /** When the present state can end: a requeue's wait, the run, the clean-up, or an ended job's listing. */
  untilMs = 0;
  hold: HoldableJob["hold"];
  comment: string | undefined;
  #laggardAt = 0;

  constructor(id: number, spec: JobSpec) {
    this.id = id;
    this.spec = spec;
    this.hold = spec.isHeld ? "user" : "none";
    this.comment = spec.comment;
  }

  get isHeld(): boolean {
    return this.hold !== "none";
  }

  get nodeCount(): number {
    return this.spec.nodes?.length ?? this.spec.nodeCount ?? 1;
  }

  /** On each node. `Infinity` is the whole node. */
  get cpus(): number {
    return this.spec.reboots ? Infinity : (this.spec.cpus ?? Infinity);
  }

  get nodeNames(): string[] {
    return this.nodes.map(({ name }) => name);
  }

  get isAllocated(): boolean {
    return this.state === "CONFIGURING" || this.state === "RUNNING";
  }

  /** This runs at each node's boot, so to be quick it first checks a node that was not up the last time. */
  areNodesUp(): boolean {
    if (this.nodes[this.#laggardAt]?.isUp === false) return false;
    this.#laggardAt = this.nodes.findLastIndex((node) => !node.isUp);
    return this.#laggardAt === -1;
  }

  /** A job whose node has died neither finishes nor fails until Slurm notices. */
  get canFinish(): boolean {
    return this.nodes.every((node, index) => node.answers && node.slurmd === this.launchedOn?.[index]);
  }

  holdable(): HoldableJob {
    const { id, state, hold, spec, partition, comment = "" } = this;
    const owner = { account: spec.account?.toLowerCase() ?? "", user: spec.user ?? "user" };
    const partitions = partition === undefined ? [] : [partition];
    return { id: String(id), isPending: state === "PENDING", hold, ...owner, partitions, comment };
  }

  billing(nodes: ReadonlyMap<string, ModelNode>): Pick<SlurmJob, "account" | "partition" | "size" | "ran"> {
    const [before, last] = [this.history.at(-2), this.history.at(-1)];
    const cpus = Math.min(this.cpus, nodes.get(last?.nodes[0] ?? "")?.spec.cpus ?? 1);
    const hasRun = last?.kind === "end" && last.nodes.length > 0 && this.nodes.length === 0;
    const sinceMs = before?.kind === "start" ? before.atMs : Infinity;
    return {
      ...(this.spec.account !== undefined && { account: this.spec.account.toLowerCase() }),
      partition: this.partition,
      size: { cpus },
      ...(hasRun && {
        ran: { nodes: compressHostlist(last.nodes), sinceMs: Math.min(sinceMs, last.atMs - 1000), untilMs: last.atMs },
      }),
    };
  }

  facts(nowMs: number): JobFacts {
    const { id, state, comment, partition, history } = this;
    const end = ENDED_STATES.has(state) ? history.at(-1) : undefined;
    const wait = this.untilMs > nowMs ? "BeginTime" : "Resources";
    const reason = { none: wait, user: "JobHeldUser", other: "JobHeldAdmin" }[this.hold];
    return {
      id,
      state,
      nodes: compressHostlist(end?.nodes ?? this.nodeNames) || undefined,
      comment,
      requeues: history.filter(({ kind }) => kind === "requeue").length || undefined,
      endMs: end?.atMs,
      ...(state === "PENDING"
        ? { reason, partition, required: compressHostlist(this.spec.nodes ?? []) || undefined }
        : { startMs: history.findLast(({ kind }) => kind === "allocate" || kind === "start")?.atMs }),
    };
  }

  view(): JobView {
    const { id, state, isHeld, comment, history } = this;
    return { id, user: this.spec.user ?? "user", state, nodes: this.nodeNames, isHeld, comment, history };
  }
}
