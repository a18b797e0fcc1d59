import { describeKept } from "../../../shared/core/change/kept-lines.ts";
import { describeWait } from "../../../shared/core/change/waits.ts";
import { NO_END_MS } from "../../../shared/core/fleet/failure/cooldown.ts";
import { countHostlist } from "../../../shared/core/slurm/hostlist.ts";
import {
  type Census,
  censusOf,
  censusOfLastPass,
  type NodeCount,
  remarksOf,
  withConditions,
} from "../../../shared/core/status/census.ts";
import { pilotCounts } from "../../../shared/core/status/pilots.ts";
import type { PartitionRow, QosRow, SlurmStatus, VmGroup } from "../../../shared/core/status/types.ts";
import { withCode } from "../code-spans.ts";
import { formatTable } from "../plain-table.ts";
import type { FleetReading } from "./fleet-reading.ts";
import { clip, printable } from "./plain-text.ts";
import { memoryText, qosLimitsText, timeText } from "./tables.ts";

export function formatOverview(status: SlurmStatus, reading: FleetReading, width: number): string {
  const census = censusOf(status.nodes, reading.fleet);
  const remarks = remarksOf(withConditions(status.nodes, reading.fleet));
  const blocks = [
    ...status.partitions.map((row) => partitionLines(row, status.qos)),
    [`Nodes in Slurm: ${status.nodes.length}`, ...phaseLines(census).map((line) => `  ${line}`)],
    fleetLines(reading, [...markLines(census), ...remarks.map(({ nodes, text }) => `${nodes}: ${text}`)]),
  ];
  return formatBlocks(blocks, width);
}

/** The overview for when Slurm cannot be read. Its VMs cost money all the same, so each is listed. */
export function formatCloudAlone(reading: FleetReading, width: number): string {
  const { fleet } = reading;
  const census = fleet && censusOfLastPass(fleet);
  const vms = fleet?.vms.map(vmLine) ?? [];
  return formatBlocks(
    [fleetLines(reading, census ? [...phaseLines(census), ...markLines(census), ...vms] : [])],
    width,
  );
}

function formatBlocks(blocks: string[][], width: number): string {
  const shown = (line: string): string[] => wrap(withCode(printable(line), null), width);
  return blocks.map((lines) => lines.flatMap(shown).join("\n")).join("\n\n");
}

/** Wraps at spaces instead of cutting, since half of a limit or of a cloud error is of no use. */
function wrap(line: string, width: number): string[] {
  if (line.length <= width) return [line];
  const lines: string[] = [];
  for (const word of line.split(/(?<=\S) /)) {
    const last = lines.at(-1);
    if (last !== undefined && last.length + word.length < width) lines[lines.length - 1] = `${last} ${word}`;
    else lines.push(clip(last === undefined ? word : `    ${word}`, width));
  }
  return lines;
}

function partitionLines(
  { name, nodeCount, cpus, memoryMb, gpus, settings }: PartitionRow,
  qos: QosRow[] = [],
): string[] {
  const resources = [
    ["CPUs", cpus, String],
    ["Memory", memoryMb, memoryText],
    ["GPUs", gpus, String],
  ] as const;
  const table = formatTable(
    ["", "TOTAL", "ALLOCATED", "FREE", "UNAVAILABLE"],
    resources.map(([label, { total, allocated, free, unavailable }, format]) => [
      label,
      ...[total, allocated, free, unavailable].map((amount) => format(amount)),
    ]),
  );
  const lines = table.split("\n");
  if (settings) {
    const limits = Object.entries({
      time: timeText(settings.maxSeconds),
      nodes: settings.maxNodes,
      "CPUs per node": settings.maxCpusPerNode,
      "memory per node": settings.maxMemoryPerNodeMb ? memoryText(settings.maxMemoryPerNodeMb) : null,
      "only QoS": settings.allowedQos,
    }).flatMap(([label, limit]) => (limit === null ? [] : [`${label} ${limit}`]));
    lines.push(`Limits: ${limits.join(", ") || "none"}`);
    const own = qos.find((row) => row.name === settings.qos);
    if (settings.qos) lines.push(`QoS: ${settings.qos} ${own ? qosLimitsText(own) : ""}`.trimEnd());
  }
  const facts = [
    `${nodeCount} ${nodeCount === 1 ? "node" : "nodes"}`,
    settings?.state,
    settings?.isDefault && "default",
  ];
  return [`Partition ${name}: ${facts.filter(Boolean).join(", ")}`, ...lines.map((line) => `  ${line}`)];
}

function countLines(counts: Record<string, NodeCount | undefined>, { skipsZero = false } = {}): string[] {
  return Object.entries(counts).flatMap(([label, group]) => {
    if (group?.count) return `${label}: ${group.count} (${group.nodes})`;
    return skipsZero ? [] : `${label}: 0`;
  });
}

function phaseLines({ running, booting, failing, down, stopping, off }: Census): string[] {
  return [
    ...countLines({ Running: running, Booting: booting, Failing: failing }),
    ...countLines({ "Down or drained": down, Stopping: stopping, Off: off }, { skipsZero: true }),
  ];
}

function markLines({ vms, held, stale }: Census): string[] {
  return [...countLines({ "VMs on": vms }), ...countLines({ Held: held, Stale: stale }, { skipsZero: true })];
}

function vmLine({ nodes, state, spot, machineType, zone }: VmGroup): string {
  return `${nodes}: ${state}, ${spot ? "Spot " : ""}${machineType} in ${zone}`;
}

function fleetLines(reading: FleetReading, nodeLines: string[]): string[] {
  if (!reading.fleet) return [`Cloud: not shown. ${reading.absence}`];
  const { fleet, syncedAtMs, appliedVersion, waiting = [], kept = [], activeAgent, pilots } = reading;
  const time = (ms: number): string => `${new Date(ms).toISOString().slice(0, 19).replace("T", " ")} UTC`;
  const { lostState } = fleet;
  const shortages = fleet.shortages.map(
    (each) => `${each.machineType}${each.spot ? " Spot" : ""} in ${each.zone} until ${time(each.untilMs)}`,
  );
  const rests = fleet.rests.map(({ nodeset, code, text, untilMs }) => {
    if (untilMs === undefined) return `${nodeset} is open (${code}: ${text})`;
    return `${nodeset} cools down${untilMs === NO_END_MS ? "" : ` until ${time(untilMs)}`} (${code}: ${text})`;
  });
  const pilotText =
    pilotCounts(fleet)
      .map(({ ce, state, count }) => `${count} ${state} in ${ce}`)
      .join(", ") || "none";
  const doubt = pilots?.isSeen ? "" : " (a schedd did not answer; see agent.log)";
  const cap = fleet.maxHourlyCost === undefined ? "" : ` of at most ${fleet.maxHourlyCost}`;
  const lines = [
    ...(fleet.idleBecause ? [`Idle: ${fleet.idleBecause}`] : []),
    ...(fleet.unreadable ?? []).map((text) => `Unreadable: ${text}`),
    ...nodeLines,
    ...(lostState ? [`Forgotten: ${countHostlist(lostState.nodes)} (${lostState.nodes}). ${lostState.text}`] : []),
    ...(pilots ? [`Pilots, as of ${time(pilots.syncedAtMs)}: ${pilotText}${doubt}`] : []),
    ...(fleet.rollouts ?? []).map(
      (each) => `Rollout of ${each.nodeset}: ${each.state}, ${each.left} left. ${each.text}`,
    ),
    `Shortages: ${shortages.join("; ") || "none"}`,
    `Breakers: ${rests.join("; ") || "none"}`,
    ...(fleet.repairStops ?? []).map(({ nodeset, text }) => `${text}. To go on: slurmburst release ${nodeset}`),
    `Cost per hour: ${fleet.hourlyCost?.toFixed(2) ?? "unknown"}${cap}`,
    ...(activeAgent === undefined ? [] : [`Active agent: on ${activeAgent}`]),
    `Configuration: desired ${fleet.configVersion}, applied ${appliedVersion ?? "unknown"}`,
    ...waiting.map((wait) => `  ${describeWait(wait)}`),
    ...kept.map((lines) => `  ${describeKept(lines)}`),
  ];
  return [`Cloud, as of the sync at ${time(syncedAtMs)}`, ...lines.map((line) => `  ${line}`)];
}
