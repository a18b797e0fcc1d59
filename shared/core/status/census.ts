/** Joins Slurm's nodes with the published VMs, and counts them. No view counts nodes for itself. */
import { compressHostlist, expandHostlist } from "../slurm/hostlist.ts";
import { conditionOf, isOn, type NodeCondition, stateOfRow } from "./node-condition.ts";
import type { FleetStatus, NodeRow, VmGroup } from "./types.ts";
import { staleNodes, vmsByNode } from "./vms-by-node.ts";

type SlurmNode = Pick<NodeRow, "name" | "state" | "flags" | "reason">;
type Fleet = Pick<FleetStatus, "vms" | "running" | "booting" | "failing" | "held">;

export type NodeWithCondition<Node = NodeRow> = Node & {
  /** Null where the node has none, and absent while the list of VMs is not known. */
  vm?: Omit<VmGroup, "nodes"> | null;
  condition: NodeCondition;
};

export interface NodeCount {
  count: number;
  /** A hostlist. */
  nodes: string;
}

/** A count that cannot be known is absent, and never zero. */
export interface Census {
  /** `sync`: Slurm could not be read, so the counts are those of the last sync pass. */
  basis: "slurm" | "sync";
  /** Busy or idle. With the basis `slurm`, this and the next five add up to all of Slurm's nodes. */
  running: NodeCount;
  booting: NodeCount;
  failing: NodeCount;
  down?: NodeCount;
  stopping?: NodeCount;
  off?: NodeCount;
  /** The rest overlap with the others, and need the list of VMs. */
  held?: NodeCount;
  stale?: NodeCount;
  /** The nodes whose VM or pilot is on, whether or not Slurm knows them. */
  vms?: NodeCount;
  unusedVms?: NodeCount;
}

export function withConditions<Node extends SlurmNode>(
  nodes: Node[],
  fleet: Fleet | null | undefined,
): NodeWithCondition<Node>[] {
  const vms = vmsByNode(fleet?.vms ?? []);
  const held = new Set(expandHostlist(fleet?.held ?? ""));
  return nodes.map((node) => {
    const vm = vms.get(node.name) ?? null;
    const condition = conditionOf(stateOfRow(node), { vm, isHeld: held.has(node.name) });
    return { ...node, ...(fleet && { vm }), condition };
  });
}

export function censusOf(nodes: SlurmNode[], fleet: Fleet | null | undefined): Census {
  const described = withConditions(nodes, fleet);
  const those = (test: (condition: NodeCondition) => boolean): NodeCount =>
    countOf(described.filter(({ condition }) => test(condition)).map(({ name }) => name));
  return {
    basis: "slurm",
    running: those(({ phase }) => phase === "busy" || phase === "idle"),
    booting: those(({ phase }) => phase === "booting"),
    failing: those(({ phase }) => phase === "failing"),
    down: those(({ phase }) => phase === "down"),
    stopping: those(({ phase }) => phase === "stopping"),
    off: those(({ phase }) => phase === "off"),
    ...(fleet && { ...marksOf(fleet), unusedVms: those(({ isVmUnused }) => isVmUnused) }),
  };
}

/** The counts for when Slurm cannot be read. */
export function censusOfLastPass(fleet: Fleet): Census {
  const failing = new Set(expandHostlist(fleet.failing));
  const sound = (hostlist: string): NodeCount => countOf(expandHostlist(hostlist).filter((name) => !failing.has(name)));
  return {
    basis: "sync",
    running: sound(fleet.running),
    booting: sound(fleet.booting),
    failing: countOf([...failing]),
    ...marksOf(fleet),
  };
}

/** The nodes that are on hold or have a `costNote`, with those alike in one entry. */
export function remarksOf(nodes: NodeWithCondition<SlurmNode>[]): { nodes: string; text: string }[] {
  const remarkable = nodes.filter(({ condition }) => condition.isHeld || condition.costNote !== undefined);
  const byText = Map.groupBy(remarkable, ({ condition }) => `${condition.label}. ${condition.costNote ?? ""}`.trim());
  return [...byText].map(([text, alike]) => ({ nodes: compressHostlist(alike.map(({ name }) => name)), text }));
}

function marksOf({ held, vms }: Fleet): Pick<Census, "held" | "stale" | "vms"> {
  const on = new Set(vms.filter(isOn).flatMap(({ nodes }) => expandHostlist(nodes)));
  return { held: countOf(expandHostlist(held)), stale: countOf(staleNodes(vms)), vms: countOf([...on]) };
}

function countOf(names: string[]): NodeCount {
  return { count: names.length, nodes: compressHostlist(names) };
}
