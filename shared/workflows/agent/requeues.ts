import type { AgentPorts } from "./ports.ts";

/** Slurm's own requeue delay is 120 s; after that there is nothing left to shorten. */
const GIVE_UP_MS = 120_000;

/** Jobs whose nodes were failed. Slurm overwrites a start time that is set before the job is pending again. */
export class Requeues {
  readonly #ports: AgentPorts;
  readonly #waiting = new Map<number, { isToBeHeld: boolean; sinceMs: number }>();

  constructor(ports: AgentPorts) {
    this.#ports = ports;
  }

  get isWaiting(): boolean {
    return this.#waiting.size > 0;
  }

  expect(id: number, isToBeHeld: boolean): void {
    const wasToBeHeld = this.#waiting.get(id)?.isToBeHeld ?? false;
    this.#waiting.set(id, { isToBeHeld: isToBeHeld || wasToBeHeld, sinceMs: this.#ports.clock.nowMs() });
  }

  async hurry(): Promise<void> {
    const { slurm, clock, log } = this.#ports;
    const waiting = [...this.#waiting];
    const jobs = new Map((await slurm.readJobs(waiting.map(([id]) => id))).map((job) => [job.id, job]));
    for (const [id, { isToBeHeld, sinceMs }] of waiting) {
      const job = jobs.get(id);
      if (job?.state === "PENDING") {
        if (isToBeHeld) await slurm.holdJob(id);
        await slurm.startJobNow(id);
        log.info(isToBeHeld ? "Held a job" : "Requeued a job", { job: id });
      } else if (job && Math.abs(clock.nowMs() - sinceMs) < GIVE_UP_MS) {
        if (job.nodes !== "" || job.state === "COMPLETING") continue;
      }
      this.#waiting.delete(id);
    }
  }
}
