import { type Reservation, type ReservationKey, reservationName } from "../../shared/core/controller/reservations.ts";

/** Reservations of one node each. A job is taken to have its duration as its time limit. */
export class ModelReservations {
  readonly #all = new Map<string, Reservation & { isPersons: boolean }>();
  readonly #nowMs: () => number;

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
  }

  /** Whether a job that started now would run into one. */
  blocks(node: string, durationMs: number): boolean {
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
