import { setImmediate as settle } from "node:timers/promises";
import type { Clock } from "../shared/ports/clock.ts";
import type { Timeline } from "./timeline.ts";

interface Timer {
  atMs: number;
  /** Breaks ties, so that timers due together fire in the order they were set. */
  order: number;
  action: (() => void) | undefined;
}

const DEFAULT_START_MS = Date.UTC(2026, 0, 1);
/** Periodic timers never run out, so waiting for a promise that will never settle needs its own end. */
const DEFAULT_PATIENCE_MS = 30 * 24 * 3_600_000;

/** Time that jumps from timer to timer, and chance from a seed: the same seed replays the same run. */
export class VirtualTimeline implements Timeline, Clock {
  #nowMs: number;
  #randomState: number;
  #timersSet = 0;
  readonly #heap: Timer[] = [];

  constructor(seed = 1, startMs = DEFAULT_START_MS) {
    this.#randomState = seed | 0;
    this.#nowMs = startMs;
  }

  nowMs(): number {
    return this.#nowMs;
  }

  /** Mulberry32. */
  random(): number {
    this.#randomState = (this.#randomState + 0x6d2b79f5) | 0;
    let bits = Math.imul(this.#randomState ^ (this.#randomState >>> 15), this.#randomState | 1);
    bits ^= bits + Math.imul(bits ^ (bits >>> 7), bits | 61);
    return ((bits ^ (bits >>> 14)) >>> 0) / 2 ** 32;
  }

  after(delayMs: number, action: () => void): () => void {
    if (Number.isNaN(delayMs)) throw new RangeError("A timer's delay is NaN.");
    const timer: Timer = { atMs: this.#nowMs + Math.max(0, delayMs), order: this.#timersSet++, action };
    push(this.#heap, timer);
    return () => {
      timer.action = undefined;
    };
  }

  sleep(durationMs: number): Promise<void> {
    return new Promise((resolve) => this.after(durationMs, resolve));
  }

  /**
   * Fires timers in order, up to an absolute time or until a promise settles. Every pending promise continuation runs
   * before the next timer does. Real I/O is not waited for.
   */
  run(untilMs: number): Promise<void>;
  run<T>(promise: Promise<T>, patienceMs?: number): Promise<T>;
  async run<T>(until: number | Promise<T>, patienceMs = DEFAULT_PATIENCE_MS): Promise<T | void> {
    if (typeof until === "number") {
      await this.#fire(until, () => false);
      if (Number.isFinite(until)) this.#nowMs = Math.max(this.#nowMs, until);
      return;
    }
    let isSettled = false;
    const note = (): void => {
      isSettled = true;
    };
    until.then(note, note);
    await this.#fire(this.#nowMs + patienceMs, () => isSettled);
    if (!isSettled) throw new Error(`The promise is still pending, and no timer is due within ${patienceMs} ms.`);
    return until;
  }

  runFor(durationMs: number): Promise<void> {
    return this.run(this.#nowMs + durationMs);
  }

  async #fire(untilMs: number, isDone: () => boolean): Promise<void> {
    // One real turn of the event loop, so that a test's timeout can still interrupt a series of runs.
    await settle();
    while (!isDone() && this.#heap[0] && this.#heap[0].atMs <= untilMs) {
      const { atMs, action } = pop(this.#heap);
      if (!action) continue;
      this.#nowMs = atMs;
      action();
      await drainMicrotasks();
    }
  }
}

/** A tick queued from a microtask runs only once no microtask is left, and costs no turn of the event loop. */
function drainMicrotasks(): Promise<void> {
  return new Promise((resolve) => process.nextTick(resolve));
}

function isEarlier(a: Timer, b: Timer): boolean {
  return a.atMs < b.atMs || (a.atMs === b.atMs && a.order < b.order);
}

function push(heap: Timer[], timer: Timer): void {
  let hole = heap.length;
  while (hole > 0) {
    const parentIndex = (hole - 1) >> 1;
    const parent = heap[parentIndex];
    if (!parent || !isEarlier(timer, parent)) break;
    heap[hole] = parent;
    hole = parentIndex;
  }
  heap[hole] = timer;
}

function pop(heap: Timer[]): Timer {
  const first = heap[0];
  const last = heap.pop();
  if (!first || !last) throw new RangeError("No timer is left.");
  if (first === last) return first;
  let hole = 0;
  for (;;) {
    const leftIndex = 2 * hole + 1;
    const left = heap[leftIndex];
    const right = heap[leftIndex + 1];
    const child = left && right && isEarlier(right, left) ? right : left;
    if (!child || !isEarlier(child, last)) break;
    heap[hole] = child;
    hole = child === left ? leftIndex : leftIndex + 1;
  }
  heap[hole] = last;
  return first;
}
