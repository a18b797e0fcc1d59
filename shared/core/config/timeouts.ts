import { settingOf } from "./slurm-settings.ts";
import type { Config } from "./types.ts";

/** The least time that any partition of this nodeset gives its nodes to boot. */
export function resumeTimeoutSeconds(config: Config, nodesetName: string): number {
  const clusterSeconds = config.cloud_parameters.resume_timeout;
  const timeouts = Object.values(config.partitions)
    .filter((partition) => partition.partition_nodeset.includes(nodesetName))
    .map((partition) => Number(settingOf(partition.partition_conf, "ResumeTimeout") ?? clusterSeconds));
  return timeouts.length === 0 ? clusterSeconds : Math.min(...timeouts);
}
