import { expandHostlist } from "../slurm/hostlist.ts";
import { isOn } from "./node-condition.ts";
import type { VmGroup } from "./types.ts";

/** Of a node with several VMs, such as a new one and one that is being deleted, this gives one that is on. */
export function vmsByNode(groups: VmGroup[]): Map<string, Omit<VmGroup, "nodes">> {
  const vms = new Map<string, Omit<VmGroup, "nodes">>();
  for (const { nodes, isStale = false, ...look } of groups) {
    const vm = { ...look, isStale };
    for (const name of expandHostlist(nodes)) if (isOn(vm) || !vms.has(name)) vms.set(name, vm);
  }
  return vms;
}

/** The names of the nodes that have a stale VM. */
export function staleNodes(groups: VmGroup[]): string[] {
  return [...new Set(groups.flatMap(({ nodes, isStale }) => (isStale ? expandHostlist(nodes) : [])))];
}
