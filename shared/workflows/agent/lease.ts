import {
  type Control,
  decideLease,
  LEASE,
  LEASE_POLL_MS,
  type LeaseFacts,
  whyStepDown,
} from "../../core/controller/lease.ts";
import { OBJECTS } from "../../core/deployment/resources.ts";
import { decodeOr } from "../../core/formats/all-formats.ts";
import type { Blob } from "../../ports/blobs.ts";
import type { AgentPorts } from "./ports.ts";
import { Routine } from "./routine.ts";

/** How often an active agent that makes no call checks that it may go on. */
const WATCH_MS = 1000;

export interface LeasePorts extends Pick<AgentPorts, "blobs" | "spool" | "clock" | "log"> {
  /** This host's name in slurm.conf. */
  host: string;
  readControl(): Promise<Control>;
  /** Ends the agent at once, with all that it has under way, and starts a new one. That one begins as a standby. */
  restart(): void;
}

/** A time by both of the host's clocks. */
interface Moment {
  steadyMs: number;
  wallMs: number;
}

/**
 * One agent's part in the lease. It stands by until its own slurmctld is in control and the lease is free, and is then
 * active until it restarts. So nothing that an agent has read or begun outlives its turn.
 */
export class Lease {
  readonly #ports: LeasePorts;
  readonly #won = Promise.withResolvers<void>();
  readonly #tending: Routine;
  #seen: { blob: Blob | undefined; since: Moment } | undefined;
  #control: Control = "unknown";
  #controlledAt: Moment | undefined;
  /** When the last successful write of the lease began. Set only in an active agent. */
  #renewedAt: Moment | undefined;
  #isOver = false;

  constructor(ports: LeasePorts) {
    this.#ports = ports;
    this.#tending = new Routine(ports, "tend the lease", () => this.#tend());
  }

  /** Resolves when this agent becomes the active one. */
  get won(): Promise<void> {
    return this.#won.promise;
  }

  get isActive(): boolean {
    return this.#renewedAt !== undefined;
  }

  /** The host that held the lease when it was last read. */
  get holder(): string | undefined {
    return this.#renewedAt ? this.#ports.host : this.#stored()?.holder;
  }

  /** The routines are apart, so that a slurmctld which is slow to answer delays no renewal. */
  async run(signal: AbortSignal): Promise<void> {
    const looking = new Routine(this.#ports, "tell which slurmctld is in control", () => this.#look());
    const watching = new Routine(this.#ports, "watch the lease", async () => {
      this.check();
      return WATCH_MS;
    });
    await Promise.all([this.#tending, looking, watching].map((routine) => routine.run(signal)));
  }

  /** Restarts an active agent that may no longer act. Returns false from then on. */
  check(): boolean {
    if (this.#isOver) return false;
    if (!this.#renewedAt) return true;
    const [renewedMs, controlledMs] = [this.#ageMs(this.#renewedAt), this.#ageMs(this.#controlledAt)];
    const why = whyStepDown({ renewedMs, controlledMs, control: this.#control });
    if (why !== undefined) this.#stepDown(why);
    return why === undefined;
  }

  /**
   * The same ports, with a check of the lease before each call. A timer would not do: when a paused process wakes, a
   * routine may run before it.
   */
  fence<Ports extends Pick<AgentPorts, "clock" | "log">>(ports: Ports): Ports {
    const fenced = <Port extends object>(port: Port): Port =>
      new Proxy(port, {
        get: (target, key): unknown => {
          const member: unknown = Reflect.get(target, key);
          if (typeof member === "function")
            return (...args: unknown[]): unknown => (this.check() ? member.apply(target, args) : new Promise(() => {}));
          return typeof member === "object" && member !== null ? fenced(member) : member;
        },
      });
    return { ...fenced(ports), clock: ports.clock, log: ports.log };
  }

  async #look(): Promise<number> {
    // What the last look showed is dropped, so that a standby whose looks fail or hang does not take the lease on it.
    this.#control = "unknown";
    // A host that is cut off from the shared disk is of no use, even if its slurmctld still answers.
    await this.#ports.spool.read();
    this.#control = await this.#ports.readControl();
    if (this.#control !== "here") return LEASE_POLL_MS;
    this.#controlledAt = this.#now();
    if (!this.#renewedAt) this.#tending.runWithin(0);
    return LEASE_POLL_MS;
  }

  async #tend(): Promise<number> {
    const { blobs, log, host } = this.#ports;
    const blob = await blobs.read(OBJECTS.lease, this.#seen?.blob);
    // A version counts as seen from the end of the read that first showed it, which is after its write began.
    if (!this.#seen || this.#seen.blob?.version !== blob?.version) this.#seen = { blob, since: this.#now() };
    if (!this.check()) return LEASE_POLL_MS;
    const { isActive } = this;
    const began = this.#now();
    const unchangedMs = began.steadyMs - this.#seen.since.steadyMs;
    const step = decideLease({ holder: this.#holderAsSeen(), unchangedMs, isActive, control: this.#control });
    if (step === "stop") this.#stepDown("another agent has taken the lease");
    if (step === "stop" || step === "wait") return LEASE_POLL_MS;

    const text = LEASE.encode(step === "write" ? { holder: host } : {});
    if (!(await blobs.write(OBJECTS.lease, text, blob?.version ?? null))) return 0;
    if (step === "release") log.info("Gave up the lease");
    else this.#renewedAt = began;
    if (step === "write" && !isActive) {
      log.info("This agent is now the active one", { host, after: this.#stored()?.holder });
      this.#won.resolve();
    }
    return LEASE_POLL_MS;
  }

  #stored(): { holder?: string } | undefined {
    const blob = this.#seen?.blob;
    return blob && decodeOr(LEASE, blob.text, () => undefined);
  }

  #holderAsSeen(): LeaseFacts["holder"] {
    const stored = this.#stored();
    if (!stored) return "unknown";
    if (stored.holder === undefined) return "nobody";
    return stored.holder === this.#ports.host ? "me" : "other";
  }

  #stepDown(why: string): void {
    this.#isOver = true;
    this.#ports.log.warn(`This agent is no longer the active one: ${why}`);
    this.#ports.restart();
  }

  #now(): Moment {
    const { clock } = this.#ports;
    return { steadyMs: clock.steadyMs?.() ?? clock.nowMs(), wallMs: clock.nowMs() };
  }

  /** The steady clock stands still while the host is suspended, and the other can be set back. So the longer counts. */
  #ageMs(moment: Moment | undefined): number {
    const now = this.#now();
    return moment ? Math.max(now.steadyMs - moment.steadyMs, now.wallMs - moment.wallMs) : Infinity;
  }
}
