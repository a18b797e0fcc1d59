import { execFile } from "node:child_process";
import { statSync } from "node:fs";
import { readFile } from "node:fs/promises";
import type { Environment } from "../../../shared/adapters/connection.ts";
import { slurmRunner } from "../../../shared/adapters/slurm/run.ts";
import { hasPilots } from "../../../shared/core/config/sides.ts";
import type { Config } from "../../../shared/core/config/types.ts";
import { judgeUnnamedBackup } from "../../../shared/core/doctor/agents.ts";
import {
  HOOK_NAMES,
  judgeAuth,
  judgeHooks,
  judgeSlurm,
  judgeTimer,
  judgeUserNames,
  type SlurmSettings,
} from "../../../shared/core/doctor/controller.ts";
import { judgeFastStart, prologsIn } from "../../../shared/core/doctor/fast-start.ts";
import { type Finding, fail, skip } from "../../../shared/core/doctor/finding.ts";
import { judgeTopology } from "../../../shared/core/doctor/topology.ts";
import { messageOf } from "../../../shared/core/machines/failure.ts";
import { PROLOG_NAME } from "../../../shared/core/slurm-conf/fast-start.ts";
import { slurmConfPathOf } from "../../agent/controller-files.ts";
import { readTopologySite } from "../../agent/slurm-files/topology-site.ts";
import { controllerDir, readSettings, SETTINGS_NAME } from "../../controller/settings.ts";
import type { Check, RunCheck } from "./check.ts";

/** systemctl answers in milliseconds, unless systemd itself hangs. */
const SYSTEMCTL_DEADLINE_MS = 5000;
const EXECUTABLE_BITS = 0o111;
const SLURM_CURE = "Check that slurmctld runs (`scontrol ping`), and that SLURM_CONF and slurm_bin_dir are right.";

/**
 * This host counts as the controller only if SLURM_CONF or SLURMBURST_CONTROLLER is set. Otherwise Slurm's commands
 * would ask DNS for some controller.
 */
export async function checkController(run: RunCheck, config: Config | undefined, env: Environment): Promise<Check[]> {
  if (!env.SLURM_CONF && !env.SLURMBURST_CONTROLLER) {
    const away = skip("This needs the controller.", "Run doctor there, with SLURM_CONF set.");
    return ["slurm", "hooks", "slurm-gcp-timer"].map((name) => ({ name, ...away }));
  }
  const mode = config?.mode ?? "active";
  const reading = readRunningSettings(config?.slurm_bin_dir, { ...env, SLURM_CONF: slurmConfPathOf(env) });
  const checks = await Promise.all([
    run("slurm", SLURM_CURE, async () => {
      const settings = await reading;
      const auth = config ? [judgeAuth(settings, config), ...judgeUnnamedBackup(settings, config)] : [];
      const topology = config ? judgeTopology(settings, config, await readTopologySite(slurmConfPathOf(env))) : [];
      return [
        ...judgeSlurm(settings, config && hasPilots(config), config?.weight_by_cost),
        ...auth,
        ...topology,
        judgeUserNames(settings),
      ];
    }),
    run("hooks", SLURM_CURE, async () => {
      const settings = await reading;
      const runnable = Object.keys(HOOK_NAMES)
        .flatMap((key) => settings.get(key) ?? [])
        .filter(isExecutable);
      return [...judgeHooks(settings, runnable, mode), ...hookSettingsProblems(config, env)];
    }),
    config?.fast_start ? run("fast-start", SLURM_CURE, async () => examineProlog(await reading, mode)) : [],
    run("slurm-gcp-timer", "Check that `systemctl status` answers.", async () => {
      const [active, enabled] = await Promise.all([askSystemd("is-active", env), askSystemd("is-enabled", env)]);
      return judgeTimer({ active, enabled }, mode);
    }),
  ]);
  return checks.flat();
}

async function examineProlog(settings: SlurmSettings, mode: Config["mode"]): Promise<Finding> {
  const runnable = prologsIn(settings).filter(isExecutable);
  const texts = await Promise.all(runnable.map((path) => readFile(path, "utf8").catch(() => "")));
  const callers = runnable.filter((_, index) => texts[index]?.includes(PROLOG_NAME));
  return judgeFastStart(settings, { runnable, callers }, mode);
}

/** What slurmctld runs on, which need not be what is in the files. */
async function readRunningSettings(binDir: string | undefined, env: Environment): Promise<SlurmSettings> {
  const text = await slurmRunner({ binDir, env })("scontrol", ["show", "config"]);
  const settings = new Map(
    [...text.matchAll(/^([\w[\]]+) *= *(.*)$/gm)].map(([, key = "", value = ""]) => [key, value.trim()]),
  );
  if (!settings.has("SLURM_VERSION")) throw new Error("`scontrol show config` printed no SLURM_VERSION.");
  return settings;
}

/** Goes by the file's mode and not by `access`, since SlurmUser must run it, and not the caller. */
function isExecutable(path: string): boolean {
  const stats = statSync(path, { throwIfNoEntry: false });
  return stats?.isFile() === true && (stats.mode & EXECUTABLE_BITS) !== 0;
}

function hookSettingsProblems(config: Config | undefined, env: Environment): Finding[] {
  const dir = controllerDir(env);
  try {
    const served = readSettings(dir)?.names.slurm_cluster_name;
    if (served === undefined) return [fail(`${dir} has no ${SETTINGS_NAME}.`, "Run `slurmburst controller install`.")];
    if (!config || served === config.slurm_cluster_name) return [];
    return [
      fail(
        `The hooks in ${dir} serve cluster ${served}.`,
        "Give doctor that cluster's configuration, or correct SLURM_CONF.",
      ),
    ];
  } catch (error) {
    return [fail(messageOf(error), "The hooks need that file: do as the message says, and run doctor again.")];
  }
}

/** Returns the word that systemctl prints, since its exit code says no more. A host without systemctl prints none. */
function askSystemd(question: string, env: Environment): Promise<string> {
  const options = { env, timeout: SYSTEMCTL_DEADLINE_MS, killSignal: "SIGKILL" } as const;
  return new Promise((resolve) => {
    execFile("systemctl", [question, "slurmcmd.timer"], options, (_, stdout) => resolve(stdout.trim()));
  });
}
