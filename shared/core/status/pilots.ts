import { countHostlist } from "../hostlist.ts";
import { PILOT } from "../machine.ts";
import type { FleetStatus } from "./types.ts";

export interface PilotCount {
  ce: string;
  state: "waiting" | "running" | "leaving";
  count: number;
}

const STATES: Record<string, PilotCount["state"]> = { starting: "waiting", running: "running" };

export function pilotCounts({ vms }: Pick<FleetStatus, "vms">): PilotCount[] {
  const counts = new Map<string, PilotCount>();
  for (const { machineType, zone: ce, nodes, state: shown } of vms) {
    if (machineType !== PILOT) continue;
    const state = STATES[shown] ?? "leaving";
    const count = (counts.get(`${ce} ${state}`)?.count ?? 0) + countHostlist(nodes);
    counts.set(`${ce} ${state}`, { ce, state, count });
  }
  return [...counts.values()];
}
