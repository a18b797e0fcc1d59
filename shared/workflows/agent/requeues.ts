import type { SlurmJob } from "../../core/slurm/node-state.ts";
import { holdJobs, startJobsNow } from "./job-changes.ts";
import type { AgentPorts } from "./ports.ts";

/** Slurm's own requeue delay is 120 s; after that there is nothing left to shorten. */
const GIVE_UP_MS = 120_000;

/**
 * Slurm gives a requeued job the reason `Cleaning` while its prolog or its steps still end. That erases whose hold it
 * has, and Slurm then takes the hold for an administrator's. So a held job is watched this long, and held again while
 * it shows that reason, unless it has been released. Once it shows JobHeldAdmin it is left, since that may be a
 * person's.
 */
const CLEANING_WATCH_MS = 15_000;

interface Wait {
  isToBeHeld: boolean;
  sinceMs: number;
}

/** That includes FAILED: a VM that shuts down requeues the jobs that its signal made fail. */
function mayBeRequeued({ state, nodes }: SlurmJob): boolean {
  return nodes !== "" || state === "COMPLETING" || state === "FAILED";
}

/**
 * Ends Slurm's requeue delay for jobs whose nodes were failed. It waits until each job is pending again, since Slurm
 * overwrites a start time that is set earlier.
 */
export class Requeues {
  readonly #ports: AgentPorts;
  readonly #waiting = new Map<number, Wait>();
  /** By job, when it was held. */
  readonly #heldAtMs = new Map<number, number>();

  constructor(ports: AgentPorts) {
    this.#ports = ports;
  }

  get isWaiting(): boolean {
    return this.#waiting.size > 0 || this.#heldAtMs.size > 0;
  }

  expect(id: number, isToBeHeld: boolean): void {
    const wasToBeHeld = this.#waiting.get(id)?.isToBeHeld ?? false;
    this.#waiting.set(id, { isToBeHeld: isToBeHeld || wasToBeHeld, sinceMs: this.#ports.clock.nowMs() });
  }

  async hurry(): Promise<void> {
    const { slurm, clock } = this.#ports;
    await this.#renewHolds();
    const waiting = [...this.#waiting];
    const jobs = new Map((await slurm.readJobs(waiting.map(([id]) => id))).map((job) => [job.id, job]));
    await this.#restart(waiting.filter(([id]) => jobs.get(id)?.state === "PENDING"));
    for (const [id, wait] of waiting) {
      const job = jobs.get(id);
      const isAwaited = job !== undefined && mayBeRequeued(job) && Math.abs(clock.nowMs() - wait.sinceMs) < GIVE_UP_MS;
      // A job that has lost another node meanwhile has a new entry.
      if (!isAwaited && this.#waiting.get(id) === wait) this.#waiting.delete(id);
    }
  }

  async #renewHolds(): Promise<void> {
    const { slurm, clock } = this.#ports;
    for (const [id, atMs] of this.#heldAtMs)
      if (Math.abs(clock.nowMs() - atMs) >= CLEANING_WATCH_MS) this.#heldAtMs.delete(id);
    if (this.#heldAtMs.size === 0) return;
    const reasons = await slurm.readHoldReasons([...this.#heldAtMs.keys()]);
    const cleaning = [...reasons].flatMap(([id, reason]) => (reason === "Cleaning" ? id : []));
    await holdJobs(this.#ports, cleaning);
  }

  async #restart(pending: [number, Wait][]): Promise<void> {
    const ports = this.#ports;
    const idsOf = (isToBeHeld: boolean): number[] =>
      pending.flatMap(([id, wait]) => (wait.isToBeHeld === isToBeHeld ? id : []));
    // If a hold fails, the job keeps Slurm's delay. Otherwise it would fail again and again without a pause.
    const held = await holdJobs(ports, idsOf(true));
    for (const job of held) this.#heldAtMs.set(job, ports.clock.nowMs());
    await startJobsNow(ports, [...held, ...idsOf(false)]);
    for (const job of held) ports.log.info("Held a job", { job });
    for (const job of idsOf(false)) ports.log.info("Requeued a job", { job });
  }
}
