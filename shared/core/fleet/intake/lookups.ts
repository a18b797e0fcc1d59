/**
 * A lookup searches for a VM that the records miss, before a node's first launch and at the suspend of a node that has
 * no VM on record. Reading a name costs a request for each zone of its region, so that is kept for names in doubt. The
 * others share one listing, and only those that it shows are read.
 */
import { kindOfNodeset } from "../../machines/kind.ts";
import { findNode } from "../../slurm/names.ts";
import type { LaunchUnit } from "../launch/launch-unit.ts";
import { type MinuteShare, shareNow } from "../launch/minute-share.ts";
import type { FleetDraft } from "../records/draft.ts";
import { applySighting } from "./apply-sighting.ts";
import { mayMissVms } from "./interruption.ts";
import type { Sighting } from "./sighting.ts";
import { postponeForDoubt } from "../launch/plan.ts";
import type { Attempt, NodeRecord } from "../records/schema.ts";
import { isEmpty, isLacking } from "../records/vm-state.ts";
import type { Situation } from "../situation.ts";
import { namesOf, updateAttempts } from "../launch/units.ts";
import { failBoot } from "../failure/verdicts.ts";

/** A larger burst skips its routine lookups and relies on the records, which each sync pass checks. */
const MAX_ROUTINE_LOOKUPS = 50;
/** In a region of four zones, these names take 200 of the 1,500 reads that Compute allows in a minute. */
const ROUTINE_READ_NAMES_PER_MINUTE = 50;
/**
 * Compute charges a listing that passes over more VMs than this against a quota that cannot be raised, and that finding
 * a launch's VMs needs too.
 */
const MAX_FILTERED_VMS = 10_000;

export interface Lookups {
  /** Names to read in every zone, whatever that costs. */
  required: string[];
  /** Names to read in every zone, which count against the minute's share. */
  counted: string[];
  /** Names to look for in one listing. */
  listed: string[];
  /** Names for which the records alone must do. */
  trusted: string[];
}

/**
 * The lookups that the launch units which are ready still need. `own` is this process's part of the minute's share. The
 * head counts a name only after its read, so by the head alone each of many requests at once would take the whole share.
 */
export function lookupsBeforeLaunch(
  fleet: FleetDraft,
  ready: LaunchUnit[],
  situation: Situation,
  own?: MinuteShare,
): Lookups {
  const { due, forced } = uncheckedIn(ready);
  return planLookups(fleet, isBurst(fleet) ? [] : due, forced, situation, own);
}

/** For suspended nodes that may have a VM which the records do not hold, as one that slurm-gcp made since the last pass. */
export function lookupsAtSuspend(fleet: FleetDraft, names: string[], situation: Situation, own?: MinuteShare): Lookups {
  const unrecorded = names.filter(
    (name) => findNode(situation.config, name) && isEmpty(fleet.get(name)) && !fleet.get(name)?.verdict,
  );
  return planLookups(fleet, unrecorded.length > MAX_ROUTINE_LOOKUPS ? [] : unrecorded, [], situation, own);
}

function planLookups(
  fleet: FleetDraft,
  routine: string[],
  forced: string[],
  { config, nowMs }: Situation,
  own: MinuteShare | undefined,
): Lookups {
  const lookups: Lookups = { required: [...forced], counted: [], listed: [], trusted: [] };
  if (routine.length === 0) return lookups;
  const { head } = fleet;
  const room =
    ROUTINE_READ_NAMES_PER_MINUTE - Math.max(shareNow(head.lookupQuota, nowMs).used, shareNow(own, nowMs).used);
  const mayList = fleet.records().length <= MAX_FILTERED_VMS;
  const wayFor = (name: string): keyof Lookups => {
    const nodeset = findNode(config, name)?.nodeset;
    // A TPU or a pilot has one zone, and its reads do not count against Compute's quota.
    if (!head.isSurveyed || !nodeset || kindOfNodeset(nodeset) !== "vm") return "required";
    // A node that no hook of ours has asked for may have been given a VM by slurm-gcp's.
    const wish = fleet.get(name)?.wish;
    const isInDoubt = mayMissVms(head, nowMs) || (wish?.want === "boot" && !wish.isAsked);
    if ((isInDoubt || !mayList) && lookups.counted.length < room) return "counted";
    return mayList ? "listed" : "trusted";
  };
  for (const name of routine) lookups[wayFor(name)].push(name);
  return lookups;
}

/** Takes the names that were read out of the minute's share. */
export function countLookups(fleet: FleetDraft, lookups: Lookups, { nowMs }: Situation): void {
  if (lookups.counted.length > 0) fleet.updateHead({ lookupQuota: shareAfter(fleet.head.lookupQuota, lookups, nowMs) });
}

export function shareAfter(share: MinuteShare | undefined, { counted }: Lookups, nowMs: number): MinuteShare {
  const { minute, used } = shareNow(share, nowMs);
  return { minute, used: used + counted.length };
}

function uncheckedIn(ready: LaunchUnit[]): Record<Attempt["check"], string[]> {
  const names: Record<Attempt["check"], string[]> = { due: [], forced: [], done: [] };
  for (const unit of ready) {
    if (unit.attempt.check === "done") continue;
    for (const [name, { attempt }] of unit.lacking) if (attempt) names[attempt.check].push(name);
  }
  return names;
}

/** While a create of lost records runs, the waiting nodes may be its own, and those that a listing lacks need a read. */
function isBurst(fleet: FleetDraft): boolean {
  const { isSurveyed, inherited } = fleet.head;
  return isSurveyed && inherited.length === 0 && fleet.records(isLookupDue).length > MAX_ROUTINE_LOOKUPS;
}

function isLookupDue(record: NodeRecord): boolean {
  return record.attempt?.check === "due" && isLacking(record);
}

/**
 * Records what the lookups found, and for each node clears its launch, postpones it, or fails it because its name is
 * taken.
 */
export function applyLookups(fleet: FleetDraft, sightings: Sighting[], situation: Situation): void {
  if (isBurst(fleet)) updateAttempts(fleet, namesOf(fleet.records(isLookupDue)), () => ({ check: "done" }));
  for (const sighting of sightings) {
    const { name, isWhole, isForeign, isGuarded, isUnconfirmed, isUnanswered } = sighting;
    if (!applySighting(fleet, sighting, situation)) continue;
    const record = fleet.get(name);
    if (record?.wish.want !== "boot") continue;
    // The doubt is stored, since the next listing may fail or lack the VM, and a burst makes none.
    if (isUnconfirmed) updateAttempts(fleet, [name], () => ({ check: "forced" }));
    // If the records are complete, and nothing has hinted at a VM, they suffice. A zone that cannot be read then stops
    // no launch in the others. Young records rest on a listing or two, so they do not make up for every read.
    const isBlind = isUnanswered === true && mayMissVms(fleet.head, situation.nowMs);
    const areRecordsEnough = fleet.head.isSurveyed && !isBlind && fleet.get(name)?.attempt?.check !== "forced";
    if (isForeign) {
      const text = `A VM named ${name} exists and is not this cluster's. Rename or delete it`;
      failBoot(fleet, [name], record.wish.jobs?.[0], { code: "name-taken", text, retry: "counted" }, situation);
      fleet.update(name, { restUntilMs: situation.nowMs + situation.config.tuning.cooldown_seconds * 1000 });
    } else if (isWhole || isGuarded || areRecordsEnough) updateAttempts(fleet, [name], () => ({ check: "done" }));
    else postponeForDoubt(fleet, name, situation);
  }
}
