import type { SlurmStatus } from "../../../shared/core/status/types.ts";
import { vmsByNode } from "../../../shared/core/status/vms-by-node.ts";
import type { FleetReading } from "./fleet-reading.ts";
import { formatOverview } from "./overview.ts";
import { fitTable, formatCsv, formatJson } from "./plain-text.ts";
import { JOBS, NODES, type NodeWithVm, PARTITIONS, QOS, type Table } from "./tables.ts";

export interface View {
  /** Left out: the overview. */
  table?: "nodes" | "jobs" | "partitions" | "qos";
  json?: boolean;
  csv?: boolean;
}

export function formatView(view: View, status: SlurmStatus, reading: FleetReading, width: number): string {
  const format = <Row>(table: Table<Row>, rows: Row[]): string => {
    if (view.json) return formatJson(rows);
    return view.csv ? formatCsv(table.csv, rows) : fitTable(table.text, rows, width);
  };
  if (view.table === "nodes") return format(NODES, withVms(status, reading));
  if (view.table === "jobs") return format(JOBS, status.jobs);
  if (view.table === "qos") return format(QOS, status.qos ?? []);
  if (view.table === "partitions" || view.csv) return format(PARTITIONS, status.partitions);
  const { partitions, qos, problems } = status;
  return view.json ? formatJson({ partitions, qos, ...reading, problems }) : formatOverview(status, reading, width);
}

function withVms({ nodes }: SlurmStatus, { fleet }: FleetReading): NodeWithVm[] {
  const vms = vmsByNode(fleet?.vms ?? []);
  return nodes.map((node) => ({ ...node, vm: vms.get(node.name) ?? null }));
}
