import { mkdir, readFile, rm } from "node:fs/promises";
import { join } from "node:path";
import { InputError, messageOf } from "../../core/machines/failure.ts";
import { expandHostlist } from "../../core/slurm/hostlist.ts";
import { refuseForeignScript } from "../../core/slurm-conf/job-submit.ts";
import { isAtLeast } from "../../core/slurm-conf/release.ts";
import { replaceFile, unlessMissing } from "../spool/durable-files.ts";
import { beginStep, bringBack, type Controller, isControllerUp, load, lookAt, type Step } from "./controller-load.ts";
import { SlurmCommandError, type SlurmLocation } from "./run.ts";
import { slurmCommands } from "./slurm.ts";

export type SwapOutcome =
  | "unchanged"
  | "reconfigured"
  | "restarted"
  /** The files are in place, and a reconfigure would stop this slurmctld or would not read them. */
  | "restart-needed"
  /** The files are in place for its next start. */
  | "controller-down";

/** The text of each file, by name. Undefined: there is no such file. */
export type Texts = Record<string, string | undefined>;

export interface SwapOptions {
  /** What slurmctld last ran, if it may not have read the files on disk. A refusal goes back to these. */
  previous?: Texts;
  /** False where slurm.conf does not include the files. */
  canReconfigure?: boolean;
  /** Set if slurmctld is down because of an earlier swap, and not by anybody's wish. */
  startsIfDown?: boolean;
}

/** Every user's Slurm commands read these files. */
const FILE_MODE = 0o644;
/** Before this release, slurmctld exits on a reconfigure that adds, removes or renames a node. */
export const LIVE_NODE_CHANGES_FROM = "23.11";

/** Slurm refused some files, and the old ones are back. */
export class FilesRefusal extends InputError {
  /** Whether slurmctld is down because of it. */
  readonly isDown: boolean;

  constructor(why: string, aftermath = "", isDown = false) {
    super(
      `Slurm refused the new files, so the old ones are back. ${aftermath}Check node_conf, partition_conf and cloud_parameters. ${why}`,
    );
    this.isDown = isDown;
  }
}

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
  files: Texts,
  controller: Controller,
  { previous, canReconfigure = true, startsIfDown = false }: SwapOptions = {},
): Promise<SwapOutcome> {
  const wasInStep = await runsFilesOnDisk(controller);
  await beginStep("write", controller);
  const replaced = await writeSlurmFiles(dir, files);
  const old = { ...replaced, ...previous };
  if (wasInStep && Object.keys(old).length === 0) return "unchanged";

  let needsRestart: boolean;
  try {
    // A client parses slurm.conf itself, so this finds a syntax error before slurmctld is at risk.
    const isUp = await isControllerUp(controller);
    if (!isUp && !startsIfDown) return "controller-down";
    const needsStart =
      "cloud.conf" in replaced && linesReadAtStart(replaced["cloud.conf"]) !== linesReadAtStart(files["cloud.conf"]);
    const isSaferByRestart =
      controller.restart !== undefined &&
      "cloud.conf" in replaced &&
      !namesFromElsewhere(files["cloud.conf"]).isSubsetOf(namesFromElsewhere(replaced["cloud.conf"]));
    // If slurmctld was not running the files on disk, an earlier swap may have changed the nodes and still await its
    // restart.
    const mayStopController =
      (needsStart || !wasInStep || isSaferByRestart) &&
      !isAtLeast(await slurmCommands(controller).version(), LIVE_NODE_CHANGES_FROM);
    needsRestart = !isUp || mayStopController || !canReconfigure;
  } catch (error) {
    await writeSlurmFiles(dir, old);
    throw error instanceof SlurmCommandError ? new FilesRefusal(messageOf(error)) : error;
  }
  if (needsRestart && !controller.restart) return "restart-needed";

  const action = needsRestart ? "restart" : "reconfigure";
  const fate = await load(action, controller);
  if (fate.kind === "failed") throw await rollBack(dir, old, controller, action, fate.why);
  if (fate.kind === "up") return needsRestart ? "restarted" : "reconfigured";
  await beginStep("write", controller);
  return "controller-down";
}

/** Puts the old files back after the step that `failed`, and has slurmctld run them. Returns what to tell a person. */
export async function rollBack(
  dir: string,
  old: Texts,
  controller: Controller,
  failed: Step["action"],
  why: string,
): Promise<FilesRefusal> {
  await beginStep(failed, controller, why);
  await writeSlurmFiles(dir, old);
  const fate = await bringBack(failed, controller, why);
  if (fate.kind !== "failed") {
    return new FilesRefusal(why, fate.kind === "up" ? "slurmctld runs on them. " : "Somebody has stopped slurmctld. ");
  }
  const cause = fate.why.replace(/\.?\s*$/, ".");
  if (await lookAt(controller)) return new FilesRefusal(why, `slurmctld is up, but did not read them again: ${cause} `);
  return new FilesRefusal(why, `slurmctld is DOWN, and must be started. ${cause} `, true);
}

/**
 * The lines that a slurmctld before 23.11 takes in only when it starts: the nodes, the topology plugin and
 * PrologSlurmctld.
 */
function linesReadAtStart(text = ""): string {
  return (text.match(/^(NodeName|PrologSlurmctld|TopologyPlugin)=.*$/gm) ?? []).join("\n");
}

/**
 * The nodes and QOS that partitions name and the file does not define. Before 23.11 a reconfigure exits on an unknown
 * one, and forgets the jobs of its last 5 s. A restart saves them first.
 */
function namesFromElsewhere(text = ""): Set<string> {
  const partitions = (text.match(/^PartitionName=.*$/gm) ?? []).join("\n");
  const named = [...partitions.matchAll(/\s(?:Nodes|QOS)="?([^\s"]*)/gi)].flatMap(([, list = ""]) => list.split(","));
  const defined = [...text.matchAll(/^Node(?:Name|Set)=(\S+)/gim)].flatMap(([, list = ""]) => list.split(","));
  return new Set(named.filter(Boolean)).difference(new Set(defined));
}

/** The nodes that a cloud.conf defines, without the FUTURE ones that fill up blocks: Slurm does not list those. */
export function nodesIn(text = ""): Set<string> {
  return new Set(
    [...text.matchAll(/^NodeName=(?!DEFAULT\s|\S+ State=FUTURE$)(\S+)/gm)].flatMap(([, nodes = ""]) =>
      expandHostlist(nodes),
    ),
  );
}

/**
 * Whether slurmctld runs the files that are on disk. False also when that cannot be told, as when slurm.conf includes a
 * file that is yet to be written.
 */
export async function runsFilesOnDisk(location: SlurmLocation): Promise<boolean> {
  return (await lookAt(location))?.hasFilesOnDisk ?? false;
}
