import type { Closed } from "../../shared/core/change/plan.ts";
import { type Reservation, type ReservationKey, reservationName } from "../../shared/core/controller/reservations.ts";

/** slurmctld gives nodes the flags of their reservations only in a scan, which it makes this often. */
const FLAG_SCAN_MS = 5000;

/** Reservations of one node each. A job is taken to have its duration as its time limit. */
export class ModelReservations {
  readonly #all = new Map<string, Reservation & { isPersons: boolean }>();
  readonly #nowMs: () => number;
  #shownFromMs = 0;
  /** The two reservations of a configuration change, each of many nodes and without an end. */
  closed: Closed = { replace: [], remove: [] };

  constructor(nowMs: () => number) {
    this.#nowMs = nowMs;
  }

  ours(): Reservation[] {
    return this.#live().flatMap(({ isPersons, ...reservation }) => (isPersons ? [] : reservation));
  }

  set(wanted: Reservation, isPersons = false): boolean {
    const nowMs = this.#nowMs();
    const held = this.#find(wanted);
    const startMs = wanted.startMs > nowMs ? wanted.startMs : Math.min(held?.startMs ?? nowMs, nowMs);
    if ((held && held.isPersons !== isPersons) || wanted.endMs <= startMs) return false;
    const window = { startMs: wholeSecond(startMs), endMs: wholeSecond(wanted.endMs) };
    this.#all.set(reservationName(wanted), { node: wanted.node, purpose: wanted.purpose, ...window, isPersons });
    return true;
  }

  remove(key: ReservationKey): void {
    if (!this.#find(key)?.isPersons) this.#all.delete(reservationName(key));
  }

  clear(): void {
    this.#all.clear();
    this.closed = { replace: [], remove: [] };
  }

  /** Whether Slurm shows the node as MAINTENANCE and RESERVED, which it does in a reservation that has begun. */
  isShownOn(node: string): boolean {
    return this.#nowMs() >= this.#shownFromMs && this.blocks(node, 1);
  }

  /** A restart clears the flags until the next scan. */
  noteRestart(): void {
    this.#shownFromMs = this.#nowMs() + FLAG_SCAN_MS;
  }

  /** Whether a job that started now would run into one. */
  blocks(node: string, durationMs: number): boolean {
    if (this.closed.replace.includes(node) || this.closed.remove.includes(node)) return true;
    if (this.#all.size === 0) return false;
    return this.#live().some((each) => each.node === node && each.startMs < this.#nowMs() + durationMs);
  }

  nextEndMs(): number {
    return Math.min(...this.#live().map(({ endMs }) => endMs));
  }

  #find(key: ReservationKey): (Reservation & { isPersons: boolean }) | undefined {
    return this.#live().find((each) => reservationName(each) === reservationName(key));
  }

  #live(): (Reservation & { isPersons: boolean })[] {
    return [...this.#all.values()].filter(({ endMs }) => endMs > this.#nowMs());
  }
}

function wholeSecond(ms: number): number {
  return Math.floor(ms / 1000) * 1000;
}
