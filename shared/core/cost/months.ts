import { HOUR_MS } from "../fleet/records/history.ts";
import type { Payer, SpendLine, SpendTable } from "./spend.ts";
import { mergeLines } from "./spend-lines.ts";
import { type Amount, amountOf, dearestFirst, totalOf } from "./statement.ts";

/** Only a payer of the kind `named` has a name. */
export type MonthRow = Amount & { kind: Payer; name: string | null };

/** Each table adds up to the total. */
export type Month = { month: string; total: Amount } & Record<`${SpendTable}s`, MonthRow[]>;

/** The oldest month first. */
export function monthsOf(lines: SpendLine[]): Month[] {
  const months = Array.from(
    Map.groupBy(mergeLines(lines), ([month]) => month),
    ([month, own]) => {
      const rowsOf = (wanted: SpendTable): MonthRow[] =>
        dearestFirst(own.filter(([, table]) => table === wanted).map(rowOf));
      const nodesets = rowsOf("nodeset");
      const owners = { users: rowsOf("user"), accounts: rowsOf("account"), partitions: rowsOf("partition") };
      return { month, total: totalOf(nodesets), nodesets, ...owners };
    },
  );
  return months.sort((a, b) => a.month.localeCompare(b.month));
}

function rowOf([, , kind, name, nodeMs, knownCost, unpricedMs]: SpendLine): MonthRow {
  const sum = { nodeHours: nodeMs / HOUR_MS, knownCost, unpricedNodeHours: unpricedMs / HOUR_MS };
  return { kind, name: kind === "named" ? name : null, ...amountOf(sum) };
}
