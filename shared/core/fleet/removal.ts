import { describeFailure, type Failure } from "../failure.ts";
import { type MachineRef, nounFor } from "../machine.ts";
import { groupOf } from "../names.ts";
import type { Fleet } from "./fleet.ts";
import { isKeptByGroup } from "./groups.ts";
import { hearReport } from "./hear.ts";
import { forget } from "./learn.ts";
import { isPermanent } from "./plan.ts";
import type { NodeRecord, Vm } from "./records.ts";
import type { Situation } from "./situation.ts";
import { DOOM_TEXTS, doomOf, hasLeavingVm } from "./vms.ts";

/** Time for the function that picked a VM to make its call, before another may. */
const DELETE_LEASE_MS = 30_000;
/** A delete takes about a minute. A VM that outlives this one's was not deleted after all. */
const DELETE_PATIENCE_MS = 150_000;
const REFUSED_RETRY_MS = 5000;
/** Compute refills its rate limits on the minute, and refuses everything until then. */
const RATE_WINDOW_MS = 60_000;
const REFILL_MARGIN_MS = 1000;
/** Deletion protection and missing permissions need a person. */
export const FORBIDDEN_RETRY_MS = 300_000;
/** Calls for this many end well within the lease. The function wakes itself for the rest. */
export const MAX_DELETES_AT_ONCE = 10_000;

export interface Doomed extends MachineRef {
  keepsConsole: boolean;
}

export type RemovalOutcome = { kind: "accepted" | "absent" } | { kind: "refused"; failure: Failure };

/** When a delete call is next due for this VM, if one is to be made at all. */
export function deleteDueMs(
  fleet: Fleet,
  name: string,
  record: NodeRecord,
  vm: Vm,
  situation: Situation,
): number | undefined {
  const isKept =
    doomOf(vm, record.wish) === undefined || situation.held.has(name) || isKeptByGroup(fleet, name, vm, situation);
  return isKept ? undefined : (vm.deleteAfterMs ?? 0);
}

/** Picks the VMs to delete now, after a last look at the report. */
export function pickDoomed(fleet: Fleet, situation: Situation): Doomed[] {
  const dueVms = (name: string, record: NodeRecord | undefined): Vm[] =>
    record?.vms.filter((vm) => (deleteDueMs(fleet, name, record, vm, situation) ?? Infinity) <= situation.nowMs) ?? [];
  const names: string[] = [];
  for (const [name, record] of fleet.records(hasLeavingVm)) {
    if (names.length < MAX_DELETES_AT_ONCE && dueVms(name, record).length > 0) names.push(name);
  }
  hearReport(
    fleet,
    names.flatMap((name) => groupOf(situation.config, name)),
    situation,
  );
  return names.flatMap((name) => {
    const record = fleet.get(name);
    return dueVms(name, record).map((vm) => {
      const doom = record && doomOf(vm, record.wish);
      fleet.updateVm(name, vm.id, { deleteAfterMs: situation.nowMs + DELETE_LEASE_MS });
      if (doom && vm.deleteAfterMs === undefined)
        fleet.note([name], { kind: "deleting", text: `Deleting the ${nounFor(vm.machineType)}: ${DOOM_TEXTS[doom]}` });
      return { name, zone: vm.zone, id: vm.id, keepsConsole: vm.keepsConsole === true && !vm.isDeleting };
    });
  });
}

export function noteRemoval(
  fleet: Fleet,
  { name, id }: MachineRef,
  outcome: RemovalOutcome,
  situation: Situation,
): void {
  const { nowMs } = situation;
  if (outcome.kind === "absent") return forget(fleet, name, id, situation);
  if (outcome.kind !== "refused")
    return fleet.updateVm(name, id, { isDeleting: true, deleteAfterMs: nowMs + DELETE_PATIENCE_MS });
  const vm = fleet.get(name)?.vms.find((each) => each.id === id);
  // It was chosen for not running yet. By a later try its slurmd may be the one that registered, so a pass chooses anew.
  if (vm?.doom === "double" && vm.state === "starting" && outcome.failure.kind !== "unknown")
    return fleet.updateVm(name, id, { doom: undefined, deleteAfterMs: undefined });
  const isForbidden = isPermanent(outcome.failure);
  const untilRefillMs = RATE_WINDOW_MS - (nowMs % RATE_WINDOW_MS) + REFILL_MARGIN_MS;
  const waitMs = outcome.failure.kind === "throttled" ? untilRefillMs : REFUSED_RETRY_MS;
  fleet.updateVm(name, id, { deleteAfterMs: nowMs + (isForbidden ? FORBIDDEN_RETRY_MS : waitMs) });
  const text = `The VM cannot be deleted, and goes on costing money. ${describeFailure(outcome.failure)}`;
  if (isForbidden) fleet.note([name], { kind: "alert", code: "delete-refused", text });
}
