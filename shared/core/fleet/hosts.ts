import type { Config } from "../config/types.ts";
import type { Machine } from "../machine.ts";
import { usesTopology } from "../topology.ts";
import type { Fleet } from "./fleet.ts";
import type { NodeRecord, Vm } from "./records.ts";

/** Whether a listing must say what hosts the machines are on. */
export function needsHosts(fleet: Fleet, config: Config): boolean {
  const isAskedFor = Object.values(config.nodeset).some(
    (nodeset) =>
      nodeset.enable_maintenance_reservation ||
      nodeset.enable_opportunistic_maintenance ||
      usesTopology(config, nodeset),
  );
  return isAskedFor || fleet.records(hasUpkeep).length > 0;
}

export function hasUpkeep({ vms }: NodeRecord): boolean {
  return vms.some(({ upkeep }) => upkeep);
}

/** By id, the machines whose hosts a listing showed. */
export type Hosted = ReadonlyMap<string, Machine>;

export function hostedAmong(machines: Machine[]): Hosted {
  return new Map(machines.filter(({ host }) => host).map((machine) => [machine.id, machine]));
}

/** We had its maintenance begun, so it is expected to stop, and its node to go DOWN. */
export function isUnderMaintenance({ upkeep }: Vm, nowMs: number): boolean {
  return upkeep !== undefined && upkeep.step !== "fencing" && upkeep.step !== "spent" && nowMs < upkeep.untilMs;
}
