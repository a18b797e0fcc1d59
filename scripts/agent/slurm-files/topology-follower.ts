import type { Config } from "../../../shared/core/config/types.ts";
import { OBJECTS } from "../../../shared/core/deployment/resources.ts";
import { InputError } from "../../../shared/core/machines/failure.ts";
import { decodeOr } from "../../../shared/core/formats/all-formats.ts";
import { hasTopology, TOPOLOGY, type Topology } from "../../../shared/core/machines/topology.ts";
import type { Blob, Blobs } from "../../../shared/ports/blobs.ts";
import type { Clock } from "../../../shared/ports/clock.ts";
import type { Log } from "../../../shared/ports/log.ts";
import type { TopologyOutcome } from "./topology-change.ts";

/**
 * The least time between two reconfigures. Each stalls the scheduler and reaches every slurmd, and during a burst the
 * topology changes with every sync pass.
 */
export const RECONFIGURE_REST_MS = 300_000;

export interface TopologyPorts {
  blobs: Pick<Blobs, "read">;
  /** An `InputError` says that Slurm refused it. */
  change(config: Config, topology: Topology): Promise<TopologyOutcome>;
  clock: Pick<Clock, "nowMs">;
  log: Log;
}

/** Brings Slurm's topology into line with the published one. */
export class TopologyFollower {
  readonly #ports: TopologyPorts;
  /** The last published topology that was applied or refused. */
  #finished: Blob | undefined;
  #reconfiguredAtMs = -Infinity;
  #waitingFor: string | undefined;

  constructor(ports: TopologyPorts) {
    this.#ports = ports;
  }

  /** `config` is one whose files Slurm has taken. */
  async step(config: Config): Promise<void> {
    const { blobs, clock, log } = this.#ports;
    const isResting = Math.abs(clock.nowMs() - this.#reconfiguredAtMs) < RECONFIGURE_REST_MS;
    if (config.mode === "shadow" || !hasTopology(config) || isResting) return;
    const blob = await blobs.read(OBJECTS.topology, this.#finished);
    if (!blob || blob.version === this.#finished?.version) return;
    const topology = decodeOr(TOPOLOGY, blob.text, (error) => log.warn(error.message));
    if (!topology || (await this.#apply(config, topology))) this.#finished = blob;
  }

  /** False if it must be tried again. */
  async #apply(config: Config, topology: Topology): Promise<boolean> {
    const { clock, log } = this.#ports;
    try {
      const outcome = await this.#ports.change(config, topology);
      const reason = outcome.kind === "waiting" ? outcome.reason : undefined;
      if (reason !== undefined && reason !== this.#waitingFor) log.warn(`The topology is not applied yet. ${reason}`);
      this.#waitingFor = reason;
      if (outcome.kind !== "reconfigured") return outcome.kind === "unchanged";
      log.info("Applied the topology");
    } catch (error) {
      if (!(error instanceof InputError)) throw error;
      log.error("Slurm refused the topology", { alert: "bad-config", error: error.message });
    }
    this.#reconfiguredAtMs = clock.nowMs();
    return true;
  }
}
