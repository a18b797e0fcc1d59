/** `cost` as CSV and JSON. Both come in pieces, since a week can have a million jobs. */
import type { Month } from "../../shared/core/cost/months.ts";
import type { SpendTable } from "../../shared/core/cost/spend.ts";
import { payerOf } from "../../shared/core/cost/spend-lines.ts";
import type { Amount, JobRow } from "../../shared/core/cost/statement.ts";
import type { Costs } from "../../shared/workflows/operator/cost.ts";
import { ALL_GROUPINGS, type Grouping, ownerRows } from "./cost-tables.ts";
import { csvLine } from "./csv.ts";
import { formatJson } from "./printable.ts";

type Cells = Parameters<typeof csvLine>[0];
const AMOUNT_COLUMNS = ["node_hours", "cost", "known_cost", "unpriced_node_hours"];

function heading(...columns: string[]): string {
  return `${csvLine([...columns, ...AMOUNT_COLUMNS])}\n`;
}

function record(cells: Cells, { nodeHours, cost, knownCost, unpricedNodeHours }: Amount): string {
  return `${csvLine([...cells, nodeHours, cost, knownCost, unpricedNodeHours])}\n`;
}

function* allJobs({ jobs, moreJobs }: Costs): Generator<JobRow> {
  yield* jobs;
  yield* moreJobs?.rows() ?? [];
}

export function* costsAsCsv(costs: Costs, by: Grouping): Generator<string> {
  if (by === "nodeset") {
    yield heading("nodeset", "machine_type", "model", "hourly_cost");
    for (const row of costs.nodesets)
      yield record([row.nodeset, row.machineType, row.spot ? "spot" : "on-demand", row.hourlyCost], row);
  } else if (by === "job") {
    yield heading("job", "user", "account", "partition", "kind");
    for (const row of allJobs(costs)) {
      const kind = payerOf(row.user, { hasJob: row.job !== null, isSpare: row.isSpare });
      yield record([row.job, row.user, row.account, row.partition, kind], row);
    }
  } else {
    yield heading(by, "kind");
    for (const row of ownerRows(costs, by)) yield record([row.name, row.kind], row);
  }
}

export function* monthsAsCsv(months: Month[], by: SpendTable | undefined): Generator<string> {
  yield by ? heading("month", by, "kind") : heading("month");
  for (const each of months) {
    if (by) for (const row of each[`${by}s`]) yield record([each.month, row.name, row.kind], row);
    else yield record([each.month], each.total);
  }
}

/** To spread over an object, so that it keeps only the table of `by` in JSON. */
export function otherTables(by: Grouping | undefined): Record<string, undefined> {
  return Object.fromEntries(ALL_GROUPINGS.flatMap((each) => (by && each !== by ? [[`${each}s`, undefined]] : [])));
}

export function* costsAsJson(costs: Costs, by: Grouping | undefined): Generator<string> {
  yield formatJson({ ...costs, ...otherTables(by), jobs: undefined, moreJobs: undefined }).slice(0, -1);
  if (by === undefined || by === "job") {
    yield ',"jobs":[';
    yield* allJobs(costs).map((row, at) => (at === 0 ? "" : ",") + formatJson(row));
    yield "]";
  }
  yield "}\n";
}
