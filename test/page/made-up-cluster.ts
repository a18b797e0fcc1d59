import type { Sources } from "../../scripts/agent/http/sources.ts";
import type { Standing } from "../../shared/core/budgets/standing.ts";
import { InputError } from "../../shared/core/machines/failure.ts";
import { compressHostlist } from "../../shared/core/slurm/hostlist.ts";
import type { Trend } from "../../shared/core/status/trend.ts";
import type { FleetStatus, JobRow, NodeRow, Story } from "../../shared/core/status/types.ts";

const NO_CAPACITY = "Every zone refused a2-highgpu-1g: ZONE_RESOURCE_POOL_EXHAUSTED";
/** One tenth of the cluster each. */
const TENTHS = [
  ["cpu", "ALLOCATED"],
  ["cpu", "MIXED"],
  ["cpu", "IDLE"],
  ["cpu", "IDLE", "POWERING_DOWN"],
  ["cpu", "IDLE", "POWERED_DOWN"],
  ["cpu", "IDLE", "POWERED_DOWN"],
  ["gpu", "ALLOCATED"],
  ["gpu", "ALLOCATED", "POWERING_UP"],
  ["gpu", "DOWN", "POWERED_DOWN"],
  ["gpu", "IDLE", "POWERED_DOWN"],
];

function nodeAt(index: number, size: number): NodeRow {
  const [nodeset, state, ...flags] = TENTHS[Math.floor((10 * index) / size)];
  const isDown = state === "DOWN";
  return {
    name: `demo-${nodeset}-${index}`,
    state,
    flags: ["CLOUD", ...flags],
    reason: isDown ? `slurmburst:no-capacity ${NO_CAPACITY}` : null,
    isSchedulable: !isDown,
    partitions: [nodeset],
    cpus: 8,
    cpusAllocated: 0,
    memoryMb: 32_000,
    memoryAllocatedMb: 0,
    gpus: 0,
    gpusAllocated: 0,
    gpusPreemptible: 0,
  };
}

function fleetOf(nodes: NodeRow[], nowMs: number): FleetStatus {
  const tenths = (...wanted: number[]) =>
    compressHostlist(nodes.filter((_, at) => wanted.includes(Math.floor((10 * at) / nodes.length))).map((n) => n.name));
  const burst = (job: number, hostlist: string, steps: [kind: string, secondsAgo: number, code?: string][]) =>
    steps.map(([kind, secondsAgo, code]) => ({
      id: `${job}-${kind}`,
      kind,
      code,
      job,
      nodes: hostlist,
      atMs: nowMs - 1000 * secondsAgo,
      text: code ? NO_CAPACITY : kind === "refused" ? "us-central1-a has no a2-highgpu-1g left" : kind,
    })) as FleetStatus["events"];
  return {
    configVersion: "42",
    vms: [
      { nodes: tenths(0, 1, 2), zone: "us-central1-a", machineType: "c3-standard-8", spot: true, state: "running" },
    ],
    running: tenths(0, 1, 2, 6),
    booting: tenths(7),
    failing: tenths(8),
    held: "",
    shortages: [{ zone: "us-central1-a", machineType: "a2-highgpu-1g", spot: false, untilMs: nowMs + 240_000 }],
    rests: [],
    hourlyCost: 0.85 * nodes.length,
    maxHourlyCost: 2 * nodes.length,
    events: [
      ...burst(101, tenths(0, 1, 2), [
        ["wanted", 1500],
        ["made", 1485],
        ["joined", 1438],
      ]),
      ...burst(102, tenths(6), [
        ["wanted", 900],
        ["made", 865],
        ["joined", 790],
      ]),
      ...burst(103, tenths(8), [
        ["wanted", 300],
        ["refused", 290],
        ["failed", 255, "no-capacity"],
      ]),
      ...burst(104, tenths(7), [
        ["wanted", 50],
        ["made", 25],
      ]),
    ],
  };
}

/** A cluster of `size` nodes, a multiple of ten, that a test may change while a server reads `sources`. */
export function madeUpCluster(size: number) {
  const nowMs = Date.UTC(2026, 2, 3, 14, 30);
  const nodes = Array.from({ length: size }, (_, index) => nodeAt(index, size));
  const jobs = ["align", "train", "finetune", "evaluate"].map(
    (name, at): JobRow => ({
      id: 101 + at,
      name,
      state: "RUNNING",
      user: null,
      partition: null,
      qos: null,
      nodes: "",
      gpus: 0,
    }),
  );
  const fleet = fleetOf(nodes, nowMs);
  const pilots = undefined as { syncedAtMs: number; isSeen: boolean } | undefined;
  const cluster = {
    nowMs,
    syncedAtMs: nowMs - 20_000,
    nodes,
    jobs,
    fleet,
    isPublished: true,
    slurmError: "",
    pilots,
    trend: [] as Trend,
    budgets: [] as Standing[],
    report: {} as Awaited<ReturnType<Sources["report"]>>,
    /** Replaces these fields of every story. */
    story: {} as Partial<Story>,
  };
  async function story(subject: string): Promise<Story> {
    const node = nodes.find(({ name }) => name === subject);
    const job = jobs.find(({ id }) => String(id) === subject);
    if (!node && !job) throw new InputError(`There is no node or job ${subject}.`);
    const text = job?.name ?? node.reason ?? node.state;
    return {
      subject: job ? { job: job.id } : { node: subject },
      title: job ? `Job ${subject}` : `Node ${subject}`,
      now: `${subject}: ${text}`,
      tries: [{ count: 1, sinceMs: nowMs, untilMs: nowMs, steps: [{ atMs: nowMs, source: "slurmsync", text }] }],
      timeline: [{ atMs: nowMs, source: "slurmsync", text, nodes: subject }],
      next: "The node returns to service by itself.",
      cure: "Add zones or fallbacks.",
      traces: ["4bf92f3577b34da6a3ce929d0e0e4736"],
      ...cluster.story,
    };
  }
  const sources: Sources = {
    cluster: "demo",
    appliedVersion: () => "42",
    nodesetOf: (name) => name.split("-")[1],
    async slurm() {
      if (cluster.slurmError) throw new Error(cluster.slurmError);
      return { nodes, jobs, partitions: [], qos: [], problems: [] };
    },
    fleet: async () =>
      cluster.isPublished
        ? { fleet, publishedAtMs: nowMs, syncedAtMs: cluster.syncedAtMs, pilots: cluster.pilots, trend: cluster.trend }
        : undefined,
    story,
    report: async () => cluster.report,
    budgets: async () => cluster.budgets,
    spoolDepth: async () => 0,
    nowMs: () => cluster.nowMs,
  };
  return Object.assign(cluster, { sources });
}
