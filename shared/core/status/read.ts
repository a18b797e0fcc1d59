import { compressHostlist } from "../slurm/hostlist.ts";
import { readJobText } from "./job-text.ts";
import { readNodeText } from "./node-text.ts";
import { readPartitionText } from "./partition-text.ts";
import { readQosText } from "./qos-text.ts";
import { isBlank, type Report } from "./records.ts";
import { tally } from "./tally.ts";
import type { NodeRow, ReadProblem, SlurmStatus } from "./types.ts";

export const SNAPSHOT_PARTS = ["node", "job", "partition", "qos"] as const;
export type SnapshotPart = (typeof SNAPSHOT_PARTS)[number];
export type SnapshotTexts = Partial<Record<SnapshotPart, string>>;

/**
 * From the output of `scontrol show node`, `job -d` and `partition`, and `sacctmgr show qos -P`; any may be missing.
 */
export function readStatus(texts: SnapshotTexts): SlurmStatus {
  const problems: ReadProblem[] = [];
  const reportOn =
    (part: SnapshotPart): Report =>
    (line, text) =>
      problems.push({ file: `${part}.txt`, line, text });
  // An empty qos.txt is what a cluster without accounting gives.
  const textOf = (part: Exclude<SnapshotPart, "qos">): string | undefined => {
    const text = texts[part];
    if (text === undefined || !isBlank(text)) return text;
    reportOn(part)(0, `The file is empty, so no ${part}s are counted. Save the output of scontrol show ${part} again.`);
    return undefined;
  };
  const partitions = readPartitionText(textOf("partition") ?? "", reportOn("partition"));
  const members = new Map(partitions.map(({ name, nodes }) => [name, nodes]));
  const isListed = (node: NodeRow): boolean =>
    node.partitions.every((name) => members.get(name)?.has(node.name) ?? true);
  const nodes = readNodeText(textOf("node") ?? "", reportOn("node"), isListed);
  const read = new Set(nodes.map(({ name }) => name));
  const missing = new Set(partitions.flatMap((partition) => [...(partition.nodes?.difference(read) ?? [])]));
  // Where an entry was left out, that has been reported already.
  if (texts.node !== undefined && missing.size > 0 && !problems.some(({ file }) => file === "node.txt")) {
    reportOn("node")(0, `It lacks ${compressHostlist(missing)}, which partition.txt lists. They are not counted.`);
  }
  const jobText = textOf("job");
  const jobs = jobText === undefined ? undefined : readJobText(jobText, reportOn("job"));
  const qos = readQosText(texts.qos ?? "", reportOn("qos"));
  problems.sort((a, b) => a.file.localeCompare(b.file) || a.line - b.line);
  return { ...tally({ nodes, jobs, partitions, qos }), problems };
}
