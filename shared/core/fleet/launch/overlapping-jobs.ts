/**
 * A node that several jobs share is launched with the largest of them, so one job's new nodes can lie in several launch
 * units. To keep each job in one zone, one of those units is launched first, and the others go to the zone of its VMs.
 */
import { append } from "../../multimap.ts";
import { nodesetNameOf } from "../../slurm/names.ts";
import type { FleetDraft } from "../records/draft.ts";
import type { NodeRecord, Vm } from "../records/schema.ts";
import type { Situation } from "../situation.ts";
import { workingVms } from "../records/vm-state.ts";
import type { LaunchUnit } from "./launch-unit.ts";

type Entry = [string, NodeRecord];

/** The node came up before the end of its create was recorded. It is in no unit, and its zone is not yet known. */
function isUpEarly({ wish, claim }: NodeRecord): boolean {
  return wish.want === "up" && claim !== undefined;
}

/** Whether the node boots for a job, or runs one on a VM that a launch made. */
function isNewForJob(record: NodeRecord): boolean {
  const { wish, verdict, claim, vms } = record;
  // A node that is failed for its first job's sake is spared if it comes up before the agent acts.
  const isOut = verdict !== undefined && (verdict.evenIfUp || (claim === undefined && vms.length === 0));
  if (!wish.jobs || isOut) return false;
  if (wish.want === "boot" || isUpEarly(record)) return true;
  return wish.want === "up" && vms.some(({ isClaimed }) => isClaimed);
}

/** No VM ties the node to a job's launch unit: it is up and its create is not recorded, or its first job has left. */
function isInNoUnit({ wish, vms }: NodeRecord): boolean {
  const hasLaunched = wish.want === "up" || vms.some(({ isClaimed }) => isClaimed);
  return hasLaunched && vms.every(({ madeFor }) => madeFor === undefined);
}

function maySplitJob(record: NodeRecord): boolean {
  return ((record.wish.jobs?.length ?? 0) > 1 || isInNoUnit(record)) && isNewForJob(record);
}

/**
 * `units` are oldest first. Sets `joined` to a VM that fixes a unit's zone, or `awaitsZone` while there is none yet.
 */
export function tieOverlappingJobs(units: LaunchUnit[], fleet: FleetDraft, { config }: Situation): void {
  const splitCalls = new Set(fleet.records(maySplitJob).map(([, { wish }]) => wish.call));
  if (splitCalls.size === 0) return;
  // A node that an earlier resume call named was booting already, and is not new to the job.
  const calls = splitCalls.intersection(
    new Set(units.flatMap(({ lacking }) => lacking.map(([, { wish }]) => wish.call))),
  );
  if (calls.size === 0) return;
  const keysOf = ([name, { wish }]: Entry): string[] =>
    (wish.jobs ?? []).map((job) => `${nodesetNameOf(config, name)} ${wish.call} ${job}`);
  const byJob = new Map<string, Entry[]>();
  for (const entry of fleet.records(isNewForJob)) for (const key of keysOf(entry)) append(byJob, key, entry);
  const ties = new Map<string, Tie>();
  for (const unit of units) {
    const keys = unit.lacking.flatMap(keysOf);
    let tie = ties.get(keys[0] ?? "");
    if (!tie) {
      // A set that grows while it is walked reaches every job that a chain of booting nodes leads to.
      const jobs = new Set(keys);
      for (const key of jobs) {
        const booting = byJob.get(key)?.filter(([, { wish }]) => wish.want === "boot") ?? [];
        for (const other of booting.flatMap(keysOf)) jobs.add(other);
      }
      tie = tieOf(unit, [...new Set([...jobs].flatMap((key) => byJob.get(key) ?? []))]);
      for (const key of jobs) ties.set(key, tie);
    }
    if (tie.isSplit) follow(unit, tie);
  }
}

/** The new nodes of one nodeset that must share a zone, since jobs overlap on them. */
interface Tie {
  first: LaunchUnit;
  /** The nodes do not all lie in the launch unit of one job. */
  isSplit: boolean;
  vms: [string, Vm][];
  isClaimed: boolean;
}

function tieOf(first: LaunchUnit, entries: Entry[]): Tie {
  return {
    first,
    isSplit: entries.some(([, record]) => record.wish.jobs?.[0] !== first.job || isInNoUnit(record)),
    vms: entries.flatMap(([name, record]) => workingVms(record).map((vm): [string, Vm] => [name, vm])),
    isClaimed: entries.some(([, { claim }]) => claim !== undefined),
  };
}

function follow(unit: LaunchUnit, { first, vms, isClaimed }: Tie): void {
  if (unit.provided.length + unit.joined.length > 0) return;
  // Only a new VM fixes the zone, not one that was up before this unit began. It goes in `joined`, so that this unit
  // never rolls it back.
  const anchor = vms.find(([, vm]) => vm.isClaimed && (!vm.hasJoined || vm.createdAtMs >= unit.attempt.sinceMs));
  if (anchor) unit.joined = [anchor];
  else unit.awaitsZone = isClaimed || unit !== first;
}
