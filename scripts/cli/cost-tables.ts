import type { Month, MonthRow } from "../../shared/core/cost/months.ts";
import type { Rate } from "../../shared/core/cost/rate.ts";
import type { Payer, SpendTable } from "../../shared/core/cost/spend.ts";
import { payerOf } from "../../shared/core/cost/spend-lines.ts";
import type { Amount } from "../../shared/core/cost/statement.ts";
import type { Costs } from "../../shared/workflows/operator/cost.ts";
import { formatTable } from "./plain-table.ts";

/** The tables that are printed without `--by`. */
export const GROUPINGS = ["nodeset", "job", "user"] as const;
export const ALL_GROUPINGS = [...GROUPINGS, "account", "partition"] as const;
export type Grouping = (typeof ALL_GROUPINGS)[number];
type OwnerTable = Exclude<Grouping, "nodeset" | "job">;

const NAMELESS: Record<Payer, string> = {
  named: "",
  unknown: "(unknown)",
  idle: "(no job)",
  spare: "(warm spares)",
  other: "(others)",
};
const AMOUNT_HEADINGS = ["NODE-HOURS", "COST"];

const TABLES: Record<Grouping, (costs: Costs) => string> = {
  nodeset: ({ nodesets }) =>
    formatTable(
      ["NODESET", "MACHINE", "MODEL", "PRICE", ...AMOUNT_HEADINGS],
      nodesets.map((row) => [
        row.nodeset,
        row.machineType,
        row.spot ? "Spot" : "on-demand",
        String(row.hourlyCost ?? "unknown"),
        ...cellsOf(row),
      ]),
    ),
  job: ({ jobs, moreJobs }) =>
    formatTable(
      ["JOB", "USER", ...AMOUNT_HEADINGS],
      [
        ...jobs.map((row) => [
          String(row.job ?? (row.isSpare ? NAMELESS.spare : NAMELESS.idle)),
          row.user ?? (row.job === null ? "-" : NAMELESS.unknown),
          ...cellsOf(row),
        ]),
        ...(moreJobs ? [[`(${moreJobs.count} more)`, "-", ...cellsOf(moreJobs)]] : []),
      ],
    ),
  user: (costs) => ownerTable(costs, "user"),
  account: (costs) => ownerTable(costs, "account"),
  partition: (costs) => ownerTable(costs, "partition"),
};

export function ownerRows(costs: Costs, by: OwnerTable): MonthRow[] {
  const rows: (Amount & Partial<Record<OwnerTable, string | null>> & Parameters<typeof payerOf>[1])[] = costs[`${by}s`];
  return rows.map((row) => ({ ...row, name: row[by] ?? null, kind: payerOf(row[by] ?? null, row) }));
}

function ownerTable(costs: Costs, by: OwnerTable): string {
  return formatTable([by.toUpperCase(), ...AMOUNT_HEADINGS], ownerRows(costs, by).map(payerCells));
}

function payerCells(row: MonthRow): string[] {
  return [row.name ?? NAMELESS[row.kind], ...cellsOf(row)];
}

export function formatMonths(months: Month[], by: SpendTable | undefined): string {
  if (months.length === 0) return "No VM time.";
  if (!by)
    return formatTable(
      ["MONTH", ...AMOUNT_HEADINGS],
      months.map(({ month, total }) => [month, ...cellsOf(total)]),
    );
  return formatTable(
    ["MONTH", by.toUpperCase(), ...AMOUNT_HEADINGS],
    months.flatMap((each) => each[`${by}s`].map((row) => [each.month, ...payerCells(row)])),
  );
}

export function formatCosts(costs: Costs, shown: readonly Grouping[]): string {
  const minute = (time: string): string => time.slice(0, 16).replace("T", " ");
  const tables = costs.total.nodeHours > 0 ? shown.map((grouping) => TABLES[grouping](costs)) : ["No VM time."];
  const [hours, cost] = cellsOf(costs.total);
  const summary = `Total: ${hours} node-hours, cost ${cost}\n${formatRate(costs.now)}`;
  return [`From ${minute(costs.since)} to ${minute(costs.until)} UTC`, ...tables, summary].join("\n\n");
}

function formatRate({ vms, unpricedVms, knownHourlyCost, maxHourlyCost }: Rate): string {
  const cap = maxHourlyCost === null ? "no max_hourly_cost is set" : `max_hourly_cost is ${maxHourlyCost}`;
  return `Now: ${vms} ${vms === 1 ? "VM" : "VMs"}, cost per hour ${costText(knownHourlyCost, unpricedVms > 0)}; ${cap}`;
}

function cellsOf({ nodeHours, knownCost, cost }: Amount): string[] {
  return [figure(nodeHours), costText(knownCost, cost === null)];
}

function costText(known: number, lacksPrice: boolean): string {
  if (!lacksPrice) return figure(known);
  return known > 0 ? `${figure(known)}+unknown` : "unknown";
}

/** A small amount shows as `<0.01`, so that `0.00` means nothing at all. */
function figure(value: number): string {
  return value > 0 && value < 0.005 ? "<0.01" : value.toFixed(2);
}
