/** Whose spend a budget counts, and over which days. */
import type { WrittenBudget } from "../config/schema/budget-schema.ts";

export const NAMED_SCOPES = ["account", "user", "partition"] as const;

/** The name is empty for the cluster. */
export interface Scope {
  scope: (typeof NAMED_SCOPES)[number] | "cluster";
  name: string;
}

export function scopeOf({ account, user, partition }: WrittenBudget): Scope {
  // Slurm turns the ASCII letters of a job's account into lower case.
  if (account !== undefined) return { scope: "account", name: account.replaceAll(/[A-Z]/g, (it) => it.toLowerCase()) };
  if (user !== undefined) return { scope: "user", name: user };
  return partition === undefined ? { scope: "cluster", name: "" } : { scope: "partition", name: partition };
}

export function scopeText({ scope, name }: Scope): string {
  return scope === "cluster" ? "the cluster" : `${scope} ${name}`;
}

/** The calendar day, week or month around a time, in UTC. A week begins on Monday. */
export function periodAround(period: WrittenBudget["period"], atMs: number): { sinceMs: number; untilMs: number } {
  const at = new Date(atMs);
  const [year, month, day] = [at.getUTCFullYear(), at.getUTCMonth(), at.getUTCDate()];
  if (period === "month") return { sinceMs: Date.UTC(year, month), untilMs: Date.UTC(year, month + 1) };
  const [first, days] = period === "day" ? [day, 1] : [day - ((at.getUTCDay() + 6) % 7), 7];
  return { sinceMs: Date.UTC(year, month, first), untilMs: Date.UTC(year, month, first + days) };
}
