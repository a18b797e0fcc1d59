import { readFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { readSlurmFiles, runsFilesOnDisk, writeSlurmFiles } from "../../../shared/adapters/slurm/conf-files.ts";
import { unlessMissing } from "../../../shared/adapters/spool/durable-files.ts";
import { decodeOr } from "../../../shared/core/formats/all-formats.ts";
import { NO_TOPOLOGY, TOPOLOGY, type Topology } from "../../../shared/core/machines/topology.ts";
import { YAML_FILE } from "../../../shared/core/slurm-conf/topology-choice.ts";
import { isIncluded } from "../slurm-conf.ts";
import { filesBeforeChange, type SlurmSite, swapWithUndo } from "./undo.ts";

const FILE_NAME = "cloud_topology.conf";
/**
 * Holds the topology that Slurm runs. A new configuration's files are made with this one, so a VM that has moved never
 * causes a restart.
 */
export const KEPT_NAME = "slurmburst-topology.json";

export type TopologyOutcome = { kind: "unchanged" | "reconfigured" } | { kind: "waiting"; reason: string };

const NOT_IN_STEP = {
  kind: "waiting",
  reason: "slurmctld is down, or has yet to read an edit of slurm.conf.",
} as const;

const OTHER_KIND = {
  kind: "waiting",
  reason: "Slurm's release or the site's own topology has changed. Restart the agent, which then writes all the files.",
} as const;

export async function keptTopology(confPath: string): Promise<Topology> {
  const text = await unlessMissing(readFile(join(dirname(confPath), KEPT_NAME), "utf8"));
  return (text === undefined ? undefined : decodeOr(TOPOLOGY, text, () => undefined)) ?? NO_TOPOLOGY;
}

/**
 * Has slurmctld read the files for `topology`: `text`, and `yaml` where there is a topology.yaml of ours. An
 * `InputError` says that it refused, and the old ones are back.
 */
export async function changeTopology(
  topology: Topology,
  text: string,
  site: SlurmSite,
  yaml?: string,
): Promise<TopologyOutcome> {
  const dir = dirname(site.confPath);
  const kept = { [KEPT_NAME]: TOPOLOGY.encode(topology) };
  const files = { [FILE_NAME]: text, ...(yaml !== undefined && { [YAML_FILE]: yaml }) };
  const [onDisk, unfinished] = [await readSlurmFiles(dir, Object.keys(files)), await filesBeforeChange(site)];
  if (Object.entries(files).every(([name, each]) => onDisk[name] === each) && !unfinished) {
    await writeSlurmFiles(dir, kept);
    return { kind: "unchanged" };
  }
  // cloud.conf names the plugin and the topologies, and slurmctld exits on files that do not agree with it.
  if (Object.entries(files).some(([name, each]) => kindsIn(onDisk[name]) !== kindsIn(each))) return OTHER_KIND;
  const topologyConf = join(dir, "topology.conf");
  if (yaml === undefined && !(await isIncluded(topologyConf, join(dir, FILE_NAME)))) {
    return { kind: "waiting", reason: `Add "include ${FILE_NAME}" to ${topologyConf}.` };
  }
  // A reconfigure would also load an administrator's edit, and an old slurmctld exits if that changes its nodes.
  if (!(await runsFilesOnDisk(site))) return NOT_IN_STEP;
  const outcome = await swapWithUndo(files, site, { previous: { ...onDisk, ...unfinished } });
  if (outcome === "controller-down" || outcome === "restart-needed") return NOT_IN_STEP;
  await writeSlurmFiles(dir, kept);
  return { kind: "reconfigured" };
}

function kindsIn(text = ""): string {
  return (text.match(/^(BlockName=|BlockSizes=|- topology:).*/gm) ?? []).join("\n");
}
