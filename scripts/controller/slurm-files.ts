import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { delimiter, dirname, join, resolve } from "node:path";
import { promisify } from "node:util";
import { bucketPathOf } from "../../shared/adapters/config-source.ts";
import { connectionFrom, type Environment } from "../../shared/adapters/connection.ts";
import { IS_COMPILED, ownFile } from "../../shared/adapters/own-files.ts";
import { type SwapOutcome, swapSlurmFiles, writeSlurmFiles } from "../../shared/adapters/slurm/conf-files.ts";
import { systemClock } from "../../shared/adapters/system-clock.ts";
import type { Config } from "../../shared/core/config/types.ts";
import { InputError, messageOf } from "../../shared/core/machines/failure.ts";
import { namesProlog, PROLOG_NAME } from "../../shared/core/slurm-conf/fast-start.ts";
import { generateSlurmFiles, type SlurmFiles } from "../../shared/core/slurm-conf/generate.ts";
import { hasHealthCheck, HEALTH_EPILOG_SCRIPT } from "../../shared/core/slurm-conf/health-epilog.ts";
import { USUAL_VALUES } from "../../shared/core/slurm-conf/job-settings.ts";
import { isAtLeast, OLDEST_RELEASE } from "../../shared/core/slurm-conf/release.ts";
import { YAML_FILE, YAML_FROM } from "../../shared/core/slurm-conf/topology-choice.ts";
import { resolveShapes, type ShapeSources } from "../../shared/workflows/state/shapes.ts";
import { parseRestartCommand, restartController } from "../agent/restart-command.ts";
import { controllerLogPath, ownJobSettings } from "../agent/slurm-conf.ts";
import { readTopologySite } from "../agent/slurm-files/topology-site.ts";
import type { HookPrograms } from "./install.ts";
import { prologSite } from "./prolog.ts";
import { controllerDir, USUAL_SLURM_DIR } from "./settings.ts";

export interface ConfOptions {
  out: string;
  slurmVersion?: string;
  reconfigure?: boolean;
  /** As the command line gave it. */
  restartCommand?: string[];
}

/** Printing a version takes milliseconds. */
const VERSION_DEADLINE_MS = 10_000;

const OUTCOME_NOTES: Record<SwapOutcome, string> = {
  unchanged: "slurmctld already runs on these files.",
  reconfigured: "slurmctld has read the files.",
  restarted: "slurmctld was restarted on the files.",
  "restart-needed":
    "Restart slurmctld. Do not reconfigure it: this Slurm exits when it finds that its nodes have changed.",
  "controller-down": "slurmctld is not running. It reads the files when it starts.",
};

/** Generates Slurm's files for this host and writes them. `notes` are for the person who asked. */
export async function provideSlurmFiles(
  config: Config,
  location: string,
  options: ConfOptions,
  env: Environment,
): Promise<{ paths: string[]; notes: string[] }> {
  const dir = resolve(options.out);
  const restartCommand = options.restartCommand && parseRestartCommand(options.restartCommand);
  const { files, notes } = await generateForHost(config, shapeSources(config, location, env), options, env);
  try {
    if (options.reconfigure) {
      const logPath = await controllerLogPath(env.SLURM_CONF || join(dir, "slurm.conf"));
      const restart = restartCommand && (() => restartController(restartCommand, env));
      const controller = { binDir: config.slurm_bin_dir, env, logPath, restart };
      notes.push(OUTCOME_NOTES[await swapSlurmFiles(dir, files, controller)]);
    } else await writeSlurmFiles(dir, files);
  } catch (error) {
    if (!(error instanceof Error && "syscall" in error)) throw error;
    throw new InputError(`Cannot write to ${dir} (${messageOf(error)}). Give --out a folder that you can write to.`);
  }
  return { paths: Object.entries(files).flatMap(([name, text]) => (text === undefined ? [] : join(dir, name))), notes };
}

export async function generateForHost(
  config: Config,
  sources: ShapeSources,
  options: Partial<Pick<ConfOptions, "slurmVersion" | "out">>,
  env: Environment,
): Promise<{ files: SlurmFiles; notes: string[] }> {
  const notes: string[] = [];
  const slurmVersion = options.slurmVersion ?? (await installedVersion(config, env));
  if (slurmVersion === undefined) {
    notes.push(`Found no slurmctld here, so the files are for Slurm ${OLDEST_RELEASE}. Choose with --slurm-version.`);
  } else if (!/^\d\d\.\d\d(\.\d+)?$/.test(slurmVersion)) {
    throw new InputError(`${JSON.stringify(slurmVersion)} is not a Slurm version. Write it as in 24.11 or 24.11.5.`);
  }
  const hooks = hookPrograms(config, env);
  if (!existsSync(hooks.resumeProgram)) {
    notes.push(`${hooks.resumeProgram} does not exist. \`slurmburst controller install\` writes it.`);
  }
  const release = slurmVersion ?? OLDEST_RELEASE;
  const confPath = env.SLURM_CONF || join(options.out ?? USUAL_SLURM_DIR, "slurm.conf");
  const site = await prologSite(config, hooks, confPath);
  if (site && !namesProlog(release, site)) {
    notes.push(
      `slurm.conf has its own PrologSlurmctld. For fast_start, end that with \`exec ${join(dirname(hooks.resumeProgram), PROLOG_NAME)} wait\`.`,
    );
  } else if (site && !site.isInstalled) {
    notes.push(`fast_start needs ${PROLOG_NAME} to be installed. Run \`slurmburst controller install\` first.`);
  }
  const shapes = await resolveShapes(config, sources);
  const ownSettings = await ownJobSettings(confPath);
  for (const [setting, key] of [
    ["TaskProlog", "task_prolog_scripts"],
    ["TaskEpilog", "task_epilog_scripts"],
  ] as const) {
    if (!config[key] || !ownSettings.includes(setting)) continue;
    notes.push(`slurm.conf has its own ${setting}. For ${key}, have that run ${USUAL_VALUES[setting]}.`);
  }
  if (hasHealthCheck(config) && ownSettings.includes("Epilog")) {
    notes.push(
      `slurm.conf has its own Epilog. For health_check, have that run ${HEALTH_EPILOG_SCRIPT} where it exists.`,
    );
  }
  const topologySite = await readTopologySite(confPath, options.out);
  if (topologySite.yamlBy === "site" && isAtLeast(release, YAML_FROM)) {
    notes.push(
      `The site's own ${YAML_FILE} overrides slurmburst's topology. List every cloud node in it, or remove it.`,
    );
  }
  const files = generateSlurmFiles({
    config,
    shapes,
    slurmVersion: release,
    hooks,
    prologSite: site,
    ownSettings,
    topologySite,
  });
  return { files, notes };
}

/**
 * Runs `slurmctld -V`, because the client commands first want a slurm.conf that parses, and its includes may not exist
 * yet.
 */
export async function installedVersion(config: Config, env: Environment): Promise<string | undefined> {
  const binDirs = [config.slurm_bin_dir ?? [], (env.PATH ?? "").split(delimiter), "/usr/bin"].flat().filter(Boolean);
  const program = binDirs
    .flatMap((dir) => [join(dir, "slurmctld"), join(dir, "../sbin/slurmctld")])
    .find((path) => existsSync(path));
  if (program === undefined) return undefined;
  // Without SLURM_CONF, Slurm's programs ask DNS for a controller.
  const options = { env: { ...env, SLURM_CONF: "/dev/null" }, timeout: VERSION_DEADLINE_MS };
  const { stdout } = await promisify(execFile)(program, ["-V"], options);
  return /\d+\.\d+\.\d+/.exec(stdout)?.[0];
}

/**
 * The hooks' paths: those in `install_dir`; else those that the agent has installed; else a checkout's, which need no
 * installing.
 */
export function hookPrograms(config: Config, env: Environment): HookPrograms {
  const inFolder = (dir: string): HookPrograms => ({
    resumeProgram: resolve(dir, "slurmburst-resume"),
    suspendProgram: resolve(dir, "slurmburst-suspend"),
  });
  if (config.install_dir !== undefined) return inFolder(config.install_dir);
  const installed = env.SLURMBURST_CONTROLLER || env.SLURM_CONF ? inFolder(controllerDir(env)) : undefined;
  if (IS_COMPILED) return installed ?? inFolder(USUAL_SLURM_DIR);
  return installed && existsSync(installed.resumeProgram) ? installed : inFolder(ownFile("scripts"));
}

/** Each adapter is imported only when its source is asked, since Google's libraries are slow to load. */
export function shapeSources(config: Config, location: string, env: Environment): ShapeSources {
  const connection = connectionFrom(env, config);
  const sources: ShapeSources = {
    async capacity() {
      const { connectCompute } = await import("../../shared/adapters/compute/transport/google-api.ts");
      const { computeCapacity } = await import("../../shared/adapters/compute/capacity.ts");
      const { api, project } = await connectCompute(connection);
      return computeCapacity(api, { project, cluster: config.slurm_cluster_name }, systemClock);
    },
  };
  if (config.bucket_path === undefined && !location.startsWith("gs://")) return sources;
  return {
    ...sources,
    async published() {
      const { connectBlobs } = await import("../../shared/adapters/storage/blobs.ts");
      const { readPublishedShapes } = await import("../../shared/workflows/state/published-shapes.ts");
      return readPublishedShapes(await connectBlobs(connection, bucketPathOf(location, config)), config);
    },
  };
}
