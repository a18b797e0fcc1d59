import type { Machine } from "../machine.ts";
import { isOurName } from "../names.ts";
import type { Fleet } from "./fleet.ts";
import { basisOf, type Sighting } from "./learn.ts";
import type { NodeRecord } from "./records.ts";
import { freshReport, type Situation } from "./situation.ts";
import { doomOf, workingVms } from "./vms.ts";
import { newerWish, reportedWish, wantOf } from "./wish.ts";

/** A node to read directly, and the zones where a listing hints that it has a VM. */
export interface Question {
  name: string;
  hintedZones: string[];
  /** Whether every zone of its region is to be read, to prove that it has no other VM. */
  isEverywhere: boolean;
}

export interface Comparison {
  /** What can be taken from the listing as it stands. */
  sightings: Sighting[];
  questions: Question[];
}

/**
 * A listing can be stale in both directions, so it is only a hint. Wherever it differs from the records or from Slurm
 * in a way that could cost a job or make a double, the difference becomes a question for a direct read.
 */
export function compare(
  fleet: Fleet,
  listing: { machines: Machine[]; unreachableZones: string[] },
  situation: Situation,
): Comparison {
  const ours = listing.machines.filter(({ name }) => isOurName(situation.config, name));
  const listed = Map.groupBy(ours, ({ name }) => name);
  const names = new Set([...listed.keys(), ...fleet.records().map(([name]) => name)]);
  for (const [name, { state }] of freshReport(situation)?.nodes ?? []) if (wantOf(state) === "up") names.add(name);

  const comparison: Comparison = { sightings: [], questions: [] };
  for (const name of names) {
    const finding = compareNode(fleet, name, listed.get(name) ?? [], listing.unreachableZones, situation);
    if (finding && "basis" in finding) comparison.sightings.push(finding);
    else if (finding) comparison.questions.push(finding);
  }
  return comparison;
}

function compareNode(
  fleet: Fleet,
  name: string,
  machines: Machine[],
  unreachableZones: string[],
  situation: Situation,
): Sighting | Question | undefined {
  const stored = fleet.get(name);
  // What a claim makes is known when its operation ends.
  const listed = stored?.claim === undefined ? machines : machines.filter(({ launch }) => launch !== stored.claim);
  const reported = reportedWish(situation, name);
  const wish = stored && reported ? newerWish(stored.wish, reported) : (stored?.wish ?? reported);
  const vms = stored?.vms ?? [];
  const record: NodeRecord | undefined = wish && { ...stored, wish, vms };
  const isUpWithNothing = record?.wish.want === "up" && workingVms(record).length === 0 && !record.verdict;
  const isAsRecorded =
    listed.length === vms.length &&
    vms.every((vm) => listed.some(({ id, state }) => id === vm.id && (state === vm.state || vm.isDeleting)));
  if (isAsRecorded && !isUpWithNothing) return undefined;

  const sighting = { name, basis: basisOf(fleet, name), present: listed, certainZones: [], isWhole: false };
  const [only, other] = listed;
  const isPlainFind = vms.length === 0 && only && !other && (only.state === "running" || wish?.want === "gone");
  if (isPlainFind && wish?.want !== "boot") return sighting;
  // A direct read for each of thousands of deleted VMs would use up the read quota, and nothing waits on these.
  const isDeletedInBulk =
    wish?.want === "gone" &&
    listed.length === 0 &&
    vms.every((vm) => vm.isDeleting && doomOf(vm, wish) && !unreachableZones.includes(vm.zone));
  if (isDeletedInBulk) return { ...sighting, certainZones: vms.map(({ zone }) => zone) };
  const isNeeded = wish?.want === "up" || wish?.want === "boot";
  const isAccountedFor = vms.length > 0 && vms.every((vm) => vm.isClaimed) && !isUpWithNothing;
  return { name, hintedZones: listed.map(({ zone }) => zone), isEverywhere: isNeeded && !isAccountedFor };
}
