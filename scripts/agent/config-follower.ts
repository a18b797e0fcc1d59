import type { LoadedConfig } from "../../shared/core/config/parse.ts";
import type { Config } from "../../shared/core/config/types.ts";
import { InputError } from "../../shared/core/failure.ts";
import type { SlurmFiles } from "../../shared/core/slurm-conf/generate.ts";
import type { Log } from "../../shared/ports/log.ts";
import type { GoodConfig } from "../../shared/workflows/good-config.ts";
import type { ChangeOutcome } from "./slurm-change.ts";

/** A change counts once it has stood this long: a file that is half written, or half of a folder, can be valid. */
const SETTLE_MS = 1000;
/** What reports carry until Slurm is known to run a configuration. No configuration has this version. */
export const NO_VERSION = "none";

export interface FollowerPorts {
  good: Pick<GoodConfig, "load" | "keep">;
  installHooks(config: Config): Promise<unknown>;
  /** An `InputError` says that a nodeset's hardware is not published yet. */
  generateFiles(config: Config): Promise<SlurmFiles>;
  /** An `InputError` says that Slurm refused them. */
  changeSlurm(files: SlurmFiles): Promise<ChangeOutcome>;
  log: Log;
}

/** Brings the controller into line with the newest good configuration, one `step` at a time. */
export class ConfigFollower {
  readonly #ports: FollowerPorts;
  #inUse: LoadedConfig;
  #seenVersion: string;
  #appliedVersion = NO_VERSION;
  /** Applied, or refused by Slurm. To try a refused one again would restart slurmctld without end. */
  #finishedVersion: string | undefined;
  #waitingFor: string | undefined;

  /** The hooks are already installed for `first`. */
  constructor(ports: FollowerPorts, first: LoadedConfig) {
    this.#ports = ports;
    this.#inUse = first;
    this.#seenVersion = first.version;
  }

  /** The settings are those that the functions act on. The version is the last whose files Slurm has taken. */
  get applied(): { config: Config; version: string } {
    return { config: this.#inUse.config, version: this.#appliedVersion };
  }

  /** Whether Slurm runs the files of the configuration in use. */
  get isInStep(): boolean {
    return this.#appliedVersion === this.#inUse.version;
  }

  /** Returns how long to rest, in milliseconds. */
  async step(): Promise<number> {
    const { good } = this.#ports;
    const loaded = await good.load();
    if (loaded.version !== this.#seenVersion) {
      this.#seenVersion = loaded.version;
      return SETTLE_MS;
    }
    if (loaded.version !== this.#inUse.version) {
      await this.#ports.installHooks(loaded.config);
      this.#inUse = loaded;
      this.#finishedVersion = undefined;
      this.#waitingFor = undefined;
    }
    await good.keep();
    if (loaded.version !== this.#finishedVersion) await this.#apply(loaded);
    // A look costs up to three listings, and a version can be told only in a report anyway.
    return loaded.config.tuning.report_seconds * 1000;
  }

  async #apply({ config, version }: LoadedConfig): Promise<void> {
    const { log } = this.#ports;
    let outcome: ChangeOutcome;
    try {
      outcome = config.mode === "shadow" ? { kind: "unchanged" } : await this.#changeSlurm(config);
    } catch (error) {
      if (!(error instanceof InputError)) throw error;
      log.error("Slurm refused the configuration", { alert: "bad-config", version, error: error.message });
      this.#finishedVersion = version;
      return;
    }
    if (outcome.kind !== "waiting") {
      log.info("Applied the configuration", { version, slurm: outcome.kind });
      this.#appliedVersion = version;
      this.#finishedVersion = version;
    } else if (outcome.reason !== this.#waitingFor) {
      const message = `The configuration is not applied yet. ${outcome.reason}`;
      if (outcome.needsPerson) log.error(message, { alert: "config-not-applied", version });
      else log.info(message, { version });
      this.#waitingFor = outcome.reason;
    }
  }

  async #changeSlurm(config: Config): Promise<ChangeOutcome> {
    let files: SlurmFiles;
    try {
      files = await this.#ports.generateFiles(config);
    } catch (error) {
      if (!(error instanceof InputError)) throw error;
      return { kind: "waiting", reason: error.message, needsPerson: false };
    }
    return this.#ports.changeSlurm(files);
  }
}
