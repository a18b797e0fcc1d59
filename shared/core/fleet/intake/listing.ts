import type { Config } from "../../config/types.ts";
import type { Machine } from "../../machines/machine.ts";
import { isOurName } from "../../slurm/names.ts";
import type { FleetDraft } from "../records/draft.ts";
import { basisOf, type Sighting } from "./sighting.ts";
import { freshReport, type Situation } from "../situation.ts";
import { doomOf, isServing, workingVms } from "../records/vm-state.ts";
import { newerWish, reportedWish, wantOf } from "./wish.ts";

/** More deleted VMs than this at once are taken for gone by the listing alone, to spare the read quota. */
const MAX_CONFIRMED_DELETES = 100;

/** A node to read directly, and the zones in which a listing or an audit event showed a VM for it. */
export interface ReadRequest {
  name: string;
  hintedZones: string[];
  /** Whether every zone of its region is to be read, to prove that it has no other VM. */
  isEverywhere: boolean;
}

export interface Comparison {
  /** What the listing shows that needs no confirmation. */
  sightings: Sighting[];
  requests: ReadRequest[];
}

/**
 * Compares a listing of VMs with the records. A listing can miss new VMs and show deleted ones, so it is only a hint. A
 * difference from the records or from Slurm that could cost a job, or lead to a second VM, becomes a request for a
 * direct read.
 */
export function compareListing(
  fleet: FleetDraft,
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
    // Stryker disable next-line ConditionalExpression: this only spares comparing nodes that need no VM
    if (!listed.has(name) && wantOf(state) === "up") listed.set(name, []);
  }

  const comparison: Comparison = { sightings: [], requests: [] };
  for (const [name, machines] of listed) {
    const finding = compareNode(fleet, name, machines, listing.unreachableZones, situation);
    if (finding && "basis" in finding) comparison.sightings.push(finding);
    else if (finding) comparison.requests.push(finding);
  }
  return hasLimits(situation.config) ? withDeletesConfirmed(comparison) : comparison;
}

function hasLimits({ max_hourly_cost, nodeset }: Config): boolean {
  const fallbacks = Object.values(nodeset).flatMap(({ fallbacks }) => fallbacks);
  return max_hourly_cost !== undefined || fallbacks.some(({ max_nodes }) => max_nodes !== undefined);
}

/** A deleted VM makes room under a limit, but its delete may have failed while the listing misses it. */
function withDeletesConfirmed(comparison: Comparison): Comparison {
  const absent = comparison.sightings.filter(({ present }) => present.length === 0);
  if (absent.length > MAX_CONFIRMED_DELETES) return comparison;
  return {
    sightings: comparison.sightings.filter(({ present }) => present.length > 0),
    requests: [...comparison.requests, ...absent.map(({ name }) => ({ name, hintedZones: [], isEverywhere: false }))],
  };
}

function compareNode(
  fleet: FleetDraft,
  name: string,
  machines: Machine[],
  unreachableZones: string[],
  situation: Situation,
): Sighting | ReadRequest | undefined {
  const stored = fleet.get(name);
  // The VMs of a launch that is under way are left out. They are recorded when its operation ends.
  const listed = stored?.claim === undefined ? machines : machines.filter(({ launch }) => launch !== stored.claim);
  const vms = stored?.vms ?? [];
  const isAsRecorded =
    listed.length === vms.length &&
    vms.every((vm) => listed.some(({ id, state }) => id === vm.id && (state === vm.state || vm.isDeleting)));
  // A shortcut for nearly every node: it is up on a working VM, and the listing agrees.
  // Stryker disable next-line ConditionalExpression: this only spares the work below
  if (isAsRecorded && stored && isServing(stored)) return undefined;
  const reported = reportedWish(situation, name);
  const wish = stored && reported ? newerWish(stored.wish, reported) : (stored?.wish ?? reported);
  // The agent spares a node that has come up from a verdict on its boot, so that one leaves the node in service.
  const isUpWithNothing = wish?.want === "up" && workingVms({ wish, vms }).length === 0 && !stored?.verdict?.evenIfUp;
  if (isAsRecorded && !isUpWithNothing) return undefined;

  const sighting = { name, basis: basisOf(fleet, name), present: listed, certainZones: [], isWhole: false };
  const [only, other] = listed;
  const isPlainFind = vms.length === 0 && only && !other && (only.state === "running" || wish?.want === "gone");
  if (isPlainFind && wish?.want !== "boot") return sighting;
  // A direct read for each of thousands of deleted VMs would use up the read quota, and no job runs on these.
  const isDeletedInBulk =
    wish?.want === "gone" &&
    listed.length === 0 &&
    vms.every((vm) => vm.isDeleting && doomOf(vm, wish) && !unreachableZones.includes(vm.zone));
  if (isDeletedInBulk) return { ...sighting, certainZones: vms.map(({ zone }) => zone) };
  const isNeeded = wish?.want === "up" || wish?.want === "boot";
  const isAccountedFor = vms.length > 0 && vms.every((vm) => vm.isClaimed) && !isUpWithNothing;
  return { name, hintedZones: listed.map(({ zone }) => zone), isEverywhere: isNeeded && !isAccountedFor };
}
