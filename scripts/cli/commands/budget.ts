import type { Command } from "commander";
import type { Standing } from "../../../shared/core/budgets/standing.ts";
import { configLocation } from "../context.ts";
import { formatTable } from "../plain-table.ts";
import { formatJson } from "../printable.ts";

export function register(program: Command): void {
  program
    .command("budget")
    .description("print how much of each budget is spent")
    .option("--json", "print the result as JSON")
    .action(async ({ json }: { json?: boolean }, command: Command) => {
      const { openBucket } = await import("../operator-access.ts");
      const { readBudgets } = await import("../../../shared/workflows/operator/budget.ts");
      const { ports, config } = await openBucket(configLocation(command));
      const { standings, warnings } = await readBudgets(ports, config);
      for (const warning of warnings) console.error(warning);
      if (json) console.log(formatJson({ budgets: standings.map(entryOf), warnings }));
      else if (standings.length === 0) console.log("The configuration has no budgets.");
      else console.log(formatTable(HEADINGS, standings.map(rowOf)));
    });
}

const HEADINGS = ["SCOPE", "NAME", "PERIOD", "SPENT", "LIMIT", "USED", "STATE", "RESETS (UTC)"];

function rowOf({ scope, name, period, spent, limit, state, untilMs }: Standing): string[] {
  const used = limit === 0 ? "-" : `${Math.floor((100 * spent) / limit)}%`;
  const resets = new Date(untilMs).toISOString().slice(0, 10);
  return [scope, name || "-", period, spent.toFixed(2), limit.toFixed(2), used, state, resets];
}

function entryOf({ sinceMs, untilMs, ...rest }: Standing): object {
  const [since, until] = [sinceMs, untilMs].map((atMs) => new Date(atMs).toISOString());
  return { ...rest, name: rest.name || null, since, until };
}
