/**
 * Which placement policy a VM is made in, and when a policy is deleted. Launches and deletes both claim a policy in the
 * records, so they never overlap.
 */
import { describeFailure, isPermanent } from "../../machines/failure.ts";
import type { NodesetFacts } from "../../machines/machine.ts";
import { findNode } from "../../slurm/names.ts";
import {
  hasRacks,
  type PlacementKey,
  type PlacementRef,
  parsePlacementName,
  placementName,
} from "../../machines/placement.ts";
import { entryOf, type FleetDraft } from "../records/draft.ts";
import { roomIn } from "../records/head-bounds.ts";
import { FORBIDDEN_RETRY_MS, type RemovalOutcome } from "../removal/deletes.ts";
import type { Situation } from "../situation.ts";
import type { LaunchUnit } from "./launch-unit.ts";
import { namesOf } from "./units.ts";
import { isLacking } from "../records/vm-state.ts";

/** Longer than the calls of one removal can take. */
const REMOVAL_LEASE_MS = 75_000;
const DOUBT_RETRY_MS = 5000;
/**
 * A delete is refused if the policy has a VM that the records miss, or at the rate limit. Within a minute a sync pass
 * has found the VM, or the limit is refilled.
 */
const REFUSED_RETRY_MS = 60_000;
/** Each removal polls an operation. Those that are left go in the next round. */
const MAX_REMOVALS_AT_ONCE = 20;
/** The VMs of a policy go together, so the watcher reads only this many of them. A sync pass confirms the others. */
const MAX_AWAITED_PER_POLICY = 4;

export interface PlacementClaim extends PlacementRef {
  untilMs: number;
}

/** The unit's nodes by the policy that each is to be made in. Empty for a nodeset that is not placed. */
export function placementsOf(
  unit: LaunchUnit,
  facts: NodesetFacts,
  { config }: Situation,
): Map<string, LaunchUnit["toMake"]> {
  const size = facts.placementSize;
  if (size === undefined) return new Map();
  const nodeset = unit.nodeset.nodeset_name;
  const indexOf = (name: string): number => findNode(config, name)?.index ?? 0;
  const members = namesOf([...unit.toMake, ...unit.provided, ...unit.joined]).sort((a, b) => indexOf(a) - indexOf(b));
  const isExclusive = Object.values(config.partitions).some(
    ({ enable_job_exclusive, partition_nodeset }) => enable_job_exclusive && partition_nodeset.includes(nodeset),
  );
  // Slurm knows racks by their nodes' indexes, so a job gets no rack of its own making.
  const job = isExclusive && members.length > 1 && !hasRacks(unit.nodeset) ? (unit.job ?? 0) : 0;
  const ranks = new Map(members.map((name, at) => [name, job === 0 ? indexOf(name) : at]));
  return Map.groupBy(unit.toMake, ([name]) =>
    placementName(config.slurm_cluster_name, { nodeset, job, part: Math.floor((ranks.get(name) ?? 0) / size) }),
  );
}

export function isBeingRemoved({ head }: FleetDraft, name: string): boolean {
  return entryOf(head.placements, name)?.isClaimed === true;
}

/**
 * Called with the launch's claim, before the policy exists, so that it is deleted even if the launch's outcome is lost.
 */
export function recordPlacement(fleet: FleetDraft, { name, region }: PlacementRef, size?: number): void {
  fleet.put("placements", name, { region, size });
}

/** Records the policies that a listing showed and the records lack. Those without room are left to a later listing. */
export function adoptPlacements(fleet: FleetDraft, listed: PlacementRef[]): void {
  const unknown = listed.filter(({ name }) => !entryOf(fleet.head.placements, name));
  for (const each of unknown.slice(0, roomIn(fleet, "placements"))) recordPlacement(fleet, each);
}

/**
 * By policy, when a delete is next due. A delete whose outcome is unknown is repeated even if the policy is needed
 * again.
 */
export function placementRemovalsDue(fleet: FleetDraft, situation: Situation): Map<string, number> {
  const { placements, inherited, isSurveyed } = fleet.head;
  const entries = Object.entries(placements);
  // Records that are being rebuilt do not yet hold every VM and launch, so no policy counts as unused.
  const mayBegin = entries.length > 0 && isSurveyed && inherited.length === 0;
  const needed = mayBegin ? neededPlacements(fleet, situation) : undefined;
  const due = entries.filter(([name, { isClaimed }]) => isClaimed || needed?.has(name) === false);
  return new Map(due.map(([name, { removeAfterMs = 0 }]) => [name, removeAfterMs]));
}

/**
 * The policies in use: by VMs, by launches, by jobs that still have nodes, and by nodes that are about to be launched.
 */
function neededPlacements(fleet: FleetDraft, { config }: Situation): Set<string | undefined> {
  const needed = new Set(Object.values(fleet.head.operations).map(({ launch }) => launch.placement));
  const jobs = new Set<number>();
  const lacking: string[] = [];
  for (const [name, record] of fleet.records()) {
    for (const vm of record.vms) needed.add(vm.placement);
    if (record.wish.want === "boot" || record.wish.want === "up") for (const id of record.wish.jobs ?? []) jobs.add(id);
    if (isLacking(record)) lacking.push(name);
  }
  const waiting = lacking.flatMap((name) => findNode(config, name) ?? []);
  const isWaitedFor = ({ nodeset, part }: PlacementKey, size = Infinity): boolean =>
    waiting.some((node) => node.nodeset.nodeset_name === nodeset && Math.floor(node.index / size) === part);
  for (const [name, { size }] of Object.entries(fleet.head.placements)) {
    const key = parsePlacementName(config.slurm_cluster_name, name);
    if (key && (key.job === 0 ? isWaitedFor(key, size) : jobs.has(key.job))) needed.add(name);
  }
  return needed;
}

/** Nodes whose VMs are being deleted, and are the last that their policy has. */
export function awaitedByPlacements(fleet: FleetDraft): string[] {
  if (Object.keys(fleet.head.placements).length === 0) return [];
  const placed = fleet.records().flatMap(([name, { vms }]) => vms.flatMap((vm) => (vm.placement ? { name, vm } : [])));
  return [...Map.groupBy(placed, ({ vm }) => vm.placement).values()]
    .filter((members) => members.every(({ vm }) => vm.isDeleting))
    .flatMap((members) => members.slice(0, MAX_AWAITED_PER_POLICY).map(({ name }) => name));
}

export function claimPlacementRemovals(fleet: FleetDraft, situation: Situation): PlacementClaim[] {
  const untilMs = situation.nowMs + REMOVAL_LEASE_MS;
  const due = [...placementRemovalsDue(fleet, situation)].filter(([, atMs]) => atMs <= situation.nowMs);
  return due.slice(0, MAX_REMOVALS_AT_ONCE).flatMap(([name]) => {
    const entry = entryOf(fleet.head.placements, name);
    if (!entry) return [];
    fleet.put("placements", name, { ...entry, isClaimed: true, removeAfterMs: untilMs });
    return { name, region: entry.region, untilMs };
  });
}

export function recordPlacementRemoval(
  fleet: FleetDraft,
  { name, untilMs }: PlacementClaim,
  outcome: RemovalOutcome,
  { nowMs }: Situation,
): void {
  const entry = entryOf(fleet.head.placements, name);
  // Whoever has taken the claim over may have a call under way, so only that function can close it.
  if (!entry?.isClaimed || entry.removeAfterMs !== untilMs) return;
  if (outcome.kind !== "refused") return fleet.put("placements", name, undefined);
  const { failure } = outcome;
  if (failure.kind === "unknown")
    return fleet.put("placements", name, { ...entry, removeAfterMs: nowMs + DOUBT_RETRY_MS });
  const waitMs = isPermanent(failure) ? FORBIDDEN_RETRY_MS : REFUSED_RETRY_MS;
  fleet.put("placements", name, { ...entry, isClaimed: undefined, removeAfterMs: nowMs + waitMs });
  const text = `The placement policy ${name} cannot be deleted, and takes up quota. ${describeFailure(failure)}`;
  if (isPermanent(failure)) fleet.note([], { kind: "alert", code: "delete-refused", text });
}
