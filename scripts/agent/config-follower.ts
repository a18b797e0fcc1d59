import type { Definition, Stages, Wait } from "../../shared/core/change/formats.ts";
import { configInForce } from "../../shared/core/change/in-force.ts";
import { describeWait, waitOf } from "../../shared/core/change/waits.ts";
import { isEqual } from "../../shared/core/change/key-classes.ts";
import type { LoadedConfig } from "../../shared/core/config/reading/parse.ts";
import type { Config } from "../../shared/core/config/types.ts";
import { InputError } from "../../shared/core/machines/failure.ts";
import type { AppliedConfig } from "../../shared/workflows/agent/ports.ts";
import { type Progress, Stager, type StagerPorts } from "../../shared/workflows/agent/change/stager.ts";
import type { GoodConfig } from "../../shared/workflows/state/good-config.ts";
import type { Rescue } from "./slurm-files/undo.ts";

/**
 * An edit counts only once it has stood this long, since a half-written file or a half-uploaded folder can be valid.
 */
const SETTLE_MS = 1000;
/** The pause after a step that changed Slurm. It leaves time for the report that the next step waits for. */
const NEXT_STEP_MS = 3000;
/** What reports carry until Slurm is known to run a configuration. No configuration has this version. */
export const NO_VERSION = "none";

export interface FollowerPorts extends StagerPorts {
  good: Pick<GoodConfig, "load" | "keep">;
  /** Afterwards the hooks accept this configuration's nodes, and those of the saved stages. */
  installHooks(config: Config): Promise<unknown>;
  /** Rolls back an unfinished change that slurmctld did not survive. Returns what happened, if there was one. */
  rescueSlurm(): Promise<Rescue | undefined>;
  /**
   * Set on a backup controller, which gives Slurm no edit. The primary's slurmctld takes control as soon as it starts,
   * with the files that it had, and would end the jobs on any node that those lack.
   */
  isBackup?: boolean;
}

const AWAITS_PRIMARY: Progress = {
  kind: "waiting",
  waiting: [waitOf("Slurm", "The backup controller is in control. Edits wait until the primary is back.", [], [])],
  needsPerson: true,
  isMoving: false,
};

/** Brings the controller into line with the newest good configuration, one `step` at a time. */
export class ConfigFollower {
  readonly #ports: FollowerPorts;
  /** Absent while nothing is known of what Slurm has. */
  #stager: Stager | undefined;
  #inUse: LoadedConfig;
  #inForce: { desired: Config; definition: Definition | undefined; config: Config } | undefined;
  #seenVersion: string;
  #appliedVersion = NO_VERSION;
  /**
   * The last version that was applied, or that Slurm refused. Trying a refused one again would restart slurmctld
   * without end.
   */
  #finishedVersion: string | undefined;
  #waiting: Wait[] = [];
  #refusal: string | undefined;

  /**
   * The hooks are already installed for `first`. Without `stages`, Slurm is taken to have the first active
   * configuration.
   */
  constructor(ports: FollowerPorts, first: LoadedConfig, stages?: Stages) {
    this.#ports = ports;
    this.#inUse = first;
    this.#seenVersion = first.version;
    this.#stager = stages && this.#stagerFrom(stages);
  }

  /**
   * The configuration in force, which the functions act on too. `version` is the last one that Slurm has taken
   * completely.
   */
  get applied(): ReturnType<AppliedConfig> {
    const desired = this.#inUse.config;
    const definition = desired.mode === "shadow" ? undefined : this.#stager?.definition;
    if (this.#inForce?.desired !== desired || this.#inForce.definition !== definition) {
      this.#inForce = { desired, definition, config: configInForce(desired, definition?.config) };
    }
    return { config: this.#inForce.config, version: this.#appliedVersion, definition, waiting: this.#waiting };
  }

  /** What Slurm's files were made from, unless they are about to change. */
  get settled(): Definition | undefined {
    return this.#stager?.isSettled ? this.applied.definition : undefined;
  }

  /** Returns how long to rest, in milliseconds. */
  async step(): Promise<number> {
    const { good } = this.#ports;
    // The rescue comes first, since a dead slurmctld must not wait for the bucket.
    await this.#rescue();
    const loaded = await good.load();
    if (loaded.version !== this.#seenVersion) {
      this.#seenVersion = loaded.version;
      return SETTLE_MS;
    }
    if (loaded.version !== this.#inUse.version) {
      await this.#ports.installHooks(loaded.config);
      this.#inUse = loaded;
      this.#finishedVersion = undefined;
      this.#refusal = undefined;
    }
    await good.keep();
    // Lines that Slurm keeps from another release do not hold up the version, and each step looks for their moment.
    if (this.#stager?.definition.kept && this.#refusal === undefined) this.#finishedVersion = undefined;
    let isMoving = loaded.version !== this.#finishedVersion && (await this.#apply(loaded));
    if (loaded.version === this.#finishedVersion) {
      isMoving = (await this.#stager?.reopen({ isShadow: loaded.config.mode === "shadow" })) === false;
    }
    // No need to look more often than reports are written: a step costs up to three listings, and only a report tells
    // of its result.
    return Math.min(loaded.config.tuning.report_seconds * 1000, isMoving ? NEXT_STEP_MS : Infinity);
  }

  #stagerFrom(stages: Stages): Stager {
    const saveStages = async (saved: Stages): Promise<void> => {
      await this.#ports.saveStages(saved);
      await this.#ports.installHooks(this.#inUse.config);
    };
    return new Stager({ ...this.#ports, saveStages }, stages);
  }

  async #rescue(): Promise<void> {
    const rescue = await this.#ports.rescueSlurm();
    if (!rescue) return;
    const { version, message } = rescue;
    await this.#stager?.dropUnfinished();
    if (version === this.#inUse.version) this.#finishedVersion = version;
    if (message !== this.#refusal) this.#tellRefusal(version, message);
  }

  #tellRefusal(version: string | undefined, error: string): void {
    this.#ports.log.error("Slurm refused the configuration", { alert: "bad-config", version, error });
    this.#refusal = error;
    if (version === this.#inUse.version) this.#waiting = [waitOf("Slurm", error, [], [])];
  }

  /** Returns whether the next step may get further at once. */
  async #apply(loaded: LoadedConfig): Promise<boolean> {
    const { log } = this.#ports;
    const { config, version } = loaded;
    let progress: Progress = { kind: "applied", slurm: "unchanged" };
    try {
      if (config.mode !== "shadow") {
        this.#stager ??= this.#stagerFrom({ applied: { config, shapes: {} } });
        if (!this.#ports.isBackup) progress = await this.#stager.advance(loaded);
        else if (!isEqual(this.#stager.definition.config, config)) progress = AWAITS_PRIMARY;
      }
    } catch (error) {
      if (!(error instanceof InputError)) throw error;
      this.#tellRefusal(version, error.message);
      this.#finishedVersion = version;
      return false;
    }
    if (progress.kind === "applied") {
      const isNews = version !== this.#appliedVersion || this.#waiting.length > 0 || progress.slurm !== "unchanged";
      if (isNews) log.info("Applied the configuration", { version, slurm: progress.slurm });
      this.#appliedVersion = version;
      this.#finishedVersion = version;
      this.#waiting = [];
      return false;
    }
    const [before, text] = [this.#waiting, progress.waiting].map((waits) => waits.map(describeWait).join(". "));
    this.#waiting = progress.waiting;
    if (text !== before) {
      const message = `The configuration is not applied yet. ${text}`;
      if (progress.needsPerson) log.error(message, { alert: "config-not-applied", version });
      else log.info(message, { version });
    }
    return progress.isMoving;
  }
}
