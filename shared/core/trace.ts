import { fingerprint } from "./deployment.ts";
import type { Stamp } from "./stamp.ts";

export interface TraceScope {
  cluster: string;
  project: string | undefined;
}

/** The trace of one hook call. Whoever knows the call's stamp derives the same one, so no message carries it. */
export function traceOf({ cluster, project }: TraceScope, call: Stamp): string {
  const id = fingerprint(cluster) + fingerprint(`${call} ${cluster}`) + call.toString(16).padStart(16, "0");
  return project === undefined ? id : `projects/${project}/traces/${id}`;
}

export function traceScopeOf(config: { slurm_cluster_name: string; project?: string }): TraceScope {
  return { cluster: config.slurm_cluster_name, project: config.project };
}
