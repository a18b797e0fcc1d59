import { type Failure, ProviderError } from "../core/failure.ts";
import type { Clock } from "../ports/clock.ts";

/** Rides out a blip. A longer fault is for the caller, whose message is delivered again. */
export const READ_ATTEMPTS = 3;
const READ_BACKOFF_MS = 200;

/** Of one call to a provider. */
export type Outcome<T> = { value: T; failure?: undefined } | { failure: Failure };

export function unwrap<T>(outcome: Outcome<T>): T {
  if (outcome.failure !== undefined) throw new ProviderError(outcome.failure);
  return outcome.value;
}

/** Repeats a read while its failure is transient. */
export async function readWithRetries<T>(clock: Clock, read: () => Promise<Outcome<T>>): Promise<Outcome<T>> {
  for (let attempt = 1; ; attempt++) {
    const outcome = await read();
    if (outcome.failure?.kind !== "transient" || attempt === READ_ATTEMPTS) return outcome;
    await backOff(clock, attempt);
  }
}

export function backOff(clock: Clock, attempt: number): Promise<void> {
  return clock.sleep(Math.round(READ_BACKOFF_MS * 2 ** (attempt - 1) * (0.5 + clock.random())));
}
