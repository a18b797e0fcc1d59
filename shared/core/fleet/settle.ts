import { describeFailure, type Failure } from "../failure.ts";
import { expandHostlist } from "../hostlist.ts";
import type { Machine } from "../machine.ts";
import { isOurName } from "../names.ts";
import { trip } from "./breaker.ts";
import type { Fleet } from "./fleet.ts";
import { hearReport } from "./hear.ts";
import { admit, judge } from "./learn.ts";
import { isPermanent } from "./plan.ts";
import type { Operation, Refusal } from "./records.ts";
import { noteShortage, noteSupply, purchaseText } from "./shortages.ts";
import type { Situation } from "./situation.ts";
import { updateAttempts } from "./units.ts";
import { isStopped } from "./vms.ts";

/** Creates that fail with no telling cause are repeated this often in one place before the next is tried. */
const MAX_FAULTS = 3;
const FAULT_RETRY_MS = 1000;
/** Compute's rate limits refill each minute; a limit on running operations clears when one of them ends. */
const THROTTLE_MS = { first: 1000, longest: 20_000 } as const;

export interface Outcome {
  made: Machine[];
  failure?: Failure;
}

/** Ends a claim whose outcome is certain: records what was made, and what the rest have learnt. */
export function settle(fleet: Fleet, id: string, { made, failure }: Outcome, situation: Situation): void {
  const operation = fleet.head.operations[id];
  if (!operation) return settleInherited(fleet, id, made, situation);
  const names = release(fleet, operation);
  hearReport(fleet, names, situation);
  for (const machine of made) {
    const madeFor = fleet.get(machine.name)?.wish.jobs?.[0];
    admit(fleet, machine, situation, { isClaimed: true, hourlyCost: operation.hourlyCost, madeFor });
    if (isStopped(machine)) judge(fleet, { name: machine.name, isWhole: false, present: [machine] }, [], situation);
  }
  if (made.length > 0 && fleet.head.throttle) fleet.updateHead({ throttle: undefined });
  const madeNames = new Set(made.map(({ name }) => name));
  const missed = names.filter((name) => !madeNames.has(name));
  // What a cancelled wait did not make says nothing about capacity.
  if (operation.cancelAfterMs !== undefined) return;
  if (missed.length > 0) return noteMissed(fleet, operation, missed, { made, failure }, situation);
  for (const [zone, machines] of Map.groupBy(made, (machine) => machine.zone)) {
    noteSupply(fleet, zone, operation.launch.purchase, machines.length);
  }
}

/** Gives up a claim whose call is certain to have had no effect. Its nodes are looked up again before the next. */
export function abandon(fleet: Fleet, id: string): void {
  const operation = fleet.head.operations[id];
  if (operation) updateAttempts(fleet, release(fleet, operation), () => ({ check: "forced" }));
}

function release(fleet: Fleet, { launch }: Operation): string[] {
  fleet.put("operations", launch.id, undefined);
  const names = expandHostlist(launch.nodes);
  for (const name of names) if (fleet.get(name)?.claim === launch.id) fleet.update(name, { claim: undefined });
  return names;
}

/** An operation from before the records were lost. One that is merely settled already says nothing new. */
function settleInherited(fleet: Fleet, id: string, made: Machine[], situation: Situation): void {
  const { inherited } = fleet.head;
  if (!inherited.some((each) => each.id === id)) return;
  fleet.updateHead({ inherited: inherited.filter((each) => each.id !== id) });
  for (const machine of made) if (isOurName(situation.config, machine.name)) admit(fleet, machine, situation);
}

function noteMissed(
  fleet: Fleet,
  { launch }: Operation,
  missed: string[],
  outcome: Outcome,
  situation: Situation,
): void {
  const { made, failure } = outcome;
  const { nowMs } = situation;
  const text = failure ? describeFailure(failure) : "The provider made fewer VMs than asked, and gave no cause";
  fleet.note(missed, {
    kind: "refused",
    code: failure?.code,
    text: `${purchaseText(launch.purchase)}: ${text}`,
    job: launch.jobId,
  });
  const isInOneZone = made.length > 0 && launch.spread === "ANY_SINGLE_ZONE";
  const zones = isInOneZone ? [...new Set(made.map(({ zone }) => zone))] : launch.zones;
  const full: Refusal = { ...launch.purchase, kind: "full", zones, text };
  // A node that was suspended and resumed while the call ran has begun a search of its own.
  const searching = missed.filter((name) => (fleet.get(name)?.wish.endedAt ?? 0) <= launch.generation);

  if (failure && isPermanent(failure)) return trip(fleet, launch.nodeset, text, situation);
  if (failure?.kind === "throttled") {
    const count = fleet.head.throttle?.count ?? 0;
    const untilMs = nowMs + Math.min(THROTTLE_MS.first * 2 ** count, THROTTLE_MS.longest);
    fleet.updateHead({ throttle: { untilMs, count: count + 1 } });
    return;
  }
  if (failure?.kind === "capacity") {
    for (const zone of zones)
      noteShortage(fleet, zone, launch.purchase, made.length > 0 ? 1 : launch.minCount, situation);
    return updateAttempts(fleet, searching, ({ refusals }) => ({ refusals: [...refusals, full] }));
  }
  if (failure?.kind === "quota") {
    for (const { names, refusal } of quotaRefusals(fleet, expandHostlist(launch.nodes), searching, full, failure)) {
      updateAttempts(fleet, names, ({ refusals }) => ({ refusals: [...refusals, refusal] }));
    }
    return;
  }
  updateAttempts(fleet, searching, ({ faults, refusals, check }) => ({
    check: failure?.kind === "conflict" ? "forced" : check,
    // A shortfall without a cause is asked about at once: the next call states it.
    notBeforeMs: failure?.kind === "transient" ? nowMs + FAULT_RETRY_MS * 2 ** faults : undefined,
    ...(faults + 1 < MAX_FAULTS ? { faults: faults + 1 } : { faults: 0, refusals: [...refusals, full] }),
  }));
}

/** Each job is held against the limit by its own size, not by that of the call it shared. */
function quotaRefusals(
  fleet: Fleet,
  launched: string[],
  missed: string[],
  refusal: Refusal,
  { quota }: Failure,
): { names: string[]; refusal: Refusal }[] {
  const jobOf = (name: string): number | string => fleet.get(name)?.wish.jobs?.[0] ?? name;
  const jobs = Map.groupBy(launched, jobOf);
  return [...Map.groupBy(missed, jobOf)].map(([job, names]) => {
    const size = jobs.get(job)?.length ?? names.length;
    const need = quota?.perMachine === undefined ? undefined : quota.perMachine * size;
    if (!quota || need === undefined || need <= quota.limit) return { names, refusal: { ...refusal, kind: "busy" } };
    const text = `Quota ${quota.metric} has a limit of ${quota.limit}, and ${size} ${purchaseText(refusal)} need ${need}`;
    return { names, refusal: { ...refusal, kind: "tooLarge", text } };
  });
}
