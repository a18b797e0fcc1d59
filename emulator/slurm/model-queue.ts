import type { ModelCluster } from "./model-cluster.ts";
import { ModelHolds } from "./model-holds.ts";
import { ModelJob, type RestingState } from "./model-job.ts";
import type { ModelNode } from "./model-node.ts";
import { rebootForJob } from "./model-reboots.ts";
import type { Cause, JobEvent, JobSpec } from "./model-settings.ts";

/** The nodes that have room for a job like this, the best last. */
interface Search {
  spec: JobSpec;
  partition: string | undefined;
  free: ModelNode[];
}

/** The jobs and their scheduling: in order of submission, and a job that fits passes one that does not. */
export class JobQueue {
  /** Every job ever submitted. Ids count from 1, and go on after `slurmctld -c`. */
  readonly all: ModelJob[] = [];
  /** The jobs that have not ended, by id. */
  readonly live = new Map<number, ModelJob>();
  /** Rises whenever a job takes nodes, stops on them or releases them. */
  nodeChanges = 0;
  readonly holds = new ModelHolds(() => this.#cluster.nowMs());
  readonly #cluster: ModelCluster;
  /** As of the last walk over all jobs. */
  #last = { dueMs: 0, nodeChanges: 0 };

  constructor(cluster: ModelCluster) {
    this.#cluster = cluster;
  }

  submit(spec: JobSpec, tasks: number): number[] {
    return Array.from({ length: tasks }, (_, task) => {
      const job = new ModelJob(this.all.length + 1, spec);
      job.partition = spec.partition ?? Object.keys(this.#cluster.spec.partitions ?? {})[0];
      if (task === 0 && (job.nodeCount < 1 || this.#candidates(job).length < job.nodeCount)) {
        throw new RangeError("Requested node configuration is not available.");
      }
      this.holds.admit(job);
      this.all.push(job);
      this.live.set(job.id, job);
      return job.id;
    });
  }

  on(node: ModelNode): ModelJob[] {
    return [...node.jobs.keys()].flatMap((id) => this.live.get(id) ?? []);
  }

  /**
   * Requeues or fails the jobs on this node. A DOWN node is not waited for, nor this one by a job that was completing.
   */
  evict(node: ModelNode, kind: Cause["kind"], by: Cause["by"] = "slurm"): void {
    for (const job of this.on(node)) {
      if (job.isAllocated) this.#fail(job, { kind, by, node: node.name });
      else if (job.state === "COMPLETING") this.#release(job, (each) => each === node);
      if (job.state === "COMPLETING") this.#release(job, ({ base }) => base === "DOWN");
    }
  }

  /** Ends a job for good, whatever its state. */
  abort(job: ModelJob, cause: Cause): void {
    if (job.state !== "COMPLETING" || job.nextState === "PENDING") this.#stop(job, "NODE_FAIL", cause);
  }

  cancel(job: ModelJob): void {
    if (job.state === "COMPLETING" && job.nextState !== "PENDING") return;
    this.#stop(job, "CANCELLED", { kind: "cancelled", by: "person" });
  }

  /** Returns what brings the jobs back, and forgets those that have come since. */
  forget(): () => void {
    const saved = [...this.live.values()].map((job) => ({
      job,
      state: job.state,
      nodes: job.nodes,
      untilMs: job.untilMs,
    }));
    for (const job of this.live.values()) this.#record(job, "end", { kind: "stateCleared", by: "person" });
    for (const job of this.all) {
      if (this.live.has(job.id)) job.state = "LOST";
      job.nodes = [];
      job.untilMs = 0;
    }
    this.live.clear();
    return () => {
      this.forget();
      for (const { job, ...fields } of saved) this.live.set(job.id, Object.assign(job, fields));
    };
  }

  /** Does all that is due, and returns when something will be due next if nothing else changes. */
  advance(): number {
    const nowMs = this.#cluster.nowMs();
    for (const job of this.live.values()) if (job.state !== "PENDING" && job.untilMs <= nowMs) this.#windDown(job);
    let dueMs = this.live.size > 0 ? this.#cluster.reservations.nextEndMs() : Infinity;
    // The tasks of an array follow each other and want the same nodes, so one search serves them all.
    let search: Search | undefined;
    for (const job of this.live.values()) {
      if (job.state === "PENDING" && !job.isHeld && job.untilMs <= nowMs) {
        if (search?.spec !== job.spec || search.partition !== job.partition) search = this.#search(job);
        this.#allocate(job, search.free);
      }
      if (job.state === "CONFIGURING" && job.areNodesUp()) {
        this.#start(job);
        // A prolog that fails gives the job's nodes back.
        if (!job.isAllocated) search = undefined;
      }
      if (job.untilMs > nowMs) dueMs = Math.min(dueMs, job.untilMs);
    }
    this.#last = { dueMs, nodeChanges: this.nodeChanges };
    return dueMs;
  }

  /** As `advance`, after a change to one node that gave it no room. It walks over the other jobs only if it must. */
  advanceOn(node: ModelNode): number {
    const [nowMs, jobs, last] = [this.#cluster.nowMs(), this.on(node), this.#last];
    const isQuiet = last.dueMs > nowMs && last.nodeChanges === this.nodeChanges;
    if (!isQuiet || jobs.some(({ state, untilMs }) => state !== "CONFIGURING" && untilMs <= nowMs))
      return this.advance();
    for (const job of jobs) {
      if (job.state !== "CONFIGURING" || !job.areNodesUp()) continue;
      this.#start(job);
      last.dueMs = Math.min(last.dueMs, job.untilMs);
    }
    return last.nodeChanges === this.nodeChanges ? last.dueMs : this.advance();
  }

  #windDown(job: ModelJob): void {
    if (job.state === "COMPLETING") {
      for (const node of job.nodes) if (node.answers && node.slurmd?.failing === "epilog") node.drain("Epilog error");
      // Slurm pings no node whose registration it has refused, so only the unanswered end of a job shows it to be
      // silent.
      for (const node of job.nodes) if (!node.answers && node.has("INVALID_REG")) node.set("NOT_RESPONDING");
      this.#release(job, (node) => node.answers);
    } else if (job.state !== "RUNNING") return;
    else if (job.canFinish) this.#stop(job, "COMPLETED", { kind: "finished", by: "slurm" });
    else if (!job.launchedOn && job.nodes[0])
      this.#fail(job, { kind: "launchFailed", by: "slurm", node: job.nodes[0].name });
  }

  #candidates({ spec, partition }: ModelJob): ModelNode[] {
    return this.#cluster
      .partition(partition)
      .filter(({ name, cpus }) => (spec.nodes?.includes(name) ?? true) && (spec.cpus ?? 1) <= cpus);
  }

  #hasRoom(node: ModelNode, { cpus, spec }: ModelJob): boolean {
    return node.hasRoomFor(cpus) && node.canTakeJob && !this.#cluster.reservations.blocks(node.name, spec.durationMs);
  }

  #search(job: ModelJob): Search {
    const cost = (node: ModelNode): number => (node.isUp ? 0 : node.has("POWERED_DOWN") ? 2 : 1);
    const free = this.#candidates(job).filter((node) => this.#hasRoom(node, job));
    return { spec: job.spec, partition: job.partition, free: free.sort((a, b) => cost(a) - cost(b)).reverse() };
  }

  /** Takes the nodes that the job fills out of `free`. */
  #allocate(job: ModelJob, free: ModelNode[]): void {
    if (free.length < job.nodeCount) return;
    job.nodes = free.splice(-job.nodeCount).reverse();
    job.state = "CONFIGURING";
    this.nodeChanges++;
    for (const node of job.nodes) {
      node.jobs.set(job.id, job.cpus);
      node.countJobs();
      node.setReason(undefined);
    }
    this.#record(job, "allocate");
    if (job.spec.reboots && !this.#cluster.release.hasLaterReboots) rebootForJob(this.#cluster, job);
    for (const node of job.nodes.toReversed()) if (this.#hasRoom(node, job)) free.push(node);
  }

  #start(job: ModelJob): void {
    const [first] = job.nodes;
    if (first?.answers && first.slurmd?.failing === "prolog") {
      first.drain("Prolog error");
      job.hold = "other";
      return this.#fail(job, { kind: "prologFailed", by: "slurm", node: first.name });
    }
    job.state = "RUNNING";
    job.launchedOn = job.nodes[0]?.answers ? job.nodes.map((node) => node.slurmd) : undefined;
    const durationMs = job.launchedOn ? Math.max(1, job.spec.durationMs) : this.#cluster.timers.launchTimeoutMs;
    job.untilMs = this.#cluster.nowMs() + durationMs;
    this.#record(job, "start");
  }

  #fail(job: ModelJob, cause: Cause): void {
    this.#stop(job, (job.spec.canRequeue ?? true) ? "PENDING" : "NODE_FAIL", cause);
  }

  #stop(job: ModelJob, nextState: RestingState, cause: Cause): void {
    this.#record(job, nextState === "PENDING" ? "requeue" : "end", cause);
    job.state = "COMPLETING";
    job.nextState = nextState;
    job.untilMs = this.#cluster.nowMs() + this.#cluster.timers.replyMs;
    for (const node of job.nodes) {
      node.jobs.set(job.id, 0);
      node.countJobs();
    }
    this.#release(job, (node) => !node.isUp || node.base === "DOWN" || !node.registered);
  }

  #release(job: ModelJob, isDone: (node: ModelNode) => boolean): void {
    const { timers, release } = this.#cluster;
    const nowMs = this.#cluster.nowMs();
    this.nodeChanges++;
    for (const node of job.nodes.filter(isDone)) {
      node.jobs.delete(job.id);
      node.countJobs();
      if (release.hasLaterPowerFlags || !node.has("POWERED_DOWN")) node.idleSinceMs = nowMs;
    }
    job.nodes = job.nodes.filter((node) => node.jobs.has(job.id));
    if (job.nodes.length > 0) return;
    job.state = job.nextState;
    job.untilMs = nowMs + (job.state === "PENDING" ? timers.requeueDelayMs : timers.minJobAgeMs);
    if (job.state !== "PENDING") this.live.delete(job.id);
  }

  #record(job: ModelJob, kind: JobEvent["kind"], cause?: Cause): void {
    const event = { kind, job: job.id, atMs: this.#cluster.nowMs(), nodes: job.nodeNames, ...(cause && { cause }) };
    job.history.push(event);
    this.#cluster.outbox.push(() => this.#cluster.hooks.jobEvent?.(event));
  }
}
