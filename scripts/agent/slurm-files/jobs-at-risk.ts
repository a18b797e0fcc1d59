/**
 * Slurm ends a job, and does not requeue it, when its partition or one of its nodes is taken out of slurm.conf. A
 * planned change never does that. This last check compares the files themselves, since the agent may not know what the
 * old ones were made from.
 */
import { nodesIn, type Texts } from "../../../shared/adapters/slurm/conf-files.ts";
import { slurmQueue } from "../../../shared/adapters/slurm/queue.ts";
import type { SlurmLocation } from "../../../shared/adapters/slurm/run.ts";
import { slurmCommands } from "../../../shared/adapters/slurm/slurm.ts";
import { changesBlocks, jobsOutOfBlocks } from "../../../shared/core/change/topology-risk.ts";
import { expandHostlist } from "../../../shared/core/slurm/hostlist.ts";
import { nodesetOrder, RANKS_FROM } from "../../../shared/core/slurm-conf/node-order.ts";
import { YAML_FROM } from "../../../shared/core/slurm-conf/topology-choice.ts";
import { ownLines } from "../slurm-conf.ts";
import type { SlurmSite } from "./undo.ts";

/** How many job ids a message lists. A partition may hold many thousands. */
const MAX_LISTED_JOBS = 20;

/** Why one cloud.conf cannot replace the other yet, if a job would end. Throws if Slurm cannot be asked. */
export async function riskToJobs(before: string, after: string, location: SlurmLocation): Promise<string | undefined> {
  const nodes = nodesIn(before).difference(nodesIn(after));
  const partitions = partitionsIn(before).difference(partitionsIn(after));
  if (nodes.size + partitions.size === 0) return undefined;

  const jobs = (await slurmQueue(location).readQueue()).filter(({ state }) => state !== "COMPLETING");
  const onNodes = jobs.filter((job) =>
    [job.nodes, job.required].some((hostlist) => expandHostlist(hostlist).some((name) => nodes.has(name))),
  );
  if (onNodes.length > 0) {
    return `It removes nodes that jobs hold or ask for (${idsOf(onNodes)}). Drain those nodes, or cancel the jobs.`;
  }
  const inPartitions = jobs.filter((job) => job.partitions.some((name) => partitions.has(name)));
  if (inPartitions.length === 0) return undefined;
  return `It removes partitions that hold jobs (${idsOf(inPartitions)}). Drain those partitions, and let the jobs end, move them or cancel them.`;
}

/** Why Slurm's blocks cannot change yet, if a waiting job could then never start. Throws if Slurm cannot be asked. */
export async function riskOfBlocks(before: Texts, after: Texts, location: SlurmLocation): Promise<string | undefined> {
  if (!changesBlocks(before, after)) return undefined;
  const waiting = jobsOutOfBlocks(before, after, await slurmQueue(location).readQueue());
  if (waiting.length === 0) return undefined;
  return `Its blocks cannot hold jobs that wait (${idsOf(waiting)}). Let them start, or cancel them.`;
}

/** Why the files cannot change yet, if Slurm would then have a running job's nodesets in another order, and abort it. */
export async function riskOfReordering(before: Texts, after: Texts, site: SlurmSite): Promise<string | undefined> {
  const own = await ownLines(site.confPath);
  const orders = (version: string): ((nodes: string[]) => string)[] =>
    [before, after].map((files) => nodesetOrder(own, files, version));
  const isReordered = (pair: ReturnType<typeof orders>, nodes: string[]): boolean =>
    new Set(pair.map((order) => order(nodes))).size > 1;
  // Slurm is asked only if a release that ranks its nodes would reorder some, since slurmctld may be down.
  const staying = [...nodesIn(before["cloud.conf"]).intersection(nodesIn(after["cloud.conf"]))];
  if (![RANKS_FROM, YAML_FROM].some((version) => isReordered(orders(version), staying))) return undefined;
  const pair = orders(await slurmCommands(site).version());
  const jobs = (await slurmQueue(site).readQueue()).filter(({ nodes }) => isReordered(pair, expandHostlist(nodes)));
  if (jobs.length === 0) return undefined;
  return `It puts nodesets in another order, and Slurm would abort the jobs that span them (${idsOf(jobs)}). Let those jobs end.`;
}

function partitionsIn(cloudConf: string): Set<string> {
  return new Set([...cloudConf.matchAll(/^PartitionName=(\S+)/gm)].map(([, name = ""]) => name));
}

function idsOf(jobs: { id: number }[]): string {
  const ids = jobs.map(({ id }) => id).sort((a, b) => a - b);
  return ids.slice(0, MAX_LISTED_JOBS).join(", ") + (ids.length > MAX_LISTED_JOBS ? ", and more" : "");
}
