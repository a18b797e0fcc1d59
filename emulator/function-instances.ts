import { MAX_INSTANCES, REQUESTS_PER_INSTANCE } from "../shared/core/deployment/resources.ts";

/** An instance that serves one request. */
export interface Seat<Instance> {
  instance: Instance;
  /** Ends the request. */
  leave: () => void;
}

/**
 * The instances of one function, under the limits that the stack deploys. A request goes to the oldest instance that
 * has room. If none has, another starts, and at the limit the request waits.
 */
export class FunctionInstances<Instance> {
  readonly #start: () => Instance;
  /** How many requests each instance serves. */
  readonly #loads = new Map<Instance, number>();
  readonly #waiting: ((seat: Seat<Instance>) => void)[] = [];
  /**
   * A request gets an instance of its own while the limit allows. Cloud Run also starts instances before the others are
   * full, as when their CPU is busy.
   */
  isSpreading = false;

  constructor(start: () => Instance) {
    this.#start = start;
  }

  /** Calls `serve` at once if there is room, and otherwise when there is. */
  admit(serve: (seat: Seat<Instance>) => void): void {
    this.#waiting.push(serve);
    this.#seatWaiting();
  }

  /** The instance gets no further request. */
  drop(instance: Instance): void {
    this.#loads.delete(instance);
    this.#seatWaiting();
  }

  dropAll(): void {
    this.#loads.clear();
    this.#seatWaiting();
  }

  #seatWaiting(): void {
    while (this.#waiting.length > 0) {
      const instance = this.#choose();
      if (instance === undefined) return;
      this.#loads.set(instance, (this.#loads.get(instance) ?? 0) + 1);
      this.#waiting.shift()?.({ instance, leave: () => this.#leave(instance) });
    }
  }

  #choose(): Instance | undefined {
    const mayStart = this.#loads.size < MAX_INSTANCES;
    const room = this.isSpreading && mayStart ? 1 : REQUESTS_PER_INSTANCE;
    for (const [instance, load] of this.#loads) if (load < room) return instance;
    return mayStart ? this.#start() : undefined;
  }

  #leave(instance: Instance): void {
    const load = this.#loads.get(instance);
    if (load !== undefined) this.#loads.set(instance, load - 1);
    this.#seatWaiting();
  }
}
