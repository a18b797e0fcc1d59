import { messageOf } from "../../../core/machines/failure.ts";
import type { Delivery } from "../../../ports/bus.ts";
import type { AgentPorts } from "../ports.ts";
import { Routine } from "../routine.ts";

const PULL_WAIT_MS = 20_000;
/** More deliveries than this are left with Pub/Sub. It is what the agent applies well within their ack deadline. */
const MAX_OPEN_DELIVERIES = 5000;
const FULL_WAIT_MS = 500;
/** A long sleep is safe: the routine is woken whenever a message has been applied. */
const ACK_IDLE_MS = 600_000;

type Ports = Pick<AgentPorts, "inbox" | "clock" | "log">;

/**
 * Pulls messages while earlier ones are still being applied, and acknowledges each once it has been. One that fails
 * because slurmctld is unreachable is not acknowledged, so it comes again.
 */
export class Receiver {
  readonly #ports: Ports;
  readonly #obey: (body: string) => Promise<void>;
  readonly #acknowledging: Routine;
  /** By body, so that a message which comes again while it waits is applied once. */
  readonly #applying = new Map<string, Promise<void>>();
  readonly #open = new Set<Promise<void>>();
  readonly #done: string[] = [];

  constructor(ports: Ports, obey: (body: string) => Promise<void>) {
    this.#ports = ports;
    this.#obey = obey;
    this.#acknowledging = new Routine(ports, "acknowledge commands", async () => {
      if (this.#done.length > 0) await ports.inbox.acknowledge(this.#done.splice(0));
      return ACK_IDLE_MS;
    });
  }

  /** After the signal, it finishes the messages that it has pulled. */
  async run(signal: AbortSignal): Promise<void> {
    const finished = new AbortController();
    const acknowledging = this.#acknowledging.run(finished.signal);
    await new Routine(this.#ports, "apply commands", () => this.#pull()).run(signal);
    await Promise.all(this.#open);
    finished.abort();
    await acknowledging;
  }

  async #pull(): Promise<number> {
    if (this.#open.size >= MAX_OPEN_DELIVERIES) return FULL_WAIT_MS;
    for (const delivery of await this.#ports.inbox.pull(PULL_WAIT_MS)) {
      const taken: Promise<void> = this.#take(delivery).finally(() => this.#open.delete(taken));
      this.#open.add(taken);
    }
    return 0;
  }

  async #take({ body, ackId }: Delivery): Promise<void> {
    const applying = this.#applying.get(body) ?? this.#obey(body).finally(() => this.#applying.delete(body));
    this.#applying.set(body, applying);
    try {
      await applying;
      this.#done.push(ackId);
      this.#acknowledging.runWithin(0);
    } catch (error) {
      this.#ports.log.warn("Could not apply a command; it will come again", { error: messageOf(error) });
    }
  }
}
