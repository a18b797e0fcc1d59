/**
 * The undo file exists from before the first file is replaced until slurmctld runs the new files, or the old ones
 * again.
 */
import { readFile, rm } from "node:fs/promises";
import { dirname, join } from "node:path";
import { z } from "zod";
import {
  rollBack,
  runsFilesOnDisk,
  FilesRefusal,
  type SwapOptions,
  type SwapOutcome,
  swapSlurmFiles,
  type Texts,
  writeSlurmFiles,
} from "../../../shared/adapters/slurm/conf-files.ts";
import {
  awaitFate,
  beginStep,
  type Controller,
  endingAfter,
  lookAt,
  stepSchema,
} from "../../../shared/adapters/slurm/controller-load.ts";
import { replaceFile, unlessMissing } from "../../../shared/adapters/spool/durable-files.ts";
import { InputError } from "../../../shared/core/machines/failure.ts";
import { decodeOr, defineFormat } from "../../../shared/core/formats/all-formats.ts";
import { controllerLogPath } from "../slurm-conf.ts";

const UNDO_NAME = "slurmburst-undo.json";
const UNDO_MODE = 0o644;
const undoSchema = z.object({
  files: z.array(z.object({ name: z.string(), text: z.string().optional() })),
  /** The version of the configuration whose files replace `files`. A change of the topology has none. */
  version: z.string().optional(),
  step: stepSchema.optional(),
  /** Why Slurm refused the change. It is set once the rollback has begun. */
  refusal: z.string().optional(),
});
const UNDO = defineFormat("undo file", 1, undoSchema);
type Undo = z.infer<typeof undoSchema>;

export interface SlurmSite extends Pick<Controller, "binDir" | "env" | "rank" | "guard" | "restart"> {
  /** The path of slurm.conf. The generated files lie beside it. */
  confPath: string;
}

export interface Rescue {
  /** The version of the configuration that Slurm refused. */
  version: string | undefined;
  message: string;
}

/** What slurmctld last ran, if a change is unfinished. */
export async function filesBeforeChange(site: SlurmSite): Promise<Texts | undefined> {
  const undo = await readUndo(site);
  return undo && textsOf(undo);
}

/** Swaps the files so that, wherever the agent dies, `rescueController` can take over. */
export async function swapWithUndo(
  files: Texts,
  site: SlurmSite,
  options: SwapOptions & { previous: Texts; version?: string },
): Promise<SwapOutcome> {
  const old = Object.entries(options.previous).map(([name, text]) => ({ name, text }));
  const earlier = await readUndo(site);
  const startsIfDown = earlier?.refusal !== undefined;
  const controller = await recording(site, { files: old, version: options.version });
  try {
    const outcome = await swapSlurmFiles(dirname(site.confPath), files, controller, { ...options, startsIfDown });
    if (outcome !== "controller-down" && outcome !== "restart-needed") await rm(undoPath(site), { force: true });
    return outcome;
  } catch (error) {
    // If slurmctld is still down from an earlier change, that change's undo file is put back, so that its rollback goes
    // on.
    if (earlier && startsIfDown && !(await lookAt(site))) await writeUndo(site, earlier);
    else if (error instanceof InputError) await endRollback(site, error);
    throw error;
  }
}

/**
 * Finishes a rollback, or begins one if slurmctld has died of an unfinished change. It never starts a slurmctld that a
 * person stopped.
 */
export async function rescueController(site: SlurmSite): Promise<Rescue | undefined> {
  const undo = await readUndo(site);
  if (!undo?.step) return undefined;
  const { step, version } = undo;
  // If the files were only written and await slurmctld's next start, its being down is no fault, unless it died of a
  // fatal error.
  if (step.action === "write" && undo.refusal === undefined && (await endingAfter(step, site)) !== "fatal") {
    return undefined;
  }
  const [dir, controller] = [dirname(site.confPath), await recording(site, undo)];
  let refusal: FilesRefusal;
  if (undo.refusal === undefined) {
    const fate = await awaitFate(step, site);
    if (fate.kind !== "failed") {
      await beginStep("write", controller);
      return undefined;
    }
    refusal = await rollBack(dir, textsOf(undo), controller, step.action, fate.why);
  } else if ((await endingAfter(step, site)) === "stopped") {
    await writeSlurmFiles(dir, textsOf(undo));
    refusal = new FilesRefusal(undo.refusal, "Somebody has stopped slurmctld. ");
  } else {
    // A slurmctld that is up by now needs no restart, unless it started on the refused files.
    const failed = (await runsOldFiles(undo, site)) ? "reconfigure" : step.action;
    refusal = await rollBack(dir, textsOf(undo), controller, failed, undo.refusal);
  }
  await endRollback(site, refusal);
  return { version, message: refusal.message };
}

async function runsOldFiles(undo: Undo, site: SlurmSite): Promise<boolean> {
  const replaced = await writeSlurmFiles(dirname(site.confPath), textsOf(undo));
  return Object.keys(replaced).length === 0 && runsFilesOnDisk(site);
}

/**
 * Deletes the undo file, unless slurmctld is still down and can be restarted: then the rollback must be taken up again.
 */
async function endRollback(site: SlurmSite, error: InputError): Promise<void> {
  if (!(error instanceof FilesRefusal && error.isDown && site.restart)) await rm(undoPath(site), { force: true });
}

async function recording(site: SlurmSite, { files, version }: Undo): Promise<Controller> {
  return {
    ...site,
    logPath: await controllerLogPath(site.confPath),
    record: (step, refusal) => writeUndo(site, { files, version, step, refusal }),
  };
}

function writeUndo(site: SlurmSite, undo: Undo): Promise<void> {
  return replaceFile(undoPath(site), UNDO.encode(undo), { mode: UNDO_MODE });
}

async function readUndo(site: SlurmSite): Promise<Undo | undefined> {
  const stored = await unlessMissing(readFile(undoPath(site), "utf8"));
  return stored === undefined ? undefined : decodeOr(UNDO, stored, () => undefined);
}

function textsOf({ files }: Undo): Texts {
  return Object.fromEntries(files.map(({ name, text }) => [name, text]));
}

function undoPath({ confPath }: SlurmSite): string {
  return join(dirname(confPath), UNDO_NAME);
}
