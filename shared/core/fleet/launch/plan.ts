/** The decision of the `create` function: what to do for each launch unit that is ready. */
import type { Command } from "../../controller/commands.ts";
import { NEVER } from "../../formats/stamp.ts";
import { describeFailure, isPermanent } from "../../machines/failure.ts";
import { compressHostlist } from "../../slurm/hostlist.ts";
import { reasonText } from "../../slurm/reasons.ts";
import { MAX_NODES_IN_CREATION } from "./backlog.ts";
import { Batches, isAtLimit } from "./batches.ts";
import { recordDenial, openBreakerCause, openBreaker } from "../failure/breaker.ts";
import { type Choice, chooseOption } from "./choose.ts";
import type { FleetDraft } from "../records/draft.ts";
import type { Operation } from "../records/head-schema.ts";
import { markForRemoval, mayMarkForRemoval } from "../removal/removal-gate.ts";
import type { FactsByNodeset, Situation } from "../situation.ts";
import { Spend } from "./spend.ts";
import type { LaunchUnit } from "./launch-unit.ts";
import { isBlocked, namesOf, obstacleOf, unitsOf, updateAttempts } from "./units.ts";
import { beginCooldown } from "../failure/cooldown.ts";
import { failBoot } from "../failure/verdicts.ts";
import { awaitsReport, REPORT_RETRY_MS } from "./await-report.ts";
import { SpareRoom } from "./spares.ts";
import { coolDownIfClosed } from "./future-reservation.ts";

/** How soon a launch is tried again after a read that it needs has failed. */
const DOUBT_RETRY_MS = 5000;
/** How often a rollback looks for the report that it has asked for. Its VMs are booting meanwhile. */
const ROLLBACK_POLL_MS = 1000;

export interface Plan {
  claimed: Operation[];
  commands: Command[];
}

/** When the next launch may start. Undefined: not before a running operation has ended. */
export function earliestLaunchMs({ head }: FleetDraft): number | undefined {
  return head.inherited.length > 0 || isAtLimit(head) ? undefined : (head.throttle?.untilMs ?? 0);
}

/** The units that wait for nothing: no time, no claim and no old VM. The backlog gives as many as a plan could launch. */
export function readyUnits(fleet: FleetDraft, situation: Situation): LaunchUnit[] {
  return sortUnits(fleet, situation).ready ?? [];
}

function sortUnits(fleet: FleetDraft, situation: Situation): { ready?: LaunchUnit[]; waiting?: LaunchUnit[] } {
  if ((earliestLaunchMs(fleet) ?? Infinity) > situation.nowMs) return {};
  const isReady = (unit: LaunchUnit): boolean =>
    (unit.attempt.notBeforeMs ?? 0) <= situation.nowMs && !isBlocked(fleet, unit, situation);
  const units = unitsOf(fleet, situation, MAX_NODES_IN_CREATION);
  return Object.groupBy(units, (unit) => (isReady(unit) ? "ready" : "waiting"));
}

/** Decides every ready unit: it is claimed for a launch, failed, rolled back, or given a time to wait for. */
export function planLaunches(
  fleet: FleetDraft,
  facts: FactsByNodeset,
  situation: Situation,
  newId: () => string,
): Plan {
  const { ready: units = [], waiting = [] } = sortUnits(fleet, situation);
  const commands: Command[] = [];
  if (units.length === 0) return { claimed: [], commands };
  const spend = new Spend(fleet, situation);
  for (const unit of waiting) reserveRemainingCost(fleet, unit, spend);
  const batches = new Batches(fleet, situation);
  const spares = new SpareRoom(fleet, situation);
  for (const unit of spares.last(units)) {
    // The other units get no time to wait for, as that would rewrite all their records. The end of an operation wakes
    // `create`.
    if (batches.isFull) break;
    // Its job may just have been failed in another nodeset.
    if (unit.lacking.some(([name]) => fleet.get(name)?.verdict)) continue;
    const nodeset = unit.nodeset.nodeset_name;
    const known = facts.get(nodeset);
    if (known && "failure" in known && isPermanent(known.failure)) {
      const text = describeFailure(known.failure);
      if (known.failure.kind === "denied")
        recordDenial(fleet, nodeset, { text, sinceMs: unit.attempt.sinceMs }, situation);
      else openBreaker(fleet, nodeset, text, situation);
    }
    if (failIfBarred(fleet, unit, situation)) continue;
    if (!known || unit.attempt.check !== "done") continue;
    if ("failure" in known) {
      postpone(fleet, unit, situation.nowMs + DOUBT_RETRY_MS);
      continue;
    }
    if (awaitsReport(unit, situation)) {
      postpone(fleet, unit, situation.nowMs + REPORT_RETRY_MS);
      if (!commands.some(({ kind }) => kind === "report")) commands.push({ kind: "report", nodes: "" });
      continue;
    }
    const closed = coolDownIfClosed(fleet, nodeset, known.window, situation);
    if (closed) {
      failBoot(fleet, unit.booting, unit.job, { ...closed, retry: "free" }, situation);
      continue;
    }
    // Another job's unit has just asked for the TPU slice that this node is part of.
    if (unit.lacking.some(([name]) => batches.holds(name))) continue;
    const choice = chooseOption(unit, { fleet, facts: known, spend, spareCost: spares.costFor(unit), situation });
    if (spares.giveWay(unit, choice)) continue;
    if (choice.kind !== "buy") commands.push(...recordNoLaunch(fleet, unit, choice, situation));
    else if (batches.add(unit, choice, known) > 0 || unit.provided.length > 0)
      spend.add(nodeset, choice.option.purchase, unit.toMake.length, choice.option.hourlyCost ?? 0);
  }
  return { claimed: batches.claim(newId), commands: [...commands, ...spares.commands()] };
}

/**
 * Counts the VMs that a partly launched job still lacks against the spending cap. A younger job could otherwise take
 * that room, and leave the first one's VMs unused.
 */
function reserveRemainingCost(fleet: FleetDraft, { nodeset, lacking, provided }: LaunchUnit, spend: Spend): void {
  const rest = lacking.filter(([, { claim }]) => claim === undefined).length;
  const claim = lacking.find(([, record]) => record.claim !== undefined)?.[1].claim;
  const operation = claim === undefined ? undefined : fleet.head.operations[claim];
  const begun = operation ? { ...operation.launch.purchase, hourlyCost: operation.hourlyCost } : provided[0]?.[1];
  if (begun) spend.add(nodeset.nodeset_name, begun, rest, begun.hourlyCost ?? 0);
}

function postpone(fleet: FleetDraft, unit: LaunchUnit, notBeforeMs: number): void {
  updateAttempts(fleet, namesOf(unit.lacking), () => ({ notBeforeMs }));
}

export function postponeForDoubt(fleet: FleetDraft, name: string, { nowMs }: Situation): void {
  updateAttempts(fleet, [name], () => ({ notBeforeMs: nowMs + DOUBT_RETRY_MS }));
}

/** Fails the unit's job if the breaker is open or a VM that will not go is in the way. Returns whether it did. */
function failIfBarred(fleet: FleetDraft, unit: LaunchUnit, situation: Situation): boolean {
  const nodeset = unit.nodeset.nodeset_name;
  const breaker = openBreakerCause(fleet, nodeset, situation);
  const cause = breaker ?? obstacleOf(fleet, unit, situation);
  // An open breaker does not count towards the job's tries, unless each try makes other VMs in vain.
  const retry = breaker && !unit.hasOtherVms ? "free" : "counted";
  if (cause) failBoot(fleet, unit.booting, unit.job, { ...cause, retry }, situation);
  return cause !== undefined;
}

function recordNoLaunch(
  fleet: FleetDraft,
  unit: LaunchUnit,
  choice: Exclude<Choice, { kind: "buy" }>,
  situation: Situation,
): Command[] {
  const { job, attempt } = unit;
  const lacking = namesOf(unit.lacking);
  const provided = namesOf(unit.provided);
  const isPinned = unit.provided.some(([name, vm]) => !mayMarkForRemoval(fleet, name, vm, "rollback", situation));
  if (choice.kind === "fail" || isPinned) {
    const failing = choice.kind === "fail" ? choice.failing : HELD_ELSEWHERE;
    failBoot(fleet, unit.booting, job, failing, situation);
    // These VMs are no longer the job's new ones. If it is requeued to them, they do not bind it to their zone.
    for (const [name, vm] of unit.joined) if (vm.madeFor === job) fleet.updateVm(name, vm.id, { madeFor: undefined });
    if (choice.kind === "fail" && choice.coolsDown) beginCooldown(fleet, unit.nodeset.nodeset_name, failing, situation);
    return [];
  }
  if (choice.kind === "rollBack") {
    // A VM may have booted and got a second job since the last report, as neither calls a hook.
    const stamp = situation.report?.stamp ?? NEVER;
    const rollBackAfter = unit.lacking[0]?.[1].attempt?.rollBackAfter;
    if (stamp <= (rollBackAfter ?? stamp)) {
      const notBeforeMs = situation.nowMs + ROLLBACK_POLL_MS;
      updateAttempts(fleet, lacking, () => ({ notBeforeMs, rollBackAfter: rollBackAfter ?? stamp }));
      return rollBackAfter === undefined ? [{ kind: "report", nodes: "" }] : [];
    }
    for (const [name, vm] of unit.provided) markForRemoval(fleet, name, vm, "rollback", situation);
    // All the job's nodes inherit the refusals, which would hold for the whole job too. After a quota that ran out
    // part-way, it gets a call of its own.
    const hasWaited = attempt.refusals.some(({ kind }) => kind === "busy") || attempt.hasWaited || undefined;
    updateAttempts(fleet, [...lacking, ...provided], () => ({
      refusals: attempt.refusals,
      hasWaited,
      rollBackAfter: undefined,
    }));
    fleet.note(provided, { kind: "rolledBack", text: "The zone cannot give the job its other nodes", job });
    return [];
  }
  // Refusals for a quota that was in use are dropped, so that it is tried again after the wait.
  const refusals = attempt.refusals.filter(({ kind }) => kind !== "busy");
  const hasWaited = choice.quota !== undefined || attempt.hasWaited || undefined;
  updateAttempts(fleet, lacking, () => ({ notBeforeMs: choice.untilMs, refusals, hasWaited }));
  fleet.note(lacking, { kind: "waiting", text: choice.text, job });
  if (!choice.quota || job === undefined || attempt.isExplained) return [];
  updateAttempts(fleet, lacking, () => ({ isExplained: true }));
  const life = Math.max(...new Set(unit.lacking.map(([, { wish }]) => wish.stamp)));
  return [{ kind: "explain", nodes: compressHostlist(lacking), life, reason: reasonText("quota", choice.text) }];
}

const HELD_ELSEWHERE = {
  code: "held",
  text: "The job's zone cannot give its other nodes, and a VM that it has there is on hold",
  retry: "counted",
} as const;
