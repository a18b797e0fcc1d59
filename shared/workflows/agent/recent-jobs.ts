import { ENTRY } from "../../core/controller/journal.ts";
import { keptName, type ReportedJob } from "../../core/controller/report.ts";
import { decodeOr } from "../../core/formats/all-formats.ts";
import type { Stamp } from "../../core/formats/stamp.ts";
import type { SlurmJob } from "../../core/slurm/node-state.ts";
import type { SpoolItem } from "../../ports/spool.ts";

/**
 * How long reports keep listing an ended job or a requested address. It spans several sync passes, so that one of them
 * sees it.
 */
export const REMEMBER_MS = 300_000;

/** Chooses the jobs of a report: those that hold nodes, and for billing those that lately held some. */
export class RecentJobs {
  readonly #recent = new Map<number, { job: SlurmJob; seenAtMs: number; listedAt?: Stamp }>();
  /** The ended jobs that Slurm showed the last time, which it may go on showing for long. */
  #ended: Set<number> | undefined;

  /** `all` is every job that Slurm knows. One that was requeued unseen is known by its resume call in the spool. */
  listFor(stamp: Stamp, all: SlurmJob[], items: SpoolItem[], nowMs: number): ReportedJob[] {
    const entries = items.map(({ body }) => decodeOr(ENTRY, body, () => {}));
    const resumed = new Set(
      entries.flatMap((entry) => (entry?.kind === "resume" ? entry.jobs.map(({ id }) => id) : [])),
    );
    for (const job of all) {
      const known = this.#recent.get(job.id);
      const isNews = job.nodes !== "" || resumed.has(job.id) || (job.ran && !this.#ended?.has(job.id));
      // A job from before this process's first report may have been billed already, so it gets no stamp.
      const listedAt = known ? known.listedAt : this.#ended && stamp;
      if (isNews) this.#recent.set(job.id, { job, seenAtMs: nowMs, listedAt });
    }
    this.#ended = new Set(all.flatMap(({ id, ran }) => (ran ? id : [])));
    const holding = new Set(all.filter(({ nodes }) => nodes !== ""));
    const jobs: ReportedJob[] = [...holding];
    for (const [id, { job, seenAtMs, listedAt }] of this.#recent) {
      if (Math.abs(nowMs - seenAtMs) > REMEMBER_MS) this.#recent.delete(id);
      else if (!holding.has(job)) jobs.push({ ...job, state: "", nodes: "", ...(job.ran && { listedAt }) });
    }
    return jobs.map((job) => (job.account === undefined ? job : { ...job, account: keptName(job.account) }));
  }
}
