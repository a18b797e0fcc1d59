/**
 * The only way to a delete. Only this file writes a VM's `doom`, and the `delete` function calls the provider only for
 * a VM that `authorizeDelete` lets through. A stored `doom` is never enough: the rules are asked again at each call.
 */
import { countAgainstBrake, isBrakeSpent, isCounted } from "./brake.ts";
import type { FleetDraft } from "../records/draft.ts";
import { isInGrace } from "../failure/shutdown-grace.ts";
import { awaitsHostReport } from "../health/host-reports.ts";
import { isHeldWithGroup, isWantedByGroup } from "../records/shared-machines.ts";
import type { NodeRecord, Vm, Wish } from "../records/schema.ts";
import { isForgottenVm } from "./lost-state.ts";
import {
  objectionToRemoval,
  REMOVAL_RULES,
  type RemovalCause,
  type RemovalFacts,
  removalCauseOf,
} from "./removal-rules.ts";
import { hasRunningJob, isSilentTooLong, type Situation } from "../situation.ts";
import { doomOf, hasLeavingVm } from "../records/vm-state.ts";

function factsOf(fleet: FleetDraft, name: string, record: NodeRecord, vm: Vm, situation: Situation): RemovalFacts {
  // Of two VMs, the jobs run on the one whose address Slurm has.
  const isSpare = vm.doom === "double" && record.vms.length > 1 && situation.report?.addresses.get(name) !== vm.address;
  return {
    isHeld: isHeldWithGroup(fleet, name, vm, situation),
    runsJob: !isSpare && hasRunningJob(situation, name, record.wish),
    isForgotten: isForgottenVm(name, vm, record.wish, situation),
    awaitsReport: !situation.report && situation.nowMs < (vm.awaitsReportUntilMs ?? 0),
    isInGrace: isInGrace(record),
    awaitsHostReport: awaitsHostReport(record, vm, situation),
    isShared: isWantedByGroup(fleet, name, vm, situation, ["boot", "up", "wait", "gone"]),
  };
}

/**
 * Whether no hold, job or shutdown grace forbids marking the VM for this cause. Other nodes on its machine are checked
 * before the delete itself.
 */
export function mayMarkForRemoval(
  fleet: FleetDraft,
  name: string,
  vm: Vm,
  cause: RemovalCause,
  situation: Situation,
): boolean {
  const record = fleet.get(name);
  const facts = record && { ...factsOf(fleet, name, record, vm, situation), isShared: false };
  return facts !== undefined && objectionToRemoval(cause, facts) === undefined;
}

/** Takes a working VM out of service, to be deleted. Returns false if a hold, a job or the brake is against that. */
export function markForRemoval(
  fleet: FleetDraft,
  name: string,
  vm: Vm,
  cause: "unasked" | "rollback" | "expired",
  situation: Situation,
): boolean {
  if (!mayMarkForRemoval(fleet, name, vm, cause, situation)) return false;
  if (REMOVAL_RULES[cause].brake === "mark" && !countAgainstBrake(fleet, vm, situation)) return false;
  fleet.updateVm(name, vm.id, { doom: cause === "expired" ? "lost" : cause });
  return true;
}

/** Records that a VM does not serve its node. A hold does not prevent this mark, only the delete. */
export function markUseless(fleet: FleetDraft, name: string, vm: Vm, doom: "lost" | "double"): void {
  fleet.updateVm(name, vm.id, { doom });
}

/** Records that a delete call is out already. Neither a hold nor the brake can take it back. */
export function markCalled(
  fleet: FleetDraft,
  name: string,
  vm: Vm,
  doom: "unasked" | "rollback",
  { nowMs }: Situation,
): void {
  fleet.updateVm(name, vm.id, { doom, deleteAfterMs: nowMs });
}

/**
 * The VM's record once its node is up. A call to delete it for a suspend or a fresh boot may be out, and Slurm now counts
 * on the VM, so that delete has become an unasked one.
 */
export function vmAfterComingUp(vm: Vm, before: Wish): Vm {
  const isCalled = vm.deleteAfterMs !== undefined && vm.doom === undefined && doomOf(vm, before) !== undefined;
  return isCalled ? { ...vm, doom: "unasked" } : vm;
}

/** Takes back the VM's mark and any pending repeat of its delete. */
export function cancelRemoval(fleet: FleetDraft, name: string, vm: Vm): void {
  fleet.updateVm(name, vm.id, { doom: undefined, deleteAfterMs: undefined, rollbackByMs: undefined });
}

/** Whether the node has a job other than the one that the VM was made for. */
export function hasOtherJob({ madeFor }: Vm, { jobs = [] }: Wish): boolean {
  return jobs.some((id) => id !== madeFor);
}

/**
 * The VM's record after a new wish. A mark that rests on less than a suspend call is taken off if Slurm turns out to
 * want the VM.
 */
export function vmAfterWish(vm: Vm, wish: Wish, isNodeFailed: boolean): Vm {
  if (wish.want === "gone") return vm;
  const isUp = wish.want === "up";
  const isUnsent = vm.deleteAfterMs === undefined;
  // The job that the VM was rolled back for has left the node or shares it, so another job may start there at any time.
  const isOpen = isUnsent && (vm.madeFor === undefined || hasOtherJob(vm, wish));
  // Someone has started a stopped VM that was on hold, and returned its node to service.
  const isRevived = vm.doom === "lost" && isUp && isUnsent && !isNodeFailed && vm.state === "running";
  const isSpared = vm.doom === "unasked" || (vm.doom === "rollback" && (isUp || isOpen)) || isRevived;
  return { ...vm, suspectedAt: undefined, isStray: undefined, doom: isSpared ? undefined : vm.doom };
}

/** The records that may have a VM to delete. */
export function leavingRecords(fleet: FleetDraft, situation: Situation): [string, NodeRecord][] {
  return isSilentTooLong(situation) ? fleet.records() : fleet.records(hasLeavingVm);
}

/** Why the VM is to be deleted, if nothing stands in the way of that now. */
export function dueCauseOf(
  fleet: FleetDraft,
  name: string,
  record: NodeRecord,
  vm: Vm,
  situation: Situation,
): RemovalCause | undefined {
  const cause = removalCauseOf(record, vm, isSilentTooLong(situation));
  if (cause === undefined || objectionToRemoval(cause, factsOf(fleet, name, record, vm, situation))) return undefined;
  const isBraked = REMOVAL_RULES[cause].brake === "delete" && !isCounted(vm, situation) && isBrakeSpent(fleet);
  return isBraked ? undefined : cause;
}

/**
 * Returns the cause if a delete call may be made for this VM now, and counts it against the brake where its rule says
 * so.
 */
export function authorizeDelete(
  fleet: FleetDraft,
  name: string,
  vm: Vm,
  situation: Situation,
): RemovalCause | undefined {
  const record = fleet.get(name);
  const cause = record && dueCauseOf(fleet, name, record, vm, situation);
  if (cause && REMOVAL_RULES[cause].brake === "delete") countAgainstBrake(fleet, vm, situation);
  return cause;
}
