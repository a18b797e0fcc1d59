import { rm } from "node:fs/promises";
import { join } from "node:path";
import { isControllerUp, pingControllers } from "../../../shared/adapters/slurm/controller-load.ts";
import { LEDGER_NAME } from "../../../shared/adapters/spool/layout.ts";
import type { Stages } from "../../../shared/core/change/formats.ts";
import { isEqual } from "../../../shared/core/change/key-classes.ts";
import type { LoadedConfig } from "../../../shared/core/config/reading/parse.ts";
import type { Config } from "../../../shared/core/config/types.ts";
import { LEASE_POLL_MS, STANDBY, STANDBY_NOTE_MS } from "../../../shared/core/controller/lease.ts";
import { OBJECTS } from "../../../shared/core/deployment/resources.ts";
import { dropOutdatedSpool, standingOfSpool } from "../../../shared/workflows/agent/epoch.ts";
import { Lease } from "../../../shared/workflows/agent/lease.ts";
import type { AgentPorts } from "../../../shared/workflows/agent/ports.ts";
import { Routine } from "../../../shared/workflows/agent/routine.ts";
import type { GoodConfig } from "../../../shared/workflows/state/good-config.ts";
import { restartNow } from "../../controller/exit.ts";
import { NO_VERSION } from "../config-follower.ts";
import type { AgentRole } from "../http/sources.ts";
import { RECORDS_NAME } from "../pilot-ports.ts";
import { filesBeforeChange, type Rescue, rescueController, type SlurmSite } from "../slurm-files/undo.ts";
import { type Place, readControl, restartIfMoved } from "./place.ts";
import { SlurmCopy } from "./slurm-copy.ts";

export interface PairPorts extends Pick<AgentPorts, "blobs" | "spool" | "clock" | "log"> {
  good: Pick<GoodConfig, "load" | "keep">;
  spoolDir: string;
  site: () => SlurmSite;
  installHooks(config: Config, stages?: Stages): Promise<unknown>;
}

/** What an agent does because it is one of two: it stands by, holds the lease, and keeps Slurm's files alike. */
export class Pair {
  readonly lease: Lease;
  readonly isBackup: boolean;
  readonly #ports: PairPorts;
  readonly #place: Place;
  readonly #copy: SlurmCopy;
  readonly #ended = new AbortController();
  #loaded: LoadedConfig;
  #rescue: Rescue | undefined;

  constructor(ports: PairPorts, place: Place, first: LoadedConfig) {
    this.#ports = ports;
    this.#place = place;
    this.#loaded = first;
    this.isBackup = place.rank > 0;
    this.#copy = new SlurmCopy(ports.blobs, ports.site().confPath);
    this.lease = new Lease({
      ...ports,
      host: place.host,
      readControl: () => readControl(ports.site()),
      restart: () => {
        // While no slurmctld is in control, a command of Slurm's waits for one, and would outlive the agent.
        this.#ended.abort();
        restartNow();
      },
    });
  }

  /** For `SlurmLocation.guard`. */
  guard(): AbortSignal {
    this.lease.check();
    return this.#ended.signal;
  }

  get role(): AgentRole {
    const { holder = null, isActive } = this.lease;
    return { role: isActive ? "active" : "standby", host: this.#place.host, activeHost: holder };
  }

  /** On a backup, what the primary gave Slurm. */
  get stages(): Stages | undefined {
    const applied = this.isBackup ? this.#copy.definition : undefined;
    return applied && { applied };
  }

  /** The configuration as a standby knows it. It counts as applied once the primary has published its files. */
  get applied(): { config: Config; version: string } {
    const { config, version } = this.#loaded;
    return { config, version: isEqual(this.#copy.definition?.config, config) ? version : NO_VERSION };
  }

  /** Returns when this agent is the active one, with the newest configuration, or at the signal. */
  async standBy(signal: AbortSignal): Promise<LoadedConfig> {
    const ports = this.#ports;
    ports.log.info("Standing by until this host's slurmctld is in control and the lease is free");
    // It goes on for as long as the agent does, and never fails.
    void this.lease.run(signal);
    const won = new AbortController();
    void this.lease.won.then(() => won.abort());
    const noting = new Routine(ports, "write that this agent stands by", () => this.#note());
    const routines = [
      noting,
      new Routine(ports, "copy Slurm's files", () => this.#takeFiles(() => noting.runWithin(0))),
      new Routine(ports, "follow the configuration", () => this.#follow()),
    ];
    await Promise.all(routines.map((routine) => routine.run(AbortSignal.any([signal, won.signal]))));
    signal.throwIfAborted();
    return this.#loaded;
  }

  /** The active agent's first step. It may be repeated. */
  async takeOver(): Promise<void> {
    const { spoolDir } = this.#ports;
    await dropOutdatedSpool(this.#ports, async () => {
      for (const name of [RECORDS_NAME, LEDGER_NAME]) await rm(join(spoolDir, name), { force: true });
    });
    await this.#copy.read();
    await this.#ports.installHooks(this.#loaded.config, this.stages);
  }

  /**
   * Only the primary changes Slurm's files, so only it has anything to roll back. A rollback that it made as a standby
   * is told once more, so that the refused configuration is not tried again.
   */
  async rescue(): Promise<Rescue | undefined> {
    if (this.isBackup) return undefined;
    const rescue = (await rescueController(this.#ports.site())) ?? this.#rescue;
    this.#rescue = undefined;
    return rescue;
  }

  /** Call it only while slurmctld runs the files of this definition. */
  async publish({ applied }: Stages): Promise<void> {
    if (!(await filesBeforeChange(this.#ports.site())) && this.lease.check()) await this.#copy.publish(applied);
  }

  async #takeFiles(onTaken: () => void): Promise<number> {
    const { site, log } = this.#ports;
    await this.#copy.read();
    // A primary whose slurmctld runs has the files that count. One that is down may have been made anew.
    if (!this.isBackup && (await isControllerUp(site()).catch(() => false))) return LEASE_POLL_MS;
    const changed = await this.#copy.take();
    if (changed.length === 0) return LEASE_POLL_MS;
    await this.#ports.installHooks(this.#loaded.config, this.stages);
    log.info("Copied Slurm's files from the bucket", { files: changed });
    onTaken();
    if (this.isBackup && changed.includes("cloud.conf")) {
      // A slurmctld that stands by reads its nodes when it takes over, but loads some plugins only at its start.
      const isUp = await pingControllers(site());
      if (isUp[0] && isUp[this.#place.rank]) await site().restart?.();
    }
    return LEASE_POLL_MS;
  }

  async #follow(): Promise<number> {
    const ports = this.#ports;
    this.#rescue = await this.rescue();
    this.#loaded = await ports.good.load();
    const { config } = this.#loaded;
    await restartIfMoved(this.#place, config, ports.site().env, ports.log);
    await ports.installHooks(config, this.stages);
    await ports.good.keep();
    return config.tuning.report_seconds * 1000;
  }

  async #note(): Promise<number> {
    await this.#copy.read();
    const [spool, hasFiles] = await Promise.all([standingOfSpool(this.#ports), this.#copy.isOnDisk()]);
    const note = { host: this.#place.host, sharesSpool: spool === "current", hasFiles };
    // An agent that is about to take the lease must not overwrite the other's note.
    if ((this.lease.holder ?? note.host) === note.host) return LEASE_POLL_MS;
    await this.#ports.blobs.write(OBJECTS.standby, STANDBY.encode(note));
    return STANDBY_NOTE_MS;
  }
}
