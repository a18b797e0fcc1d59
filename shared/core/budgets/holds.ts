/**
 * What to do to each job, so that those of full budgets wait and no others do.
 *
 * A budget's hold is a user hold with the note in the comment. It is not an administrator's hold, since a user can write
 * any comment, and could then have a real one released. job_submit.lua keeps users from releasing it, and takes the
 * note away when a person holds the job too.
 */
import { splitComment, withNote } from "./note.ts";
import type { Scope } from "./scope.ts";

export interface FullBudget extends Scope {
  /** The end of its period. */
  untilMs: number;
  note: string;
}

/** A job that waits or runs. Each task of an array and each part of a heterogeneous job is one. */
export interface HoldableJob {
  /** Such as `12`, `12_3` or `12+1`. */
  id: string;
  isPending: boolean;
  /** `other` is an administrator's hold, or one that Slurm set for a cause of its own. */
  hold: "none" | "user" | "other";
  account: string;
  user: string;
  partitions: string[];
  comment: string;
}

export type HoldChange = { kind: "hold" | "release" } | { kind: "comment"; comment: string };

/** The first that covers the job. A job with several partitions could start in any of them, so one is enough. */
export function budgetOver(
  job: Pick<HoldableJob, "account" | "user" | "partitions">,
  full: FullBudget[],
): FullBudget | undefined {
  return full.find(
    ({ scope, name }) =>
      scope === "cluster" || (scope === "partition" ? job.partitions.includes(name) : job[scope] === name),
  );
}

/**
 * The next step for one job. The note comes before the hold and goes after the release, so an agent that stops between
 * two steps leaves no hold that looks like a person's.
 */
export function holdChangeFor(job: HoldableJob, full: FullBudget[]): HoldChange | undefined {
  const { note, own } = splitComment(job.comment);
  if (note === undefined && job.hold !== "none") return undefined;
  const budget = job.isPending ? budgetOver(job, full) : undefined;
  if (!budget) {
    if (note === undefined) return undefined;
    return job.hold === "user" ? { kind: "release" } : { kind: "comment", comment: own };
  }
  if (note !== undefined && job.hold === "none") return { kind: "hold" };
  if (note !== undefined && withoutSpend(note) === withoutSpend(budget.note)) return undefined;
  const comment = withNote(budget.note, own);
  if (comment !== undefined) return { kind: "comment", comment };
  // A long comment must neither be cut nor let the job pass, so the job gets a hold that its user has to release.
  return job.hold === "none" ? { kind: "hold" } : undefined;
}

/** Running jobs add to the spend each minute, which is not worth a change to every waiting job. */
function withoutSpend(note: string): string {
  return note.replace(/ had spent [\d.]+ /, "");
}

export interface HoldBatch {
  change: HoldChange;
  ids: string[];
}

/** Jobs that need the same change share a batch. Holds and releases come first, while what was read is fresh. */
export function planHolds(jobs: HoldableJob[], full: FullBudget[]): HoldBatch[] {
  const batches = new Map<string, HoldBatch>();
  const holding = new Set<string>();
  for (const job of jobs) {
    const change = holdChangeFor(job, full);
    if (!change) continue;
    // Under `whole_hetjob` a hold on one part holds all, and a second hold would count as a person's.
    const [whole = ""] = job.id.split("+");
    if (change.kind === "hold" && holding.has(whole)) continue;
    if (change.kind === "hold") holding.add(whole);
    const key = JSON.stringify(change);
    const batch = batches.get(key) ?? { change, ids: [] };
    batches.set(key, batch);
    batch.ids.push(job.id);
  }
  const rank = ({ change }: HoldBatch): number => Number(change.kind === "comment");
  return [...batches.values()].sort((a, b) => rank(a) - rank(b));
}
