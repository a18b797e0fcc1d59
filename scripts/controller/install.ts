import { mkdir, readFile, stat } from "node:fs/promises";
import { join, resolve } from "node:path";
import { connectionFrom, type Environment } from "../../shared/adapters/connection.ts";
import { ownFile } from "../../shared/adapters/own-files.ts";
import {
  ensureFolder,
  type FileAccess,
  isRoot,
  type Owner,
  ownerOf,
  replaceFile,
  unlessMissing,
} from "../../shared/adapters/spool/durable-files.ts";
import type { Stages } from "../../shared/core/change/formats.ts";
import { hookNodesets } from "../../shared/core/change/in-force.ts";
import type { Config } from "../../shared/core/config/types.ts";
import { shellWord } from "../../shared/core/shell-word.ts";
import { PROLOG_NAME } from "../../shared/core/slurm-conf/fast-start.ts";
import { prologText } from "./prolog.ts";
import { type ControllerSettings, SETTINGS_FORMAT, SETTINGS_NAME } from "./settings.ts";
import { readStages } from "./stages.ts";

export interface Installation {
  /** The folder of slurm.conf. */
  dir: string;
  spoolDir: string;
  config: Config;
  env: Environment;
  /** SlurmUser. The default is this process's user or, for root, the owner of the spool or its nearest folder. */
  owner?: Owner;
  /** What Slurm has, on a backup controller, which keeps no file of that. */
  stages?: Stages;
}

export interface HookPrograms {
  resumeProgram: string;
  suspendProgram: string;
}

/** The settings may hold a token. */
const SETTINGS_MODE = 0o640;
const PROGRAM_MODE = 0o755;
/** Libraries read these from the environment only, and Slurm gives its hooks none. Neither is a secret. */
const HOOK_VARIABLES = ["GCE_METADATA_HOST", "NODE_EXTRA_CA_CERTS"];
export const HOOK_MAIN = ownFile("scripts/hooks/main.ts");

/** Writes the hook programs and their settings. Files that are already right are not touched. */
export async function installController(installation: Installation): Promise<HookPrograms> {
  const dir = resolve(installation.dir);
  const settings = await settingsFor(installation);
  const { owner, spoolDir } = settings;
  // Not Node's default, which lies in /tmp, where any user could plant code for SlurmUser to run.
  const cacheDir = join(spoolDir, "compile-cache");

  await mkdir(dir, { recursive: true });
  await ensureFolder(spoolDir, owner);
  await ensureFolder(cacheDir, owner);
  await updateFile(join(dir, SETTINGS_NAME), `${JSON.stringify(settings, null, 2)}\n`, { mode: SETTINGS_MODE, owner });
  if (installation.config.fast_start) {
    const confPath = resolve(installation.env.SLURM_CONF || join(dir, "slurm.conf"));
    await updateFile(join(dir, PROLOG_NAME), prologText(confPath, spoolDir), { mode: PROGRAM_MODE });
  }

  const install = async (kind: "resume" | "suspend"): Promise<string> => {
    const path = join(dir, `slurmburst-${kind}`);
    const lines = [
      "#!/bin/sh",
      "# Written by slurmburst. Slurm gives its hooks no PATH, so every path is absolute.",
      `export SLURMBURST_CONTROLLER=${shellWord(dir)} NODE_COMPILE_CACHE=${shellWord(cacheDir)}`,
      ...HOOK_VARIABLES.flatMap((name) => {
        const value = installation.env[name];
        return value ? `export ${name}=${shellWord(value)}` : [];
      }),
      `exec ${shellWord(process.execPath)} ${shellWord(HOOK_MAIN)} ${kind} "$@"`,
    ];
    await updateFile(path, `${lines.join("\n")}\n`, { mode: PROGRAM_MODE });
    return path;
  };
  return { resumeProgram: await install("resume"), suspendProgram: await install("suspend") };
}

async function settingsFor({ dir, spoolDir, config, env, owner, stages }: Installation): Promise<ControllerSettings> {
  const connection = connectionFrom(env, config);
  // The path is stored, and made absolute, since a hook inherits neither this environment nor this working folder.
  const credentialsPath = connection.credentialsPath ?? env.GOOGLE_APPLICATION_CREDENTIALS;
  const { slurm_cluster_name } = config;
  return {
    format: SETTINGS_FORMAT,
    names: { slurm_cluster_name, nodeset: hookNodesets(config, stages ?? (await readStages(dir, slurm_cluster_name))) },
    spoolDir: resolve(spoolDir),
    logDir: resolve(config.slurm_log_dir),
    owner: owner ?? (await defaultOwner(resolve(spoolDir))),
    isDebugOn: config.enable_debug_logging,
    connection: { ...connection, credentialsPath: credentialsPath ? resolve(credentialsPath) : undefined },
  };
}

async function defaultOwner(spoolDir: string): Promise<Owner> {
  return isRoot() ? ownerOf(spoolDir) : { uid: process.getuid?.() ?? 0, gid: process.getgid?.() ?? 0 };
}

/** A file that is already right is not touched. */
export async function updateFile(path: string, text: string, access: FileAccess): Promise<void> {
  const found = await unlessMissing(stat(path));
  const isRight = found && (found.mode & 0o777) === access.mode && (await readFile(path, "utf8")) === text;
  if (!isRight) await replaceFile(path, text, access);
}
