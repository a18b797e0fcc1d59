import { listenOnLoopback } from "../../emulator/listen.ts";
import { statusServer } from "../../scripts/agent/http/server.ts";
import type { FleetStatus, NodeRow } from "../../shared/core/status/types.ts";

export function gpuNode(name: string, changes: Partial<NodeRow> = {}): NodeRow {
  const sizes = { cpus: 8, cpusAllocated: 0, memoryMb: 1024, memoryAllocatedMb: 0 };
  const gpus = { gpus: 4, gpusAllocated: 0, gpusPreemptible: 0 };
  const state = { state: "IDLE", flags: ["CLOUD"], reason: null, isSchedulable: true };
  return { name, partitions: ["gpu"], ...state, ...sizes, ...gpus, ...changes } as NodeRow;
}

/** The real server over data that a test can change. A source that is set to an Error fails. */
export async function serveSample(more = {}) {
  const fleet = {
    configVersion: "v1",
    vms: [{ nodes: "c-gpu-[0-1]", zone: "us-central1-a", machineType: "g2", spot: true, state: "running", gpus: 4 }],
    running: "c-gpu-[0-1]",
    booting: "",
    failing: "",
    held: "",
    shortages: [{ zone: "us-central1-b", machineType: "g2", spot: true, untilMs: 200_000 }],
    rests: [{ nodeset: "gpu", code: "bad-image", text: "No VM joins" }],
    hourlyCost: 2.5,
    maxHourlyCost: 10,
    events: [],
  } as FleetStatus;
  const nodes = [
    gpuNode("c-gpu-0", { state: "MIXED", gpusAllocated: 3, gpusPreemptible: 1 }),
    gpuNode("c-gpu-1", { state: "MIXED", flags: ["CLOUD", "DRAIN"], isSchedulable: false, gpusAllocated: 2 }),
    gpuNode("c-gpu-2", { flags: ["CLOUD", "POWERED_DOWN"] }),
  ];
  const data = {
    nowMs: 100_000,
    slurm: { nodes, jobs: [{ id: 7, name: "<b>" }], partitions: [{ name: "gpu" }], problems: [] },
    fleet: { fleet, publishedAtMs: 60_000, syncedAtMs: 70_000, pilots: { syncedAtMs: 70_000, isSeen: true } },
    story: { now: "It is up" },
    spoolDepth: 2,
    budgets: [],
  };
  const reads: string[] = [];
  const source = (name: string) => async () => {
    reads.push(name);
    if (data[name] instanceof Error) throw data[name];
    return data[name];
  };
  const server = statusServer({
    cluster: "c",
    appliedVersion: () => "v1",
    nodesetOf: (name) => name.split("-")[1],
    slurm: source("slurm"),
    fleet: source("fleet"),
    story: source("story"),
    budgets: source("budgets"),
    spoolDepth: source("spoolDepth"),
    nowMs: () => data.nowMs,
    ...more,
  });
  return { data, reads, ...(await listenOnLoopback(server)) };
}
