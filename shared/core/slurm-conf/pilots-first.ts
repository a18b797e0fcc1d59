/**
 * Pilots have a lower weight so that Slurm prefers them to VMs, but before 23.02 Slurm disregards the weight of
 * a powered-down node. It first takes nodes from `NodeName` lines that are powered down as a whole, and among those the
 * smallest leaf switch that holds the job. So for such a Slurm each pilot gets a line of its own, and no leaf switch
 * that competes with the pilots' is smaller than theirs.
 */
import { settingOf } from "../config/slurm-settings.ts";
import type { Config } from "../config/types.ts";
import { nodeNames } from "../slurm/names.ts";
import { lineOf } from "./lines.ts";
import type { NodeDefinition } from "./nodes.ts";
import { isAtLeast } from "./release.ts";
import { WEIGHTS_COUNT_FROM } from "./weights.ts";

function weightOf({ settings }: NodeDefinition): number {
  const given = Object.entries(settings).find(([key]) => key.toLowerCase() === "weight")?.[1];
  return Number(given ?? 1);
}

/**
 * Each pair of a nodeset of pilots and a heavier nodeset of VMs in one partition. Empty if this Slurm honours weights.
 */
export function preferences(
  config: Config,
  nodes: NodeDefinition[],
  slurmVersion: string,
): { pilots: NodeDefinition; vms: NodeDefinition }[] {
  if (isAtLeast(slurmVersion, WEIGHTS_COUNT_FROM)) return [];
  const isPilots = ({ nodeset }: NodeDefinition): boolean => config.nodeset[nodeset]?.condor !== undefined;
  const partitions = Object.values(config.partitions).map(({ partition_nodeset }) => new Set(partition_nodeset));
  return nodes.filter(isPilots).flatMap((pilots) =>
    nodes
      .filter((vms) => !isPilots(vms) && weightOf(vms) > weightOf(pilots))
      .filter((vms) => partitions.some((members) => members.has(pilots.nodeset) && members.has(vms.nodeset)))
      .map((vms) => ({ pilots, vms })),
  );
}

/**
 * One `NodeName` line for each pilot. If `node_conf` has a list, such as of ports, Slurm pairs it with the names, so
 * they stay on one line.
 */
export function separateLines(config: Config, { nodeset: name, hostlist, settings }: NodeDefinition): string[] {
  const nodeset = config.nodeset[name];
  const firstPort = nodeset?.condor?.slurmd_port;
  const hasLists = Object.values(nodeset?.node_conf ?? {}).some((value) => value.includes("["));
  if (!nodeset || firstPort === undefined || hasLists) return [lineOf({ NodeName: hostlist, ...settings })];
  const isPortOurs = settingOf(nodeset.node_conf, "Port") === undefined;
  return nodeNames(config, nodeset).map((NodeName, index) =>
    lineOf({ NodeName, ...settings, ...(isPortOurs && { Port: firstPort + index }) }),
  );
}
