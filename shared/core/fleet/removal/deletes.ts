/** When the deletes that the removal gate allows are made, and made again. */
import { describeFailure, type Failure, isPermanent } from "../../machines/failure.ts";
import { kindOf, nounFor } from "../../machines/kind.ts";
import type { MachineRef, MachineToDelete } from "../../machines/machine.ts";
import { groupOf } from "../../slurm/names.ts";
import { queueMembership } from "../flex/queue-cleanup.ts";
import type { FleetDraft } from "../records/draft.ts";
import { applyReport } from "../intake/apply-wish.ts";
import { recordVmGone } from "../intake/apply-sighting.ts";
import type { NodeRecord, Vm } from "../records/schema.ts";
import { dueCauseOf, leavingRecords, cancelRemoval, authorizeDelete } from "./removal-gate.ts";
import { REMOVAL_RULES, type RemovalCause, removalCauseOf } from "./removal-rules.ts";
import { failForPendingDelete, hasPendingDelete, type UnseenDelete } from "./pending-deletes.ts";
import { hasRunningJob, isSilentTooLong, type Situation } from "../situation.ts";
import { hasLeavingVm, isLacking } from "../records/vm-state.ts";

/** How long the function that claimed a delete has for its call, before another may make it. */
const DELETE_LEASE_MS = 30_000;
/**
 * The time for all the calls of a rollback. Its VM is booting, so if they have no effect the node must be failed soon.
 */
const ROLLBACK_LEASE_MS = 10_000;
/** A delete takes about a minute. If the VM is still there this long after one was accepted, it has failed. */
export const DELETE_PATIENCE_MS = 150_000;
/**
 * The same for a VM that a launch may be waiting for, and that has not begun to stop. It is shorter, since a node's
 * ResumeTimeout is running.
 */
const BOOT_PATIENCE_MS = 45_000;
const REFUSED_RETRY_MS = 5000;
/** Compute refills its rate limits on the minute, and refuses everything until then. */
const RATE_WINDOW_MS = 60_000;
const REFILL_MARGIN_MS = 1000;
/** The wait after a refusal that only a person can mend, such as deletion protection or a missing permission. */
export const FORBIDDEN_RETRY_MS = 300_000;
/** The delete calls for this many nodes end well within `DELETE_LEASE_MS`. The function wakes itself for the rest. */
export const MAX_DELETES_AT_ONCE = 10_000;

export interface DeleteClaim extends MachineToDelete {
  keepsConsole: boolean;
  /** Set if Slurm did not ask for the delete, and may yet start a job on the VM. */
  unseen?: UnseenDelete;
}

export type RemovalOutcome = { kind: "accepted" | "absent" } | { kind: "refused"; failure: Failure };

/** When a delete call is next due for this VM, if one is to be made at all. */
export function deleteDueMs(
  fleet: FleetDraft,
  name: string,
  record: NodeRecord,
  vm: Vm,
  situation: Situation,
): number | undefined {
  return dueCauseOf(fleet, name, record, vm, situation) === undefined ? undefined : (vm.deleteAfterMs ?? 0);
}

/**
 * Returns the VMs to delete now, after a last look at the report, and records a lease on each so that no other function
 * deletes it too.
 */
export function claimDeletes(fleet: FleetDraft, situation: Situation): DeleteClaim[] {
  const isDue = ({ deleteAfterMs = 0 }: Vm): boolean => deleteAfterMs <= situation.nowMs;
  const names = leavingRecords(fleet, situation)
    .filter(([name, record]) => record.vms.some((vm) => isDue(vm) && dueCauseOf(fleet, name, record, vm, situation)))
    .slice(0, MAX_DELETES_AT_ONCE)
    .map(([name]) => name);
  applyReport(
    fleet,
    names.flatMap((name) => groupOf(situation.config, name)),
    situation,
  );
  return names.flatMap((name) =>
    // Stryker disable next-line OptionalChaining,ArrayDeclaration: each of these names has a record
    (fleet.get(name)?.vms ?? []).flatMap((vm) => {
      const cause = isDue(vm) ? authorizeDelete(fleet, name, vm, situation) : undefined;
      if (cause === undefined) return [];
      // Stryker disable next-line OptionalChaining: a silence is counted from a report
      if (isSilentTooLong(situation)) fleet.updateVm(name, vm.id, { silentSince: situation.report?.stamp });
      if (!leaseDelete(fleet, name, vm, cause, situation)) return [];
      const text = `Deleting the ${nounFor(kindOf(vm))}: ${REMOVAL_RULES[cause].text}`;
      if (vm.deleteAfterMs === undefined) fleet.note([name], { kind: "deleting", text });
      const keepsConsole = vm.keepsConsole === true && !vm.isDeleting;
      const unseen = (cause === "rollback" || cause === "unasked") && { unseen: { cause, recordsId: fleet.head.id } };
      return { name, zone: vm.zone, id: vm.id, keepsConsole, ...unseen, ...queueMembership(vm) };
    }),
  );
}

/**
 * Records the lease for a delete call. Returns false if the call is not to be made, since the node is failed instead.
 */
function leaseDelete(fleet: FleetDraft, name: string, vm: Vm, cause: RemovalCause, situation: Situation): boolean {
  const { nowMs } = situation;
  const leaseUntilMs = nowMs + (cause === "rollback" ? ROLLBACK_LEASE_MS : DELETE_LEASE_MS);
  // Stryker disable next-line OptionalChaining: the VM comes from the record of this node
  if (cause === "rollback" && fleet.get(name)?.wish.want === "boot") {
    const rollbackByMs = vm.deleteAfterMs === undefined ? leaseUntilMs : (vm.rollbackByMs ?? nowMs);
    if (nowMs < rollbackByMs) {
      fleet.updateVm(name, vm.id, { deleteAfterMs: rollbackByMs, rollbackByMs });
      return true;
    }
  }
  fleet.updateVm(name, vm.id, { deleteAfterMs: leaseUntilMs });
  // `vm` is from before this lease, so it has a pending delete only if an earlier call was made.
  return cause !== vm.doom || !failForPendingDelete(fleet, name, vm, situation);
}

/**
 * A delete can be accepted and then fail. If a VM is still there when its time is up, its delete becomes due again, or
 * is called off if the cause has passed. Call this only after a listing has been applied.
 */
export function reconsiderDeletes(fleet: FleetDraft, situation: Situation): void {
  // Another node's launch may need the VM's room under a quota or the cap, or its placement policy.
  const isAnyWaiting = fleet.records(isLacking).some(([, { claim }]) => claim === undefined);
  for (const [name, record] of fleet.records(hasLeavingVm)) {
    for (const vm of record.vms) {
      const isInTheWay = vm.isDeleting && (isAnyWaiting || record.wish.want === "boot") && vm.state !== "stopping";
      const dueMs = (vm.deleteAfterMs ?? Infinity) - (isInTheWay ? DELETE_PATIENCE_MS - BOOT_PATIENCE_MS : 0);
      if (dueMs > situation.nowMs) continue;
      // Stryker disable next-line ConditionalExpression: this only spares a write
      if (vm.isDeleting) fleet.updateVm(name, vm.id, { isDeleting: undefined, deleteAfterMs: dueMs });
      const hasGotJob = hasPendingDelete(vm) && hasRunningJob(situation, name, record.wish);
      if (hasGotJob || removalCauseOf(record, vm, isSilentTooLong(situation)) === undefined)
        cancelRemoval(fleet, name, vm);
    }
  }
}

export function recordRemoval(
  fleet: FleetDraft,
  { name, id }: MachineRef,
  outcome: RemovalOutcome,
  situation: Situation,
): void {
  const { nowMs } = situation;
  if (outcome.kind === "absent") return recordVmGone(fleet, name, id, situation);
  if (outcome.kind !== "refused")
    return fleet.updateVm(name, id, { isDeleting: true, deleteAfterMs: nowMs + DELETE_PATIENCE_MS });
  const vm = fleet.get(name)?.vms.find((each) => each.id === id);
  // Of the node's two VMs, this one was chosen since it was not running yet. By the next try Slurm may be using it, so
  // a sync pass chooses anew.
  if (vm?.doom === "double" && vm.state === "starting" && outcome.failure.kind !== "unknown")
    return cancelRemoval(fleet, name, vm);
  const isForbidden = isPermanent(outcome.failure);
  const untilRefillMs = RATE_WINDOW_MS - (nowMs % RATE_WINDOW_MS) + REFILL_MARGIN_MS;
  const waitMs = outcome.failure.kind === "throttled" ? untilRefillMs : REFUSED_RETRY_MS;
  fleet.updateVm(name, id, { deleteAfterMs: nowMs + (isForbidden ? FORBIDDEN_RETRY_MS : waitMs) });
  const text = `The VM cannot be deleted, and goes on costing money. ${describeFailure(outcome.failure)}`;
  if (isForbidden) fleet.note([name], { kind: "alert", code: "delete-refused", text });
}
