import type { NodeRow } from "./types.ts";

export type GpuNode = Pick<
  NodeRow,
  "name" | "partitions" | "gpus" | "gpusAllocated" | "gpusPreemptible" | "isSchedulable"
>;

export interface GpuCount {
  scope: "partition" | "node";
  name: string;
  measure: string;
  value: number;
}

/** A metric's label has the name of its scope. Prometheus keeps the suffix `_total` for counters. */
export const GPU_METRICS = (
  [
    ["partition", "total", "gpus", "GPUs of the partition's nodes."],
    ["partition", "available", "gpus_available", "Unused GPUs of the partition's schedulable nodes."],
    ["partition", "unschedulable", "gpus_unschedulable", "GPUs of the partition's unschedulable nodes."],
    ["node", "total", "gpus", "GPUs of the node."],
    ["node", "allocatable", "gpus_allocatable", "GPUs of the node, or 0 while it is unschedulable."],
    ["node", "used", "gpus_used", "GPUs that jobs hold."],
    ["node", "preemptible", "gpus_preemptible", "GPUs that preemptible jobs hold."],
  ] as const
).map(([scope, measure, suffix, help]) => ({ scope, measure, name: `slurmburst_${scope}_${suffix}`, help }));

/** Says which partitions a node with GPUs is in. */
export const MEMBERSHIP_METRIC = "slurmburst_gpu_node_info";

/** Of the nodes that have GPUs, and of their partitions. */
export function gpuCountsOf(nodes: GpuNode[]): GpuCount[] {
  const partitions = new Map<string, { total: number; available: number; unschedulable: number }>();
  const ofNodes = nodes
    .filter((node) => node.gpus > 0 || node.gpusAllocated > 0)
    .flatMap(({ name, gpus: total, gpusAllocated: used, gpusPreemptible: preemptible, ...node }) => {
      const allocatable = node.isSchedulable ? total : 0;
      for (const partition of node.partitions) {
        const sums = partitions.get(partition) ?? { total: 0, available: 0, unschedulable: 0 };
        sums.total += total;
        // A job on a draining node takes nothing from what the other nodes have free.
        sums.available += Math.max(0, allocatable - used);
        sums.unschedulable += total - allocatable;
        partitions.set(partition, sums);
      }
      return countsOf("node", name, { total, allocatable, used, preemptible });
    });
  return [...[...partitions].flatMap(([name, sums]) => countsOf("partition", name, sums)), ...ofNodes];
}

function countsOf(scope: GpuCount["scope"], name: string, values: Record<string, number>): GpuCount[] {
  return Object.entries(values).map(([measure, value]) => ({ scope, name, measure, value }));
}
