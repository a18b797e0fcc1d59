/**
 * Keeps the head document within Firestore's 1 MiB: past that, no commit could be made. Only hints and counts are ever
 * dropped. Where an entry stands for something in the cloud, the work that would add one more waits instead.
 */
import type { FleetDraft } from "./draft.ts";
import type { Head } from "./head-schema.ts";
import { HOUR_MS } from "./history.ts";

/** The tables that grow with the work. The others have an entry for each nodeset, fallback or region. */
export const MAX_ENTRIES = {
  /** Slurm tries a large array's tasks from the front, so far fewer than all of them fail in turn. */
  jobFailures: 5000,
  /** A VM's end takes about 80 bytes, and a job without a user 25. Every commit writes them. */
  vmEnds: 2000,
  unnamedJobs: 1000,
  /** By zone, machine type and provisioning model. */
  shortages: 1000,
  preemptions: 1000,
  /** Each is a resource of the project, whose quota for them is expected to end first. */
  placements: 10_000,
} as const;

/** The room of the launches. One for a provider's queue waits if they have filled it; the others are at most ten. */
const MAX_LAUNCH_BYTES = 320_000;
/** What a launch takes once the document is packed, apart from its hostlist and recipe. */
const PACKED_LAUNCH_BYTES = 300;
/** Packing stores a recipe that repeats the one before it in less than this share of its length. */
const REPEATED_RECIPE_SHARE = 0.02;
/** A little more than Slurm shows of a Reason. */
const MAX_TEXT_CHARS = 800;

/** A provider's words, as far as the head keeps them. */
export function keptText(text: string): string {
  return text.length <= MAX_TEXT_CHARS ? text : `${text.slice(0, MAX_TEXT_CHARS - 1).toWellFormed()}…`;
}

/** How many more entries the table takes. */
export function roomIn({ head }: FleetDraft, table: keyof typeof MAX_ENTRIES): number {
  return Math.max(0, MAX_ENTRIES[table] - Object.keys(head[table] ?? {}).length);
}

/** Whether one more launch may join these, which are in the order of the head's table. */
export function hasRoomToQueue(launches: { nodes: string; recipe: string }[]): boolean {
  let bytes = 0;
  for (const [at, { nodes, recipe }] of launches.entries()) {
    const share = recipe === launches[at - 1]?.recipe ? REPEATED_RECIPE_SHARE : 1;
    bytes += PACKED_LAUNCH_BYTES + nodes.length + recipe.length * share;
  }
  return bytes < MAX_LAUNCH_BYTES;
}

/**
 * The head as it is stored. A decision may overfill these three tables, since it reads back what it has just counted.
 */
export function trimmed(head: Head, nowMs: number): Head {
  return {
    ...head,
    jobFailures: best(head.jobFailures, MAX_ENTRIES.jobFailures, (entry) => worthOfTries(entry, nowMs)),
    shortages: best(head.shortages, MAX_ENTRIES.shortages, ({ untilMs }) => untilMs),
    preemptions: best(head.preemptions, MAX_ENTRIES.preemptions, ({ sinceMs }) => sinceMs),
  };
}

/**
 * The first counts to go are those of jobs that were held, or have not failed for an hour. Then go the lowest and newest.
 * If the oldest went, jobs that fail in turn would push each other out, and none would ever reach its limit.
 */
function worthOfTries({ count, atMs }: Head["jobFailures"][string], nowMs: number): number {
  const quietMs = nowMs - atMs;
  return count === 0 || quietMs > HOUR_MS ? -quietMs : count * HOUR_MS + quietMs;
}

function best<T>(table: Record<string, T>, most: number, worthOf: (entry: T) => number): Record<string, T> {
  const entries = Object.entries(table);
  if (entries.length <= most) return table;
  return Object.fromEntries(entries.sort(([, a], [, b]) => worthOf(b) - worthOf(a)).slice(0, most));
}
