import type { Command } from "../controller/commands.ts";
import { compressHostlist, expandHostlist } from "../hostlist.ts";
import { nodeNames, nodesetNameOf } from "../names.ts";
import { groupNodes } from "../node-groups.ts";
import { reasonText } from "../reasons.ts";
import type { Stamp } from "../stamp.ts";
import { entryOf, type Fleet } from "./fleet.ts";
import { awaitedByPlacements, placementRemovalsDue } from "./placements.ts";
import { launchGateMs } from "./plan.ts";
import { cancelDueMs } from "./queue.ts";
import type { NodeRecord, Verdict } from "./records.ts";
import { deleteDueMs } from "./removal.ts";
import type { Situation } from "./situation.ts";
import { isBlocked, namesOf, unitsOf } from "./units.ts";
import { restOf } from "./verdicts.ts";
import { hasLeavingVm, workingVms } from "./vms.ts";
import { endCommands } from "./ends.ts";

/** How often a VM that a node or a job waits to see gone is looked at. */
export const ABSENCE_POLL_MS = 2000;

/** What the records ask of the functions. */
export interface Work {
  isCreateDue: boolean;
  isDeleteDue: boolean;
  /** Nodes whose VM is being deleted while a launch waits for that. */
  awaited: string[];
  /** When something next falls due by time alone. */
  dueAtMs: number | undefined;
}

export interface Needs extends Work {
  commands: Command[];
}

/** Runs after every decision. A command is marked as sent here; if it is lost, a sync pass sees that and unmarks it. */
export function review(fleet: Fleet, situation: Situation): Needs {
  const units = unitsOf(fleet, situation);
  const incomplete = new Set<string>();
  for (const { provided } of units) for (const [name] of provided) incomplete.add(name);
  const fails = failCommands(fleet, situation);
  const addresses = addressCommands(fleet, incomplete);
  const addressed = addresses.flatMap((each) =>
    each.kind === "address" ? each.addresses.map(({ node }) => node) : [],
  );
  const commands = [...fails, ...endCommands(fleet, situation, addressed), ...addresses];
  return { ...workIn(fleet, situation, units), commands };
}

export function workIn(fleet: Fleet, situation: Situation, units = unitsOf(fleet, situation)): Work {
  const { nowMs } = situation;
  const gateMs = launchGateMs(fleet);
  const free = gateMs === undefined ? [] : units.filter((unit) => !isBlocked(fleet, unit, situation));
  const createTimes = [
    ...new Set(free.map(({ attempt }) => Math.max(gateMs ?? 0, attempt.notBeforeMs ?? 0))),
    ...Object.values(fleet.head.operations).flatMap(({ handle, leaseUntilMs }) => (handle ? [] : leaseUntilMs)),
  ];
  const deleteTimes = new Set(Object.values(fleet.head.operations).flatMap((each) => cancelDueMs(fleet, each) ?? []));
  for (const atMs of placementRemovalsDue(fleet, situation).values()) deleteTimes.add(atMs);
  const leaving = fleet.records(hasLeavingVm);
  const blocking = new Set(leaving.length === 0 ? [] : units.flatMap(({ toMake }) => namesOf(toMake)));
  const awaited: string[] = [];
  const isAnyWaiting =
    situation.config.max_hourly_cost !== undefined && free.some(({ attempt }) => attempt.notBeforeMs);
  for (const [name, record] of leaving) {
    for (const vm of record.vms) {
      const dueMs = deleteDueMs(fleet, name, record, vm, situation);
      // Repeating a delete that was accepted is left to the sync passes, which see first whether the VM is still there.
      if (dueMs !== undefined && !vm.isDeleting) deleteTimes.add(dueMs);
      if (vm.isDeleting && (blocking.has(name) || (isAnyWaiting && !record.verdict))) awaited.push(name);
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

function mayLackAddress({ vms }: NodeRecord): boolean {
  return vms.some(({ isRegistered }) => !isRegistered);
}

function hasUnsentVerdict({ verdict }: NodeRecord): boolean {
  return verdict !== undefined && !verdict.isSent;
}

/** A job that is still short of nodes may be rolled back, so its addresses wait. */
function addressCommands(fleet: Fleet, incomplete: Set<string>): Command[] {
  const byLife = new Map<Stamp, Extract<Command, { kind: "address" }>>();
  for (const [node, record] of fleet.records(mayLackAddress)) {
    const { want, stamp: life } = record.wish;
    if ((want !== "boot" && want !== "up") || record.verdict || incomplete.has(node)) continue;
    const [vm, double] = workingVms(record);
    // A VM that was found behind a node that is up has its address in Slurm already.
    if (!vm?.address || double || vm.isRegistered || vm.state !== "running" || (want === "up" && !vm.isClaimed))
      continue;
    fleet.updateVm(node, vm.id, { isRegistered: true });
    const command = byLife.get(life) ?? { kind: "address", life, addresses: [] };
    command.addresses.push({ node, address: vm.address, madeAtMs: vm.createdAtMs, call: record.wish.call });
    byLife.set(life, command);
  }
  return [...byLife.values()];
}

/** Idle nodes are rested first, or the requeued job would be given the next of them. */
function failCommands(fleet: Fleet, situation: Situation): Command[] {
  const unsent: [string, Verdict & { wasBooting: boolean }][] = [];
  for (const [name, { verdict, wish }] of fleet.records(hasUnsentVerdict)) {
    if (!verdict) continue;
    unsent.push([
      name,
      { ...verdict, address: undefined, life: Math.max(verdict.life, wish.stamp), wasBooting: wish.want === "boot" },
    ]);
    fleet.update(name, { verdict: { ...verdict, isSent: true } });
  }
  const nodesets = new Set(unsent.map(([name]) => nodesetNameOf(situation.config, name) ?? ""));
  const rests = [...nodesets].flatMap((name) => {
    const nodeset = entryOf(situation.config.nodeset, name);
    return nodeset ? restCommands(fleet, name, nodeNames(situation.config, nodeset), situation) : [];
  });
  const fails = groupNodes(unsent).map(
    ({ nodes, life, code, text, evenIfUp, holdJob, wasBooting }): Command => ({
      kind: "fail",
      nodes,
      life,
      reason: reasonText(code, text),
      evenIfUp,
      addresses:
        evenIfUp && wasBooting
          ? expandHostlist(nodes).flatMap((name) => fleet.get(name)?.verdict?.address ?? [])
          : undefined,
      holdJob,
      call: sharedCall(fleet, nodes),
    }),
  );
  return [...rests, ...fails];
}

function sharedCall(fleet: Fleet, nodes: string): Stamp | undefined {
  const calls = new Set(expandHostlist(nodes).map((name) => fleet.get(name)?.wish.call));
  return calls.size === 1 ? [...calls][0] : undefined;
}

export function restCommands(fleet: Fleet, nodeset: string, names: string[], situation: Situation): Command[] {
  const rest = restOf(fleet, nodeset, situation);
  if (!rest) return [];
  return [
    { kind: "rest", nodes: compressHostlist(names), reason: reasonText(rest.code, rest.text), untilMs: rest.untilMs },
  ];
}
