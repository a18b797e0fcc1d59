import { resumeTimeoutSeconds } from "../config/timeouts.ts";
import { expandHostlist } from "../hostlist.ts";
import type { HookMessage } from "../messages.ts";
import { findNode, nodesetNameOf } from "../names.ts";
import type { SlurmJob } from "../slurm-state.ts";
import { epochOf, NEVER } from "../stamp.ts";
import { bill } from "./billing.ts";
import { noteJoin } from "./breaker.ts";
import type { Fleet } from "./fleet.ts";
import type { NodeRecord, Vm, Wish } from "./records.ts";
import { freshReport, type Situation } from "./situation.ts";
import { failLostNode } from "./verdicts.ts";
import { isLacking, workingVms } from "./vms.ts";
import { newerWish, reportedWish, wishesIn } from "./wish.ts";

/** Takes in a hook's call. Where the report is newer, the report's word is taken instead. */
export function hearMessage(fleet: Fleet, message: HookMessage, situation: Situation): void {
  const wishes = wishesIn(message).filter(([name]) => findNode(situation.config, name)?.name === name);
  for (const [name, wish] of wishes) {
    const reported = reportedWish(situation, name);
    // With neither record nor report, there is no telling whether the node was resumed after this suspend.
    const isUncorroborated = !reported && (fleet.get(name)?.wish.stamp ?? NEVER) === NEVER;
    if (wish.want === "gone" && isUncorroborated) continue;
    hear(fleet, name, reported ? newerWish(wish, reported) : wish, situation);
  }
}

/** Brings these nodes' records up to the report. It makes no new records. */
export function hearReport(fleet: Fleet, names: Iterable<string>, situation: Situation): void {
  for (const name of names) {
    const record = fleet.get(name);
    if (record) hearIfNew(fleet, name, record, situation);
  }
}

/** The same for a record that is at hand, which spares looking it up where the report repeats it. */
export function hearIfNew(fleet: Fleet, name: string, record: NodeRecord, situation: Situation): void {
  const wish = reportedWish(situation, name);
  if (wish && !isSameInEffect(record.wish, newerWish(record.wish, wish))) hear(fleet, name, wish, situation);
}

/** Brings the nodes that lack a VM up to the report, with all other nodes of their jobs, so that no job is split. */
export function hearLackingJobs(fleet: Fleet, situation: Situation): void {
  const report = freshReport(situation);
  const jobs = new Set<SlurmJob>();
  for (const [name, record] of fleet.records(isLacking)) {
    hearIfNew(fleet, name, record, situation);
    const job = report?.jobs.get(name)?.[0];
    if (job) jobs.add(job);
  }
  for (const job of jobs) {
    for (const name of expandHostlist(job.nodes)) {
      const wish = reportedWish(situation, name);
      if (wish?.want === "boot") hear(fleet, name, wish, situation);
    }
  }
}

/** The one way in which word from Slurm reaches a record. The newest stamp wins. */
export function hear(fleet: Fleet, name: string, heard: Wish, situation: Situation): void {
  const before = fleet.get(name);
  if (!before && heard.stamp < fleet.head.prunedAt) return;
  const wish = before ? newerWish(before.wish, heard) : heard;
  // A report repeats most of the last one. Not storing that keeps a steady cluster free of writes.
  if (before && isSameInEffect(before.wish, wish)) return;

  let record: NodeRecord = before ?? { wish, vms: [] };
  if (before && !isSameJobs(before.wish, wish)) {
    const vms = record.vms.map((vm) => ({
      ...bill(fleet, name, before, vm, situation),
      madeFor: wish.jobs?.find((id) => id === vm.madeFor),
    }));
    record = { ...record, vms };
  }
  if (before && wish.endedAt > before.wish.endedAt) record = endLife(name, record, wish, situation);
  const returned = record.vms.find((vm) => wish.want === "up" && isBeingReturned(name, vm, situation));
  record = { ...record, wish, vms: record.vms.map((vm) => (vm === returned ? vm : reprieve(vm, wish))) };
  if (wish.want === "boot" && !record.attempt) {
    record.attempt = { sinceMs: situation.nowMs, check: "due", refusals: [], faults: 0 };
    fleet.note([name], { kind: "wanted", text: "Slurm wants the node", job: wish.jobs?.[0], call: wish.call });
  }
  if (wish.want === "up" || wish.want === "gone") record.attempt = undefined;
  if (wish.want === "gone") record.verdict = undefined;
  else record.unjoined = undefined;
  fleet.set(name, record);
  if (returned && workingVms(record).length === 0) failLostNode(fleet, name, RETURNED, returned.address);
  if (wish.want === "up") welcome(fleet, name, situation);
}

const RETURNED = {
  code: "vm-deleted",
  text: "The node came up while its VM was being deleted, as its job could not get its other nodes in that zone",
} as const;

/** A delete that was sent may still arrive. The job has yet to start, and must not start on that VM. */
function isBeingReturned(name: string, vm: Vm, { report }: Situation): boolean {
  if (vm.doom !== "rollback" || vm.deleteAfterMs === undefined) return false;
  const [job, other] = report?.jobs.get(name) ?? [];
  return job !== undefined && !other && job.id === vm.madeFor && job.state === "CONFIGURING";
}

function isSameInEffect(a: Wish, b: Wish): boolean {
  const isSameLife = a.endedAt === b.endedAt && a.wasUp === b.wasUp && epochOf(a.stamp) === epochOf(b.stamp);
  return isSameLife && a.want === b.want && a.isAsked === b.isAsked && isSameJobs(a, b);
}

function isSameJobs({ jobs: a }: Wish, { jobs: b }: Wish): boolean {
  return a === b || (a?.length === b?.length && a?.every((id, at) => id === b?.[at]) === true);
}

function endLife(name: string, record: NodeRecord, next: Wish, { config, nowMs }: Situation): NodeRecord {
  const { want } = record.wish;
  const mayHaveFailed = (want === "boot" || want === "wait") && next.want === "gone" && !record.verdict;
  const silent = mayHaveFailed ? workingVms(record).find((vm) => vm.isClaimed && !vm.hasJoined) : undefined;
  const timeoutMs = resumeTimeoutSeconds(config, nodesetNameOf(config, name) ?? "") * 1000;
  // A VM that was made late, after a wait for quota or capacity, shows nothing about the nodeset by not joining.
  const hadTime = (silent && nowMs - silent.createdAtMs >= timeoutMs / 2) || undefined;
  // The VM goes before any report can say why Slurm let it go, so its console is kept on suspicion.
  const vms = record.vms.map((vm) => ({
    ...vm,
    suspectedAt: undefined,
    keepsConsole: (vm === silent && hadTime) || vm.keepsConsole,
  }));
  const unjoined = want === "gone" ? record.unjoined : silent && { createdAtMs: silent.createdAtMs, hadTime };
  return { ...record, vms, attempt: undefined, verdict: undefined, unjoined };
}

/** A VM that was to go on weaker evidence than a suspend stays, if Slurm turns out to want it before it has gone. */
function reprieve(vm: Vm, wish: Wish): Vm {
  if (wish.want === "gone") return vm;
  const isReprieved = vm.doom === "unasked" || (vm.doom === "rollback" && wish.want === "up");
  return { ...vm, suspectedAt: undefined, isStray: undefined, doom: isReprieved ? undefined : vm.doom };
}

/** The node is up. If it has a working VM, that outweighs any verdict on its creation. */
export function welcome(fleet: Fleet, name: string, situation: Situation): void {
  const record = fleet.get(name);
  const [vm] = record ? workingVms(record) : [];
  if (!record || !vm) return;
  if (record.verdict) fleet.update(name, { verdict: undefined });
  if (vm.hasJoined || !vm.isClaimed) return;
  // Its address goes once more: slurmd can register before the first arrives, and then no pass would repeat it.
  fleet.updateVm(name, vm.id, {
    hasJoined: true,
    isRegistered: workingVms(record).length > 1 ? vm.isRegistered : undefined,
  });
  fleet.note([name], { kind: "joined", text: "The node is up in Slurm" });
  noteJoin(fleet, name, vm, situation);
}
