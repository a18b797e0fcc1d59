import { z } from "zod";
import { type ConfigFile, type LoadedConfig, parseConfig } from "../core/config/parse.ts";
import { OBJECTS } from "../core/deployment.ts";
import { InputError, messageOf } from "../core/failure.ts";
import { defineFormat } from "../core/formats.ts";
import type { Log } from "../ports/log.ts";

const filesSchema = z.array(z.object({ name: z.string(), text: z.string() }));
const KEPT = defineFormat("last good configuration", 1, z.object({ files: filesSchema }));

/** What keeping a copy needs of a bucket path, or of a disk. */
export interface Shelf {
  read(name: string): Promise<{ text: string } | undefined>;
  write(name: string, text: string): Promise<unknown>;
}

export interface ConfigPorts {
  readFiles(): Promise<ConfigFile[]>;
  /** Where the last good configuration is kept, for a process that starts while a wrong one is in place. */
  blobs?: Shelf;
  /** Somebody else's copy, for a start with none of our own. */
  spare?: Pick<Shelf, "read">;
  log: Log;
}

interface Good {
  loaded: LoadedConfig;
  files: ConfigFile[];
}

/** The newest configuration that is valid. A wrong one is refused, with an alert, and the last good one stays. */
export class GoodConfig {
  readonly #ports: ConfigPorts;
  #good: Good | undefined;
  /** The files that the present verdict is about. */
  #seen: ConfigFile[] | undefined;
  #refusal: string | undefined;
  #keptVersion: string | undefined;

  constructor(ports: ConfigPorts) {
    this.#ports = ports;
  }

  /** Why the configuration in place is not the one in use. */
  get refusal(): string | undefined {
    return this.#refusal;
  }

  async load(): Promise<LoadedConfig> {
    // Read even if the present files are valid: only the kept copy can tell a new process that the cluster was renamed.
    const [files, kept] = await Promise.all([this.#readFiles(), this.#good ? undefined : this.#readKept()]);
    this.#good ??= kept;
    if (files instanceof InputError) {
      this.#seen = undefined;
      return this.#refuse(files);
    }
    if (this.#good && this.#seen && isSame(files, this.#seen)) return this.#good.loaded;
    this.#seen = files;
    try {
      return this.#accept({ loaded: parseConfig(files), files });
    } catch (error) {
      if (!(error instanceof InputError)) throw error;
      return this.#refuse(error);
    }
  }

  /** Saves the configuration in use as the last good one. */
  async keep(): Promise<void> {
    const { blobs } = this.#ports;
    const good = this.#good;
    if (!blobs || !good || this.#refusal !== undefined || this.#keptVersion === good.loaded.version) return;
    const text = KEPT.encode({ files: good.files.map(({ name, text }) => ({ name, text })) });
    if ((await blobs.read(OBJECTS.goodConfig))?.text !== text) await blobs.write(OBJECTS.goodConfig, text);
    this.#keptVersion = good.loaded.version;
  }

  #accept(next: Good): LoadedConfig {
    const before = this.#good?.loaded;
    const { version } = next.loaded;
    if (before) refuseNewIdentity(before, next.loaded);
    if (before && (before.version !== version || this.#refusal !== undefined)) {
      this.#ports.log.info("Loaded a changed configuration", { version });
    }
    this.#good = next;
    this.#refusal = undefined;
    return next.loaded;
  }

  #refuse(error: InputError): LoadedConfig {
    if (!this.#good) throw error;
    if (this.#refusal !== error.message) {
      const fields = { alert: "bad-config", error: error.message, version: this.#good.loaded.version };
      this.#ports.log.error("Refused the configuration; the last good one stays", fields);
    }
    this.#refusal = error.message;
    return this.#good.loaded;
  }

  /** A missing file is a wrong configuration. An outage is not, and is thrown. */
  async #readFiles(): Promise<ConfigFile[] | InputError> {
    try {
      return await this.#ports.readFiles();
    } catch (error) {
      if (error instanceof InputError) return error;
      throw error;
    }
  }

  async #readKept(): Promise<Good | undefined> {
    const { blobs, spare, log } = this.#ports;
    const copy = (await blobs?.read(OBJECTS.goodConfig)) ?? (await spare?.read(OBJECTS.goodConfig));
    try {
      const files = copy && KEPT.decode(copy.text).files;
      return files && { loaded: parseConfig(files), files };
    } catch (error) {
      log.warn("Ignored the kept copy of the last good configuration", { error: messageOf(error) });
      return undefined;
    }
  }
}

/** These name the cluster's resources. Under other names every VM would be somebody else's, and would be leaked. */
function refuseNewIdentity(before: LoadedConfig, after: LoadedConfig): void {
  for (const key of ["slurm_cluster_name", "project", "bucket_path", "universe_domain"] as const) {
    if (before.config[key] !== after.config[key]) {
      throw new InputError(`${key} cannot change under a running cluster. Put it back, or deploy a new cluster.`);
    }
  }
}

function isSame(a: ConfigFile[], b: ConfigFile[]): boolean {
  return a.length === b.length && a.every((file, at) => file.name === b[at]?.name && file.text === b[at].text);
}
