import type { ConfigFile } from "../../../shared/core/config/reading/parse.ts";
import { MAIN_FILE } from "../../../shared/core/config/reading/files.ts";

export const CLUSTER = "bench";
export const SIZES = [500, 5000, 50_000];
export const USUAL_REPORT_SECONDS = 20;
/** Longer than any run, so that only the benchmark powers a node down. */
const NEVER_SECONDS = 30_000;
/** Lets the largest burst finish on a loaded machine. */
export const RESUME_TIMEOUT_SECONDS = 1800;

export interface Site {
  nodes: number;
  reportSeconds?: number;
  fastStart?: boolean;
  warmSpares?: number;
  maxJobRetries?: number;
  hasSlurmd?: boolean;
}

/** One nodeset in one region. The timers that a local cluster would shorten are given their usual values. */
export function siteFiles({
  nodes,
  reportSeconds = USUAL_REPORT_SECONDS,
  fastStart = false,
  warmSpares,
  maxJobRetries,
}: Site): ConfigFile[] {
  const config = {
    slurm_cluster_name: CLUSTER,
    project: "demo",
    fast_start: fastStart,
    tuning: { report_seconds: reportSeconds, cooldown_seconds: 120, max_job_retries: maxJobRetries },
    cloud_parameters: { suspend_timeout: 300, resume_timeout: RESUME_TIMEOUT_SECONDS, slurmd_timeout: NEVER_SECONDS },
    nodeset: {
      cpu: {
        machine_type: "n2-standard-4",
        region: "us-central1",
        node_count_dynamic_max: nodes,
        warm_spares: warmSpares,
      },
    },
    partitions: {
      batch: { partition_nodeset: ["cpu"], partition_conf: { Default: "YES", SuspendTime: NEVER_SECONDS } },
    },
  };
  return [{ name: MAIN_FILE, text: JSON.stringify(config) }];
}

export function nodeOf(index: number): string {
  return `${CLUSTER}-cpu-${index}`;
}

export function hostlistOf(count: number): string {
  return `${CLUSTER}-cpu-[0-${count - 1}]`;
}
