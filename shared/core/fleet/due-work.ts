/** Reads from the records what is to be done next, and when. Every function asks this after each decision. */
import type { Command } from "../controller/commands.ts";
import type { FleetDraft } from "./records/draft.ts";
import { endGraces, isInGrace } from "./failure/shutdown-grace.ts";
import { awaitedByPlacements, placementRemovalsDue } from "./launch/placements.ts";
import type { LaunchUnit } from "./launch/launch-unit.ts";
import { earliestLaunchMs } from "./launch/plan.ts";
import { cancelDueMs } from "./flex/cancels.ts";
import { deleteDueMs } from "./removal/deletes.ts";
import { leavingRecords } from "./removal/removal-gate.ts";
import type { Situation } from "./situation.ts";
import { isBlocked, namesOf, unitsOf } from "./launch/units.ts";
import { endReservationCommands } from "./flex/end-reservations.ts";
import { addressCommands, failCommands } from "./due-commands.ts";

/** How often a VM is read while a launch or a job waits for it to be gone. */
export const ABSENCE_POLL_MS = 2000;

/** What the records call on `create`, `delete` and the watcher to do. */
export interface Work {
  isCreateDue: boolean;
  isDeleteDue: boolean;
  /** Nodes whose VM the watcher reads: something waits for it to be gone, or it is shutting down under its jobs. */
  awaited: string[];
  /** When the next wait ends, if there is one. */
  dueAtMs: number | undefined;
}

export interface Needs extends Work {
  commands: Command[];
}

/**
 * Runs after every decision, and returns the due work with the commands for the agent. The commands are marked as sent
 * here. If one is lost, a sync pass sees that it had no effect, and takes the mark off.
 */
export function takeDueWork(fleet: FleetDraft, situation: Situation): Needs {
  const units = unitsToWatch(fleet, situation);
  const incomplete = new Set<string>();
  for (const { provided } of units) for (const [name] of provided) incomplete.add(name);
  endGraces(fleet, situation);
  const fails = failCommands(fleet, situation);
  const addresses = addressCommands(fleet, incomplete);
  const addressed = addresses.flatMap((each) =>
    each.kind === "address" ? each.addresses.map(({ node }) => node) : [],
  );
  const commands = [...fails, ...endReservationCommands(fleet, situation, addressed), ...addresses];
  return { ...dueWorkIn(fleet, situation, units), commands };
}

/** One node of the backlog is enough to show that `create` is due. */
function unitsToWatch(fleet: FleetDraft, situation: Situation): LaunchUnit[] {
  return unitsOf(fleet, situation, 1);
}

export function dueWorkIn(fleet: FleetDraft, situation: Situation, units = unitsToWatch(fleet, situation)): Work {
  const { nowMs } = situation;
  const earliestMs = earliestLaunchMs(fleet);
  const free = earliestMs === undefined ? [] : units.filter((unit) => !isBlocked(fleet, unit, situation));
  const createTimes = [
    ...new Set(free.map(({ attempt }) => Math.max(earliestMs ?? 0, attempt.notBeforeMs ?? 0))),
    ...Object.values(fleet.head.operations).flatMap(({ handle, leaseUntilMs }) => (handle ? [] : leaseUntilMs)),
  ];
  const deleteTimes = new Set(Object.values(fleet.head.operations).flatMap((each) => cancelDueMs(fleet, each) ?? []));
  for (const atMs of placementRemovalsDue(fleet, situation).values()) deleteTimes.add(atMs);
  const leaving = leavingRecords(fleet, situation);
  const blocking = new Set(leaving.length === 0 ? [] : units.flatMap(({ toMake }) => namesOf(toMake)));
  const awaited: string[] = [];
  const isAnyWaiting =
    situation.config.max_hourly_cost !== undefined && free.some(({ attempt }) => attempt.notBeforeMs);
  for (const [name, record] of leaving) {
    if (isInGrace(record)) awaited.push(name);
    for (const vm of record.vms) {
      const dueMs = deleteDueMs(fleet, name, record, vm, situation);
      // Repeating a delete that was accepted is left to the sync passes, which see first whether the VM is still there.
      if (dueMs !== undefined && !vm.isDeleting) deleteTimes.add(dueMs);
      // A rollback is watched from its start, since the function that makes its call may hang.
      const isGoing = vm.isDeleting || (vm.doom === "rollback" && dueMs !== undefined);
      if (isGoing && (blocking.has(name) || (isAnyWaiting && !record.verdict))) awaited.push(name);
    }
  }
  awaited.push(...awaitedByPlacements(fleet).filter((name) => !awaited.includes(name)));
  const later = [...createTimes, ...deleteTimes].filter((atMs) => atMs > nowMs);
  if (awaited.length > 0) later.push(nowMs + ABSENCE_POLL_MS);
  return {
    isCreateDue: createTimes.some((atMs) => atMs <= nowMs),
    isDeleteDue: [...deleteTimes].some((atMs) => atMs <= nowMs),
    awaited,
    dueAtMs: later.length > 0 ? later.reduce((a, b) => Math.min(a, b)) : undefined,
  };
}
