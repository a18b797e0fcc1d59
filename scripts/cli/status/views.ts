import { censusOf, censusOfLastPass, withConditions } from "../../../shared/core/status/census.ts";
import type { SlurmStatus } from "../../../shared/core/status/types.ts";
import { vmsByNode } from "../../../shared/core/status/vms-by-node.ts";
import type { FleetReading } from "./fleet-reading.ts";
import { formatCloudAlone, formatOverview } from "./overview.ts";
import { fitTable, formatCsv, formatJson } from "./plain-text.ts";
import { JOBS, NODES, PARTITIONS, QOS, type Table, VMS } from "./tables.ts";

export interface View {
  /** Left out: the overview. */
  table?: "nodes" | "jobs" | "partitions" | "qos";
  json?: boolean;
  csv?: boolean;
}

export function formatView(view: View, status: SlurmStatus, reading: FleetReading, width: number): string {
  const format = tableFormat(view, width);
  if (view.table === "nodes") {
    const nodes = withConditions(status.nodes, reading.fleet).map((node) => ({ ...node, vm: node.vm ?? null }));
    return format(NODES, nodes);
  }
  if (view.table === "jobs") return format(JOBS, status.jobs);
  if (view.table === "qos") return format(QOS, status.qos ?? []);
  if (view.table === "partitions" || view.csv) return format(PARTITIONS, status.partitions);
  if (!view.json) return formatOverview(status, reading, width);
  const { partitions, qos, problems } = status;
  return formatJson({ partitions, qos, counts: censusOf(status.nodes, reading.fleet), ...reading, problems });
}

/** The VMs, for when Slurm cannot be read. Undefined if they are not known either. */
export function formatWithoutSlurm(view: View, reading: FleetReading, width: number): string | undefined {
  const { fleet } = reading;
  if (!fleet) return undefined;
  if (view.table === "nodes") {
    const rows = [...vmsByNode(fleet.vms)].map(([name, vm]) => ({ name, vm }));
    return tableFormat(view, width)(VMS, rows);
  }
  return view.json ? formatJson({ counts: censusOfLastPass(fleet), ...reading }) : formatCloudAlone(reading, width);
}

function tableFormat({ json, csv }: View, width: number): <Row>(table: Table<Row>, rows: Row[]) => string {
  return (table, rows) => {
    if (json) return formatJson(rows);
    return csv ? formatCsv(table.csv, rows) : fitTable(table.text, rows, width);
  };
}
