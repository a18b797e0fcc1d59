import { readFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { readSlurmFiles, runsFilesOnDisk, writeSlurmFiles } from "../../shared/adapters/slurm/conf-files.ts";
import { slurmCommands } from "../../shared/adapters/slurm/slurm.ts";
import { unlessMissing } from "../../shared/adapters/spool/durable-files.ts";
import { InputError, messageOf } from "../../shared/core/failure.ts";
import { decodeOr } from "../../shared/core/formats.ts";
import { NO_TOPOLOGY, TOPOLOGY, type Topology } from "../../shared/core/topology.ts";
import type { SlurmSite } from "./slurm-change.ts";
import { isIncluded } from "./slurm-conf.ts";

const FILE_NAME = "cloud_topology.conf";
/** The topology that Slurm runs. A configuration's files are made from it, so a moved VM never causes a restart. */
const KEPT_NAME = "slurmburst-topology.json";

export type TopologyOutcome = { kind: "unchanged" | "reconfigured" } | { kind: "waiting"; reason: string };

export async function keptTopology(confPath: string): Promise<Topology> {
  const text = await unlessMissing(readFile(join(dirname(confPath), KEPT_NAME), "utf8"));
  return (text === undefined ? undefined : decodeOr(TOPOLOGY, text, () => undefined)) ?? NO_TOPOLOGY;
}

/** Has slurmctld read `text`, the file for `topology`. An `InputError` says that it refused, and the old one is back. */
export async function changeTopology(
  topology: Topology,
  text: string,
  site: Omit<SlurmSite, "restart">,
): Promise<TopologyOutcome> {
  const dir = dirname(site.confPath);
  const kept = { [KEPT_NAME]: TOPOLOGY.encode(topology) };
  if ((await readSlurmFiles(dir, [FILE_NAME]))[FILE_NAME] === text) {
    await writeSlurmFiles(dir, kept);
    return { kind: "unchanged" };
  }
  const topologyConf = join(dir, "topology.conf");
  if (!(await isIncluded(topologyConf, join(dir, FILE_NAME)))) {
    return { kind: "waiting", reason: `Add "include ${FILE_NAME}" to ${topologyConf}.` };
  }
  // A reconfigure would also load an administrator's edit, and an old slurmctld exits if that changes its nodes.
  if (!(await runsFilesOnDisk(site))) {
    return { kind: "waiting", reason: "slurmctld is down, or has yet to read an edit of slurm.conf." };
  }
  const slurm = slurmCommands(site);
  const old = await writeSlurmFiles(dir, { [FILE_NAME]: text });
  try {
    await slurm.reconfigure();
  } catch (error) {
    await writeSlurmFiles(dir, old);
    // If this fails too, the cause was not the file, and the change is tried again.
    await slurm.reconfigure();
    throw new InputError(`The old ${FILE_NAME} is back. See slurmctld's log. ${messageOf(error)}`, { cause: error });
  }
  await writeSlurmFiles(dir, kept);
  return { kind: "reconfigured" };
}
