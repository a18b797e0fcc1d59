import type { MachineRef } from "../machine.ts";
import type { Fleet } from "./fleet.ts";

/** The machines that the records hold: those of these nodes, or all. */
export function recordedOf(fleet: Fleet, names = fleet.records().map(([name]) => name)): MachineRef[] {
  return names.flatMap((name) => fleet.get(name)?.vms.map(({ id, zone }) => ({ id, name, zone })) ?? []);
}
