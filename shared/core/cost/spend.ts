/** What has been spent on each UTC day, as the sync pass keeps it in the bucket. tally-spend.ts adds to it. */
import { z } from "zod";
import { keptName } from "../controller/report.ts";
import { chargeSchema, DAY_MS, ownerSchema } from "../fleet/records/history.ts";
import { defineFormat } from "../formats/all-formats.ts";

const SPEND_TABLES = ["nodeset", "user", "account", "partition"] as const;
export type SpendTable = (typeof SPEND_TABLES)[number];

/**
 * Who has a row that has no name. `idle`: no job. `spare`: a warm spare. `unknown`: a job that has no account, or that no
 * report showed. `other`: the smallest rows of a table that had too many.
 */
const PAYERS = ["named", "idle", "spare", "unknown", "other"] as const;
export type Payer = (typeof PAYERS)[number];

/**
 * A day (2026-03-01) or month (2026-03), a table, the payer and its name; then the node-milliseconds, the cost of those
 * with a price, and those without one. Each table of a day adds up to the same total.
 */
const lineSchema = z.tuple([
  z.string().regex(/^\d{4}-\d\d(-\d\d)?$/),
  z.enum(SPEND_TABLES),
  z.enum(PAYERS),
  z.string(),
  z.number(),
  z.number(),
  z.number(),
]);
export type SpendLine = z.infer<typeof lineSchema>;

const spendSchema = z.object({
  /** When the counting began. */
  begunAtMs: z.number(),
  /** The figures hold the VMs' time up to here. */
  asOfMs: z.number(),
  /** No VM time before this is added any more. */
  sealedUntilMs: z.number(),
  /** The last commit whose history is in `billed`, and the head's `billedMs` after it. */
  through: z.object({ records: z.string(), commit: z.int(), billedMs: z.number() }),
  billed: z.array(lineSchema),
  /** The time of running VMs that is not in the history yet, and that of `unnamed`. Each write replaces it. */
  open: z.array(lineSchema),
  /** What those VMs add after `asOfMs` while nothing changes, so that a steady cluster needs no write. Jobs have id 0. */
  ahead: z.array(chargeSchema).optional(),
  /** Charges from the history that wait for a report to show their job. */
  unnamed: z.array(chargeSchema),
  /** Whose the jobs in `open` are, in case the report has forgotten them by the time they are billed. */
  owners: z.array(ownerSchema.extend({ jobs: z.array(z.int()) })),
});
export type SpendRecord = z.infer<typeof spendSchema>;

export const SPEND = defineFormat("record of spending", 1, spendSchema);

/** A month that is over, and whose days have left the record. */
export const MONTH_SPEND = defineFormat(
  "month's spending",
  1,
  z.object({ begunAtMs: z.number(), lines: z.array(lineSchema) }),
);

/** Without `by`, the whole cluster. */
export type SpendScope = { by: SpendTable; name: string } | { by?: undefined };

export type SpendPeriod = "day" | "week" | "month";

/** The UTC day, week (from Monday) or month that holds this moment. */
export function periodAround(period: SpendPeriod, atMs: number): { sinceMs: number; untilMs: number } {
  const at = new Date(atMs);
  const [year, month, day] = [at.getUTCFullYear(), at.getUTCMonth(), at.getUTCDate()];
  if (period === "month") return { sinceMs: Date.UTC(year, month), untilMs: Date.UTC(year, month + 1) };
  const sinceMs = Date.UTC(year, month, period === "day" ? day : day - ((at.getUTCDay() + 6) % 7));
  return { sinceMs, untilMs: sinceMs + (period === "day" ? 1 : 7) * DAY_MS };
}

export function dayOf(atMs: number): string {
  return new Date(atMs).toISOString().slice(0, 10);
}

/** The money that a scope has spent in the day, week or month that holds `nowMs`. Time without a price counts as 0. */
export function spentBy(
  records: readonly SpendRecord[],
  scope: SpendScope,
  period: SpendPeriod,
  nowMs: number,
): number {
  const { sinceMs, untilMs } = periodAround(period, nowMs);
  const [first, end] = [dayOf(sinceMs), dayOf(untilMs)];
  const wanted = scope.by === "account" ? keptName(scope.name) : scope.by && scope.name;
  let spent = 0;
  for (const [day, table, payer, name, , cost] of records.flatMap(({ billed, open }) => [...billed, ...open])) {
    const isInScope = scope.by ? table === scope.by && payer === "named" && name === wanted : table === "nodeset";
    if (isInScope && day >= first && day < end) spent += cost;
  }
  return spent;
}
