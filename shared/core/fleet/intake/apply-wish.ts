/** Brings node records up to date with what Slurm wants, as a hook call or a report says it. */
import { resumeTimeoutSeconds } from "../../config/timeouts.ts";
import { expandHostlist } from "../../slurm/hostlist.ts";
import type { HookMessage } from "../../formats/messages.ts";
import { findNode, nodesetNameOf } from "../../slurm/names.ts";
import type { SlurmJob } from "../../slurm/node-state.ts";
import { epochOf, NEVER } from "../../formats/stamp.ts";
import { bill } from "../records/billing.ts";
import { originOf, recordJoin } from "../failure/breaker.ts";
import { noteFailure } from "../failure/failure-gate.ts";
import { frontOfBacklog, isLackingOutsideBacklog, MAX_NODES_IN_CREATION } from "../launch/backlog.ts";
import type { FleetDraft } from "../records/draft.ts";
import type { NodeRecord, Wish } from "../records/schema.ts";
import { markForgottenVms } from "../removal/lost-state.ts";
import { vmAfterComingUp, vmAfterWish } from "../removal/removal-gate.ts";
import { freshReport, hasRunningJob, type Situation } from "../situation.ts";
import { failForPendingDelete, hasPendingDelete, mayStartJob } from "../removal/pending-deletes.ts";
import { workingVms } from "../records/vm-state.ts";
import { newerWish, reportedWish, wishesIn } from "./wish.ts";

/** An agent that runs replaces a lost report well within this time. After it, a suspend is taken at its word. */
const REPORT_WAIT_MS = 120_000;

/** Applies a hook's call. For a node that a newer report covers, the report's wish is applied instead. */
export function applyHookMessage(fleet: FleetDraft, message: HookMessage, situation: Situation): void {
  const wishes = wishesIn(message).filter(([name]) => findNode(situation.config, name)?.name === name);
  for (const [name, wish] of wishes) {
    const reported = reportedWish(situation, name);
    // Without a report, only the record can tell whether the node has come back since this suspend.
    const isUnchecked = wish.want === "gone" && !reported;
    if (isUnchecked && !isUnbroken(fleet.get(name))) continue;
    applyWish(fleet, name, reported ? newerWish(wish, reported) : wish, situation);
    for (const vm of (isUnchecked && fleet.get(name)?.vms) || [])
      fleet.updateVm(name, vm.id, { awaitsReportUntilMs: situation.nowMs + REPORT_WAIT_MS });
  }
  const forgotten = wishes.flatMap(([name]) => (situation.report?.forgotten?.has(name) ? name : []));
  if (forgotten.length > 0) markForgottenVms(fleet, forgotten, situation);
}

/** The record has followed its node's VMs from their creation. One that was rebuilt may hold only a repeated old call. */
function isUnbroken(record: NodeRecord | undefined): boolean {
  return record !== undefined && record.wish.stamp !== NEVER && record.vms.every(({ isClaimed }) => isClaimed);
}

/** Applies the report to the records of these nodes. It makes no new records. */
export function applyReport(fleet: FleetDraft, names: Iterable<string>, situation: Situation): void {
  for (const name of names) {
    const record = fleet.get(name);
    if (record) applyReportIfNew(fleet, name, record, situation);
  }
}

/** Applies the report to one record, if it says anything new about the node. */
export function applyReportIfNew(fleet: FleetDraft, name: string, record: NodeRecord, situation: Situation): void {
  const wish = reportedWish(situation, name);
  if (wish && !isSameInEffect(record.wish, newerWish(record.wish, wish))) applyWish(fleet, name, wish, situation);
}

/**
 * Applies the report to the nodes that lack a VM, as far as a plan could reach them, and to all other nodes of their
 * jobs, so that a job's VMs are launched together. That takes in the jobs that share a booting node with those.
 */
export function applyLackingJobs(fleet: FleetDraft, situation: Situation): void {
  const report = freshReport(situation);
  const jobs = new Set<SlurmJob>();
  const apply = ([name, record]: [string, NodeRecord]): void => {
    applyReportIfNew(fleet, name, record, situation);
    const job = report?.jobs.get(name)?.[0];
    if (job) jobs.add(job);
  };
  for (const entry of fleet.records(isLackingOutsideBacklog)) apply(entry);
  for (const entry of frontOfBacklog(fleet, situation.config, MAX_NODES_IN_CREATION)) apply(entry);
  for (const job of jobs) {
    for (const name of expandHostlist(job.nodes)) {
      const wish = reportedWish(situation, name);
      if (wish && (wish.want === "boot" || fleet.get(name))) applyWish(fleet, name, wish, situation);
      const sharers = wish?.want === "boot" ? report?.jobs.get(name) : undefined;
      for (const other of sharers ?? []) if (other.nodes !== name) jobs.add(other);
    }
  }
}

/**
 * The only way in which a wish reaches a record. Of the stored and the incoming wish, the one with the newer stamp
 * wins.
 */
export function applyWish(fleet: FleetDraft, name: string, incoming: Wish, situation: Situation): void {
  const before = fleet.get(name);
  if (!before && (incoming.stamp < fleet.head.prunedAt || fleet.isFrozen(name))) return;
  const wish = before ? newerWish(before.wish, incoming) : incoming;
  // A report repeats most of the last one. Not storing that keeps a steady cluster free of writes.
  if (before && isSameInEffect(before.wish, wish)) return;

  let record: NodeRecord = before ?? { wish, vms: [] };
  if (before && !isSameUse(before.wish, wish)) {
    const vms = record.vms.map((vm) => ({
      ...bill(fleet, name, before, vm, situation, wish.jobs),
      madeFor: wish.jobs?.find((id) => id === vm.madeFor),
    }));
    record = { ...record, vms };
    const [job] = before.wish.jobs ?? [];
    if (record.claim !== undefined && record.attempt && job !== undefined && !wish.jobs?.includes(job))
      record.attempt = { ...record.attempt, isJobless: true };
  }
  if (before && wish.endedAt > before.wish.endedAt) record = endLife(name, record, wish, situation);
  if (before && wish.want === "up")
    record = { ...record, vms: record.vms.map((vm) => vmAfterComingUp(vm, before.wish)) };
  // Under a job that has started, the VM is kept, and the delete may yet come to nothing.
  const pending = record.vms.find((vm) => hasPendingDelete(vm) && mayStartJob(vm, wish));
  const going = pending && !hasRunningJob(situation, name, wish) ? pending : undefined;
  const isFailed = record.verdict?.evenIfUp === true;
  record = { ...record, wish, vms: record.vms.map((vm) => (vm === going ? vm : vmAfterWish(vm, wish, isFailed))) };
  const isAskedAnew = before !== undefined && isResumedForOtherJobs(before.wish, wish);
  if (wish.want === "boot" && (!record.attempt || isAskedAnew)) {
    record.attempt ??= { sinceMs: situation.nowMs, check: "due", refusals: [], faults: 0 };
    const { jobs, call } = wish;
    fleet.note([name], { kind: "wanted", text: "Slurm wants the node", job: jobs?.[0], jobs, call });
    if (isAskedAnew && record.verdict) noteFailure(fleet, name, record.verdict, jobs?.[0], wish);
  }
  if (wish.want === "up" || wish.want === "gone") record.attempt = undefined;
  if (wish.want === "gone") record.verdict = undefined;
  else record = { ...record, unjoined: undefined, lastVmAtMs: undefined, lastVmId: undefined };
  fleet.set(name, record);
  if (going) failForPendingDelete(fleet, name, going, situation);
  if (wish.want === "up") markJoined(fleet, name, situation);
}

/** After Slurm has lost its state, it resumes a node whose life has not ended. The history has yet to name those jobs. */
function isResumedForOtherJobs(before: Wish, { call = NEVER, jobs }: Wish): boolean {
  return call > (before.call ?? NEVER) && jobs?.some((id) => !before.jobs?.includes(id)) === true;
}

function isSameInEffect(a: Wish, b: Wish): boolean {
  const isSameLife = a.endedAt === b.endedAt && a.wasUp === b.wasUp && epochOf(a.stamp) === epochOf(b.stamp);
  return isSameLife && a.want === b.want && a.isAsked === b.isAsked && isSameUse(a, b);
}

function isSameUse({ jobs: a, isSpare }: Wish, { jobs: b, isSpare: isSpareToo }: Wish): boolean {
  if (isSpare !== isSpareToo) return false;
  return a === b || (a?.length === b?.length && a?.every((id, at) => id === b?.[at]) === true);
}

/**
 * The node was powered down or rebooted. Clears what belonged to the life that ended, and keeps what slurm-faults.ts
 * needs to judge its VM.
 */
function endLife(name: string, record: NodeRecord, next: Wish, { config, nowMs }: Situation): NodeRecord {
  const { want } = record.wish;
  const mayHaveFailed = (want === "boot" || want === "wait") && next.want === "gone" && !record.verdict;
  const silent = mayHaveFailed
    ? workingVms(record).find((vm) => vm.isClaimed && !vm.hasJoined && !vm.isFaulty)
    : undefined;
  const timeoutMs = resumeTimeoutSeconds(config, nodesetNameOf(config, name) ?? "") * 1000;
  // A VM that was made late, after a wait for quota or capacity, shows nothing about the nodeset by not joining.
  const hadTime = (silent && nowMs - silent.createdAtMs >= timeoutMs / 2) || undefined;
  // The VM is deleted before a report can say why Slurm gave it up, so its console is saved in case its boot failed.
  const vms = record.vms.map((vm) => ({
    ...vm,
    suspectedAt: undefined,
    keepsConsole: (vm === silent && hadTime) || vm.keepsConsole,
  }));
  const unjoined = want === "gone" ? record.unjoined : silent && { ...originOf(silent), hadTime };
  const last = record.verdict ? undefined : workingVms(record).find((vm) => !vm.isFaulty);
  const lastVmAtMs = want === "gone" ? record.lastVmAtMs : last?.createdAtMs;
  const lastVmId = want === "gone" ? record.lastVmId : last?.id;
  return { ...record, vms, attempt: undefined, verdict: undefined, missing: undefined, unjoined, lastVmAtMs, lastVmId };
}

/** Records that the node is up on its VM. A verdict on the node is withdrawn, since the VM has turned out to work. */
export function markJoined(fleet: FleetDraft, name: string, situation: Situation): void {
  const record = fleet.get(name);
  const [vm] = record ? workingVms(record) : [];
  if (!record || !vm) return;
  if (record.verdict) fleet.update(name, { verdict: undefined });
  if (vm.hasJoined || !vm.isClaimed) return;
  // The address is sent once more. slurmd can register before the first command arrives, and no pass repeats that for a
  // node that is up.
  fleet.updateVm(name, vm.id, {
    hasJoined: true,
    isRegistered: workingVms(record).length > 1 ? vm.isRegistered : undefined,
  });
  fleet.note([name], { kind: "joined", text: "The node is up in Slurm" });
  recordJoin(fleet, name, vm, situation);
}
