/** Reads the history from Firestore: the pages of events and billed VM time that commits to the records write. */
import {
  DAY_MS,
  HISTORY_PAGE,
  type HistoryPage,
  historyCollection,
  pageId,
  partId,
  wholePages,
} from "../../core/fleet/records/history.ts";
import { decodeOr } from "../../core/formats/all-formats.ts";
import type { StateStore, StoredDocument } from "../../ports/state-store.ts";

/** How many days are read in parallel. Each is one query with its own deadline, and all share one connection. */
const DAYS_AT_ONCE = 4;
/**
 * History pages are looked for this far outside the period. Each is dated by its writer's clock, and a commit can land
 * while a pass publishes.
 */
export const FILING_SLACK_MS = 600_000;

export interface History {
  /** Oldest first. */
  pages: HistoryPage[];
  /** The paths of the pages of those days that this release cannot read. */
  unreadable: string[];
}

export function startOfDay(atMs: number): number {
  return Math.floor(atMs / DAY_MS) * DAY_MS;
}

/** The pages of these commits, oldest first, if they were written between these times. Not every commit has one. */
export async function readCommits(
  store: StateStore,
  { records, first, last }: { records: string; first: number; last: number },
  sinceMs: number,
  untilMs: number,
): Promise<HistoryPage[]> {
  let ids = Array.from({ length: Math.max(0, last - first + 1) }, (_, index) => pageId(records, first + index));
  const pages: HistoryPage[] = [];
  for (let atMs = startOfDay(untilMs); atMs >= startOfDay(sinceMs) && ids.length > 0; atMs -= DAY_MS) {
    const documents = await store.read(ids.map((id) => `${historyCollection(atMs)}/${id}`));
    pages.push(...documents.flatMap((each) => (each && decodeOr(HISTORY_PAGE, each.body, () => undefined)) ?? []));
    ids = ids.filter((_, index) => !documents[index]);
  }
  return pages.sort((a, b) => a.commit - b.commit);
}

/** Like `readCommits`, with the further documents of large pages, each as a page of its own. */
export const readWholeCommits: typeof readCommits = async (store, ...range) => {
  const pages = await readCommits(store, ...range);
  const paths = pages.flatMap((page) =>
    Array.from({ length: page.more ?? 0 }, (_, at) => `${historyCollection(page.atMs)}/${partId(page, at + 1)}`),
  );
  const further = paths.length === 0 ? [] : await store.read(paths);
  return [...pages, ...further.flatMap((each) => (each && decodeOr(HISTORY_PAGE, each.body, () => undefined)) ?? [])];
};

const BY_NUMBERS = new Intl.Collator("en", { numeric: true });

/** Decodes one document at a time, in the order of their commits. Those that it cannot are added to `unreadable`. */
export function* pagesIn(documents: StoredDocument[], unreadable: string[]): Generator<[string, HistoryPage]> {
  for (const { path, body } of documents.toSorted((a, b) => BY_NUMBERS.compare(a.path, b.path))) {
    const page = decodeOr(HISTORY_PAGE, body, () => unreadable.push(path));
    if (page) yield [path, page];
  }
}

/**
 * The pages written from `sinceMs` up to, and not including, `untilMs`. Each UTC day that this touches is read whole.
 * Their `shares` are left out, as those of a busy week would fill the memory.
 */
export async function readHistory(store: StateStore, sinceMs: number, untilMs: number): Promise<History> {
  const days: string[] = [];
  for (let atMs = startOfDay(sinceMs); atMs < untilMs; atMs += DAY_MS) days.push(historyCollection(atMs));
  const documents: [string, HistoryPage][] = [];
  const unreadable: string[] = [];
  for (let at = 0; at < days.length; at += DAYS_AT_ONCE) {
    const lists = await Promise.all(days.slice(at, at + DAYS_AT_ONCE).map((day) => store.list(day)));
    for (const [path, { shares: _shares, ...page }] of pagesIn(lists.flat(), unreadable))
      if (page.atMs >= sinceMs && page.atMs < untilMs) documents.push([path, page]);
  }
  return { pages: wholePages(documents).sort((a, b) => a.atMs - b.atMs || a.commit - b.commit), unreadable };
}
