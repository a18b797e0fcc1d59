import { resumeTimeoutSeconds } from "../config/timeouts.ts";
import type { NodesetFacts, ZoneSpread } from "../machine.ts";
import type { Fleet } from "./fleet.ts";
import { type Option, optionsOf, zonesOf } from "./options.ts";
import type { Refusal } from "./records.ts";
import { isSamePurchase, isShort, purchaseText } from "./shortages.ts";
import type { Situation } from "./situation.ts";
import { money, passes, type Spend } from "./spend.ts";
import type { Unit } from "./units.ts";
import type { Failing } from "./verdicts.ts";

/** Quota comes back as VMs go, which takes about a minute. Asking more often only burns the rate limit. */
const QUOTA_RETRY_MS = 15_000;
const CREDIT_RETRY_MS = 4000;
/** A VM made later than this before ResumeTimeout would not boot in time, and the job would lose the cause. */
const BOOT_MARGIN_MS = 60_000;
/** The most that one create call takes. */
export const MAX_LAUNCH_NODES = 5000;
/** The records of so many fit one Firestore commit of 10 MiB, and a function's memory. */
export const MAX_MACHINES = 100_000;

export type Choice =
  | { kind: "buy"; option: Option; zones: string[]; spread: ZoneSpread }
  | { kind: "wait"; untilMs: number; text: string; isForQuota: boolean }
  /** The job has some of its VMs, in a zone that cannot give the rest. */
  | { kind: "rollBack" }
  | { kind: "fail"; failing: Failing; coolsDown: boolean };

export interface Market {
  fleet: Fleet;
  facts: NodesetFacts;
  spend: Spend;
  situation: Situation;
}

/** Where one option stands for one unit. */
type Standing =
  | { kind: "open"; option: Option; zones: string[] }
  | { kind: "later"; atMs: number }
  | { kind: "capped"; cost: number }
  | { kind: "refused"; refusal: Refusal }
  | { kind: "limited"; text: string };

/** The next step for a unit that is free to take one. */
export function choose(unit: Unit, market: Market): Choice {
  const { nowMs, config } = market.situation;
  const timeoutMs = resumeTimeoutSeconds(config, unit.nodeset.nodeset_name) * 1000;
  const deadlineMs = unit.attempt.sinceMs + timeoutMs - Math.min(BOOT_MARGIN_MS, timeoutMs / 4);
  const anchor = (unit.joined[0] ?? unit.provided[0])?.[1];
  // A VM that was only found may have been in use for long.
  const canRollBack =
    (unit.nodeset.group_size ?? 1) === 1 &&
    unit.joined.length === 0 &&
    unit.provided.every(([, vm]) => vm.isClaimed && !vm.hasJoined);
  const options = optionsOf(unit.nodeset, market.facts);
  const alike = options.filter(({ purchase }) => anchor && canRollBack && isSamePurchase(purchase, anchor));
  const allowed = zonesOf(unit.nodeset, market.facts);
  const zones = anchor ? allowed.filter((zone) => zone === anchor.zone) : allowed;
  const standings = (alike.length > 0 ? alike : options).map((option) => standingOf(option, zones, unit, market));

  // A first try is always made: the time may have gone on waiting for an old VM or an outage.
  const isInTime = nowMs < deadlineMs || unit.attempt.refusals.length === 0;
  const bought = isInTime ? bestOf(standings, unit, market) : undefined;
  if (bought) return bought;
  if (anchor && canRollBack && isInTime) return { kind: "rollBack" };
  // A requeued job comes back to the nodes that survived. Those are not its new nodes, and only suggest the zone.
  const areSurvivors = unit.joined.every(([, vm]) => vm.createdAtMs < unit.attempt.sinceMs);
  if (unit.joined.length > 0 && areSurvivors) return choose({ ...unit, joined: [] }, market);
  const wait = waitFor(standings, market);
  if (wait && wait.untilMs < deadlineMs && !anchor) return wait;
  const { failing, coolsDown } = whySpent(standings, unit, market);
  // Tied to one zone, the job has not learnt that the nodeset is spent.
  return { kind: "fail", failing, coolsDown: coolsDown && (!anchor || canRollBack) };
}

function standingOf(option: Option, zones: string[], unit: Unit, { spend, situation }: Market): Standing {
  const { purchase, maxNodes } = option;
  const size = unit.toMake.length;
  const refusals = unit.attempt.refusals.filter((refusal) => isSamePurchase(refusal, purchase));
  // Quota is regional, so another zone would say the same.
  const quota = refusals.find(({ kind }) => kind !== "full");
  const untried = zones.filter((zone) => !refusals.some((refusal) => refusal.zones.includes(zone)));
  const refusal = quota ?? (untried.length === 0 ? refusals.at(-1) : undefined);
  if (refusal) return { kind: "refused", refusal };
  if (untried.length === 0) return { kind: "limited", text: "the zone policy leaves no zone" };
  if (maxNodes !== undefined && spend.count(unit.nodeset.nodeset_name, purchase) + size > maxNodes) {
    return { kind: "limited", text: `${purchaseText(purchase)} would pass its max_nodes of ${maxNodes}` };
  }
  if (spend.machines + size > MAX_MACHINES) {
    return {
      kind: "limited",
      text: `the cluster would have more than ${MAX_MACHINES} machines, which is slurmburst's limit`,
    };
  }
  const cost = size * (option.hourlyCost ?? 0);
  const cap = situation.config.max_hourly_cost;
  if (cap !== undefined && cost > 0 && passes(spend.hourlyCost + cost, cap)) return { kind: "capped", cost };
  const atMs = unit.attempt.sinceMs + option.afterMs;
  return atMs > situation.nowMs ? { kind: "later", atMs } : { kind: "open", option, zones: untried };
}

/** Remembered shortages are skipped while anything else is open. With nothing else, memory is not worth a failure. */
function bestOf(standings: Standing[], unit: Unit, { fleet, facts, situation }: Market): Choice | undefined {
  const open = standings.filter((standing) => standing.kind === "open");
  const promising = open.map(({ option, zones }) => ({
    option,
    zones: zones.filter((zone) => !isShort(fleet, zone, option.purchase, unit.lacking.length, situation.nowMs)),
  }));
  const best = promising.find(({ zones }) => zones.length > 0) ?? open[0];
  if (!best) return undefined;
  const { zone_target_shape, zone_policy_allow } = unit.nodeset;
  const spread = unit.lacking.length > 1 ? "ANY_SINGLE_ZONE" : zone_target_shape;
  // A list of zones is an order of preference, and zonal calls fail less often. Otherwise the provider chooses.
  // A queue belongs to one zone.
  const isZonal = facts.isQueued === true || (spread === "ANY_SINGLE_ZONE" && zone_policy_allow.length > 0);
  return { kind: "buy", option: best.option, zones: isZonal ? best.zones.slice(0, 1) : best.zones, spread };
}

function waitFor(standings: Standing[], { spend, situation }: Market): Extract<Choice, { kind: "wait" }> | undefined {
  const { nowMs, config } = situation;
  const busy = standings.find((each) => each.kind === "refused" && each.refusal.kind === "busy");
  const waits = standings.flatMap((standing) => {
    if (standing.kind === "later") return { untilMs: standing.atMs, text: "Waiting for a fallback's after_seconds" };
    if (standing.kind === "refused" && standing === busy) {
      return { untilMs: nowMs + QUOTA_RETRY_MS, text: `Waiting for quota. ${standing.refusal.text}` };
    }
    const staying = spend.hourlyCost - spend.leavingCost;
    if (standing.kind !== "capped" || passes(staying + standing.cost, config.max_hourly_cost ?? Infinity)) return [];
    return { untilMs: nowMs + CREDIT_RETRY_MS, text: "Waiting for deleted VMs to make room under max_hourly_cost" };
  });
  const [first] = waits.sort((a, b) => a.untilMs - b.untilMs);
  return first && { kind: "wait", ...first, isForQuota: busy !== undefined };
}

function whySpent(
  standings: Standing[],
  unit: Unit,
  { spend, situation }: Market,
): { failing: Failing; coolsDown: boolean } {
  const cap = situation.config.max_hourly_cost ?? Infinity;
  const refused = standings.flatMap((each) => (each.kind === "refused" ? each.refusal : []));
  const costs = standings.flatMap((each) => (each.kind === "capped" ? each.cost : []));
  const tooLarge = refused.filter(({ kind }) => kind === "tooLarge");
  const isHopeless = tooLarge.length + costs.filter((cost) => passes(cost, cap)).length === standings.length;
  // Smaller jobs still fit, so one that never can does not rest the nodeset. Without a job to hold, that must.
  // Waiting its turn is not held against a job, unless each try makes VMs in vain.
  const busyRetry = unit.hasOtherVms ? "counted" : "free";
  const outlook = {
    retry: isHopeless ? "never" : busyRetry,
    coolsDown: !isHopeless || unit.job === undefined,
  } as const;
  const quota = isHopeless ? tooLarge[0] : refused.find(({ kind }) => kind === "busy");
  if (quota)
    return { failing: { code: "quota", text: quota.text, retry: outlook.retry }, coolsDown: outlook.coolsDown };
  if (costs.length > 0) {
    const text = `${unit.lacking.length} more VMs would add ${money(Math.min(...costs))} an hour to ${money(spend.hourlyCost)}, and max_hourly_cost is ${money(cap)}`;
    return { failing: { code: "cost-cap", text, retry: outlook.retry }, coolsDown: outlook.coolsDown };
  }
  const { refusals } = unit.attempt;
  const tried = [...Map.groupBy(refusals, purchaseText)].map(
    ([purchase, all]) => `${purchase} in ${[...new Set(all.flatMap(({ zones }) => zones))].join(", ")}`,
  );
  const limits = standings.flatMap((each) => (each.kind === "limited" ? each.text : []));
  const parts = [refusals.at(-1)?.text, tried.length > 0 && `Tried ${tried.join("; ")}`, ...new Set(limits)];
  const text = parts.filter(Boolean).join(" | ") || "No fallback opens within ResumeTimeout";
  return { failing: { code: "no-capacity", text, retry: "counted" }, coolsDown: true };
}
