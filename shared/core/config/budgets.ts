import { NAMED_SCOPES, scopeOf, scopeText } from "../budgets/scope.ts";
import { nodeCount } from "../slurm/names.ts";
import { type Findings, type KeyPath, nearMiss, quote } from "./reading/findings.ts";
import type { Budget, WrittenBudget } from "./schema/budget-schema.ts";
import type { Config } from "./types.ts";

/** Slurm reads the list of full budgets at each submit, and each budget has its series in the metrics. */
const MAX_BUDGETS = 1000;

/** The budgets that can be kept, or nothing if there are none. */
export function resolveBudgets(written: WrittenBudget[], config: Config, findings: Findings): Budget[] | undefined {
  // An entry that lost a misspelt `account` would hold the whole cluster's jobs, so none is used.
  if (findings.isFaulty(["budgets"])) return undefined;
  if (written.length > MAX_BUDGETS) {
    findings.fault(["budgets"], `there are ${written.length}. Keep at most ${MAX_BUDGETS}.`);
    return undefined;
  }
  const seen = new Set<string>();
  const budgets = written.flatMap(({ limit, ...budget }, index): Budget[] => {
    const path = ["budgets", index];
    const refuse = (at: KeyPath, causeAndCure: string): [] => {
      findings.fault(at, causeAndCure);
      return [];
    };
    const named = NAMED_SCOPES.filter((key) => budget[key] !== undefined);
    if (named.length > 1) return refuse(path, `it has ${named.join(" and ")}. Write one budget for each.`);
    if (limit === undefined) return refuse([...path, "limit"], "it is missing. Write a number, such as 500.");
    const subject = `${scopeText(scopeOf(budget))} has a budget for the ${budget.period}`;
    if (seen.has(subject)) return refuse(path, `${subject} already. Keep one.`);
    seen.add(subject);
    const gap = whyNeverFull(budget, config);
    if (gap !== undefined && !findings.hasProblems) findings.fault(path, gap);
    return [{ ...budget, limit }];
  });
  if (budgets.length > 0 && config.cloud_parameters.no_comma_params)
    findings.caution(
      ["budgets"],
      "under no_comma_params, put lua into your own JobSubmitPlugins, or new jobs are not held.",
    );
  return budgets.length > 0 ? budgets : undefined;
}

function whyNeverFull({ partition }: WrittenBudget, { partitions, nodeset }: Config): string | undefined {
  if (partition !== undefined && !Object.hasOwn(partitions, partition)) {
    const meant = nearMiss(partition, Object.keys(partitions));
    return `there is no partition ${quote(partition)}. ${meant ? `Did you mean ${meant}?` : "Name one of partitions."}`;
  }
  const names = partition === undefined ? Object.keys(nodeset) : (partitions[partition]?.partition_nodeset ?? []);
  if (names.length === 0) return "it covers no nodeset of VMs or TPUs, and nothing else has a price. Remove it.";
  const unpriced = names
    .flatMap((name) => nodeset[name] ?? [])
    .filter((each) => each.hourly_cost === undefined && nodeCount(each) > 0)
    .map((each) => each.nodeset_name);
  if (unpriced.length === 0) return undefined;
  return `it would not count the nodesets that have no price: ${unpriced.join(", ")}. Set their hourly_cost, to 0 if that is meant.`;
}
