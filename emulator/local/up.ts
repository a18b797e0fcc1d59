import { type ChildProcess, fork } from "node:child_process";
import { closeSync, existsSync, mkdirSync, openSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join, resolve as absolute } from "node:path";
import { openConfigSource } from "../../shared/adapters/config-source.ts";
import { ownFile } from "../../shared/adapters/own-files.ts";
import { faultText } from "../../shared/core/config/faults.ts";
import { type ConfigFile, parseConfig } from "../../shared/core/config/reading/parse.ts";
import { InputError, messageOf } from "../../shared/core/machines/failure.ts";
import { refuseOneNodePerHost } from "../slurm/many-nodes.ts";
import { provideSlurmPrograms } from "../slurm/programs.ts";
import { baseEnvironment } from "./children.ts";
import { down } from "./down.ts";
import { type Layout, layoutOf } from "./layout.ts";
import { liveProcesses, recordProcess } from "./pid-ledger.ts";
import type { Outcome, Plan, Step } from "./plan.ts";
import { LOOPBACK_ONLY } from "./shell-env.ts";

const BUILT_IN_CLUSTER = ownFile("emulator/local/built-in-cluster.yaml");
/** Every step has its own, shorter limit. This one ends a supervisor that hangs between them. */
const START_LIMIT_MS = 300_000;

export type UpOptions = Omit<Plan, "files" | "programs"> & { config?: string };

async function readCheckedConfig(location: string): Promise<ConfigFile[]> {
  if (location.startsWith("gs://")) {
    throw new InputError(`A local cluster does not contact Google. Copy ${location} to a folder and name that.`);
  }
  const files = await (await openConfigSource(location, {})).read();
  for (const fault of parseConfig(files).config.faults ?? []) console.error(faultText(fault));
  return files;
}

/** The absolute path of a configuration that can be edited. A pipe or a descriptor can be read only once. */
function editablePath(location: string | undefined): string | undefined {
  if (location === undefined || /^\/(dev\/(fd\/|stdin)|proc\/)/.test(absolute(location))) return undefined;
  const found = statSync(location);
  return found.isFile() || found.isDirectory() ? absolute(location) : undefined;
}

function pathsOfOneRun(layout: Layout): string[] {
  return [layout.envFile, layout.bin, layout.log, layout.run, layout.slurm];
}

function adoptFolder(layout: Layout): void {
  if (existsSync(layout.markerFile)) return;
  const taken = [...pathsOfOneRun(layout), layout.pidsFile].find((path) => existsSync(path));
  if (taken !== undefined) {
    throw new InputError(`${taken} exists and is not a local cluster's. Give --dir a new or empty folder.`);
  }
  try {
    mkdirSync(layout.dir, { recursive: true });
    writeFileSync(layout.markerFile, "");
  } catch (error) {
    throw new InputError(`Cannot use ${layout.dir} (${messageOf(error)}). Give --dir a folder that you can write to.`);
  }
}

/**
 * Locks the folder. Appends are ordered, so of two `up`s at the same moment exactly one finds itself first in the pids
 * file.
 */
function claimFolder(layout: Layout): void {
  recordProcess(layout.pidsFile, "up", process.pid);
  if (liveProcesses(layout.pidsFile)[0]?.pid !== process.pid) {
    throw new InputError(
      `A local cluster is already running in ${layout.dir}. Stop it with \`slurmburst local down --dir ${layout.dir}\`, or use another folder.`,
    );
  }
  for (const path of pathsOfOneRun(layout)) rmSync(path, { recursive: true, force: true });
  mkdirSync(layout.log);
  mkdirSync(layout.run);
}

function startSupervisor(layout: Layout): ChildProcess {
  const log = openSync(join(layout.log, "supervisor.log"), "a");
  const supervisor = fork(ownFile("scripts/cli/commands/local/supervisor.ts"), [layout.dir], {
    cwd: layout.dir,
    detached: true,
    env: baseEnvironment(),
    execArgv: LOOPBACK_ONLY,
    stdio: ["ignore", log, log, "ipc"],
  });
  closeSync(log);
  recordProcess(layout.pidsFile, "supervisor", supervisor.pid);
  return supervisor;
}

function outcomeOf(supervisor: ChildProcess, plan: Plan, onStep: (text: string) => void): Promise<Outcome> {
  return new Promise((resolve) => {
    const fail = (message: string): void => resolve({ kind: "failed", message, isBadInput: false });
    setTimeout(fail, START_LIMIT_MS, `It was not ready after ${START_LIMIT_MS / 1000} s.`).unref();
    for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.once(signal, () => fail(`Interrupted by ${signal}.`));
    supervisor.on("message", (message: Outcome | Step) =>
      message.kind === "step" ? onStep(message.text) : resolve(message),
    );
    supervisor.once("close", () => fail("Its supervisor ended; see supervisor.log."));
    supervisor.on("error", (error) => fail(error.message));
    supervisor.send(plan);
  });
}

/** Starts a local cluster and returns when it is ready. After a failure nothing runs, and only the logs stay. */
export async function up({ config, ...options }: UpOptions, onStep = (_text: string): void => {}): Promise<Layout> {
  const files = await readCheckedConfig(config ?? BUILT_IN_CLUSTER);
  const configPath = editablePath(config);
  onStep("Preparing Slurm");
  const programs = provideSlurmPrograms();
  if (options.slurmd) refuseOneNodePerHost(programs);
  const layout = layoutOf(options.dir);
  adoptFolder(layout);
  claimFolder(layout);
  const supervisor = startSupervisor(layout);
  const outcome = await outcomeOf(supervisor, { ...options, dir: layout.dir, files, configPath, programs }, onStep);
  if (supervisor.connected) supervisor.disconnect();
  supervisor.unref();
  if (outcome.kind === "ready") return layout;
  await down(layout.dir);
  const message = `The local cluster did not start. ${outcome.message}\nThe logs are in ${layout.log}.`;
  throw outcome.isBadInput ? new InputError(message) : new Error(message);
}
