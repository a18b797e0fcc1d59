/**
 * Brings the record of spending up to date. It follows the history commit by commit, so each page is added once. Where
 * that trail breaks, as when Firestore is emptied, what was open is taken as final, and only later time is added.
 */
import { scopeOf } from "../budgets/scope.ts";
import { keptName } from "../controller/report.ts";
import { allUnbilled, chargesAhead, USER_WAIT_MS } from "../fleet/records/billing.ts";
import type { FleetDraft } from "../fleet/records/draft.ts";
import type { Head } from "../fleet/records/head-schema.ts";
import { type Charge, DAY_MS, type HistoryPage, HOUR_MS, type Owner } from "../fleet/records/history.ts";
import { billedMsOf, chargesOf } from "../fleet/records/packed-charges.ts";
import type { Situation } from "../fleet/situation.ts";
import { dayOf, periodAround, type SpendLine, type SpendRecord, type SpendTable } from "./spend.ts";
import { boundLines, byMonth, linesOf } from "./spend-lines.ts";

/** More than there can be between two passes. After a longer gap, the time of the older ones is lost. */
const MAX_COMMITS_READ = 2000;
const MAX_UNNAMED_CHARGES = 1000;
/** Sums of the same charges differ by less than this. */
const ROUNDING_MS = 1;
/** A month's days are kept this long after it, for a week that began in it. */
const DAYS_KEPT_MS = 7 * DAY_MS;
/** Running VMs are billed every hour, which renews the record. It is carried on for twice as long at the most. */
const AHEAD_MS = 2 * HOUR_MS;

/** Whether VMs run, and the record need not be written, since what it has `ahead` still holds. */
export function isSteady(spend: SpendRecord, { id, commits }: Head, nowMs: number): boolean {
  const { through, unnamed, ahead = [], asOfMs } = spend;
  const isSame = through.records === id && through.commit === commits && nowMs - asOfMs < AHEAD_MS / 2;
  return isSame && ahead.length > 0 && unnamed.length === 0 && !ahead.some(isUnnamed);
}

function isUnnamed({ job, user }: Charge): boolean {
  return job !== undefined && user === undefined;
}

/** A new cluster's record begins with its first commit. An older one's history is too long to read, so it begins now. */
export function newSpend({ id, commits, billedMs = 0, begunAtMs = 0 }: Head, nowMs: number): SpendRecord {
  const isNew = nowMs - begunAtMs < DAY_MS && commits <= MAX_COMMITS_READ;
  const atMs = isNew ? begunAtMs : nowMs;
  const through = isNew ? { records: id, commit: 0, billedMs: 0 } : { records: id, commit: commits, billedMs };
  return { begunAtMs: atMs, asOfMs: atMs, sealedUntilMs: atMs, through, billed: [], open: [], unnamed: [], owners: [] };
}

/** Whether these are the records that the spending was counted from, at that commit or a later one. */
export function follows({ through }: SpendRecord, { id, commits }: Head): boolean {
  return through.records === id && through.commit <= commits;
}

export function commitsToRead(spend: SpendRecord, head: Head): { records: string; first: number; last: number } {
  const seen = follows(spend, head) ? spend.through.commit : 0;
  return { records: head.id, first: Math.max(seen, head.commits - MAX_COMMITS_READ) + 1, last: head.commits };
}

/** Whether the pages hold all the time that has been billed since the spending was counted. */
export function isComplete(spend: SpendRecord, head: Head, pages: HistoryPage[]): boolean {
  return follows(spend, head) && billedMsOf(pages) + ROUNDING_MS >= (head.billedMs ?? 0) - spend.through.billedMs;
}

/** `pages` are those of `commitsToRead`, as far as they were found. If any is missing, `known` must be up to date. */
export function tallySpend(
  known: SpendRecord,
  fleet: FleetDraft,
  pages: HistoryPage[],
  situation: Situation,
): SpendRecord {
  const { head } = fleet;
  const spend = isComplete(known, head, pages) ? known : sealed(known);
  const named = namer(spend, pages, situation);
  const charges = [...spend.unnamed, ...pages.flatMap((page) => [...chargesOf(page)])].map(named);
  const mayBeNamed = (charge: Charge): boolean => isUnnamed(charge) && situation.nowMs - charge.untilMs <= USER_WAIT_MS;
  const unnamed = new Set(charges.filter(mayBeNamed).slice(0, MAX_UNNAMED_CHARGES));
  const final = charges.filter((charge) => !unnamed.has(charge));
  const open = allUnbilled(fleet, situation).map(named);
  const isKept = hasBudget(situation);
  return {
    ...spend,
    asOfMs: [...charges, ...open].reduce((latest, { untilMs }) => Math.max(latest, untilMs), spend.asOfMs),
    through: { records: head.id, commit: head.commits, billedMs: head.billedMs ?? 0 },
    billed: boundLines([...spend.billed, ...linesOf(final, spend.sealedUntilMs)], isKept),
    open: boundLines(linesOf([...unnamed, ...open], spend.sealedUntilMs), isKept),
    ahead: withoutJobIds(chargesAhead(fleet, situation, situation.nowMs + AHEAD_MS).map(named)),
    unnamed: [...unnamed],
    owners: ownersOf(open),
  };
}

function sealed(spend: SpendRecord): SpendRecord {
  const sealedUntilMs = Math.max(spend.sealedUntilMs, spend.asOfMs);
  return { ...spend, sealedUntilMs, billed: [...spend.billed, ...spend.open], open: [], unnamed: [] };
}

function namer(spend: SpendRecord, pages: HistoryPage[], { report }: Situation): (charge: Charge) => Charge {
  const known = new Map<number, Owner>([
    ...spend.owners.flatMap((owner) => owner.jobs.map((job) => [job, owner] as const)),
    ...pages.flatMap(({ users }) => users.map((owner) => [owner.job, owner] as const)),
  ]);
  return (charge) => {
    if (charge.job === undefined || !isUnnamed(charge)) return charge;
    const { user, account, partition } = report?.jobsById.get(charge.job) ?? known.get(charge.job) ?? {};
    return { ...charge, user, account, partition };
  };
}

/** For charges of the same span of time. */
function withoutJobIds(charges: Charge[]): Charge[] {
  const merged = new Map<string, Charge>();
  for (const { job, nodeMs, ...rest } of charges) {
    const key = JSON.stringify([job === undefined, rest]);
    merged.set(key, { ...rest, job: job === undefined ? job : 0, nodeMs: nodeMs + (merged.get(key)?.nodeMs ?? 0) });
  }
  return [...merged.values()];
}

function ownersOf(charges: Charge[]): SpendRecord["owners"] {
  const named = charges.filter(({ user }) => user !== undefined);
  const groups = Map.groupBy(named, ({ user, account, partition }) => JSON.stringify([user, account, partition]));
  return Array.from(groups.values(), (group) => {
    const { user, account, partition } = group[0] ?? {};
    return { user, account, partition, jobs: [...new Set(group.flatMap(({ job }) => job ?? []))] };
  });
}

function hasBudget({ config }: Situation): (table: SpendTable, name: string) => boolean {
  const scopes = new Set(
    config.budgets?.map(scopeOf).map(({ scope, name }) => `${scope} ${scope === "account" ? keptName(name) : name}`),
  );
  return (table, name) => scopes.has(`${table} ${name}`);
}

/** Takes the months out of the record that no present day, week or month reaches into. Nothing is added to them later. */
export function closeMonths(
  spend: SpendRecord,
  situation: Situation,
): { rest: SpendRecord; months: Map<string, SpendLine[]> } {
  const { sinceMs } = periodAround("month", situation.nowMs - DAYS_KEPT_MS);
  const firstDay = dayOf(sinceMs);
  const isOver = ([day]: SpendLine): boolean => day < firstDay;
  const over = [...spend.billed, ...spend.open].filter(isOver);
  const months = Map.groupBy(boundLines(byMonth(over), hasBudget(situation)), ([month]) => month);
  if (months.size === 0) return { rest: spend, months };
  const [billed = [], open = []] = [spend.billed, spend.open].map((lines) => lines.filter((line) => !isOver(line)));
  return { rest: { ...spend, sealedUntilMs: Math.max(spend.sealedUntilMs, sinceMs), billed, open }, months };
}
