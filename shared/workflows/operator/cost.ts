import type { Period } from "../../core/cost/period.ts";
import { type Rate, rateOf } from "../../core/cost/rate.ts";
import { type Statement, statementOf } from "../../core/cost/statement.ts";
import { USER_WAIT_MS, unbilled } from "../../core/fleet/billing.ts";
import { DAY_MS, type HistoryPage, HOUR_MS } from "../../core/fleet/history.ts";
import { whyIdle } from "../../core/fleet/situation.ts";
import type { StateStore } from "../../ports/state-store.ts";
import type { Cloud } from "../cloud.ts";
import { type History, readHistory, startOfDay } from "../history.ts";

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

/** Node-hours and cost in a period, from the history and the open accounts. It writes nothing. */
export async function readCosts(cloud: Cloud, period: Period): Promise<Costs> {
  const [situation, fleet] = await Promise.all([cloud.readSituation(), cloud.records.read()]);
  const { pages, unreadable } = await readAccounts(cloud.ports.store, period, situation.nowMs);
  // A commit that came after the records were read closed time that is still open in them.
  const closed = pages.filter(({ records, commit }) => records !== fleet?.head.id || commit <= fleet.head.commits);
  const open = (fleet?.records() ?? []).flatMap(([name, record]) =>
    record.vms.flatMap((vm) => unbilled(name, record, vm, situation)),
  );
  const idleBecause = whyIdle(situation);
  const warnings = idleBecause ? [IDLE_WARNINGS[idleBecause]] : [];
  if (!fleet && !idleBecause)
    warnings.push("Firestore has no records, so no running VM is counted. Run: slurmburst sync");
  if (unreadable.length > 0)
    warnings.push(`Unreadable history pages are left out: ${unreadable.length}, such as ${unreadable[0]}.`);
  return {
    since: new Date(period.sinceMs).toISOString(),
    until: new Date(period.untilMs).toISOString(),
    ...statementOf(closed, open, period),
    now: rateOf(fleet, situation),
    warnings,
  };
}

/** Time is written when its account is closed, so this reads past the period until a page says that all of it was. */
async function readAccounts(store: StateStore, { sinceMs, untilMs }: Period, nowMs: number): Promise<History> {
  let readUntilMs = startOfDay(untilMs) + DAY_MS;
  const parts = [await readHistory(store, startOfDay(sinceMs), readUntilMs)];
  const endsPeriod = ({ openSinceMs, atMs }: HistoryPage): boolean =>
    openSinceMs >= untilMs && atMs + USER_WAIT_MS < readUntilMs;
  while (readUntilMs < nowMs + CLOCK_MARGIN_MS && !parts.some(({ pages }) => pages.some(endsPeriod))) {
    parts.push(await readHistory(store, readUntilMs, readUntilMs + DAY_MS));
    readUntilMs += DAY_MS;
  }
  return { pages: parts.flatMap(({ pages }) => pages), unreadable: parts.flatMap(({ unreadable }) => unreadable) };
}
