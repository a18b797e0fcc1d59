import { bucketPathOf, openConfigSource } from "../shared/adapters/config-source.ts";
import { connectServices } from "../shared/adapters/connect-cloud.ts";
import { connectionFrom, type Environment } from "../shared/adapters/connection.ts";
import { jsonLog } from "../shared/adapters/json-log.ts";
import { ownVersion } from "../shared/adapters/own-version.ts";
import { connectBlobs } from "../shared/adapters/storage/blobs.ts";
import { systemClock } from "../shared/adapters/system-clock.ts";
import type { Config } from "../shared/core/config/types.ts";
import { InputError } from "../shared/core/machines/failure.ts";
import { type TraceScope, traceScopeOf } from "../shared/core/deployment/trace.ts";
import type { Log } from "../shared/ports/log.ts";
import { Cloud } from "../shared/workflows/cloud.ts";
import { GoodConfig } from "../shared/workflows/state/good-config.ts";
import { WarmUps } from "../shared/workflows/steps/warm-up.ts";

export interface Connected {
  cloud: Cloud;
  config: GoodConfig;
  warmUps: WarmUps;
}

/** What one function keeps while its instance is warm. It connects on the first request, and again if that failed. */
export class Runtime {
  readonly log: Log;
  readonly #env: Environment;
  #connected: Promise<Connected> | undefined;
  #isDebugOn = false;
  #traceScope: TraceScope | undefined;

  constructor(name: string, env: Environment) {
    this.#env = env;
    this.log = jsonLog(
      name,
      console.log,
      () => this.#isDebugOn,
      () => this.#traceScope,
    );
  }

  connect(): Promise<Connected> {
    this.#connected ??= this.#connect().catch((error: unknown) => {
      this.#connected = undefined;
      throw error;
    });
    return this.#connected;
  }

  async #connect(): Promise<Connected> {
    const { log } = this;
    const env = this.#env;
    const location = env.SLURMBURST_CONFIG;
    if (!location?.startsWith("gs://"))
      throw new InputError("Set SLURMBURST_CONFIG to the configuration's gs:// address.");
    const [source, beside] = await Promise.all([
      openConfigSource(location, env),
      connectBlobs(connectionFrom(env), bucketPathOf(location, {})),
    ]);
    const config = new GoodConfig({ readFiles: () => source.read(), blobs: beside, log });
    let current: Config;
    const loadConfig = async (): ReturnType<GoodConfig["load"]> => {
      const loaded = await config.load();
      current = loaded.config;
      this.#isDebugOn = loaded.config.enable_debug_logging;
      this.#traceScope = traceScopeOf(loaded.config);
      return loaded;
    };
    const inForce = (): Config => cloud.configs?.inForce ?? current;
    const services = await connectServices(env, location, (await loadConfig()).config, inForce);
    const cloud: Cloud = new Cloud({ ...services, clock: systemClock, log, loadConfig, version: ownVersion() });
    return { cloud, config, warmUps: new WarmUps() };
  }
}
