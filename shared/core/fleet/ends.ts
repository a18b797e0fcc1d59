import { type Reserve, reserveCommands, type Window } from "../controller/reservations.ts";
import type { Fleet } from "./fleet.ts";
import { DAY_MS } from "./history.ts";
import type { NodeRecord } from "./records.ts";
import type { Situation } from "./situation.ts";
import { workingVms } from "./vms.ts";

function hasEndingVm({ vms }: NodeRecord): boolean {
  return vms.some(({ endsAtMs }) => endsAtMs !== undefined);
}

/**
 * Reserves each node from its VM's end on, so that Slurm gives it only jobs whose time limit is over by then. The
 * reservation goes with the VM. Its length matters only if it is never removed.
 */
export function endCommands(fleet: Fleet, { report, nowMs }: Situation, only?: string[]): Reserve[] {
  const windows = new Map<string, Window>();
  for (const [name, record] of only?.map((each) => [each, fleet.get(each)] as const) ?? fleet.records(hasEndingVm)) {
    const startMs = record && workingVms(record)[0]?.endsAtMs;
    if (startMs !== undefined) windows.set(name, { startMs, endMs: startMs + DAY_MS });
  }
  const isCertain = (): boolean => only === undefined && fleet.head.isSurveyed;
  return reserveCommands({ purpose: "end", windows, isCertain }, report?.reservations, nowMs);
}
