import type { NodeWithCondition } from "../../../shared/core/status/census.ts";
import type { Amounts, JobRow, NodeRow, PartitionRow, QosRow, VmGroup } from "../../../shared/core/status/types.ts";
import type { Cell, Column } from "./plain-text.ts";

export type NodeWithVm = NodeWithCondition & { vm: Omit<VmGroup, "nodes"> | null };
/** What is known of a node while Slurm cannot be read. */
export type VmRow = Pick<NodeWithVm, "name" | "vm">;

/** A table's columns: `text` for people, and `csv` with plain numbers for a spreadsheet. */
export interface Table<Row> {
  text: Column<Row>[];
  csv: Column<Row>[];
}

const PARTS = ["total", "allocated", "free", "unavailable"] as const;
const RESOURCES = ["cpus", "memoryMb", "gpus"] as const;

function column<Row>(heading: string, cell: (row: Row) => Cell): Column<Row> {
  return { heading, cell };
}

function optional<Row>(heading: string, cell: (row: Row) => Cell): Column<Row> {
  return { heading, cell, isOptional: true };
}

function fields<Row>(...keys: (keyof Row & string)[]): Column<Row>[] {
  return keys.map((key) =>
    column(key, (row) => {
      const value = row[key];
      if (typeof value === "number" || typeof value === "boolean" || typeof value === "string") return value;
      return Array.isArray(value) ? value.join(",") : null;
    }),
  );
}

export function memoryText(mb: number): string {
  if (mb === 0) return "0";
  const power = Math.min(3, Math.max(0, Math.floor(Math.log2(mb) / 10)));
  return `${Number((mb / 1024 ** power).toFixed(1))}${"MGTP"[power]}`;
}

export function timeText(seconds: number | null | undefined): string | null {
  if (seconds === null || seconds === undefined) return null;
  const days = Math.floor(seconds / 86_400);
  return `${days > 0 ? `${days}-` : ""}${new Date((seconds % 86_400) * 1000).toISOString().slice(11, 19)}`;
}

export function qosLimitsText({ limits }: QosRow): string {
  const texts = Object.entries(limits).map(([heading, limit]) => {
    if (typeof limit === "number") return `${heading}=${heading.includes("Wall") ? timeText(limit) : limit}`;
    const amounts = Object.entries(limit).map(
      ([name, amount]) => `${name}=${name === "mem" ? memoryText(amount) : amount}`,
    );
    return `${heading}=${amounts.join(",")}`;
  });
  return texts.join(" ");
}

function amountsText(amounts: Amounts, format: (amount: number) => string = String): string | null {
  return amounts.total === 0 ? null : PARTS.map((part) => format(amounts[part])).join("/");
}

/** Leaves out flags that say nothing: CLOUD, and NOT_RESPONDING on a node that is still booting. */
function stateText({ state, flags }: NodeRow): string {
  const isPlain = (flag: string): boolean =>
    flag === "CLOUD" || (flag === "NOT_RESPONDING" && flags.includes("POWERING_UP"));
  return [state, ...flags.filter((flag) => !isPlain(flag))].join("+");
}

function noteText({ condition: { isHeld, isVmUnused } }: NodeWithVm): string {
  return [isHeld && "on hold", isVmUnused && "VM costs money"].filter(Boolean).join(", ");
}

function typeText({ vm }: VmRow): string | null {
  return vm && `${vm.spot ? "Spot " : ""}${vm.machineType}${vm.isStale ? " (stale)" : ""}`;
}

const VM_FIELDS = (["zone", "machineType", "spot"] as const).map((key) => column<VmRow>(key, ({ vm }) => vm?.[key]));

export const VMS: Table<VmRow> = {
  text: [
    { heading: "NODE", cell: ({ name }) => name, isWhole: true },
    column("VM", ({ vm }) => vm?.state),
    column("ZONE", ({ vm }) => vm?.zone),
    column("TYPE", typeText),
  ],
  csv: [...fields<VmRow>("name"), ...VM_FIELDS, column("vmState", ({ vm }) => vm?.state)],
};

export const NODES: Table<NodeWithVm> = {
  text: [
    { heading: "NODE", cell: ({ name }) => name, isWhole: true },
    { heading: "STATE", cell: stateText, isWhole: true },
    column("CPUS", (node) => `${node.cpusAllocated}/${node.cpus}`),
    column("GPUS", (node) => (node.gpus > 0 ? `${node.gpusAllocated}/${node.gpus}` : null)),
    { ...optional("NOTE", noteText), isWhole: true },
    optional("ZONE", ({ vm }) => vm?.zone),
    optional<NodeWithVm>("TYPE", typeText),
    optional("MEMORY", (node) => `${memoryText(node.memoryAllocatedMb)}/${memoryText(node.memoryMb)}`),
    optional("PARTITIONS", ({ partitions }) => partitions.join(",")),
    column("REASON", ({ reason }) => reason),
  ],
  csv: [
    ...fields<NodeWithVm>("name", "state", "flags", "reason", "partitions", "cpus", "cpusAllocated", "memoryMb"),
    ...fields<NodeWithVm>("memoryAllocatedMb", "gpus", "gpusAllocated", "gpusPreemptible", "isSchedulable"),
    ...VM_FIELDS,
    ...(["phase", "isHeld", "isVmUnused"] as const).map((key) =>
      column<NodeWithVm>(key, ({ condition }) => condition[key]),
    ),
  ],
};

export const JOBS: Table<JobRow> = {
  text: [
    column("JOB", ({ id }) => id),
    column("STATE", ({ state }) => state),
    optional("USER", ({ user }) => user),
    optional("PARTITION", ({ partition }) => partition),
    optional("QOS", ({ qos }) => qos),
    optional("TIME", ({ runSeconds }) => timeText(runSeconds)),
    column("GPUS", ({ gpus }) => gpus),
    column("NODES", ({ nodes, reason }) => nodes || (reason && `(${reason})`)),
    column("NAME", ({ name }) => name),
  ],
  csv: fields(
    "id",
    "name",
    "state",
    "user",
    "partition",
    "qos",
    "nodes",
    "gpus",
    "reason",
    "runSeconds",
    "limitSeconds",
  ),
};

const SETTINGS = [
  "state",
  "isDefault",
  "maxSeconds",
  "maxNodes",
  "maxCpusPerNode",
  "maxMemoryPerNodeMb",
  "preemptMode",
  "qos",
  "allowedQos",
] as const;

export const PARTITIONS: Table<PartitionRow> = {
  text: [
    column("PARTITION", ({ name }) => name),
    column("STATE", ({ settings }) => settings?.state),
    column("NODES", ({ nodeCount }) => nodeCount),
    column("CPUS T/A/F/U", ({ cpus }) => amountsText(cpus)),
    column("MEMORY T/A/F/U", ({ memoryMb }) => amountsText(memoryMb, memoryText)),
    column("GPUS T/A/F/U", ({ gpus }) => amountsText(gpus)),
    optional("MAX TIME", ({ settings }) => timeText(settings?.maxSeconds)),
    optional("MAX NODES", ({ settings }) => settings?.maxNodes),
    optional("QOS", ({ settings }) => settings?.qos),
  ],
  csv: [
    ...fields<PartitionRow>("name", "nodeCount"),
    ...RESOURCES.flatMap((resource) =>
      PARTS.map((part) => column<PartitionRow>(`${resource}.${part}`, (row) => row[resource][part])),
    ),
    ...SETTINGS.map((key) => column<PartitionRow>(key, ({ settings }) => settings?.[key])),
  ],
};

export const QOS: Table<QosRow> = {
  text: [
    column("QOS", ({ name }) => name),
    column("PRIORITY", ({ priority }) => priority),
    column("PREEMPT", ({ preemptMode }) => preemptMode),
    column("LIMITS", qosLimitsText),
    optional("FLAGS", ({ flags }) => flags.join(",")),
  ],
  csv: [
    ...fields<QosRow>("name", "priority", "preemptMode", "flags", "maxWallSeconds"),
    column("limits", ({ limits }) => JSON.stringify(limits)),
  ],
};
