import { resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { bucketPathOf } from "../../shared/adapters/config-source.ts";
import { connectionFrom, type Environment } from "../../shared/adapters/connection.ts";
import { jsonLog } from "../../shared/adapters/json-log.ts";
import { type TraceScope, traceScopeOf } from "../../shared/core/trace.ts";
import { connectBus, connectInbox } from "../../shared/adapters/pubsub/client.ts";
import { slurmCommands } from "../../shared/adapters/slurm/slurm.ts";
import { fileSpool } from "../../shared/adapters/spool/file-spool.ts";
import { connectBlobs } from "../../shared/adapters/storage/blobs.ts";
import { systemClock } from "../../shared/adapters/system-clock.ts";
import type { Config } from "../../shared/core/config/types.ts";
import { InputError, messageOf } from "../../shared/core/failure.ts";
import { generateSlurmFiles, type SlurmFiles } from "../../shared/core/slurm-conf/generate.ts";
import type { Topology } from "../../shared/core/topology.ts";
import type { Log } from "../../shared/ports/log.ts";
import { runAgent } from "../../shared/workflows/agent/agent.ts";
import type { AgentPorts, AppliedConfig } from "../../shared/workflows/agent/ports.ts";
import { Routine } from "../../shared/workflows/agent/routine.ts";
import { readPublishedShapes } from "../../shared/workflows/facts.ts";
import { resolveShapes } from "../../shared/workflows/shapes.ts";
import { installController } from "../controller/install.ts";
import { logFileWriter, writeToStderr } from "../controller/log-file.ts";
import { prologSite } from "../controller/prolog.ts";
import { controllerDir } from "../controller/settings.ts";
import { hookPrograms, installedVersion } from "../controller/slurm-files.ts";
import { ConfigFollower } from "./config-follower.ts";
import { claimController, slurmConfPathOf } from "./controller-files.ts";
import { hookTokenStep } from "./hook-token.ts";
import type { Address } from "./http/address.ts";
import { agentSources } from "./http/agent-sources.ts";
import { keepServing, statusServer } from "./http/server.ts";
import { openGoodConfig } from "./kept-config.ts";
import { connectPilots, recordsIn } from "./pilot-ports.ts";
import { withPrologWatcher } from "./prolog-watcher.ts";
import { parseRestartCommand, runRestartCommand } from "./restart-command.ts";
import { changeSlurmFiles, type SlurmSite } from "./slurm-change.ts";
import { changeTopology, keptTopology } from "./topology-change.ts";
import { TopologyFollower } from "./topology-follower.ts";

export interface AgentOptions {
  /** Of the configuration. */
  location: string;
  spool?: string;
  /** As the command line gave it. */
  restartCommand?: string[];
  /** Where to serve status and metrics, if anywhere. */
  listen?: Address;
  env: Environment;
}

/** Soon enough for a controller that booted before its network, and a line a minute in a long outage. */
const START_RETRY_MS = { first: 1000, longest: 60_000 } as const;

/** Connects the agent's ports and runs it until the signal. */
export async function serveAgent(options: AgentOptions, signal: AbortSignal): Promise<void> {
  const { location, env } = options;
  const restartCommand = options.restartCommand && parseRestartCommand(options.restartCommand);
  // The log folder is in the configuration, so until that is read there is only stderr.
  let writeLine = writeToStderr;
  let isDebugOn = (): boolean => false;
  let traceScope = (): TraceScope | undefined => undefined;
  const log = jsonLog(
    "agent",
    (line) => writeLine(line),
    () => isDebugOn(),
    () => traceScope(),
  );
  const good = await waitOut("read the configuration", () => openGoodConfig(location, env, log), log, signal);
  const first = await waitOut("read the configuration", () => good.load(), log, signal);
  const cluster = first.config.slurm_cluster_name;
  traceScope = () => traceScopeOf(first.config);
  const bucketPath = bucketPathOf(location, first.config);
  const { spoolDir, owner } = await claimController(first.config, env, options.spool);

  const site = (): SlurmSite => ({
    confPath: slurmConfPathOf(env),
    binDir: follower.applied.config.slurm_bin_dir,
    env,
    restart: restartCommand && (() => runRestartCommand(restartCommand, env)),
  });
  const follower: ConfigFollower = new ConfigFollower(
    {
      good,
      installHooks: (config) => installController({ dir: controllerDir(env), spoolDir, config, env, owner }),
      generateFiles: async (config) => generateFiles(config, await keptTopology(slurmConfPathOf(env)), ports, env),
      changeSlurm: (files) => changeSlurmFiles(files, site()),
      log,
    },
    first,
  );
  isDebugOn = () => follower.applied.config.enable_debug_logging;
  writeLine = (line) => logFileWriter(resolve(follower.applied.config.slurm_log_dir, "agent.log"), owner)(line);
  log.info("The agent is starting", { cluster, spool: spoolDir, version: first.version, pid: process.pid });
  if (good.refusal !== undefined) {
    log.error("Started on the last good configuration", { alert: "bad-config", error: good.refusal });
  }

  const connection = connectionFrom(env, first.config);
  const ports = {
    blobs: await waitOut("connect to Cloud Storage", () => connectBlobs(connection, bucketPath), log, signal),
    bus: await waitOut("connect to Pub/Sub", () => connectBus(connection, cluster), log, signal),
    inbox: await waitOut("connect to Pub/Sub", () => connectInbox(connection, cluster), log, signal),
    spool: fileSpool(spoolDir, owner),
    slurm: slurmCommands({
      env,
      get binDir() {
        return follower.applied.config.slurm_bin_dir;
      },
    }),
    clock: systemClock,
    pilots: connectPilots(recordsIn(spoolDir), () => follower.applied.config, env, log),
    log,
  };
  const token = new Routine(ports, "keep a token for the hooks", hookTokenStep(connection, spoolDir, owner));
  await withPrologWatcher(ports, { spoolDir, owner, applied: () => follower.applied }, signal, (watched) =>
    work(watched, follower, [followingRoutine(follower, ports, site), token], options, signal),
  ).finally(() => Promise.allSettled([ports.bus.close(), ports.inbox.close()]));
}

async function work(
  ports: AgentPorts,
  follower: ConfigFollower,
  routines: Routine[],
  { listen, env }: AgentOptions,
  signal: AbortSignal,
): Promise<void> {
  const { log } = ports;
  const applied: AppliedConfig = () => follower.applied;
  const ended = new AbortController();
  signal.addEventListener("abort", () => log.info("The agent is stopping"));
  const serving = listen && keepServing(statusServer(agentSources(ports, applied, env)), listen, log, ended.signal);
  try {
    await Promise.all([runAgent(ports, applied, signal), ...routines.map((routine) => routine.run(signal))]);
  } catch (error) {
    log.error("The agent failed", { error: messageOf(error) });
    throw error;
  } finally {
    ended.abort();
    await serving;
  }
}

/** One routine, so that a new configuration and a new topology never change Slurm's files at once. */
function followingRoutine(follower: ConfigFollower, ports: AgentPorts, site: () => SlurmSite): Routine {
  const topologyFollower = new TopologyFollower({
    ...ports,
    async change(config, topology) {
      const files = await generateFiles(config, topology, ports, site().env);
      return changeTopology(topology, files["cloud_topology.conf"], site());
    },
  });
  return new Routine(ports, "follow the configuration", async () => {
    const restMs = await follower.step();
    if (follower.isInStep) await topologyFollower.step(follower.applied.config);
    return restMs;
  });
}

/** The controller has no Compute permission, so hardware that is not known offline comes from the published facts. */
async function generateFiles(
  config: Config,
  topology: Topology,
  { blobs, slurm }: AgentPorts,
  env: Environment,
): Promise<SlurmFiles> {
  const shapes = await resolveShapes(config, { published: () => readPublishedShapes(blobs, config) });
  const slurmVersion = (await installedVersion(config, env)) ?? (await slurm.version());
  const hooks = hookPrograms(config, env);
  const site = await prologSite(config, hooks, slurmConfPathOf(env));
  return generateSlurmFiles({ config, shapes, topology, slurmVersion, hooks, prologSite: site });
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
