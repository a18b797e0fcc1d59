import { type Month, monthsOf } from "../../core/cost/months.ts";
import type { Period } from "../../core/cost/period.ts";
import { type Rate, rateOf } from "../../core/cost/rate.ts";
import { type Statement, Tally } from "../../core/cost/statement.ts";
import { allUnbilled, USER_WAIT_MS } from "../../core/fleet/records/billing.ts";
import { DAY_MS, type HistoryPage, HOUR_MS, historyCollection } from "../../core/fleet/records/history.ts";
import { whyIdle } from "../../core/fleet/situation.ts";
import type { Blobs } from "../../ports/blobs.ts";
import type { StateStore } from "../../ports/state-store.ts";
import type { Cloud } from "../cloud.ts";
import { NewerRecordsError } from "../state/fleet-loader.ts";
import { unreadableIn } from "../state/fleet-status.ts";
import { pagesIn, startOfDay } from "../state/history.ts";
import { readMonths } from "../state/spend.ts";

/** Pages are dated by the functions' clocks, which the operator's may be behind. */
const CLOCK_MARGIN_MS = HOUR_MS;

export interface Costs extends Statement {
  since: string;
  until: string;
  now: Rate;
  /** Why the figures may be wrong. */
  warnings: string[];
}

const IDLE_WARNINGS = {
  paused: "The cluster is paused, so each VM is taken to be as it was when the pause began.",
  shadow: "The cluster is in shadow mode, in which no VM time is recorded.",
};

/** Node-hours and cost in a period, from the history and from the VM time that is not billed yet. It writes nothing. */
export async function readCosts(cloud: Cloud, period: Period): Promise<Costs> {
  const warnings: string[] = [];
  const reading = cloud.records.read().catch((error: unknown) => {
    if (!(error instanceof NewerRecordsError)) throw error;
    return void warnings.push(error.message);
  });
  const [situation, fleet] = await Promise.all([cloud.readSituation(), reading]);
  warnings.push(...unreadableIn(cloud, situation));
  const tally = new Tally(period);
  const unreadable = await readBilledTime(cloud.ports.store, period, situation.nowMs, (page) => {
    // Later commits are left out. The time that they billed still counts as unbilled in the records that were read, and
    // would count twice.
    if (page.records !== fleet?.head.id || page.commit <= fleet.head.commits) tally.addPage(page);
  });
  const idleBecause = whyIdle(situation);
  if (idleBecause) warnings.push(IDLE_WARNINGS[idleBecause]);
  if (!fleet && !idleBecause) warnings.push("Firestore is empty, so no running VM is counted. Run: slurmburst sync");
  if (unreadable.length > 0)
    warnings.push(`Unreadable history pages are left out: ${unreadable.length}, such as ${unreadable[0]}.`);
  return {
    since: new Date(period.sinceMs).toISOString(),
    until: new Date(period.untilMs).toISOString(),
    ...tally.finish(fleet ? allUnbilled(fleet, situation) : []),
    now: rateOf(fleet, situation),
    warnings,
  };
}

/**
 * VM time is written when it is billed, which can be after the period. So this reads on until a page says that all of
 * the period is billed. It holds one day at a time, and returns the paths of the pages that it cannot read.
 */
async function readBilledTime(
  store: StateStore,
  { sinceMs, untilMs }: Period,
  nowMs: number,
  take: (page: HistoryPage) => void,
): Promise<string[]> {
  const unreadable: string[] = [];
  let billedAtMs = Infinity;
  for (
    let dayMs = startOfDay(sinceMs);
    dayMs < nowMs + CLOCK_MARGIN_MS && dayMs <= billedAtMs + USER_WAIT_MS;
    dayMs += DAY_MS
  ) {
    for (const [, page] of pagesIn(await store.list(historyCollection(dayMs)), unreadable)) {
      take(page);
      if (page.openSinceMs >= untilMs) billedAtMs = Math.min(billedAtMs, page.atMs);
    }
  }
  return unreadable;
}

export interface MonthlyCosts {
  months: Month[];
  warnings: string[];
}

/** Totals by month, up to the last scheduled pass. They come from the bucket alone. */
export async function readMonthlyCosts(blobs: Blobs): Promise<MonthlyCosts> {
  const { lines, beginnings, unreadable } = await readMonths(blobs);
  const warnings = [...new Set(beginnings.map((atMs) => new Date(atMs).toISOString().slice(0, 16)))].map(
    (time) => `Counting began at ${time} UTC, so that month holds nothing from before then.`,
  );
  if (beginnings.length === 0) warnings.push("No scheduled sync pass has counted anything yet.");
  for (const name of unreadable) warnings.push(`${name} cannot be read, and is left out.`);
  return { months: monthsOf(lines), warnings };
}
