/** How much of each budget is spent, and what follows from that. */
import type { Budget } from "../config/schema/budget-schema.ts";
import { dayOf, periodAround, type SpendRecord, spentBy } from "../cost/spend.ts";
import type { FullBudget } from "./holds.ts";
import { noteOf } from "./note.ts";
import { type Scope, scopeOf, scopeText } from "./scope.ts";

const WARNING_SHARE = 0.8;
/** Sums of many prices are not exact, and 499.9999999 of 500 is shown as all of it. */
const ROUNDING = 1e-6;

export interface Standing extends Scope, Pick<Budget, "period" | "limit"> {
  spent: number;
  state: "ok" | "warning" | "full";
  sinceMs: number;
  untilMs: number;
}

export function standingsOf(budgets: Budget[], records: SpendRecord[], nowMs: number): Standing[] {
  return budgets.map((budget) => {
    const { scope, name } = scopeOf(budget);
    const { period, limit } = budget;
    const spent = spentBy(records, scope === "cluster" ? {} : { by: scope, name }, period, nowMs);
    const reaches = (share: number): boolean => spent + ROUNDING >= limit * share;
    const state = reaches(1) ? "full" : reaches(WARNING_SHARE) ? "warning" : "ok";
    return { scope, name, period, limit, spent, state, ...periodAround(period, nowMs) };
  });
}

/** Of two budgets over one job, its note names the one that keeps it waiting longer, so that one comes first. */
export function fullBudgets(standings: Standing[]): FullBudget[] {
  return standings
    .filter(({ state }) => state === "full")
    .sort((a, b) => b.untilMs - a.untilMs)
    .map((standing) => {
      const { scope, name, untilMs } = standing;
      return { scope, name, untilMs, note: noteOf(`${figuresOf(standing)}; held until ${dayOf(untilMs)} UTC`) };
    });
}

export function figuresOf(standing: Standing): string {
  const { spent, limit, period } = standing;
  return `${scopeText(standing)} had spent ${spent.toFixed(2)} of ${limit.toFixed(2)} for the ${period}`;
}

/** Names an alert, so that it is raised once. A new period or limit makes it a new one. */
export function alertKeyOf({ scope, name, period, sinceMs, limit, state }: Standing): string {
  return JSON.stringify([scope, name, period, dayOf(sinceMs), limit, state]);
}

/** A budget that was full in this period and at this limit has spent at least that. */
export function keptFull(standing: Standing, raised: ReadonlySet<string>): Standing {
  const full: Standing = { ...standing, state: "full", spent: Math.max(standing.spent, standing.limit) };
  return raised.has(alertKeyOf(full)) ? full : standing;
}
