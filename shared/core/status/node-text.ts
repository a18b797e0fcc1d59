import type { NodeState } from "../slurm/node-state.ts";
import { isSchedulable } from "./node-condition.ts";
import { type Report, readEach, splitRecords, withoutRepeats } from "./records.ts";
import type { NodeRow } from "./types.ts";
import { countIn, gpusIn, gpusInTres, listIn, requiredWord, UnreadableRecord, unreadable, wordOf } from "./values.ts";

/** Every field that we read comes before the first of these free-text fields. */
const FREE_TEXT = / (?:Reason|Comment|Extra)=/;
/**
 * Only these fields can hold a line that looks like a new record, since Slurm indents each further line of a Reason.
 */
const RAW_TEXT = / (?:Comment|Extra)=/;
const RECORD_START = /^NodeName=\S+\s+\w+=/;
const REASON_STAMP = / \[[^\s@[\]]*@\d{4}-\d\d-\d\dT[\d:]{8}\]/;
const AFTER_REASON = / (?:Comment|Extra|InstanceId|InstanceType|ReservationName|TLSCertLastRenewal)=|$/;
const REASON_INDENT = /^ {10}/;
/** What only a whole record has. */
const NODE_FIELDS = /\sCPUTot=\d/g;
const REASON_LINE_BREAK = / {8}/;

/** Before 21.08 a flag was a sign after the base, or had another name. */
const OLD_FLAGS: Record<string, string> = {
  "*": "NOT_RESPONDING",
  "~": "POWERED_DOWN",
  "#": "POWERING_UP",
  "%": "POWERING_DOWN",
  "!": "POWER_DOWN",
  $: "MAINTENANCE",
  "@": "REBOOT_REQUESTED",
  "^": "REBOOT_ISSUED",
  "-": "PLANNED",
  POWER: "POWERED_DOWN",
  MAINT: "MAINTENANCE",
};
/** Before 21.08 a flag could also stand in place of the base state. */
const OLD_BASES: Record<string, [base: string, flag: string]> = {
  MAINT: ["IDLE", "MAINTENANCE"],
  RESERVED: ["IDLE", "RESERVED"],
  REBOOT: ["IDLE", "REBOOT_REQUESTED"],
  DRAIN: ["IDLE", "DRAIN"],
  DRAINED: ["IDLE", "DRAIN"],
  DRAINING: ["ALLOCATED", "DRAIN"],
  FAIL: ["IDLE", "FAIL"],
  FAILING: ["ALLOCATED", "FAIL"],
};

/**
 * `isListed` says whether the partitions that a node names list that node. If not, it may be a fake in the Comment of
 * the node above.
 */
export function readNodeText(text: string, report: Report, isListed: (node: NodeRow) => boolean): NodeRow[] {
  const continues = (record: string, line: string): boolean => !RECORD_START.test(line) && RAW_TEXT.test(record);
  const isWrapped = (record: string, line: string): boolean => record.includes(" Reason=") && REASON_INDENT.test(line);
  const records = splitRecords(text, { key: "NodeName=", continues, isWrapped }, report);
  const afterText = new Set(
    records.filter((_, at) => RAW_TEXT.test(records[at - 1]?.text ?? "")).map(({ line }) => line),
  );
  const nodes = readEach(records, report, (record) => {
    const node = readNode(record.text);
    if ((record.text.match(NODE_FIELDS)?.length ?? 0) > 1) {
      report(
        record.line,
        `${node.name} is followed by the fields of another node. They are taken for its Reason or Comment, and left out.`,
      );
    }
    if (!afterText.has(record.line) || isListed(node)) return node;
    throw new UnreadableRecord(`the partition that ${node.name} names lacks it, so it may be the Comment above`);
  });
  return withoutRepeats(
    nodes,
    report,
    ({ name }) => name,
    (line) => afterText.has(line),
  );
}

export function readNode(record: string): NodeRow {
  const cut = record.search(FREE_TEXT);
  const fields = ` ${cut < 0 ? record : record.slice(0, cut)}`;
  const stateText = requiredWord(fields, "State");
  if (cut < 0 && fields.endsWith(` State=${stateText}`) && fields.includes(" Boards=")) {
    throw new UnreadableRecord("it is cut short");
  }
  if (fields.includes(" NodeName=", 1)) throw new UnreadableRecord("it runs into another entry");
  const state = stateIn(stateText);
  const used = wordOf(fields, "GresUsed");
  return {
    name: requiredWord(fields, "NodeName"),
    state: state.base,
    flags: state.flags,
    reason: cut < 0 ? null : reasonIn(record.slice(cut)),
    partitions: listIn(wordOf(fields, "Partitions")),
    cpus: countIn(requiredWord(fields, "CPUTot")) ?? 0,
    cpusAllocated: countIn(wordOf(fields, "CPUAlloc")) ?? 0,
    memoryMb: countIn(requiredWord(fields, "RealMemory")) ?? 0,
    memoryAllocatedMb: countIn(wordOf(fields, "AllocMem")) ?? 0,
    gpus: gpusIn(wordOf(fields, "Gres")),
    gpusAllocated: used === undefined ? (gpusInTres(wordOf(fields, "AllocTRES")) ?? 0) : gpusIn(used),
    gpusPreemptible: 0,
    isSchedulable: isSchedulable(state),
  };
}

function stateIn(text: string): NodeState {
  if (!/^[A-Z][A-Z_*~#%!$@^+-]*$/i.test(text)) throw unreadable("a node state", text);
  const [first = "", ...rest] = text.toUpperCase().match(/[A-Z_]+|[^+]/g) ?? [];
  const [base, ...implied] = OLD_BASES[first] ?? [first];
  return { base, flags: [...new Set([...implied, ...rest.map((flag) => OLD_FLAGS[flag] ?? flag)])] };
}

/** Slurm puts `[user@time]` after the first line, so whatever precedes that is the Reason's own. */
function reasonIn(freeText: string): string | null {
  if (!freeText.startsWith(" Reason=")) return null;
  const text = freeText.slice(" Reason=".length);
  const stamp = REASON_STAMP.exec(text);
  const rest = stamp ? text.slice(stamp.index + stamp[0].length) : text;
  const lines = rest.slice(0, rest.search(AFTER_REASON)).split(REASON_LINE_BREAK);
  if (stamp) lines[0] = text.slice(0, stamp.index) + lines[0];
  return lines.join("\n").trim() || null;
}
