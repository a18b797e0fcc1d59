import { expandHostlist } from "../slurm/hostlist.ts";
import { type Report, readEach, splitRecords, withoutRepeats } from "./records.ts";
import type { PartitionSettings } from "./types.ts";
import { countIn, requiredWord, secondsIn, UnreadableRecord, valueOrNull, wordOf } from "./values.ts";

export interface PartitionReading {
  name: string;
  /** Absent if the record does not name them. */
  nodes?: Set<string>;
  settings: PartitionSettings;
}

export function readPartitionText(text: string, report: Report): PartitionReading[] {
  const records = splitRecords(text, { key: "PartitionName=", continues: () => false }, report);
  const partitions = readEach(records, report, (record) => readPartition(` ${record.text}`));
  return withoutRepeats(partitions, report, ({ name }) => name);
}

function readPartition(fields: string): PartitionReading {
  if (/ State=.* State=/.test(fields)) throw new UnreadableRecord("it runs into another entry");
  const nodes = wordOf(fields, "Nodes");
  const allowedQos = valueOrNull(wordOf(fields, "AllowQos"));
  return {
    name: requiredWord(fields, "PartitionName"),
    nodes: nodes === undefined || nodes === "ALL" ? undefined : new Set(expandHostlist(valueOrNull(nodes) ?? "")),
    settings: {
      state: requiredWord(fields, "State"),
      isDefault: wordOf(fields, "Default") === "YES",
      maxSeconds: secondsIn(wordOf(fields, "MaxTime")),
      maxNodes: countIn(wordOf(fields, "MaxNodes")),
      maxCpusPerNode: countIn(wordOf(fields, "MaxCPUsPerNode")),
      maxMemoryPerNodeMb: countIn(wordOf(fields, "MaxMemPerNode")),
      preemptMode: valueOrNull(wordOf(fields, "PreemptMode")),
      qos: valueOrNull(wordOf(fields, "QoS")),
      allowedQos: allowedQos === "ALL" ? null : allowedQos,
    },
  };
}
