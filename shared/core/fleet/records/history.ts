/** The history: for each commit to the records, a page with its events and the VM time that it billed. */
import { z } from "zod";
import { defineFormat, hostlistSchema, stampSchema } from "../../formats/all-formats.ts";

const KINDS = [
  "wanted",
  "launched",
  "refused",
  "made",
  "adopted",
  "waiting",
  "rolledBack",
  "joined",
  "stale",
  "lost",
  "failed",
  "corrected",
  "suspected",
  "doomed",
  "deleting",
  "gone",
  "alert",
  "repair",
] as const;

const detailsSchema = z.object({
  /** An unknown kind, from a newer release, reads as `repair`, so that the page and its charges can still be read. */
  kind: z.string().pipe(z.enum(KINDS).catch("repair")),
  /** One sentence for a person. */
  text: z.string(),
  job: z.int().optional(),
  /** The other jobs that shared the nodes. */
  jobs: z.array(z.int()).optional(),
  /** On a failure whose cause is a guess, and on the `corrected` event that gives the true one: this pairs them. */
  guessedAtMs: z.number().optional(),
  /** For an alert, its name. */
  code: z.string().optional(),
  /** The hook call that it follows from, which names its trace. */
  call: stampSchema.optional(),
});
export type EventDetails = z.infer<typeof detailsSchema>;

export const eventSchema = detailsSchema.extend({ nodes: hostlistSchema });

/** Whose a job is. It is empty if no report has shown the job, and earlier releases stored only the user. */
export const ownerSchema = z.object({
  user: z.string().optional(),
  account: z.string().optional(),
  partition: z.string().optional(),
});
export type Owner = z.infer<typeof ownerSchema>;

const termsSchema = z.object({
  nodeset: z.string(),
  machineType: z.string(),
  spot: z.boolean(),
  /** Absent where the configuration gives no price. */
  hourlyCost: z.number().optional(),
  untilMs: z.number(),
});

export const chargeSchema = termsSchema.extend({
  /** Absent while the VM was booting for no job, idle or being deleted. */
  job: z.int().optional(),
  ...ownerSchema.shape,
  /** The VM had no job, and was a warm spare. */
  isSpare: z.literal(true).optional(),
  nodeMs: z.number(),
  sinceMs: z.number(),
});
/** VM time, spread evenly between two moments. */
export type Charge = z.infer<typeof chargeSchema>;

const nameSchema = z.string().nullable();
const packedSchema = z.object({
  terms: z.array(termsSchema),
  /** A user, an account and a partition. */
  owners: z.array(z.tuple([nameSchema, nameSchema, nameSchema])),
  /** For each charge: its job, its places in `terms` and `owners`, its `nodeMs`, and how long before its end it began. */
  rows: z.custom<number[]>((rows) => Array.isArray(rows) && rows.every(Number.isFinite), "not a list of numbers"),
});
export type PackedCharges = z.infer<typeof packedSchema>;

const pageSchema = z.object({
  atMs: z.number(),
  /** The id of the records, and the commit's place in their order. */
  records: z.string(),
  commit: z.int(),
  /** All VM time before this is on this page or an earlier one. */
  openSinceMs: z.number(),
  events: z.array(eventSchema),
  usage: z.array(chargeSchema),
  /** The charges of jobs that shared a node. A document has one block of them. See packed-charges.ts. */
  shares: z.array(packedSchema).optional(),
  /** On the first document of a page that has several: how many follow. */
  more: z.int().optional(),
  /** The owners of jobs that an earlier page charged before any report had shown them. */
  users: z.array(ownerSchema.extend({ job: z.int(), user: z.string() })),
});

/** What one commit to the records did. It is stored by that same commit, so nothing is counted twice or missed. */
export type HistoryPage = z.infer<typeof pageSchema>;
export type FleetEvent = HistoryPage["events"][number];

export const HISTORY_PAGE = defineFormat("history page", 1, pageSchema);

export const HOUR_MS = 3_600_000;
export const DAY_MS = 86_400_000;
/** Long enough to check a quarter's invoices. */
export const HISTORY_KEPT_MS = 100 * DAY_MS;

/** The head document holds both parts of a page's id, so new pages can be read without a query. */
export function pageId(records: string, commit: number): string {
  return `${records}-${commit}`;
}

export function partId({ records, commit }: HistoryPage, part: number): string {
  return pageId(records, commit) + (part === 0 ? "" : `-more-${part}`);
}

/** This many events, charges and users together stay well within a document's 1 MiB. */
const ROWS_PER_PAGE = 5000;

/** The documents that hold a page, by their ids. The one under `pageId` has the newest events. */
export function pageDocuments(page: HistoryPage): [string, HistoryPage][] {
  const { events, usage, users, shares = [] } = page;
  const count = Math.max(Math.ceil(Math.max(events.length, usage.length, users.length) / ROWS_PER_PAGE), shares.length);
  return Array.from({ length: count }, (_, part) => {
    const rowsOf = <Row>(rows: Row[]): Row[] =>
      rows.slice(-(part + 1) * ROWS_PER_PAGE, -part * ROWS_PER_PAGE || undefined);
    const rows = { events: rowsOf(events), usage: rowsOf(usage), users: rowsOf(users) };
    const block = shares.at(-part - 1);
    const more = part === 0 && count > 1 ? count - 1 : undefined;
    return [partId(page, part), { ...page, ...rows, shares: block && [block], more }];
  });
}

/** Undoes `pageDocuments` but for the `shares`, for documents in any order, by their ids or paths. */
export function wholePages(documents: [string, HistoryPage][]): HistoryPage[] {
  const partOf = ([id]: [string, HistoryPage]): number => Number(/-more-(\d+)$/.exec(id)?.[1] ?? 0);
  const pages = new Map<string, HistoryPage>();
  for (const [path, { more: _more, shares: _shares, ...part }] of documents.toSorted((a, b) => partOf(b) - partOf(a))) {
    const id = path.replace(/-more-\d+$/, "");
    const { events = [], usage = [], users = [] } = pages.get(id) ?? {};
    pages.set(id, {
      ...part,
      events: [...events, ...part.events],
      usage: [...usage, ...part.usage],
      users: [...users, ...part.users],
    });
  }
  return [...pages.values()];
}

/** There is one collection for each day, so that a query for a week reads only that week. */
export function historyCollection(atMs: number): string {
  return `history/${new Date(atMs).toISOString().slice(0, 10)}/pages`;
}
