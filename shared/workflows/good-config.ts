import { z } from "zod";
import { type ConfigFile, type LoadedConfig, parseConfig } from "../core/config/parse.ts";
import { OBJECTS } from "../core/deployment.ts";
import { InputError } from "../core/failure.ts";
import { defineFormat } from "../core/formats.ts";
import type { Blobs } from "../ports/blobs.ts";
import type { Log } from "../ports/log.ts";

const filesSchema = z.array(z.object({ name: z.string(), text: z.string() }));
const KEPT = defineFormat("last good configuration", 1, z.object({ files: filesSchema }));

export interface ConfigPorts {
  readFiles(): Promise<ConfigFile[]>;
  /** Where the last good configuration is kept, for a process that starts while a wrong one is in place. */
  blobs?: Blobs;
  log: Log;
}

/** The newest configuration that is valid. A wrong one is refused, with an alert, and the last good one stays. */
export class GoodConfig {
  readonly #ports: ConfigPorts;
  #good: { loaded: LoadedConfig; files: ConfigFile[] } | undefined;
  #seen: ConfigFile[] = [];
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
    try {
      const files = await this.#ports.readFiles();
      if (this.#good && isSame(files, this.#seen)) return this.#good.loaded;
      this.#seen = files;
      const loaded = parseConfig(files);
      this.#refuseNewIdentity(loaded);
      if (this.#good && this.#good.loaded.version !== loaded.version) {
        this.#ports.log.info("Loaded a changed configuration", { version: loaded.version });
      }
      this.#good = { loaded, files };
      this.#refusal = undefined;
      return loaded;
    } catch (error) {
      if (!(error instanceof InputError)) throw error;
      this.#good ??= await this.#readKept();
      if (!this.#good) throw error;
      if (this.#refusal !== error.message) {
        const fields = { alert: "bad-config", error: error.message, version: this.#good.loaded.version };
        this.#ports.log.error("Refused the configuration; the last good one stays", fields);
      }
      this.#refusal = error.message;
      return this.#good.loaded;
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

  async #readKept(): Promise<{ loaded: LoadedConfig; files: ConfigFile[] } | undefined> {
    const blob = await this.#ports.blobs?.read(OBJECTS.goodConfig);
    const files = blob && KEPT.decode(blob.text).files;
    return files && { loaded: parseConfig(files), files };
  }

  /** These name the cluster's resources. Under other names every VM would be somebody else's, and would be leaked. */
  #refuseNewIdentity({ config }: LoadedConfig): void {
    const before = this.#good?.loaded.config;
    for (const key of ["slurm_cluster_name", "project", "bucket_path", "universe_domain"] as const) {
      if (before && before[key] !== config[key]) {
        throw new InputError(`${key} cannot change under a running cluster. Put it back, or deploy a new cluster.`);
      }
    }
  }
}

function isSame(a: ConfigFile[], b: ConfigFile[]): boolean {
  return a.length === b.length && a.every((file, at) => file.name === b[at]?.name && file.text === b[at].text);
}
