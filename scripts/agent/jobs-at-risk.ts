/** Slurm ends a job, and does not requeue it, when its partition or one of its nodes is taken out of slurm.conf. */
import { nodesIn } from "../../shared/adapters/slurm/conf-files.ts";
import { type SlurmLocation, slurmRunner } from "../../shared/adapters/slurm/run.ts";
import { readTable } from "../../shared/adapters/slurm/table.ts";
import { expandHostlist } from "../../shared/core/hostlist.ts";

/** Enough to begin with. A partition may hold many thousands. */
const MAX_LISTED_JOBS = 20;

/** Why one cloud.conf cannot replace the other yet, if a job would end. Throws if Slurm cannot be asked. */
export async function riskToJobs(before: string, after: string, location: SlurmLocation): Promise<string | undefined> {
  const nodes = nodesIn(before).difference(nodesIn(after));
  const partitions = partitionsIn(before).difference(partitionsIn(after));
  if (nodes.size + partitions.size === 0) return undefined;

  // Without --states, squeue lists the jobs that have not ended, and those that are completing.
  const rows = await readTable(slurmRunner(location), "squeue", [], ["JobID", "State", "NodeList", "Partition"]);
  const jobs = rows
    .filter(([, state]) => state !== "COMPLETING")
    .map(([id = "", , hostlist = "", names = ""]) => ({ id: Number(id), hostlist, names: names.split(",") }));
  const onNodes = jobs.filter(({ hostlist }) => expandHostlist(hostlist).some((name) => nodes.has(name)));
  if (onNodes.length > 0) {
    return `It removes nodes on which jobs run (${idsOf(onNodes)}). Drain those nodes, or cancel the jobs.`;
  }
  const inPartitions = jobs.filter(({ names }) => names.some((name) => partitions.has(name)));
  if (inPartitions.length === 0) return undefined;
  return `It removes partitions that hold jobs (${idsOf(inPartitions)}). Drain those partitions, and let the jobs end, move them or cancel them.`;
}

function partitionsIn(cloudConf: string): Set<string> {
  return new Set([...cloudConf.matchAll(/^PartitionName=(\S+)/gm)].map(([, name = ""]) => name));
}

function idsOf(jobs: { id: number }[]): string {
  const ids = jobs.map(({ id }) => id).sort((a, b) => a - b);
  return ids.slice(0, MAX_LISTED_JOBS).join(", ") + (ids.length > MAX_LISTED_JOBS ? ", and more" : "");
}
