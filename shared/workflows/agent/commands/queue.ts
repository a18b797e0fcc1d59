import { asWaiting, type Lane, laneOf, nextBatch, type Waiting } from "../../../core/controller/command-batches.ts";
import type { Command } from "../../../core/controller/commands.ts";
import type { Clock } from "../../../ports/clock.ts";

/**
 * After a round of commands a lane pauses this long for each, so that a burst which arrives over some seconds gathers
 * into a few batches, and a lone command is hardly delayed.
 */
const GATHER_MS_PER_COMMAND = 50;
/** The longest such pause. A job waits for an address at every start, and for the other commands only after a fault. */
const LONGEST_GATHER_MS: Record<Lane, number> = { addresses: 250, others: 3000 };

interface Message extends PromiseWithResolvers<void> {
  /** How many of its commands have yet to be applied. */
  left: number;
}

interface Entry extends Waiting {
  message: Message;
}

/** The commands that wait to be applied, from the functions and for pilots. Each lane applies one batch at a time. */
export class CommandQueue {
  readonly #clock: Clock;
  readonly #apply: (batch: Command[], lane: Lane) => Promise<void>;
  readonly #working = new Set<Lane>();
  /** In order of arrival. A command stays here while it is applied. */
  #entries: Entry[] = [];

  /** `apply` gets commands of one kind, and throws only if slurmctld cannot be reached. */
  constructor(clock: Clock, apply: (batch: Command[], lane: Lane) => Promise<void>) {
    this.#clock = clock;
    this.#apply = apply;
  }

  /** Resolves once all of a message's commands are applied. If one cannot be, it rejects, and the rest are given up. */
  async add(commands: Command[]): Promise<void> {
    if (commands.length === 0) return;
    const message = { ...Promise.withResolvers<void>(), left: commands.length };
    this.#entries.push(...commands.map((command) => ({ ...asWaiting(command), message })));
    this.#wake();
    await message.promise;
  }

  #wake(): void {
    for (const lane of ["addresses", "others"] as const) if (!this.#working.has(lane)) void this.#work(lane);
  }

  async #work(lane: Lane): Promise<void> {
    this.#working.add(lane);
    // The other messages of the same pull are added before this goes on.
    await Promise.resolve();
    for (let count = await this.#round(lane); count > 0; count = await this.#round(lane)) {
      await this.#clock.sleep(Math.min(count * GATHER_MS_PER_COMMAND, LONGEST_GATHER_MS[lane]));
    }
    this.#working.delete(lane);
    if (nextBatch(this.#entries, lane).length > 0) this.#wake();
  }

  /** Applies the commands that wait now, and any later ones that can join them. Returns how many that were. */
  async #round(lane: Lane): Promise<number> {
    const due = new Set(this.#entries.filter(({ command }) => laneOf(command) === lane));
    let count = 0;
    while (this.#entries.some((entry) => due.has(entry))) {
      const batch = nextBatch(this.#entries, lane);
      if (batch.length === 0) break;
      await this.#settle(batch, lane);
      count += batch.length;
      // The other lane may have waited for one of these nodes.
      this.#wake();
    }
    return count;
  }

  async #settle(batch: Entry[], lane: Lane): Promise<void> {
    try {
      await this.#apply(
        batch.map(({ command }) => command),
        lane,
      );
      const done = new Set(batch);
      this.#entries = this.#entries.filter((entry) => !done.has(entry));
      for (const { message } of batch) if (--message.left === 0) message.resolve();
    } catch (error) {
      const failed = new Set(batch.map(({ message }) => message));
      this.#entries = this.#entries.filter(({ message }) => !failed.has(message));
      for (const message of failed) message.reject(error);
    }
  }
}
