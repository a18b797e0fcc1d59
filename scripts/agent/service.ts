import { dirname, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { bucketPathOf } from "../../shared/adapters/config-source.ts";
import { connectionFrom, type Environment } from "../../shared/adapters/connection.ts";
import { jsonLog } from "../../shared/adapters/json-log.ts";
import { ownVersion } from "../../shared/adapters/own-version.ts";
import { backoffMs } from "../../shared/core/backoff.ts";
import { type TraceScope, traceScopeOf } from "../../shared/core/deployment/trace.ts";
import { connectBus, connectInbox } from "../../shared/adapters/pubsub/client.ts";
import { slurmHolds } from "../../shared/adapters/slurm/holds.ts";
import { slurmQueue } from "../../shared/adapters/slurm/queue.ts";
import type { SlurmLocation } from "../../shared/adapters/slurm/run.ts";
import { slurmCommands } from "../../shared/adapters/slurm/slurm.ts";
import { fileSpool } from "../../shared/adapters/spool/file-spool.ts";
import { connectBlobs } from "../../shared/adapters/storage/blobs.ts";
import { systemClock } from "../../shared/adapters/system-clock.ts";
import type { Stages } from "../../shared/core/change/formats.ts";
import type { Config } from "../../shared/core/config/types.ts";
import { InputError, messageOf } from "../../shared/core/machines/failure.ts";
import type { Log } from "../../shared/ports/log.ts";
import { AlertRelay } from "../../shared/workflows/agent/alert-relay.ts";
import { runAgent } from "../../shared/workflows/agent/agent.ts";
import type { AgentPorts, AppliedConfig } from "../../shared/workflows/agent/ports.ts";
import { watchedSlurm } from "../../shared/workflows/agent/watched-slurm.ts";
import { Routine } from "../../shared/workflows/agent/routine.ts";
import { recallStages } from "../../shared/workflows/agent/change/recall.ts";
import { installController } from "../controller/install.ts";
import { logFileWriter, writeToStderr } from "../controller/log-file.ts";
import { controllerDir } from "../controller/settings.ts";
import { readStages, saveStages } from "../controller/stages.ts";
import { Pair } from "./backup/pair.ts";
import { findPlace, restartIfMoved } from "./backup/place.ts";
import { ConfigFollower } from "./config-follower.ts";
import { claimController, slurmConfPathOf } from "./controller-files.ts";
import { hookTokenStep } from "./hook-token.ts";
import type { Address } from "./http/address.ts";
import { agentSources } from "./http/agent-sources.ts";
import type { Sources } from "./http/sources.ts";
import { keepServing, statusServer } from "./http/server.ts";
import { openGoodConfig } from "./kept-config.ts";
import { connectPilots, recordsIn } from "./pilot-ports.ts";
import { withPrologWatcher } from "./prolog-watcher.ts";
import { parseRestartCommand, restartController } from "./restart-command.ts";
import { shareCommandStep } from "./share-command.ts";
import { changeSlurmFiles, presentConf } from "./slurm-files/slurm-change.ts";
import { textIn } from "./spool-text.ts";
import { keptTopology } from "./slurm-files/topology-change.ts";
import { rescueController, type SlurmSite } from "./slurm-files/undo.ts";
import { followingRoutine, generateFiles } from "./slurm-files/following.ts";

export interface AgentOptions {
  /** Where the configuration is: a path or a gs:// address. */
  location: string;
  spool?: string;
  /** As the command line gave it. */
  restartCommand?: string[];
  /** Where to serve status and metrics, if anywhere. */
  listen?: Address;
  env: Environment;
}

/**
 * The wait between tries at the start: short for a controller that booted before its network, and one log line a minute
 * in a long outage.
 */
const START_RETRY_MS = { first: 1000, longest: 60_000 } as const;

/** The file in the spool that holds the alerts which have yet to be published. */
const ALERTS_NAME = "alerts.json";

/** Connects the agent's ports and runs it until the signal. */
export async function serveAgent(options: AgentOptions, signal: AbortSignal): Promise<void> {
  const { location, env } = options;
  const restartCommand = options.restartCommand && parseRestartCommand(options.restartCommand);
  // The log folder is in the configuration, so until that is read there is only stderr.
  let writeLine = writeToStderr;
  let isDebugOn = (): boolean => false;
  let traceScope = (): TraceScope | undefined => undefined;
  const ownLog = jsonLog(
    "agent",
    (line) => writeLine(line),
    () => isDebugOn(),
    () => traceScope(),
  );
  const alerts = new AlertRelay(ownLog, systemClock);
  const { log } = alerts;
  const good = await waitOut("read the configuration", () => openGoodConfig(location, env, log), log, signal);
  let first = await waitOut("read the configuration", () => good.load(), log, signal);
  const cluster = first.config.slurm_cluster_name;
  traceScope = () => traceScopeOf(first.config);
  const bucketPath = bucketPathOf(location, first.config);
  const { spoolDir, owner } = await claimController(first.config, env, options.spool);

  const place = await findPlace(first.config, env);

  let inForce = (): Config => first.config;
  const slurmLocation: SlurmLocation = {
    env,
    get binDir() {
      return inForce().slurm_bin_dir;
    },
    rank: place?.rank,
    guard: () => pair?.guard(),
  };
  const site = (): SlurmSite => ({
    ...slurmLocation,
    confPath: slurmConfPathOf(env),
    restart: restartCommand && (() => restartController(restartCommand, env)),
  });
  isDebugOn = () => inForce().enable_debug_logging;
  writeLine = (line) => logFileWriter(resolve(inForce().slurm_log_dir, "agent.log"), owner)(line);
  log.info("The agent is starting", { cluster, spool: spoolDir, version: first.version, pid: process.pid });
  if (good.refusal !== undefined) {
    log.error("Started on the last good configuration", { alert: "bad-config", error: good.refusal });
  }

  const connection = connectionFrom(env, first.config);
  const connected = {
    blobs: await waitOut("connect to Cloud Storage", () => connectBlobs(connection, bucketPath), log, signal),
    bus: await waitOut("connect to Pub/Sub", () => connectBus(connection, cluster), log, signal),
    inbox: await waitOut("connect to Pub/Sub", () => connectInbox(connection, cluster), log, signal),
    spool: fileSpool(spoolDir, owner),
    slurm: watchedSlurm({ slurm: slurmCommands(slurmLocation), clock: systemClock }, () => inForce()),
    holds: slurmHolds(slurmLocation, dirname(slurmConfPathOf(env))),
    clock: systemClock,
    version: ownVersion(),
    host: place?.host,
    pilots: connectPilots(recordsIn(spoolDir), () => inForce(), env, log, (place?.rank ?? 0) > 0),
    log,
  };
  const dir = controllerDir(env);
  const installHooks = (config: Config, stages?: Stages): Promise<unknown> =>
    installController({ dir, spoolDir, config, env, owner, stages });
  const pair: Pair | undefined = place && new Pair({ ...connected, good, spoolDir, site, installHooks }, place, first);
  const sourcesOf = (applied: AppliedConfig): Sources => ({
    ...agentSources(connected, applied, env),
    role: pair && (() => pair.role),
  });
  if (pair) {
    const standby = sourcesOf(() => pair.applied);
    first = await whileServing(standby, options, log, () => pair.standBy(signal));
    await waitOut("take over", () => pair.takeOver(), log, signal);
  }

  // Only the active agent gets this far. When it loses the lease, its process is replaced.
  const ports = pair?.lease.fence(connected) ?? connected;
  if (pair?.isBackup) log.error("The backup controller has taken over", { alert: "backup-active", host: ports.host });
  const relay = alerts.routine({ ...ports, backlog: textIn(spoolDir, ALERTS_NAME) });
  const recall = (): Promise<Stages | undefined> => recallStages(ports.blobs, cluster, good.inherited?.config);
  const follower = new ConfigFollower(
    {
      ...ports,
      good,
      queue: slurmQueue(slurmLocation),
      installHooks: (config) => installHooks(config, pair?.stages),
      saveStages: (stages) => saveStages(dir, stages),
      async changeSlurm(definition, version) {
        const files = await generateFiles(definition, await keptTopology(slurmConfPathOf(env)), ports, env);
        return changeSlurmFiles(files, site(), version);
      },
      readConf: () => presentConf(site()),
      rescueSlurm: () => pair?.rescue() ?? rescueController(site()),
      isBackup: pair?.isBackup,
    },
    first,
    pair?.stages ?? (await readStages(dir, cluster)) ?? (await waitOut("read the last report", recall, log, signal)),
  );
  inForce = () => follower.applied.config;
  const token = new Routine(ports, "keep a token for the hooks", hookTokenStep(connection, spoolDir, owner));
  const sharing = new Routine(ports, "share the command with the login nodes", shareCommandStep(inForce, log));
  const following = followingRoutine(follower, ports, site, async () => {
    if (follower.settled) await pair?.publish({ applied: follower.settled });
    await restartIfMoved(place, inForce(), env, log);
  });
  const sources = sourcesOf(() => follower.applied);
  await withPrologWatcher(ports, { spoolDir, owner, applied: () => follower.applied }, signal, (watched) =>
    whileServing(sources, options, log, () => work(watched, follower, [following, token, sharing, relay], signal)),
  ).finally(() => Promise.allSettled([ports.bus.close(), ports.inbox.close()]));
}

async function whileServing<T>(
  sources: Sources,
  { listen }: AgentOptions,
  log: Log,
  act: () => Promise<T>,
): Promise<T> {
  const ended = new AbortController();
  const serving = listen && keepServing(statusServer(sources), listen, log, ended.signal);
  try {
    return await act();
  } finally {
    ended.abort();
    await serving;
  }
}

async function work(
  ports: AgentPorts,
  follower: ConfigFollower,
  routines: Routine[],
  signal: AbortSignal,
): Promise<void> {
  const { log } = ports;
  const applied: AppliedConfig = () => follower.applied;
  signal.addEventListener("abort", () => log.info("The agent is stopping"));
  try {
    await Promise.all([runAgent(ports, applied, signal), ...routines.map((routine) => routine.run(signal))]);
  } catch (error) {
    log.error("The agent failed", { error: messageOf(error) });
    throw error;
  }
}

/**
 * Repeats a step of the agent's start until an outage is over. An `InputError` does not mend itself, so it is thrown.
 */
async function waitOut<T>(step: string, attempt: () => Promise<T>, log: Log, signal: AbortSignal): Promise<T> {
  for (let round = 0; ; round++) {
    const waitMs = backoffMs(START_RETRY_MS, round);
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
