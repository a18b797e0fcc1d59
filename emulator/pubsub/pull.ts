import type { Timeline } from "../timeline.ts";
import type { Backlog, Lease } from "./backlog.ts";
import { PubSubError } from "./message.ts";

export interface PullOptions {
  maxMessages: number;
  /** How long to wait when nothing is ready. */
  waitMs: number;
  /** Fires when the caller has gone, so that nothing is leased to it. */
  signal?: AbortSignal;
}

interface OpenPull {
  maxMessages: number;
  answer(outcome: Lease[] | PubSubError): void;
}

export function outageError(): PubSubError {
  return new PubSubError("UNAVAILABLE", "The service is currently unavailable.");
}

/** The pulls that wait at a subscription, answered oldest first. */
export class OpenPulls {
  readonly #timeline: Timeline;
  readonly #backlog: Backlog;
  readonly #open = new Set<OpenPull>();

  constructor(timeline: Timeline, backlog: Backlog) {
    this.#timeline = timeline;
    this.#backlog = backlog;
  }

  pull({ maxMessages, waitMs, signal }: PullOptions): Promise<Lease[]> {
    const ready = this.#backlog.lease(maxMessages);
    if (ready.length > 0 || waitMs <= 0) return Promise.resolve(ready);
    return new Promise((resolve, reject) => {
      const giveUp = (): void => pull.answer([]);
      const cancelTimer = this.#timeline.after(waitMs, giveUp);
      const pull: OpenPull = {
        maxMessages,
        answer: (outcome) => {
          this.#open.delete(pull);
          cancelTimer();
          signal?.removeEventListener("abort", giveUp);
          if (outcome instanceof PubSubError) reject(outcome);
          else resolve(outcome);
        },
      };
      signal?.addEventListener("abort", giveUp);
      this.#open.add(pull);
    });
  }

  wake(): void {
    for (const pull of this.#open) {
      const leases = this.#backlog.lease(pull.maxMessages);
      if (leases.length === 0) return;
      pull.answer(leases);
    }
  }

  setOutage(isOut: boolean): void {
    if (isOut) for (const pull of this.#open) pull.answer(outageError());
  }
}
