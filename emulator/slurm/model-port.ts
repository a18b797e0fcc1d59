import { CallError } from "../../shared/core/machines/failure.ts";
import { freeText } from "../../shared/adapters/slurm/free-text.ts";
import { NODE_ADDRESS } from "../../shared/adapters/slurm/nodes.ts";
import type { FullBudget, HoldableJob, HoldChange } from "../../shared/core/budgets/holds.ts";
import type { QueuedJob } from "../../shared/core/change/job-fit.ts";
import type { Closed, Closing } from "../../shared/core/change/plan.ts";
import type { JobCounter } from "../../shared/core/controller/lost-state.ts";
import type { ListedJob } from "../../shared/core/controller/job-memory.ts";
import type { Reservation, ReservationKey } from "../../shared/core/controller/reservations.ts";
import { compressHostlist } from "../../shared/core/slurm/hostlist.ts";
import { isByOtherUser } from "../../shared/core/slurm/reason-users.ts";
import { isSetByPerson } from "../../shared/core/slurm/reasons.ts";
import { isOut, type NodeGroup, type NodeState } from "../../shared/core/slurm/node-state.ts";
import type { JobRefusal, NodeAddress, Slurm, StateChange } from "../../shared/ports/slurm.ts";
import type { SlurmHolds } from "../../shared/ports/slurm-holds.ts";
import type { SlurmQueue } from "../../shared/ports/slurm-queue.ts";
import type { ModelController } from "./model-controller.ts";
import type { ModelJob } from "./model-job.ts";
import type { ModelNode } from "./model-node.ts";
import { type Release, USER_IDS } from "./model-settings.ts";
import { type NodeUpdate, type Sender, updateNode } from "./model-updates.ts";

const DEFAULT_MAX_JOB_ID = 67_043_328;

/** The Slurm port over the model. Each call takes effect at once and whole. */
export class ModelPort implements Slurm, SlurmQueue, SlurmHolds {
  /** While false the port's calls fail, though the controller carries on. */
  isReachable = true;
  /** Stands in for a site's job_submit.lua that refuses the agent's comments, holds and start times. */
  refusalOf: (job: number) => string | undefined = () => undefined;
  protected readonly controller: ModelController;

  constructor(controller: ModelController) {
    this.controller = controller;
  }

  /** The client commands know their version without the controller. */
  version(): Promise<string> {
    return Promise.resolve(this.controller.cluster.version);
  }

  readNodes(names?: string[]): Promise<NodeGroup[]> {
    return this.#call(() => {
      const { nodes, release, reservations } = this.controller.cluster;
      const chosen = names ? [...new Set(names)].flatMap((name) => nodes.get(name) ?? []) : [...nodes.values()];
      const groups = Map.groupBy(
        chosen.map((node) => ({ name: node.name, state: stateOf(node, release, reservations.isShownOn(node.name)) })),
        ({ state }) => `${state.base}+${state.flags.join("+")} ${state.setBy ?? ""} ${state.reason ?? ""}`,
      );
      return [...groups.values()].flatMap((members) =>
        members[0] ? [{ nodes: compressHostlist(members.map(({ name }) => name)), ...members[0].state }] : [],
      );
    });
  }

  readReasonTimes(names: string[]): Promise<Map<string, string>> {
    return this.#call(() => {
      const nodes = names.flatMap((name) => this.controller.cluster.nodes.get(name) ?? []);
      return new Map(nodes.map(({ name, reasonAtMs }) => [name, String(Math.floor(reasonAtMs / 1000))]));
    });
  }

  readHoldReasons(ids: number[]): Promise<Map<number, string>> {
    return this.#call(() => {
      const { cluster, queue } = this.controller;
      const pending = ids.flatMap((id) => queue.live.get(id) ?? []).filter(({ state }) => state === "PENDING");
      const held = pending.filter(({ isHeld }) => isHeld);
      return new Map(held.map((job) => [job.id, job.facts(cluster.nowMs()).reason ?? "None"]));
    });
  }

  readJobCounter(): Promise<JobCounter> {
    return this.#call(() => ({ next: this.controller.queue.all.length + 1, first: 1, max: DEFAULT_MAX_JOB_ID }));
  }

  readJobs(ids?: number[] | "all"): Promise<ListedJob[]> {
    return this.#call(() => {
      const { cluster, queue } = this.controller;
      const isListed = (job: ModelJob): boolean => queue.live.has(job.id) || job.untilMs > cluster.nowMs();
      const wanted = new Set(ids === "all" ? [] : ids);
      const jobs = ids
        ? queue.all.filter((job) => (ids === "all" || wanted.has(job.id)) && isListed(job))
        : [...queue.live.values()].filter((job) => job.nodes.length > 0);
      return jobs
        .map((job) => ({ ...job.view(), limitSeconds: job.spec.limitSeconds, job }))
        .map(({ id, state, nodes, user, limitSeconds, job }) => ({
          id,
          state,
          nodes: compressHostlist(nodes),
          user,
          ...(limitSeconds !== undefined && { limitSeconds }),
          ...(ids === "all" && { ...job.billing(cluster.nodes), facts: job.facts(cluster.nowMs()) }),
        }));
    });
  }

  readAddresses(names: string[]): Promise<NodeAddress[]> {
    return this.#call(() =>
      [...new Set(names)]
        .flatMap((name) => this.controller.cluster.nodes.get(name) ?? [])
        .map(({ name, address }) => ({ node: name, address })),
    );
  }

  setAddresses(addresses: NodeAddress[]): Promise<string[]> {
    return this.#call(() => {
      const { cluster } = this.controller;
      const refused: string[] = [];
      for (const { node: name, address } of addresses) {
        const node = cluster.nodes.get(name);
        if (node && NODE_ADDRESS.test(address)) {
          if (node.answers) node.contactAtMs = cluster.nowMs();
          node.address = address;
        } else refused.push(name);
      }
      this.controller.settle();
      return refused;
    });
  }

  /** `ifReady` is ignored, as if each change came just after the last look. A check here would end a race that Slurm has. */
  setState(names: string[], change: StateChange): Promise<string[]> {
    const update = "reason" in change ? { ...change, reason: freeText(change.reason) } : change;
    return this.#call(() => this.updateNodes(names, update, { by: "port", user: "slurm" }));
  }

  explainToJobs(texts: Map<number, string>): Promise<JobRefusal[]> {
    const { holds } = this.controller.queue;
    return this.#changeJobs(texts.keys(), (job) => holds.comment(job, freeText(texts.get(job.id) ?? "")));
  }

  /** Has no effect while a job is still COMPLETING, since Slurm sets the requeue delay after that. */
  startJobsNow(ids: number[]): Promise<JobRefusal[]> {
    return this.#changeJobs(ids, (job) => {
      if (job.state === "PENDING" && this.controller.queue.holds.mayHurry(job)) job.untilMs = 0;
    });
  }

  holdJobs(ids: number[]): Promise<JobRefusal[]> {
    return this.#changeJobs(ids, (job) => this.controller.queue.holds.hold(job, "user"));
  }

  readHoldable(): Promise<HoldableJob[]> {
    return this.#call(() =>
      [...this.controller.queue.live.values()].flatMap((job) => (job.state === "COMPLETING" ? [] : job.holdable())),
    );
  }

  changeHolds(ids: string[], change: HoldChange): Promise<string | undefined> {
    return this.#call(() => {
      const { live, holds } = this.controller.queue;
      const jobs = ids.flatMap((id) => live.get(Number(id)) ?? []);
      const refused = jobs.filter((job) => !holds.change(job, change));
      this.controller.settle();
      return refused.length > 0 ? `Access/permission denied for job ${refused[0]?.id}` : undefined;
    });
  }

  /** This writes a file, so it works while the controller is stopped. */
  setFullBudgets(full: FullBudget[]): Promise<void> {
    this.controller.queue.holds.full = full;
    return Promise.resolve();
  }

  readReservations(): Promise<Reservation[]> {
    return this.#call(() => this.controller.cluster.reservations.ours());
  }

  setReservation(reservation: Reservation): Promise<boolean> {
    return this.#call(() => {
      const { nodes, reservations } = this.controller.cluster;
      const isSet = nodes.has(reservation.node) && reservations.set(reservation);
      this.controller.settle();
      return isSet;
    });
  }

  removeReservation(key: ReservationKey): Promise<boolean> {
    return this.#call(() => {
      this.controller.cluster.reservations.remove(key);
      this.controller.settle();
      return true;
    });
  }

  readQueue(): Promise<QueuedJob[]> {
    return this.#call(() => this.queued());
  }

  /** The same as `readQueue`, but it also works while the controller is stopped. */
  queued(): QueuedJob[] {
    return Array.from(this.controller.queue.live.values(), ({ id, state, partition, nodeNames, nodeCount, spec }) => ({
      id,
      state,
      partitions: partition === undefined ? [] : [partition],
      nodes: compressHostlist(nodeNames),
      required: compressHostlist(spec.nodes ?? []),
      constraint: "",
      nodeCount,
      cpus: nodeCount * (spec.cpus ?? 1),
      perNode: { cpus: spec.cpus ?? 1, memoryMb: 0, gpus: 0 },
    }));
  }

  readClosed(): Promise<Closed> {
    return this.#call(() => ({ ...this.controller.cluster.reservations.closed }));
  }

  close(closing: Closing, names: string[]): Promise<boolean> {
    return this.#call(() => {
      const { nodes, reservations } = this.controller.cluster;
      if (!names.every((name) => nodes.has(name))) return false;
      reservations.closed[closing] = [...names];
      this.controller.settle();
      return true;
    });
  }

  protected updateNodes(names: string[], update: NodeUpdate, sender: Sender): string[] {
    this.requireRunning();
    const { cluster, queue } = this.controller;
    const refused = [...new Set(names)].filter((name) => {
      const node = cluster.nodes.get(name);
      return !(node && updateNode(cluster, queue, node, update, sender));
    });
    this.controller.settle();
    return refused;
  }

  protected changeJob(id: number, change: (job: ModelJob) => unknown): void {
    this.requireRunning();
    const job = this.controller.queue.live.get(id);
    if (job) change(job);
    this.controller.settle();
  }

  protected requireRunning(): void {
    if (!this.controller.isRunning) throw unreachable();
  }

  #changeJobs(ids: Iterable<number>, change: (job: ModelJob) => void): Promise<JobRefusal[]> {
    return this.#call(() => {
      const jobs = [...ids].flatMap((id) => this.controller.queue.live.get(id) ?? []);
      const refusals: JobRefusal[] = [];
      for (const job of jobs) {
        const error = this.refusalOf(job.id);
        if (error === undefined) change(job);
        else refusals.push({ job: job.id, error });
      }
      this.controller.settle();
      return refusals;
    });
  }

  #call<T>(action: () => T): Promise<T> {
    if (!this.isReachable || !this.controller.isRunning) return Promise.reject(unreachable());
    return new Promise((resolve) => resolve(action()));
  }
}

const ACCOUNTS = { slurmctld: USER_IDS.slurm, slurmd: USER_IDS.root, agent: USER_IDS.slurm };

/** As the real adapter does, this marks a Reason that reads as automatic but that Slurm has under another user. */
function stateOf(node: ModelNode, { keepsReasonUsers }: Release, isReserved: boolean): NodeState {
  const own = node.state();
  const state = isReserved ? { ...own, flags: [...own.flags, "MAINTENANCE", "RESERVED"].toSorted() } : own;
  if (state.reason === undefined || !isOut(state) || isSetByPerson(state)) return state;
  // Slurm shows a user that it has forgotten as root.
  const user = node.reasonUser ?? "root";
  if (!isByOtherUser(state, USER_IDS[user], ACCOUNTS)) return state;
  return { ...state, setBy: user === "root" && !keepsReasonUsers ? "root" : "person" };
}

function unreachable(): Error {
  return new CallError("The command cannot reach slurmctld. Check that it is running: scontrol ping", true);
}
