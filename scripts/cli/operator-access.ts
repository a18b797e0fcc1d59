import { bucketPathOf, openConfigSource } from "../../shared/adapters/config-source.ts";
import { connectionFrom } from "../../shared/adapters/connection.ts";
import { connectBlobs } from "../../shared/adapters/storage/blobs.ts";
import { systemClock } from "../../shared/adapters/system-clock.ts";
import { configInForce } from "../../shared/core/change/in-force.ts";
import type { LoadedConfig } from "../../shared/core/config/reading/parse.ts";
import { hasPilots, pilotsOnly } from "../../shared/core/config/sides.ts";
import type { Config } from "../../shared/core/config/types.ts";
import type { Log, LogFields } from "../../shared/ports/log.ts";
import { lastReport } from "../../shared/workflows/agent/change/recall.ts";
import { Cloud } from "../../shared/workflows/cloud.ts";
import { GoodConfig } from "../../shared/workflows/state/good-config.ts";
import type { ControlPorts } from "../../shared/workflows/operator/controls.ts";
import { withCode } from "./code-spans.ts";
import { printableLines } from "./printable.ts";
import { eraseProgress } from "./progress-line.ts";

/** For a person, on stderr. Events are left out, since the command prints those as its result. */
function terminalLog({ showsProgress }: { showsProgress: boolean }): Log {
  const write = (message: string, { event, nodes, zones, error }: LogFields = {}): void => {
    const details = [nodes, zones, error].flat().filter((detail) => typeof detail === "string");
    const text = details.length > 0 ? `${message}: ${details.join(", ")}` : message;
    if (event !== undefined) return;
    eraseProgress();
    console.error(withCode(printableLines(text), process.stderr));
  };
  const skip = (): void => {};
  return { debug: skip, info: showsProgress ? write : skip, warn: write, error: write };
}

/**
 * Loads the last good configuration, as the functions do: a wrong one in the bucket must not keep an operator from
 * pausing.
 */
export async function loadGoodConfig(location: string, log: Log): Promise<LoadedConfig & { refusal?: string }> {
  const source = await openConfigSource(location, process.env);
  const blobs = location.startsWith("gs://")
    ? await connectBlobs(connectionFrom(process.env), bucketPathOf(location, {}))
    : undefined;
  const good = new GoodConfig({ readFiles: () => source.read(), blobs, log });
  return { ...(await good.load()), refusal: good.refusal };
}

/** Needs no service but the bucket. */
export async function openBucket(location: string): Promise<{ ports: ControlPorts; config: Config }> {
  const { config } = await loadGoodConfig(location, terminalLog({ showsProgress: false }));
  const blobs = await connectBlobs(connectionFrom(process.env, config), bucketPathOf(location, config));
  // A report that cannot be read must not keep an operator from pausing.
  const report = await lastReport(blobs).catch(() => undefined);
  return { ports: { blobs, clock: systemClock }, config: configInForce(config, report?.definition?.config) };
}

/** Runs a workflow in this process, with the operator's credentials. */
export async function withCloud<T>(
  location: string,
  options: { showsProgress: boolean },
  workflow: (cloud: Cloud) => Promise<T>,
): Promise<T> {
  const log = terminalLog(options);
  const loaded = await loadGoodConfig(location, log);
  // Called for its error: a configuration without a bucket is refused before any client is made.
  bucketPathOf(location, loaded.config);
  const { connectServices } = await import("../../shared/adapters/connect-cloud.ts");
  const inForce = (): Config => cloud.configs?.inForce ?? loaded.config;
  const services = await connectServices(process.env, location, loaded.config, inForce);
  const cloud: Cloud = new Cloud({ ...services, clock: systemClock, log, loadConfig: async () => loaded });
  try {
    return await workflow(cloud);
  } finally {
    await services.close();
  }
}

/**
 * The pilots as this machine's HTCondor tools see them. It starts with empty state and saves none, since the stored
 * state is the agent's alone.
 */
export async function pilotsOf({ ports }: Cloud): Promise<Cloud | undefined> {
  const { config, version } = await ports.loadConfig();
  if (!hasPilots(config)) return undefined;
  const { connectPilots } = await import("../agent/pilot-ports.ts");
  const nowhere = { load: () => Promise.resolve(undefined), save: () => Promise.resolve() };
  const own = connectPilots(nowhere, () => config, process.env, ports.log);
  return new Cloud({ ...ports, ...own, loadConfig: () => Promise.resolve({ config: pilotsOnly(config), version }) });
}
