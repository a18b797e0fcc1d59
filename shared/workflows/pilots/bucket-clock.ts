import { Turns } from "../../core/turns.ts";
import type { Blobs } from "../../ports/blobs.ts";
import type { Clock } from "../../ports/clock.ts";

const OBJECT = "controller/pilots/clock";
/** A steady clock drifts by far less than a second in this time. It also bounds the harm of a host that slept. */
const RESET_MS = 600_000;

/**
 * The bucket's time. A report's age is counted from its write time there, and the records hold leases and rests as
 * times, so on the controller's own clock a step of a day would hold up the pilots for a day.
 */
export class BucketClock implements Clock {
  readonly #own: Clock;
  readonly #blobs: Blobs;
  readonly #turns = new Turns();
  #setting: { steadyMs: number; bucketMs: number } | undefined;

  constructor(own: Clock, blobs: Blobs) {
    this.#own = own;
    this.#blobs = blobs;
  }

  /** Call it before the time is used. It asks the bucket only now and then. */
  set(): Promise<void> {
    return this.#turns.take(async () => {
      if (this.#setting && Math.abs(this.#steadyMs() - this.#setting.steadyMs) < RESET_MS) return;
      await this.#blobs.write(OBJECT, "");
      const steadyMs = this.#steadyMs();
      const blob = await this.#blobs.read(OBJECT);
      if (!blob) throw new Error(`${OBJECT} was deleted from the bucket just after it was written.`);
      this.#setting = { steadyMs, bucketMs: blob.writtenAtMs };
    });
  }

  nowMs(): number {
    const setting = this.#setting;
    return setting ? Math.round(setting.bucketMs + this.#steadyMs() - setting.steadyMs) : this.#own.nowMs();
  }

  sleep(durationMs: number): Promise<void> {
    return this.#own.sleep(durationMs);
  }

  random(): number {
    return this.#own.random();
  }

  #steadyMs(): number {
    return this.#own.steadyMs?.() ?? this.#own.nowMs();
  }
}
