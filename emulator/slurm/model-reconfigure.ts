import { CLOSINGS } from "../../shared/core/change/plan.ts";
import type { ModelCluster } from "./model-cluster.ts";
import type { JobQueue } from "./model-queue.ts";
import type { ClusterSpec } from "./model-settings.ts";

/**
 * Slurm reads `slurm.conf` anew, and ends each job that it cannot match with it. No hook is called for a removed node.
 */
export function readConfiguration(cluster: ModelCluster, queue: JobQueue, spec: ClusterSpec): void {
  const next = new Map(spec.nodes.map((node) => [node.name, node]));
  for (const node of cluster.nodes.values()) if (!next.has(node.name)) node.base = "DOWN";
  for (const job of queue.live.values()) {
    const named = job.spec.nodes?.find((name) => !next.has(name));
    if (named !== undefined) queue.abort(job, { kind: "nodeRemoved", by: "person", node: named });
    else if (job.partition !== undefined && !spec.partitions?.[job.partition])
      queue.abort(job, { kind: "partitionRemoved", by: "person" });
  }
  for (const node of cluster.nodes.values()) {
    if (!cluster.release.keepsReasonUsers) node.reasonUser = undefined;
    const changed = next.get(node.name);
    if (!changed) queue.evict(node, "nodeRemoved", "person");
    else if ((changed.cpus ?? 1) !== node.cpus) queue.evict(node, "nodeResized", "person");
  }
  // A reservation goes as a whole when one of its nodes does.
  const { closed } = cluster.reservations;
  for (const closing of CLOSINGS) if (!closed[closing].every((name) => next.has(name))) closed[closing] = [];
  cluster.configure(spec);
}

/**
 * After a reconfigure and a restart, Slurm builds its set of available nodes anew, and running daemons register again.
 */
export function reviewNodes(cluster: ModelCluster): void {
  cluster.reservations.noteRestart();
  for (const node of cluster.nodes.values()) {
    node.isAvailableThoughSilent = false;
    if (node.isUp && node.answers && node.registered === node.slurmd) node.owesRegistration = true;
  }
}
