import type { Nodeset } from "../../config/types.ts";
import { isPersons } from "../../controller/reason-memory.ts";
import { compressHostlist } from "../../slurm/hostlist.ts";
import { findNode, groupOf } from "../../slurm/names.ts";
import type { FleetDraft } from "../records/draft.ts";
import { isWantedByGroup, withGroups } from "../records/shared-machines.ts";
import { frontOfBacklog, isLackingOutsideBacklog } from "./backlog.ts";
import { tieOverlappingJobs } from "./overlapping-jobs.ts";
import type { Attempt, Cause, NodeRecord, Vm } from "../records/schema.ts";
import { isSilentTooLong, type Situation } from "../situation.ts";
import { isLacking, workingVms } from "../records/vm-state.ts";
import type { LaunchUnit } from "./launch-unit.ts";
import { append } from "../../multimap.ts";

/**
 * Groups the nodes that lack a VM into launch units, oldest first: the new nodes of one job, or a node with no job. Of
 * the backlog, only the first `backlogCount` are given one.
 */
export function unitsOf(fleet: FleetDraft, situation: Situation, backlogCount = Infinity): LaunchUnit[] {
  if (isSilentTooLong(situation) || fleet.records(isLacking).length === 0) return [];
  const joined = new Map<number | undefined, [string, Vm][]>();
  for (const [name, record] of fleet.records(isUpForJob)) {
    for (const vm of workingVms(record)) append(joined, vm.madeFor, [name, vm]);
  }
  const units: LaunchUnit[] = [];
  for (const entry of frontOfBacklog(fleet, situation.config, backlogCount))
    addLoneUnit(units, entry, fleet, situation);
  for (const entry of fleet.records(isLoneOutsideBacklog)) addLoneUnit(units, entry, fleet, situation);
  const byJob = Map.groupBy(fleet.records(isBootingForJob), ([, record]) => jobOf(record));
  for (const [job, allocated] of byJob) {
    if (!allocated.some(([, record]) => isLacking(record))) continue;
    // A node that was already booting for another job is not one of this job's new nodes.
    const members = allocated.filter(([, record]) =>
      workingVms(record).every((vm) => !vm.isClaimed || vm.madeFor === job),
    );
    addUnits(units, { job, members, joined: joined.get(job) }, fleet, situation);
  }
  units.sort((a, b) => a.attempt.sinceMs - b.attempt.sinceMs || (a.job ?? 0) - (b.job ?? 0));
  tieOverlappingJobs(units, fleet, situation);
  return units;
}

function jobOf({ wish }: NodeRecord): number | undefined {
  return wish.jobs?.[0];
}

/** A node that is claimed and has no VM needs no unit: nothing is decided for it until its launch ends. */
function isLoneOutsideBacklog(record: NodeRecord): boolean {
  const isUnderWay = record.claim !== undefined && record.vms.length === 0;
  return jobOf(record) === undefined && !isUnderWay && isLackingOutsideBacklog(record);
}

function isBootingForJob(record: NodeRecord): boolean {
  return record.wish.want === "boot" && !record.verdict && jobOf(record) !== undefined;
}

function isUpForJob({ wish, vms }: NodeRecord): boolean {
  return wish.want === "up" && vms.some(({ madeFor }) => madeFor !== undefined);
}

/** Adds a unit for a node that has no job. It skips the grouping by job, since a plan can have thousands of these. */
function addLoneUnit(units: LaunchUnit[], entry: [string, NodeRecord], fleet: FleetDraft, situation: Situation): void {
  const nodeset = findNode(situation.config, entry[0])?.nodeset;
  if (!nodeset) return;
  const lacking = [entry];
  units.push({
    nodeset,
    job: undefined,
    lacking,
    toMake: toMakeFor(lacking, nodeset, fleet, situation),
    provided: [],
    joined: [],
    booting: [entry[0]],
    hasOtherVms: false,
    attempt: jointAttempt(lacking, situation.nowMs),
  });
}

function toMakeFor(
  lacking: LaunchUnit["lacking"],
  nodeset: Nodeset,
  fleet: FleetDraft,
  situation: Situation,
): LaunchUnit["toMake"] {
  return (nodeset.group_size ?? 1) > 1 ? withGroups(fleet, namesOf(lacking), situation) : lacking;
}

/** The new nodes of one job. */
interface Allocation {
  job: number | undefined;
  members: [string, NodeRecord][];
  joined: [string, Vm][] | undefined;
}

function addUnits(
  units: LaunchUnit[],
  { job, members, joined }: Allocation,
  fleet: FleetDraft,
  situation: Situation,
): void {
  const nodesetOf = ([name]: [string, unknown]): Nodeset | undefined => findNode(situation.config, name)?.nodeset;
  const names = namesOf(members);
  for (const [nodeset, own] of Map.groupBy(members, nodesetOf)) {
    const lacking = own.filter(([, record]) => isLacking(record));
    if (!nodeset || lacking.length === 0) continue;
    const provided: [string, Vm][] = [];
    for (const [name, record] of own) for (const vm of workingVms(record)) provided.push([name, vm]);
    units.push({
      nodeset,
      job,
      lacking,
      toMake: toMakeFor(lacking, nodeset, fleet, situation),
      provided,
      joined: joined?.filter((each) => nodesetOf(each) === nodeset) ?? [],
      booting: names,
      hasOtherVms: names.length > lacking.length || joined !== undefined,
      attempt: jointAttempt(lacking, situation.nowMs),
    });
  }
}

/** Merges the attempts of a unit's nodes. They can differ, as when part of the job was rolled back. */
function jointAttempt(lacking: [string, NodeRecord][], nowMs: number): Attempt {
  const joint: Attempt = { sinceMs: nowMs, check: "done", refusals: [], faults: 0 };
  for (const [, { attempt }] of lacking) {
    if (!attempt) continue;
    joint.sinceMs = Math.min(joint.sinceMs, attempt.sinceMs);
    if (attempt.check !== "done" && joint.check !== "forced") joint.check = attempt.check;
    if (attempt.refusals.length > joint.refusals.length) joint.refusals = attempt.refusals;
    joint.faults = Math.max(joint.faults, attempt.faults);
    if ((attempt.notBeforeMs ?? 0) > (joint.notBeforeMs ?? 0)) joint.notBeforeMs = attempt.notBeforeMs;
    joint.hasWaited ??= attempt.hasWaited;
    joint.isExplained ??= attempt.isExplained;
  }
  return joint;
}

/**
 * Whether the command that fails the node may still be on its way. No new TPU slice is made for the node meanwhile,
 * since that command would end the slice's job.
 */
function isBeingFailed({ verdict, wish }: NodeRecord): boolean {
  return verdict?.evenIfUp === true && (wish.want === "boot" || wish.want === "up");
}

/**
 * Whether the unit must wait. A node never has two VMs, so a launch waits for any claim to end, and until the last VM
 * is confirmed gone.
 */
export function isBlocked(fleet: FleetDraft, unit: LaunchUnit, situation: Situation): boolean {
  const isWaiting = unit.toMake.some(
    ([, record]) => record.claim !== undefined || record.vms.length > 0 || isBeingFailed(record),
  );
  return (isWaiting || unit.awaitsZone === true) && !obstacleOf(fleet, unit, situation);
}

/** The cause to fail the unit with, if one of its nodes has an old machine that will not be deleted. */
export function obstacleOf(fleet: FleetDraft, unit: LaunchUnit, situation: Situation): Cause | undefined {
  const held = namesOf(unit.toMake.filter(([name, { vms }]) => vms.length > 0 && situation.held.has(name)));
  if (held.length > 0)
    return { code: "held", text: `Slurm needs a fresh boot of ${compressHostlist(held)}, whose VM is on hold` };
  const isTakenOut = (name: string): boolean => {
    const node = situation.report?.nodes.get(name);
    return node !== undefined && isPersons(node);
  };
  const isInUse = ([name, { vms }]: [string, NodeRecord]): boolean =>
    vms.some((vm) => {
      // Any other node that is DOWN is soon powered down, so the launch waits for that.
      const wants = groupOf(situation.config, name).some(isTakenOut) ? ["up", "wait"] : ["up"];
      return vm.doom !== "lost" && isWantedByGroup(fleet, name, vm, situation, wants);
    });
  const busy = namesOf(unit.lacking.filter(isInUse));
  if (busy.length === 0) return undefined;
  return {
    code: "slice-busy",
    text: `Slurm needs a fresh boot of ${compressHostlist(busy)}, but other nodes of the slice are up, or a person has set one DOWN`,
  };
}

export function updateAttempts(
  fleet: FleetDraft,
  names: string[],
  change: (attempt: Attempt) => Partial<Attempt>,
): void {
  for (const name of names) {
    const attempt = fleet.get(name)?.attempt;
    if (attempt) fleet.update(name, { attempt: { ...attempt, ...change(attempt) } });
  }
}

export function namesOf(entries: [string, unknown][]): string[] {
  return entries.map(([name]) => name);
}
