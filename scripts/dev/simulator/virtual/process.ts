import { AsyncLocalStorage } from "node:async_hooks";
import type { Clock } from "../../../../shared/ports/clock.ts";
import type { Log, LogFields } from "../../../../shared/ports/log.ts";
import type { VirtualTimeline } from "../../../../emulator/virtual-timeline.ts";

/** What befalls one I/O call. A crash comes before the call or after it has taken effect. */
export type Mishap = "none" | "stall" | "hang" | "slowReply" | "fail" | "loseReply" | "crashBefore" | "crashAfter";

export interface LogLine {
  atMs: number;
  source: string;
  level: keyof Log;
  message: string;
  fields: LogFields;
}

export interface IoCall {
  process: VirtualProcess;
  /** Such as `store.commit`. */
  name: string;
  args: unknown[];
  /** An observer sets this to be told that the call has worked, and that its caller has the answer. */
  onReply?: () => void;
}

/** What the processes of one virtual cluster share. */
export interface Surroundings {
  timeline: VirtualTimeline;
  logs: LogLine[];
  mishapFor: (call: IoCall) => Mishap;
  /** Told of each call at the moment before it takes effect. */
  observers: ((call: IoCall) => void)[];
  /** How far the clock of this kind of process is off. */
  skewMs(kind: string): number;
}

const LATENCY_MS = { least: 2, spread: 30 } as const;
/** The longest that a call is held up: a cold start, a paused container, a slow disk. */
const STALL_MS = 8000;

/** A request that the network delivers long after its sender has been overtaken. */
export const HANG_MS = 150_000;

/** An answer that is out of date when it is used: a slow batch, or an instance that was paused meanwhile. */
export const SLOW_REPLY_MS = 90_000;

/** A new one each time: a shared promise would keep everything that ever waited on it in memory. */
const forever = (): Promise<never> => new Promise(() => {});

/** An instance serves several requests at once, so each call is traced back to its own. */
const requests = new AsyncLocalStorage<{ process: VirtualProcess; beganAtMs: number }>();

/** One run of a hook, the agent or a function instance. Once it has crashed, nothing that it awaits ever returns. */
export class VirtualProcess {
  readonly kind: string;
  readonly clock: Clock;
  readonly log: Log;
  onCrash: () => void = () => {};
  readonly #around: Surroundings;
  readonly #startedAtMs: number;
  #isAlive = true;

  constructor(kind: string, around: Surroundings) {
    const { timeline, logs } = around;
    this.kind = kind;
    this.#around = around;
    this.#startedAtMs = timeline.nowMs();
    this.clock = {
      nowMs: () => timeline.nowMs() + around.skewMs(kind),
      steadyMs: () => timeline.nowMs(),
      random: () => timeline.random(),
      sleep: (durationMs) => new Promise((resolve) => timeline.after(durationMs, () => this.#isAlive && resolve())),
    };
    const write =
      (level: keyof Log) =>
      (message: string, fields: LogFields = {}): void => {
        logs.push({ atMs: timeline.nowMs(), source: kind, level, message, fields });
      };
    this.log = { debug: write("debug"), info: write("info"), warn: write("warn"), error: write("error") };
  }

  get isAlive(): boolean {
    return this.#isAlive;
  }

  /** When the request began that makes the present call. Outside a request, when the process did. */
  get beganAtMs(): number {
    const request = requests.getStore();
    return request?.process === this ? request.beganAtMs : this.#startedAtMs;
  }

  serve<T>(request: () => T): T {
    return requests.run({ process: this, beganAtMs: this.#around.timeline.nowMs() }, request);
  }

  crash(): void {
    if (!this.#isAlive) return;
    this.#isAlive = false;
    this.onCrash();
  }

  /** The port as this process sees it: every call takes time and can go wrong. */
  connect<Port extends object>(label: string, port: Port): Port {
    const methods = new Map<string, unknown>();
    return new Proxy(port, {
      get: (target, key: string): unknown => {
        const method = Reflect.get(target, key) as (...args: unknown[]) => Promise<unknown>;
        const name = `${label}.${key}`;
        if (!methods.has(key))
          methods.set(key, (...args: unknown[]) => this.#call(name, args, () => method.apply(target, args)));
        return methods.get(key);
      },
    });
  }

  async #call(name: string, args: unknown[], act: () => Promise<unknown>): Promise<unknown> {
    const call: IoCall = { process: this, name, args };
    const mishap = this.#around.mishapFor(call);
    const spreadMs = mishap === "hang" ? HANG_MS : mishap === "stall" ? STALL_MS : LATENCY_MS.spread;
    await this.clock.sleep(LATENCY_MS.least + Math.floor(this.clock.random() * spreadMs));
    if (mishap === "crashBefore") return this.#crashAt(`before ${name}`);
    if (mishap === "fail") throw new Error(`${name} failed`);
    for (const observer of this.#around.observers) observer(call);
    try {
      const result = await act();
      if (mishap === "slowReply") await this.clock.sleep(Math.floor(this.clock.random() * SLOW_REPLY_MS));
      if (mishap === "crashAfter") return await this.#crashAt(`after ${name}`);
      if (mishap === "loseReply") throw new Error(`The reply to ${name} was lost`);
      call.onReply?.();
      return this.#isAlive ? result : await forever();
    } catch (error) {
      if (!this.#isAlive) return forever();
      throw error;
    }
  }

  #crashAt(where: string): Promise<never> {
    this.log.warn(`Crashed ${where}`);
    this.crash();
    return forever();
  }
}
