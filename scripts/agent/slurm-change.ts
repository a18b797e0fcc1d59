import { readFile, rm } from "node:fs/promises";
import { dirname, join } from "node:path";
import { z } from "zod";
import {
  nodesIn,
  readSlurmFiles,
  restartOnFiles,
  runsFilesOnDisk,
  swapSlurmFiles,
  type Texts,
} from "../../shared/adapters/slurm/conf-files.ts";
import type { SlurmLocation } from "../../shared/adapters/slurm/run.ts";
import { slurmCommands } from "../../shared/adapters/slurm/slurm.ts";
import { replaceFile, unlessMissing } from "../../shared/adapters/spool/durable-files.ts";
import { InputError } from "../../shared/core/failure.ts";
import { decodeOr, defineFormat } from "../../shared/core/formats.ts";
import { expandHostlist } from "../../shared/core/hostlist.ts";
import type { SlurmFiles } from "../../shared/core/slurm-conf/generate.ts";
import { riskToJobs } from "./jobs-at-risk.ts";
import { isIncluded } from "./slurm-conf.ts";

/** It exists from before the first file is replaced until slurmctld runs them all, so a crash cannot hide a change. */
const UNDO_NAME = "slurmburst-undo.json";
const UNDO_MODE = 0o644;
const UNDO = defineFormat(
  "undo file",
  1,
  z.object({ files: z.array(z.object({ name: z.string(), text: z.string().optional() })) }),
);

export interface SlurmSite extends SlurmLocation {
  /** Of slurm.conf. The generated files lie beside it. */
  confPath: string;
  restart?: () => Promise<void>;
}

export type ChangeOutcome =
  | { kind: "unchanged" | "reconfigured" | "restarted" }
  /** Slurm does not run the files yet. `needsPerson`: and will not without help. */
  | { kind: "waiting"; reason: string; needsPerson: boolean };

/** One try at having slurmctld run these files. An `InputError` says that Slurm refused them, and the old ones are back. */
export async function changeSlurmFiles(files: SlurmFiles, site: SlurmSite): Promise<ChangeOutcome> {
  const dir = dirname(site.confPath);
  const undoPath = join(dir, UNDO_NAME);
  const onDisk = await readSlurmFiles(dir, Object.keys(files));
  const unfinished = await readUndo(undoPath);
  const isWritten = Object.entries(files).every(([name, text]) => onDisk[name] === text);
  if (isWritten && !unfinished && (await hasNodesOf(files, site))) return { kind: "unchanged" };

  const previous = unfinished ?? onDisk;
  const risk = await riskToJobs(previous["cloud.conf"] ?? "", files["cloud.conf"], site);
  if (risk !== undefined) return { kind: "waiting", reason: risk, needsPerson: true };
  if (!unfinished) {
    const text = UNDO.encode({ files: Object.entries(previous).map(([name, text]) => ({ name, text })) });
    await replaceFile(undoPath, text, { mode: UNDO_MODE });
  }
  try {
    const outcome = await swapAndRestart(files, previous, site);
    if (outcome.kind !== "waiting") await rm(undoPath, { force: true });
    return outcome;
  } catch (error) {
    if (error instanceof InputError) await rm(undoPath, { force: true });
    throw error;
  }
}

async function swapAndRestart(files: SlurmFiles, previous: Texts, site: SlurmSite): Promise<ChangeOutcome> {
  const dir = dirname(site.confPath);
  // A site that builds slurm.conf from the files does so when it starts slurmctld.
  const canReconfigure = await isIncluded(site.confPath, join(dir, "cloud.conf"));
  const outcome = await swapSlurmFiles(dir, files, site, { previous, canReconfigure });
  if (outcome === "controller-down") {
    return { kind: "waiting", reason: "slurmctld is down. It reads the files when it starts.", needsPerson: false };
  }
  if (outcome !== "restart-needed") return { kind: outcome };
  if (site.restart) {
    await restartOnFiles(dir, previous, site, site.restart);
    return { kind: "restarted" };
  }
  const reason = canReconfigure
    ? "Restart slurmctld (a reconfigure would stop it), or give the agent --restart-command."
    : `Add "include cloud.conf" to ${site.confPath}, and restart slurmctld.`;
  return { kind: "waiting", reason, needsPerson: true };
}

async function readUndo(path: string): Promise<Texts | undefined> {
  const stored = await unlessMissing(readFile(path, "utf8"));
  const undo = stored === undefined ? undefined : decodeOr(UNDO, stored, () => undefined);
  return undo && Object.fromEntries(undo.files.map(({ name, text }) => [name, text]));
}

/** An administrator's own edit of slurm.conf also puts slurmctld out of step, and loading that is not up to us. */
async function hasNodesOf(files: SlurmFiles, site: SlurmSite): Promise<boolean> {
  if (await runsFilesOnDisk(site)) return true;
  const known = new Set((await slurmCommands(site).readNodes()).flatMap(({ nodes }) => expandHostlist(nodes)));
  return nodesIn(files["cloud.conf"]).isSubsetOf(known);
}
