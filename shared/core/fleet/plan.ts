import type { Command } from "../controller/commands.ts";
import { describeFailure, type Failure } from "../failure.ts";
import { compressHostlist } from "../hostlist.ts";
import type { NodesetFacts } from "../machine.ts";
import { reasonText } from "../reasons.ts";
import { Batches, isAtLimit } from "./batches.ts";
import { openBreaker, trip } from "./breaker.ts";
import { type Choice, choose } from "./choose.ts";
import type { Fleet } from "./fleet.ts";
import type { Operation } from "./records.ts";
import type { Situation } from "./situation.ts";
import { Spend } from "./spend.ts";
import { isBlocked, namesOf, obstacleOf, type Unit, unitsOf, updateAttempts } from "./units.ts";
import { beginCooldown, failBoot } from "./verdicts.ts";
import { awaitsReport, REPORT_RETRY_MS } from "./run-limit.ts";
import { restIfClosed } from "./windows.ts";

/** After a read that gave no answer. */
const DOUBT_RETRY_MS = 5000;

/** By nodeset: its facts, or why they could not be had. */
export type FactsByNodeset = ReadonlyMap<string, NodesetFacts | { failure: Failure }>;

export interface Plan {
  claimed: Operation[];
  commands: Command[];
}

/** When the next launch may start, or nothing if that waits for an operation to end. */
export function launchGateMs({ head }: Fleet): number | undefined {
  return head.inherited.length > 0 || isAtLimit(head) ? undefined : (head.throttle?.untilMs ?? 0);
}

/** The units that something can be decided for now. */
export function readyUnits(fleet: Fleet, situation: Situation): Unit[] {
  return sortUnits(fleet, situation).ready ?? [];
}

function sortUnits(fleet: Fleet, situation: Situation): { ready?: Unit[]; waiting?: Unit[] } {
  if ((launchGateMs(fleet) ?? Infinity) > situation.nowMs) return {};
  const isReady = (unit: Unit): boolean =>
    (unit.attempt.notBeforeMs ?? 0) <= situation.nowMs && !isBlocked(fleet, unit, situation);
  return Object.groupBy(unitsOf(fleet, situation), (unit) => (isReady(unit) ? "ready" : "waiting"));
}

/** Decides every ready unit: it is claimed for a launch, failed, rolled back, or given a time to wait for. */
export function plan(fleet: Fleet, facts: FactsByNodeset, situation: Situation, newId: () => string): Plan {
  const { ready: units = [], waiting = [] } = sortUnits(fleet, situation);
  const commands: Command[] = [];
  if (units.length === 0) return { claimed: [], commands };
  const spend = new Spend(fleet, situation);
  for (const unit of waiting) reserveRest(fleet, unit, spend);
  const batches = new Batches(fleet, situation);
  for (const unit of units) {
    // Giving each of the rest a time to wait for would rewrite all their records.
    if (batches.isFull) break;
    // Its job may just have been failed in another nodeset.
    if (unit.lacking.some(([name]) => fleet.get(name)?.verdict)) continue;
    const nodeset = unit.nodeset.nodeset_name;
    const known = facts.get(nodeset);
    if (known && "failure" in known && isPermanent(known.failure)) {
      trip(fleet, nodeset, describeFailure(known.failure), situation);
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
    const closed = restIfClosed(fleet, nodeset, known.window, situation);
    if (closed) {
      failBoot(fleet, unit.booting, unit.job, { ...closed, retry: "free" }, situation);
      continue;
    }
    // Another job on the same slice has just asked for it.
    if (unit.lacking.some(([name]) => batches.holds(name))) continue;
    const choice = choose(unit, { fleet, facts: known, spend, situation });
    if (choice.kind !== "buy") commands.push(...forgo(fleet, unit, choice, situation));
    else if (batches.add(unit, choice, known) > 0 || unit.provided.length > 0)
      spend.add(nodeset, choice.option.purchase, unit.toMake.length, choice.option.hourlyCost ?? 0);
  }
  return { claimed: batches.claim(newId), commands };
}

/** A job that has been begun counts whole. A younger one could otherwise take the rest, and its VMs would go unused. */
function reserveRest(fleet: Fleet, { nodeset, lacking, provided }: Unit, spend: Spend): void {
  const rest = lacking.filter(([, { claim }]) => claim === undefined).length;
  const claim = lacking.find(([, record]) => record.claim !== undefined)?.[1].claim;
  const operation = claim === undefined ? undefined : fleet.head.operations[claim];
  const begun = operation ? { ...operation.launch.purchase, hourlyCost: operation.hourlyCost } : provided[0]?.[1];
  if (begun) spend.add(nodeset.nodeset_name, begun, rest, begun.hourlyCost ?? 0);
}

export function isPermanent({ kind }: Failure): boolean {
  return kind === "invalid" || kind === "denied" || kind === "gone";
}

export function postpone(fleet: Fleet, unit: Unit, notBeforeMs: number): void {
  updateAttempts(fleet, namesOf(unit.lacking), () => ({ notBeforeMs }));
}

export function postponeForDoubt(fleet: Fleet, name: string, { nowMs }: Situation): void {
  updateAttempts(fleet, [name], () => ({ notBeforeMs: nowMs + DOUBT_RETRY_MS }));
}

function failIfBarred(fleet: Fleet, unit: Unit, situation: Situation): boolean {
  const breaker = openBreaker(fleet, unit.nodeset.nodeset_name, situation);
  const cause = breaker ?? obstacleOf(fleet, unit, situation);
  if (cause) failBoot(fleet, unit.booting, unit.job, { ...cause, retry: "counted" }, situation);
  return cause !== undefined;
}

function forgo(fleet: Fleet, unit: Unit, choice: Exclude<Choice, { kind: "buy" }>, situation: Situation): Command[] {
  const { job, attempt } = unit;
  const lacking = namesOf(unit.lacking);
  const provided = namesOf(unit.provided);
  if (choice.kind === "fail" || provided.some((name) => situation.held.has(name))) {
    const failing = choice.kind === "fail" ? choice.failing : HELD_ELSEWHERE;
    failBoot(fleet, unit.booting, job, failing, situation);
    // If the job comes back to these nodes, they count like others that were up.
    for (const [name, vm] of unit.joined) fleet.updateVm(name, vm.id, { madeFor: undefined });
    if (choice.kind === "fail" && choice.coolsDown) beginCooldown(fleet, unit.nodeset.nodeset_name, failing, situation);
    return [];
  }
  if (choice.kind === "rollBack") {
    for (const [name, vm] of unit.provided) fleet.updateVm(name, vm.id, { doom: "rollback" });
    // What was refused to part of the job would be refused to the whole, and quota that ran out part-way would again.
    const hasWaited = attempt.refusals.some(({ kind }) => kind === "busy") || attempt.hasWaited || undefined;
    updateAttempts(fleet, [...lacking, ...provided], () => ({
      refusals: attempt.refusals,

      hasWaited,
    }));
    fleet.note(provided, { kind: "rolledBack", text: "The zone cannot give the job its other nodes", job });
    return [];
  }
  // When the wait is over, the quota is asked again.
  const refusals = attempt.refusals.filter(({ kind }) => kind !== "busy");
  const hasWaited = choice.isForQuota || attempt.hasWaited || undefined;
  updateAttempts(fleet, lacking, () => ({ notBeforeMs: choice.untilMs, refusals, hasWaited }));
  fleet.note(lacking, { kind: "waiting", text: choice.text, job });
  if (!choice.isForQuota || job === undefined || attempt.isExplained) return [];
  updateAttempts(fleet, lacking, () => ({ isExplained: true }));
  const life = Math.max(...new Set(unit.lacking.map(([, { wish }]) => wish.stamp)));
  return [{ kind: "explain", nodes: compressHostlist(lacking), life, reason: reasonText("quota", choice.text) }];
}

const HELD_ELSEWHERE = {
  code: "held",
  text: "The job's zone cannot give its other nodes, and a VM that it has there is on hold",
  retry: "counted",
} as const;
