/** Whose spend a budget counts. */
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
