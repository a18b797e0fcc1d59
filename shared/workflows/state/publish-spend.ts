/** Keeps the record of spending in the bucket, where it outlives Firestore and the history's 100 days. */
import { dayOf, MONTH_SPEND, SPEND, type SpendRecord } from "../../core/cost/spend.ts";
import {
  closeMonths,
  commitsToRead,
  follows,
  isComplete,
  isSteady,
  newSpend,
  tallySpend,
} from "../../core/cost/tally-spend.ts";
import { DAMAGED_SPEND, monthObject, OBJECTS } from "../../core/deployment/resources.ts";
import type { Head } from "../../core/fleet/records/head-schema.ts";
import { DAY_MS, type HistoryPage } from "../../core/fleet/records/history.ts";
import { FormatError } from "../../core/formats/all-formats.ts";
import type { Blob } from "../../ports/blobs.ts";
import type { Cloud, CloudPorts } from "../cloud.ts";
import type { PassResult } from "../functions/slurmsync.ts";
import { FILING_SLACK_MS, readWholeCommits } from "./history.ts";
import { asOfLastPass } from "./spend.ts";

/** After the scheduler has stood still for longer, older pages are not looked for. */
const MAX_GAP_MS = 40 * DAY_MS;

/** The day and commit at which a process last found nothing open. While they stay the same, it need not look again. */
const settledAt = new WeakMap<Cloud, string>();

/** Overlapping passes cannot count anything twice: the sums and the last commit in them are written together. */
export async function publishSpend(cloud: Cloud, pass: PassResult): Promise<void> {
  const { blobs } = cloud.ports;
  const situation = { ...pass.situation, nowMs: cloud.ports.clock.nowMs() };
  if (pass.idleBecause === "shadow") return;
  const placeOf = ({ id, commits }: Head): string => `${dayOf(situation.nowMs)} ${id} ${commits}`;
  const isAsStored = !pass.idleBecause && !pass.fleet.isChanged;
  // Budgets stand still while the record is missing, and a cluster whose jobs are all held makes no commit.
  if (isAsStored && !situation.config.budgets && settledAt.get(cloud) === placeOf(pass.fleet.head)) return;
  const blob = await blobs.read(OBJECTS.spend);
  const stored = blob && (await decodeOrSetAside(cloud.ports, blob));
  // Records that are read after the object cannot be older than it.
  const fleet = isAsStored && stored && follows(stored, pass.fleet.head) ? pass.fleet : await cloud.records.read();
  if (!fleet || (stored && isSteady(stored, fleet.head, situation.nowMs))) return;
  const known = stored ?? newSpend(fleet.head, situation.nowMs);
  const pages = await readNewPages(cloud.ports, known, fleet.head);
  const before = isComplete(known, fleet.head, pages) ? known : await asOfLastPass(blobs, known);
  const { rest, months } = closeMonths(tallySpend(before, fleet, pages, situation), situation);
  for (const [month, lines] of months)
    await blobs.write(monthObject(month), MONTH_SPEND.encode({ begunAtMs: rest.begunAtMs, lines }), null);
  const text = SPEND.encode(rest);
  const isStored = text === blob?.text || (await blobs.write(OBJECTS.spend, text, blob?.version ?? null));
  if (isStored && !rest.ahead?.length && rest.open.length === 0) settledAt.set(cloud, placeOf(fleet.head));
}

/** A commit that has no page is looked for in each day, so earlier days are searched only if billed time is missing. */
async function readNewPages({ store, clock }: CloudPorts, spend: SpendRecord, head: Head): Promise<HistoryPage[]> {
  const nowMs = clock.nowMs();
  const readSince = (sinceMs: number): Promise<HistoryPage[]> =>
    readWholeCommits(store, commitsToRead(spend, head), sinceMs - FILING_SLACK_MS, nowMs + FILING_SLACK_MS);
  const pages = await readSince(Math.max(spend.asOfMs, nowMs - DAY_MS));
  const isEnough = isComplete(spend, head, pages) || spend.asOfMs >= nowMs - DAY_MS;
  return isEnough ? pages : readSince(Math.max(spend.asOfMs, nowMs - MAX_GAP_MS));
}

async function decodeOrSetAside({ blobs, log }: CloudPorts, { text }: Blob): Promise<SpendRecord | undefined> {
  try {
    return SPEND.decode(text);
  } catch (error) {
    if (!(error instanceof FormatError) || error.isNewer) throw error;
    await blobs.write(DAMAGED_SPEND, text);
    const fate = `It is set aside as ${DAMAGED_SPEND}, and budgets and monthly totals count anew`;
    log.error(`${OBJECTS.spend} cannot be read. ${fate}. ${error.message}`, { alert: "damaged-records" });
    return undefined;
  }
}
