import { once } from "node:events";
import { type Command, Option } from "commander";
import { InputError } from "../../../shared/core/machines/failure.ts";
import { configLocation } from "../context.ts";
import { formatJson } from "../printable.ts";
import type { Grouping } from "../cost-tables.ts";

interface Options {
  since: string;
  until?: string;
  by?: Grouping;
  monthly?: boolean;
  json?: boolean;
  csv?: boolean;
}

const TABLES: Grouping[] = ["nodeset", "job", "user", "account", "partition"];
const CHARS_PER_WRITE = 65_536;

export function register(program: Command): void {
  program
    .command("cost")
    .description("print node-hours and cost by nodeset, job, user, account or partition")
    .option("--since <time>", "a UTC date or time (2026-03-01, 2026-03-01T14:00), or an age (30d, 12h)", "7d")
    .option("--until <time>", "the same; a date means the start of that day (default: now)")
    .addOption(new Option("--by <table>", "print only this table").choices(TABLES))
    .addOption(new Option("--monthly", "print the totals of every month, however old").conflicts(["since", "until"]))
    .option("--json", "print the result as JSON")
    .addOption(new Option("--csv", "print one table as CSV (without --by, that of jobs)").conflicts("json"))
    .action(async (options: Options, command: Command) => {
      await print(await (options.monthly ? monthlyText : periodText)(options, command));
    });
}

async function periodText({ since, until, by, json, csv }: Options, command: Command): Promise<Iterable<string>> {
  const { parsePeriod } = await import("../../../shared/core/cost/period.ts");
  const period = parsePeriod({ since, until }, Date.now());
  const location = configLocation(command);
  const { withCloud } = await import("../operator-access.ts");
  const { readCosts } = await import("../../../shared/workflows/operator/cost.ts");
  const { costsAsCsv, costsAsJson } = await import("../cost-exports.ts");
  const { formatCosts, GROUPINGS } = await import("../cost-tables.ts");
  const { keepHeapSmall } = await import("../../../shared/adapters/small-heap.ts");
  keepHeapSmall();
  const costs = await withCloud(location, { showsProgress: false }, (cloud) => readCosts(cloud, period));
  for (const warning of costs.warnings) console.error(warning);
  if (csv) return costsAsCsv(costs, by ?? "job");
  return json ? costsAsJson(costs, by) : [`${formatCosts(costs, by ? [by] : GROUPINGS)}\n`];
}

async function monthlyText({ by, json, csv }: Options, command: Command): Promise<Iterable<string>> {
  if (by === "job")
    throw new InputError("Totals by month are not kept for each job. Give --since and --until in place of --monthly.");
  const { openBucket } = await import("../operator-access.ts");
  const { readMonthlyCosts } = await import("../../../shared/workflows/operator/cost.ts");
  const { monthsAsCsv, otherTables } = await import("../cost-exports.ts");
  const { formatMonths } = await import("../cost-tables.ts");
  const { months, warnings } = await readMonthlyCosts((await openBucket(configLocation(command))).ports.blobs);
  for (const warning of warnings) console.error(warning);
  if (csv) return monthsAsCsv(months, by);
  const shown = months.map((month) => ({ ...month, ...otherTables(by) }));
  return [`${json ? formatJson({ months: shown, warnings }) : formatMonths(months, by)}\n`];
}

/** Waits for a slow reader, so that the output is never in memory all at once. */
async function print(pieces: Iterable<string>): Promise<void> {
  let text = "";
  for (const piece of pieces) {
    text += piece;
    if (text.length < CHARS_PER_WRITE) continue;
    if (!process.stdout.write(text)) await once(process.stdout, "drain");
    text = "";
  }
  process.stdout.write(text);
}
