import { mkdir, readFile, rm } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { InputError, messageOf } from "../../core/failure.ts";
import { expandHostlist } from "../../core/hostlist.ts";
import type { SlurmFiles } from "../../core/slurm-conf/generate.ts";
import { refuseForeignScript } from "../../core/slurm-conf/job-submit.ts";
import { isAtLeast } from "../../core/slurm-conf/release.ts";
import { replaceFile, unlessMissing } from "../spool/durable-files.ts";
import { type RunSlurm, SlurmCommandError, type SlurmLocation, slurmRunner } from "./run.ts";
import { slurmCommands } from "./slurm.ts";

export type SwapOutcome =
  | "unchanged"
  | "reconfigured"
  /** The files are in place, and a reconfigure would stop this slurmctld or would not read them. */
  | "restart-needed"
  /** The files are in place for its next start. */
  | "controller-down";

/** Undefined: no such file. */
export type Texts = Record<string, string | undefined>;

export interface SwapOptions {
  /** What slurmctld last ran, if it may not have read the files on disk. A refusal goes back to these. */
  previous?: Texts;
  /** False where slurm.conf does not include the files. */
  canReconfigure?: boolean;
}

/** Every user's Slurm commands read these files. */
const FILE_MODE = 0o644;
/** Before this release, slurmctld exits on a reconfigure that adds, removes or renames a node. */
const LIVE_NODE_CHANGES_FROM = "23.11";
/** slurmctld took 15 s to start with 50,000 nodes. Files that it refuses keep it down for this long. */
const START_LIMIT_MS = 60_000;
const START_POLL_MS = 500;

export async function readSlurmFiles(dir: string, names: string[]): Promise<Texts> {
  const texts: Texts = {};
  for (const name of names) texts[name] = await unlessMissing(readFile(join(dir, name), "utf8"));
  return texts;
}

/** Replaces the files that differ, each atomically, and returns what they held. After a failure all are as before. */
export async function writeSlurmFiles(dir: string, files: Texts): Promise<Texts> {
  await mkdir(dir, { recursive: true });
  const replaced: Texts = {};
  try {
    for (const [name, text] of Object.entries(files)) {
      const old = await unlessMissing(readFile(join(dir, name), "utf8"));
      if (old === text) continue;
      refuseForeignScript(name, old);
      await put(join(dir, name), text);
      replaced[name] = old;
    }
  } catch (error) {
    for (const [name, old] of Object.entries(replaced)) await put(join(dir, name), old);
    throw error;
  }
  return replaced;
}

function put(path: string, text: string | undefined): Promise<void> {
  return text === undefined ? rm(path, { force: true }) : replaceFile(path, text, { mode: FILE_MODE });
}

/** Writes the files and has slurmctld read them. If Slurm refuses them, puts the old ones back and throws. */
export async function swapSlurmFiles(
  dir: string,
  files: SlurmFiles,
  location: SlurmLocation,
  { previous, canReconfigure = true }: SwapOptions = {},
): Promise<SwapOutcome> {
  const run = slurmRunner(location);
  const slurm = slurmCommands(location);
  const wasInStep = await runsFilesOnDisk(location);
  const replaced = await writeSlurmFiles(dir, files);
  const old = { ...replaced, ...previous };
  if (wasInStep && Object.keys(old).length === 0) return "unchanged";

  try {
    // A client parses slurm.conf itself, so this finds a syntax error before slurmctld is at risk.
    if (!(await isControllerUp(run))) return "controller-down";
    const needsStart =
      "cloud.conf" in replaced && linesReadAtStart(replaced["cloud.conf"]) !== linesReadAtStart(files["cloud.conf"]);
    // Out of step, the nodes may have changed in an earlier swap that still awaits its restart.
    const mayStopController = (needsStart || !wasInStep) && !isAtLeast(await slurm.version(), LIVE_NODE_CHANGES_FROM);
    if (mayStopController || !canReconfigure) return "restart-needed";
  } catch (error) {
    await writeSlurmFiles(dir, old);
    throw error instanceof SlurmCommandError ? refusal(error, "") : error;
  }

  try {
    await slurm.reconfigure();
    return "reconfigured";
  } catch (error) {
    await writeSlurmFiles(dir, old);
    // A refused reconfigure can still have applied some of the new files.
    const aftermath = await slurm.reconfigure().then(
      () => "",
      () => " slurmctld did not read them again and may have exited: see its log, and start it.",
    );
    throw refusal(error, aftermath);
  }
}

/** Restarts slurmctld on the files in place. If it does not come up, restarts it on the previous ones and throws. */
export async function restartOnFiles(
  dir: string,
  previous: Texts,
  location: SlurmLocation,
  restart: () => Promise<void>,
): Promise<void> {
  const restartAndWait = async (): Promise<void> => {
    await restart();
    const deadlineMs = performance.now() + START_LIMIT_MS;
    while (!(await runsFilesOnDisk(location))) {
      if (performance.now() > deadlineMs) {
        throw new Error(`slurmctld did not run them within ${START_LIMIT_MS / 1000} s of the restart command.`);
      }
      await sleep(START_POLL_MS);
    }
  };
  try {
    await restartAndWait();
  } catch (error) {
    await writeSlurmFiles(dir, previous);
    const aftermath = await restartAndWait().then(
      () => "",
      () => " The restart on those failed too: check the restart command, and that slurmctld runs.",
    );
    throw refusal(error, aftermath);
  }
}

function refusal(cause: unknown, aftermath: string): InputError {
  return new InputError(
    `Slurm refused the new files, so the old ones are back.${aftermath} Check node_conf, partition_conf and cloud_parameters. ${messageOf(cause)}`,
    { cause },
  );
}

/** Before 23.11, whether there is a PrologSlurmctld is also settled when slurmctld starts. */
function linesReadAtStart(text = ""): string {
  return (text.match(/^(NodeName|PrologSlurmctld)=.*$/gm) ?? []).join("\n");
}

/** The nodes that a cloud.conf defines. */
export function nodesIn(text = ""): Set<string> {
  return new Set(
    [...text.matchAll(/^NodeName=(?!DEFAULT\s)(\S+)/gm)].flatMap(([, nodes = ""]) => expandHostlist(nodes)),
  );
}

/** False also when it cannot be told, as when slurm.conf includes a file that is yet to be written. */
export async function runsFilesOnDisk(location: SlurmLocation): Promise<boolean> {
  const settings = await slurmRunner(location)("scontrol", ["show", "config"]).catch(() => "");
  return /^HASH_VAL\s*= Match$/m.test(settings);
}

async function isControllerUp(run: RunSlurm): Promise<boolean> {
  const answer = await run("scontrol", ["ping"]).catch((error: unknown) => {
    if (error instanceof SlurmCommandError && error.stdout.includes("is DOWN")) return error.stdout;
    throw error;
  });
  return answer.includes("is UP");
}
