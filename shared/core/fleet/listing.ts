import type { Machine } from "../machine.ts";
import { isOurName } from "../names.ts";
import type { Fleet } from "./fleet.ts";
import { basisOf, type Sighting } from "./learn.ts";
import { freshReport, type Situation } from "./situation.ts";
import { doomOf, isServing, workingVms } from "./vms.ts";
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
  const listed = new Map<string, Machine[]>();
  for (const machine of listing.machines) {
    const { name } = machine;
    if (isOurName(situation.config, name)) listed.set(name, listed.get(name)?.concat(machine) ?? [machine]);
  }
  for (const [name] of fleet.records()) if (!listed.has(name)) listed.set(name, []);
  for (const [name, { state }] of freshReport(situation)?.nodes ?? []) {
    if (!listed.has(name) && wantOf(state) === "up") listed.set(name, []);
  }

  const comparison: Comparison = { sightings: [], questions: [] };
  for (const [name, machines] of listed) {
    const finding = compareNode(fleet, name, machines, listing.unreachableZones, situation);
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
  const vms = stored?.vms ?? [];
  const isAsRecorded =
    listed.length === vms.length &&
    vms.every((vm) => listed.some(({ id, state }) => id === vm.id && (state === vm.state || vm.isDeleting)));
  // Nearly every node. Whatever the report says, it is not up with nothing.
  if (isAsRecorded && stored && isServing(stored)) return undefined;
  const reported = reportedWish(situation, name);
  const wish = stored && reported ? newerWish(stored.wish, reported) : (stored?.wish ?? reported);
  const isUpWithNothing = wish?.want === "up" && workingVms({ wish, vms }).length === 0 && !stored?.verdict;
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
