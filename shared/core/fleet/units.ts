import type { Nodeset } from "../config/types.ts";
import { compressHostlist } from "../hostlist.ts";
import { findNode } from "../names.ts";
import type { Fleet } from "./fleet.ts";
import { isWantedByGroup, withGroups } from "./groups.ts";
import type { Attempt, Cause, NodeRecord, Vm } from "./records.ts";
import { isAbandoned, type Situation } from "./situation.ts";
import { isLacking, workingVms } from "./vms.ts";

/** Nodes that are made together or not at all: one job's new nodes in one nodeset, or a single node. */
export interface Unit {
  nodeset: Nodeset;
  job: number | undefined;
  /** The nodes that have no VM yet. Never empty. */
  lacking: [string, NodeRecord][];
  /** The nodes that machines must be made for: `lacking`, and the rest of their groups. */
  toMake: [string, NodeRecord][];
  /** The job's booting nodes that do have one. They fix the zone for the rest. */
  provided: [string, Vm][];
  /** Those that were made for the job and are up already. They fix it too, and are past taking back. */
  joined: [string, Vm][];
  /** Every new node of the job that is booting, in any nodeset. */
  booting: string[];
  /** Other VMs were made, or are being made, for the job, in any nodeset. */
  hasOtherVms: boolean;
  attempt: Attempt;
}

/** Oldest first. */
export function unitsOf(fleet: Fleet, situation: Situation): Unit[] {
  if (isAbandoned(situation)) return [];
  const lacking = fleet.records(isLacking);
  if (lacking.length === 0) return [];
  const joined = new Map<number | undefined, [string, Vm][]>();
  for (const [name, record] of fleet.records(isUpForJob)) {
    for (const vm of workingVms(record)) append(joined, vm.madeFor, [name, vm]);
  }
  const units: Unit[] = [];
  for (const entry of lacking) if (jobOf(entry[1]) === undefined) addLoneUnit(units, entry, fleet, situation);
  const byJob = Map.groupBy(fleet.records(isBootingForJob), ([, record]) => jobOf(record));
  for (const [job, allocated] of byJob) {
    if (!allocated.some(([, record]) => isLacking(record))) continue;
    // A node that was already booting for another job is not one of this job's new nodes.
    const members = allocated.filter(([, record]) =>
      workingVms(record).every((vm) => !vm.isClaimed || vm.madeFor === job),
    );
    addUnits(units, { job, members, joined: joined.get(job) }, fleet, situation);
  }
  return units.sort((a, b) => a.attempt.sinceMs - b.attempt.sinceMs || (a.job ?? 0) - (b.job ?? 0));
}

function jobOf({ wish }: NodeRecord): number | undefined {
  return wish.jobs?.[0];
}

function isBootingForJob(record: NodeRecord): boolean {
  return record.wish.want === "boot" && !record.verdict && jobOf(record) !== undefined;
}

function isUpForJob({ wish, vms }: NodeRecord): boolean {
  return wish.want === "up" && vms.some(({ madeFor }) => madeFor !== undefined);
}

function append<Key, Value>(groups: Map<Key, Value[]>, key: Key, value: Value): void {
  const group = groups.get(key);
  if (group) group.push(value);
  else groups.set(key, [value]);
}

/** A node that no job has. A burst can be 50,000 of these. */
function addLoneUnit(units: Unit[], entry: [string, NodeRecord], fleet: Fleet, situation: Situation): void {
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

function toMakeFor(lacking: Unit["lacking"], nodeset: Nodeset, fleet: Fleet, situation: Situation): Unit["toMake"] {
  return (nodeset.group_size ?? 1) > 1 ? withGroups(fleet, namesOf(lacking), situation) : lacking;
}

/** The new nodes of one job. */
interface Allocation {
  job: number | undefined;
  members: [string, NodeRecord][];
  joined: [string, Vm][] | undefined;
}

function addUnits(units: Unit[], { job, members, joined }: Allocation, fleet: Fleet, situation: Situation): void {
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

/** The nodes of a unit can differ in what they went through, as when part of the job was rolled back. */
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

/** A node never has two VMs, so a new one waits for any claim to end and for the last VM's confirmed absence. */
export function isBlocked(fleet: Fleet, unit: Unit, situation: Situation): boolean {
  const isWaiting = unit.toMake.some(([, { claim, vms }]) => claim !== undefined || vms.length > 0);
  return isWaiting && !obstacleOf(fleet, unit, situation);
}

/** A machine that stands where the unit's must, and that is not going to go. */
export function obstacleOf(fleet: Fleet, unit: Unit, situation: Situation): Cause | undefined {
  const held = namesOf(unit.toMake.filter(([name, { vms }]) => vms.length > 0 && situation.held.has(name)));
  if (held.length > 0)
    return { code: "held", text: `Slurm needs a fresh boot of ${compressHostlist(held)}, whose VM is on hold` };
  const isInUse = ([name, { vms }]: [string, NodeRecord]): boolean =>
    vms.some((vm) => vm.doom !== "lost" && isWantedByGroup(fleet, name, vm, situation, ["up"]));
  const busy = namesOf(unit.lacking.filter(isInUse));
  if (busy.length === 0) return undefined;
  return {
    code: "slice-busy",
    text: `Slurm needs a fresh boot of ${compressHostlist(busy)}, but other nodes of the slice are up`,
  };
}

export function updateAttempts(fleet: Fleet, names: string[], change: (attempt: Attempt) => Partial<Attempt>): void {
  for (const name of names) {
    const attempt = fleet.get(name)?.attempt;
    if (attempt) fleet.update(name, { attempt: { ...attempt, ...change(attempt) } });
  }
}

export function namesOf(entries: [string, unknown][]): string[] {
  return entries.map(([name]) => name);
}
