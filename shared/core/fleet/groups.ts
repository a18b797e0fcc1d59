import { groupOf } from "../names.ts";
import type { Fleet } from "./fleet.ts";
import type { NodeRecord, Vm } from "./records.ts";
import type { Situation } from "./situation.ts";
import { doomOf } from "./vms.ts";
import { NO_WORD, reportedWish } from "./wish.ts";

/**
 * Some machines back several nodes, as a TPU slice does. Each of those nodes records the machine under the same id.
 * It is made when any of them is wanted, and goes only when none is.
 */

/** These nodes and every node that shares a machine with one of them. A node without a record gets a blank one. */
export function withGroups(fleet: Fleet, names: string[], situation: Situation): [string, NodeRecord][] {
  return [...new Set(names.flatMap((name) => groupOf(situation.config, name)))].map((name) => [
    name,
    fleet.get(name) ?? { wish: reportedWish(situation, name) ?? NO_WORD, vms: [] },
  ]);
}

function sharers(fleet: Fleet, name: string, vm: Vm, { config }: Situation): [string, NodeRecord, Vm][] {
  const group = groupOf(config, name);
  if (group.length === 1) return [];
  return group.flatMap((other): [string, NodeRecord, Vm][] => {
    const record = other === name ? undefined : fleet.get(other);
    const same = record?.vms.find(({ id }) => id === vm.id);
    return record && same ? [[other, record, same]] : [];
  });
}

/** Whether another node of the group stands in the way of deleting this machine. One that is lost serves none. */
export function isKeptByGroup(fleet: Fleet, name: string, vm: Vm, situation: Situation): boolean {
  return sharers(fleet, name, vm, situation).some(
    ([other, { wish }, same]) => situation.held.has(other) || (vm.doom !== "lost" && doomOf(same, wish) === undefined),
  );
}

/** Whether Slurm still wants another node on this machine; with `wants`, in that way. */
export function isWantedByGroup(
  fleet: Fleet,
  name: string,
  vm: Vm,
  situation: Situation,
  wants = ["boot", "up", "wait"],
): boolean {
  return sharers(fleet, name, vm, situation).some(
    ([, { wish }, same]) => wants.includes(wish.want) && doomOf(same, wish) === undefined,
  );
}
