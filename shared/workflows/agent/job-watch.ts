import { correctorOf, type Generations } from "../../core/controller/corrections.ts";
import {
  type JobFacts,
  type JobMemory,
  type Loss,
  memoryToReport,
  rememberJobs,
} from "../../core/controller/job-memory.ts";
import { jobsKnownTo, type Report } from "../../core/controller/report.ts";
import type { Stamp } from "../../core/formats/stamp.ts";
import { reasonWithHoldOf } from "../../core/slurm/held-text.ts";
import type { NodeGroup } from "../../core/slurm/node-state.ts";
import { isGuessedReason } from "../../core/slurm/reasons.ts";
import { commentOnJobs } from "./job-changes.ts";
import type { AgentPorts } from "./ports.ts";

/** A job that is not requeued this long after its node was failed has ended by itself. */
const REQUEUE_WAIT_MS = 120_000;

/** Follows the jobs from report to report, so that `why` can tell which nodes each has lost, and how it ended. */
export class JobWatch {
  readonly #ports: AgentPorts;
  #known: JobFacts[] | undefined;
  readonly #failed = new Map<number, Loss>();

  constructor(ports: AgentPorts) {
    this.#ports = ports;
  }

  /** The agent is about to fail these nodes of the job. No report may have shown the job on them yet. */
  noteFailure(job: number, nodes: string, reason: string): void {
    this.#failed.set(job, { atMs: this.#ports.clock.nowMs(), nodes, reason });
  }

  /** `last` is the newest stored report, from which an agent that has just started goes on. */
  look(jobs: JobFacts[], nodes: NodeGroup[], last: Report | undefined, stamp: Stamp): JobMemory {
    const nowMs = this.#ports.clock.nowMs();
    this.#known = rememberJobs(this.#known ?? jobsKnownTo(last), { jobs, nodes, failed: this.#failed, nowMs, stamp });
    const used = new Map(this.#known.map(({ id, losses }) => [id, losses?.at(-1)?.atMs]));
    for (const [job, loss] of this.#failed)
      if (used.get(job) === loss.atMs || Math.abs(nowMs - loss.atMs) > REQUEUE_WAIT_MS) this.#failed.delete(job);
    return memoryToReport(this.#known);
  }

  /** Gives the jobs that lost these VMs for a guessed cause the true one, also in a comment that still has the guess. */
  async correct(vms: Generations, reason: string): Promise<void> {
    const correct = correctorOf(vms, reason);
    const amend = (loss: Loss): boolean => {
      const corrected = correct(loss);
      Object.assign(loss, corrected);
      return corrected !== undefined;
    };
    const comments = new Map<number, string>();
    for (const [job, loss] of this.#failed)
      if (amend(loss)) comments.set(job, reasonWithHoldOf(loss.reason ?? "", reason));
    for (const job of this.#known ?? []) {
      const { id, losses = [], stop, comment = "" } = job;
      if (stop) amend(stop);
      const loss = losses.findLast(amend);
      if (!loss || loss !== losses.at(-1) || !isGuessedReason(comment)) continue;
      // No listing would show the new comment of a task that squeue folds into its array's row.
      job.comment = reasonWithHoldOf(comment, reason);
      comments.set(id, job.comment);
    }
    await commentOnJobs(this.#ports, comments);
  }
}
