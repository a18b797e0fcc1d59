import type { MachineRef } from "../machine.ts";
import type { Fleet } from "./fleet.ts";

/** The machines that the records hold: those of these nodes, or all. */
export function recordedOf(fleet: Fleet, names?: string[]): MachineRef[] {
  const machines: MachineRef[] = [];
  for (const [name, record] of names?.map((each) => [each, fleet.get(each)] as const) ?? fleet.records()) {
    for (const { id, zone } of record?.vms ?? []) machines.push({ id, name, zone });
  }
  return machines;
}
