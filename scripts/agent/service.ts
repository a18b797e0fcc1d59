import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { bucketPathOf, openConfigSource } from "../../shared/adapters/config-source.ts";
import { connectionFrom, type Environment } from "../../shared/adapters/connection.ts";
import { jsonLog } from "../../shared/adapters/json-log.ts";
import { connectBus, connectInbox } from "../../shared/adapters/pubsub/client.ts";
import { slurmCommands } from "../../shared/adapters/slurm/slurm.ts";
import { fileSpool } from "../../shared/adapters/spool/file-spool.ts";
import { connectBlobs } from "../../shared/adapters/storage/blobs.ts";
import { systemClock } from "../../shared/adapters/system-clock.ts";
import { parseConfig } from "../../shared/core/config/parse.ts";
import { InputError, messageOf } from "../../shared/core/failure.ts";
import type { Log } from "../../shared/ports/log.ts";
import { runAgent } from "../../shared/workflows/agent/agent.ts";
import { logFileWriter, writeToStderr } from "../controller/log-file.ts";
import { claimController } from "./controller-files.ts";

export interface AgentOptions {
  /** Of the configuration. */
  location: string;
  spool?: string;
  env: Environment;
}

/** Soon enough for a controller that booted before its network, and a line a minute in a long outage. */
const START_RETRY_MS = { first: 1000, longest: 60_000 } as const;

/** Connects the agent's ports and runs it until the signal. */
export async function serveAgent({ location, spool, env }: AgentOptions, signal: AbortSignal): Promise<void> {
  // The log folder is in the configuration, so until that is read there is only stderr.
  const earlyLog = jsonLog("agent", writeToStderr, () => false);
  const load = async () => parseConfig(await (await openConfigSource(location, env)).read());
  const loaded = await waitOut("read the configuration", load, earlyLog, signal);
  const { config } = loaded;
  const cluster = config.slurm_cluster_name;
  const bucketPath = bucketPathOf(location, config);

  const { spoolDir, logDir, owner } = await claimController(config, env, spool);
  const log = jsonLog("agent", logFileWriter(join(logDir, "agent.log"), owner), () => config.enable_debug_logging);
  log.info("The agent is starting", { cluster, spool: spoolDir, version: loaded.version, pid: process.pid });

  const connection = connectionFrom(env, config);
  const ports = {
    blobs: await waitOut("connect to Cloud Storage", () => connectBlobs(connection, bucketPath), log, signal),
    bus: await waitOut("connect to Pub/Sub", () => connectBus(connection, cluster), log, signal),
    inbox: await waitOut("connect to Pub/Sub", () => connectInbox(connection, cluster), log, signal),
    spool: fileSpool(spoolDir, owner),
    slurm: slurmCommands({ binDir: config.slurm_bin_dir, env }),
    clock: systemClock,
    log,
  };
  signal.addEventListener("abort", () => log.info("The agent is stopping"));
  try {
    await runAgent(ports, () => loaded, signal);
  } catch (error) {
    log.error("The agent failed", { error: messageOf(error) });
    throw error;
  } finally {
    await Promise.allSettled([ports.bus.close(), ports.inbox.close()]);
  }
}

/** Repeats a step of the start through an outage. Wrong input does not mend itself, so it ends the start. */
async function waitOut<T>(step: string, attempt: () => Promise<T>, log: Log, signal: AbortSignal): Promise<T> {
  for (let waitMs: number = START_RETRY_MS.first; ; waitMs = Math.min(waitMs * 2, START_RETRY_MS.longest)) {
    signal.throwIfAborted();
    try {
      return await attempt();
    } catch (error) {
      if (error instanceof InputError) throw error;
      log.warn(`Cannot ${step} yet; trying again`, { error: messageOf(error), waitMs });
    }
    await sleep(waitMs, undefined, { signal });
  }
}
