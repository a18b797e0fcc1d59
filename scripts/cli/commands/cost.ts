import { type Command, Option } from "commander";
import { configLocation } from "../context.ts";
import { formatCosts, GROUPINGS, type Grouping } from "../cost-tables.ts";

interface Options {
  since: string;
  until?: string;
  by?: Grouping;
  json?: boolean;
}

export function register(program: Command): void {
  program
    .command("cost")
    .description("print node-hours and cost by nodeset, job and user")
    .option("--since <time>", "a UTC date or time (2026-03-01, 2026-03-01T14:00), or an age (30d, 12h)", "7d")
    .option("--until <time>", "the same; a date means the start of that day (default: now)")
    .addOption(new Option("--by <table>", "print only this table").choices(GROUPINGS))
    .option("--json", "print the result as JSON")
    .action(async ({ since, until, by, json }: Options, command: Command) => {
      const { parsePeriod } = await import("../../../shared/core/cost/period.ts");
      const period = parsePeriod({ since, until }, Date.now());
      const location = configLocation(command);
      const { withCloud } = await import("../operator-access.ts");
      const { readCosts } = await import("../../../shared/workflows/operator/cost.ts");
      const costs = await withCloud(location, { showsProgress: false }, (cloud) => readCosts(cloud, period));
      for (const warning of costs.warnings) console.error(warning);
      const shown = by ? [by] : GROUPINGS;
      const leftOut = GROUPINGS.filter((each) => !shown.includes(each)).map((each) => [`${each}s`, undefined]);
      console.log(json ? JSON.stringify({ ...costs, ...Object.fromEntries(leftOut) }) : formatCosts(costs, shown));
    });
}
