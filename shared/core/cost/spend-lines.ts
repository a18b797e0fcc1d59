/** Sums charges into the lines of the record of spending, and lines into each other. */
import { type Charge, DAY_MS, HOUR_MS } from "../fleet/records/history.ts";
import type { Sum } from "./job-table.ts";
import { dayOf, type Payer, periodAround, type SpendLine, type SpendRecord, type SpendTable } from "./spend.ts";
import { statementOf } from "./statement.ts";

/** The most names in a table of one day or month, since without accounting users can make up accounts. */
export const MAX_NAMES = 1000;

export function payerOf(name: string | null, { hasJob, isSpare }: { hasJob: boolean; isSpare?: true }): Payer {
  if (name !== null) return "named";
  return hasJob ? "unknown" : isSpare ? "spare" : "idle";
}

/** The charges' time between these moments, by day. */
export function linesOf(charges: Charge[], sinceMs: number, untilMs = Infinity): SpendLine[] {
  const firstMs = Math.max(
    sinceMs,
    charges.reduce((least, each) => Math.min(least, each.sinceMs), Infinity),
  );
  const endMs = Math.min(
    untilMs,
    charges.reduce((most, each) => Math.max(most, each.untilMs), -Infinity),
  );
  const lines: SpendLine[] = [];
  for (let atMs = firstMs; atMs < endMs; atMs = periodAround("day", atMs + DAY_MS).sinceMs) {
    const day = statementOf([], charges, {
      sinceMs: atMs,
      untilMs: Math.min(endMs, periodAround("day", atMs).untilMs),
    });
    const add = (table: SpendTable, payer: Payer, name: string | null, sum: Sum): void => {
      const [nodeMs, unpricedMs] = [sum.nodeHours * HOUR_MS, sum.unpricedNodeHours * HOUR_MS];
      lines.push([dayOf(atMs), table, payer, name ?? "", nodeMs, sum.knownCost, unpricedMs]);
    };
    for (const row of day.nodesets) add("nodeset", "named", row.nodeset, row);
    for (const row of day.users) add("user", payerOf(row.user, row), row.user, row);
    for (const row of day.accounts) add("account", payerOf(row.account, row), row.account, row);
    for (const row of day.partitions) add("partition", payerOf(row.partition, row), row.partition, row);
  }
  return lines;
}

/** The record as of a later pass, which found nothing changed and so did not write it. */
export function carriedTo(spend: SpendRecord, passAtMs: number): SpendRecord {
  const { ahead = [], open } = spend;
  const asOfMs = Math.min(passAtMs, ahead[0]?.untilMs ?? -Infinity);
  if (asOfMs <= spend.asOfMs) return spend;
  return { ...spend, asOfMs, open: mergeLines([...open, ...linesOf(ahead, spend.asOfMs, asOfMs)]) };
}

/** One line for each day, table and payer. */
export function mergeLines(lines: SpendLine[]): SpendLine[] {
  const merged = new Map<string, SpendLine>();
  for (const [day, table, payer, name, nodeMs, cost, unpricedMs] of lines) {
    const key = `${day} ${table} ${payer} ${name}`;
    const [, , , , moreMs = 0, moreCost = 0, moreUnpricedMs = 0] = merged.get(key) ?? [];
    merged.set(key, [day, table, payer, name, nodeMs + moreMs, cost + moreCost, unpricedMs + moreUnpricedMs]);
  }
  return [...merged.values()];
}

/** Merges lines, and sums the cheapest names of a table that has too many as `other`. Names that `isKept` stay. */
export function boundLines(lines: SpendLine[], isKept: (table: SpendTable, name: string) => boolean): SpendLine[] {
  const merged = mergeLines(lines);
  const names = merged.filter(([, table, payer, name]) => payer === "named" && !isKept(table, name));
  const tables = [...Map.groupBy(names, ([day, table]) => `${day} ${table}`).values()];
  const cheapest = new Set(
    tables.flatMap((table) => table.sort((a, b) => b[5] - a[5] || b[4] - a[4]).slice(MAX_NAMES)),
  );
  const unnamed = ([day, table, , , ...sums]: SpendLine): SpendLine => [day, table, "other", "", ...sums];
  return mergeLines(merged.map((line) => (cheapest.has(line) ? unnamed(line) : line)));
}

/** The lines of days, as lines of their months. */
export function byMonth(lines: SpendLine[]): SpendLine[] {
  return lines.map(([day, ...rest]) => [day.slice(0, 7), ...rest]);
}
