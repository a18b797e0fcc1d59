import { budgetOver, type FullBudget, type HoldChange } from "../../shared/core/budgets/holds.ts";
import { splitComment, withNote } from "../../shared/core/budgets/note.ts";
import type { ModelJob } from "./model-job.ts";

/** Holds and comments, as Slurm changes them under the budget rules of job_submit.lua. False means refused. */
export class ModelHolds {
  full: FullBudget[] = [];
  readonly #nowMs: () => number;

  constructor(nowMs: () => number) {
    this.#nowMs = nowMs;
  }

  admit(job: ModelJob): void {
    const note = this.#noteFor(job);
    if (note === undefined || job.isHeld) return;
    job.hold = "user";
    job.comment = withNote(note, job.comment ?? "") ?? job.comment;
  }

  change(job: ModelJob, change: HoldChange): boolean {
    if (job.spec.isFrozen) return false;
    if (change.kind === "release") return this.release(job);
    if (change.kind === "comment") this.comment(job, change.comment);
    else this.hold(job, "user");
    return true;
  }

  hold(job: ModelJob, kind: "user" | "other"): void {
    const { note, own } = splitComment(job.comment ?? "");
    if (note !== undefined && (job.isHeld || this.#covering(job) === undefined)) job.comment = own || " ";
    job.hold = kind;
  }

  release(job: ModelJob): boolean {
    const note = this.#noteFor(job);
    if (note === undefined || !job.isHeld) {
      job.hold = "none";
      return true;
    }
    const present = splitComment(job.comment ?? "");
    const comment = present.note === undefined ? withNote(note, present.own) : undefined;
    job.comment = comment ?? job.comment;
    return comment !== undefined;
  }

  comment(job: ModelJob, text: string): void {
    const [present, asked] = [splitComment(job.comment ?? ""), splitComment(text)];
    const isCleared = asked.own === present.own && this.#noteFor(job) === undefined;
    if (!job.isHeld) job.comment = text;
    else if (present.note === undefined) job.comment = asked.note === undefined ? text : asked.own || " ";
    else job.comment = asked.note !== undefined || isCleared ? text : (withNote(present.note, text) ?? text);
  }

  /** Whether its start time may be changed. */
  mayHurry(job: ModelJob): boolean {
    return job.isHeld || this.#noteFor(job) === undefined;
  }

  #noteFor(job: ModelJob): string | undefined {
    return job.state === "PENDING" ? this.#covering(job) : undefined;
  }

  #covering(job: ModelJob): string | undefined {
    if (this.full.length === 0) return undefined;
    const current = this.full.filter(({ untilMs }) => untilMs > this.#nowMs());
    return budgetOver(job.holdable(), current)?.note;
  }
}
