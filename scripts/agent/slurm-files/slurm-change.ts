import { dirname, join } from "node:path";
import {
  LIVE_NODE_CHANGES_FROM,
  nodesIn,
  readSlurmFiles,
  runsFilesOnDisk,
} from "../../../shared/adapters/slurm/conf-files.ts";
import { slurmCommands } from "../../../shared/adapters/slurm/slurm.ts";
import type { PresentConf } from "../../../shared/core/change/kept-lines.ts";
import { isAtLeast } from "../../../shared/core/slurm-conf/release.ts";
import { expandHostlist } from "../../../shared/core/slurm/hostlist.ts";
import type { SlurmFiles } from "../../../shared/core/slurm-conf/generate.ts";
import type { ChangeOutcome } from "../../../shared/workflows/agent/change/stager.ts";
import { riskOfBlocks, riskOfReordering, riskToJobs } from "./jobs-at-risk.ts";
import { isIncluded, ownJobSettings } from "../slurm-conf.ts";
import { filesBeforeChange, type SlurmSite, swapWithUndo } from "./undo.ts";

export async function presentConf(site: SlurmSite): Promise<PresentConf> {
  const dir = dirname(site.confPath);
  const canChangeNodes =
    site.restart !== undefined ||
    ((await isIncluded(site.confPath, join(dir, "cloud.conf"))) &&
      isAtLeast(await slurmCommands(site).version(), LIVE_NODE_CHANGES_FROM));
  const { "cloud.conf": text = "" } = await readSlurmFiles(dir, ["cloud.conf"]);
  return { text, ownSettings: await ownJobSettings(site.confPath), canChangeNodes };
}

/**
 * One try at having slurmctld run these files, which are of the configuration with that `version`. An `InputError`
 * says that Slurm refused them, and the old ones are back.
 */
export async function changeSlurmFiles(files: SlurmFiles, site: SlurmSite, version?: string): Promise<ChangeOutcome> {
  const dir = dirname(site.confPath);
  const onDisk = await readSlurmFiles(dir, Object.keys(files));
  const unfinished = await filesBeforeChange(site);
  const isWritten = Object.entries(files).every(([name, text]) => onDisk[name] === text);
  if (isWritten && !unfinished && (await hasNodesOf(files, site))) return { kind: "unchanged" };

  const previous = { ...onDisk, ...unfinished };
  const risk =
    (await riskToJobs(previous["cloud.conf"] ?? "", files["cloud.conf"], site)) ??
    (await riskOfBlocks(previous, files, site)) ??
    (await riskOfReordering(previous, files, site));
  if (risk !== undefined) return { kind: "waiting", reason: risk, needsPerson: true };
  // If slurm.conf does not include cloud.conf, the site may merge the files when it starts slurmctld, so only a restart
  // loads them.
  const canReconfigure = await isIncluded(site.confPath, join(dir, "cloud.conf"));
  const outcome = await swapWithUndo(files, site, { previous, canReconfigure, version });
  if (outcome === "controller-down") {
    return { kind: "waiting", reason: "slurmctld is down. It reads the files when it starts.", needsPerson: false };
  }
  if (outcome !== "restart-needed") return { kind: outcome };
  const reason = canReconfigure
    ? "Restart slurmctld (a reconfigure would stop it), or give the agent --restart-command."
    : `Add "include cloud.conf" to ${site.confPath}, and restart slurmctld.`;
  return { kind: "waiting", reason, needsPerson: true };
}

/**
 * Whether slurmctld knows every node of these files. It need not run all that is on disk: an administrator's own edit
 * of slurm.conf is not ours to load.
 */
async function hasNodesOf(files: SlurmFiles, site: SlurmSite): Promise<boolean> {
  if (await runsFilesOnDisk(site)) return true;
  const known = new Set((await slurmCommands(site).readNodes()).flatMap(({ nodes }) => expandHostlist(nodes)));
  return nodesIn(files["cloud.conf"]).isSubsetOf(known);
}
