/**
 * Two causes delete a VM behind Slurm's back: `rollback` and `unasked`. Slurm may still bring the node up on that VM
 * and start a job, and a delete call cannot be taken back. So the call is repeated only in a rollback's first seconds.
 * If the VM is still on after that while Slurm counts on the node, the node is failed, and the VM goes with the suspend
 * that follows.
 */
import type { MachineRef } from "../../machines/machine.ts";
import { nounOf } from "../../slurm/names.ts";
import { failBoot, failLostNode } from "../failure/verdicts.ts";
import type { FleetDraft } from "../records/draft.ts";
import type { Vm, Wish } from "../records/schema.ts";
import { isLacking, isStopped, workingVms } from "../records/vm-state.ts";
import { hasRunningJob, isSilentTooLong, type Situation } from "../situation.ts";
import { hasOtherJob, markCalled } from "./removal-gate.ts";
import { REMOVAL_RULES } from "./removal-rules.ts";

/** A delete call for one of the two causes, and the id of the records that it was decided in. */
export interface UnseenDelete {
  cause: "rollback" | "unasked";
  recordsId: string;
}

/** The VM is on, and a delete that Slurm did not ask for may reach it at any moment. */
export function hasPendingDelete(vm: Vm): boolean {
  return (vm.doom === "rollback" || vm.doom === "unasked") && vm.deleteAfterMs !== undefined && !isStopped(vm);
}

/**
 * Whether a job may start on the VM before its delete takes effect. The job that it was rolled back for cannot, as it
 * lacks other nodes. A second job can as soon as the VM has booted.
 */
export function mayStartJob(vm: Vm, wish: Wish): boolean {
  if (wish.want !== "boot") return wish.want === "up";
  return vm.doom === "rollback" && !vm.isDeleting && hasOtherJob(vm, wish);
}

/**
 * Fails the node if Slurm counts on it and it has no VM but this one with its pending delete. Returns whether that is
 * so.
 */
export function failForPendingDelete(fleet: FleetDraft, name: string, vm: Vm, situation: Situation): boolean {
  const record = fleet.get(name);
  if (!record || !vm.doom || !hasPendingDelete(vm) || workingVms(record).length > 0) return false;
  if (record.wish.want !== "boot" && record.wish.want !== "up") return false;
  // No agent would fail the node and no suspend would follow, so the VM would stay for as long as the silence lasts.
  if (isSilentTooLong(situation)) return false;
  const noun = nounOf(situation.config, name);
  const why = vm.doom === "unasked" ? "Slurm had let go of it" : REMOVAL_RULES[vm.doom].text;
  const text = `A ${noun} is slow to be deleted, and no job may start on it: ${why}`;
  failLostNode(fleet, name, { code: "vm-deleted", text, address: vm.address }, situation);
  if (!record.verdict && record.wish.jobs) failLackingNodes(fleet, record.wish.jobs, text, situation);
  return true;
}

/**
 * Tells records that were rebuilt since of a delete call that is still on its way. They have adopted the VM as a sound
 * one, and only the caller knows better.
 */
export function restorePendingDelete(
  fleet: FleetDraft,
  { name, id }: MachineRef,
  { cause, recordsId }: UnseenDelete,
  situation: Situation,
): void {
  const record = fleet.get(name);
  const vm = record?.vms.find((each) => each.id === id);
  if (!record || !vm || recordsId === fleet.head.id || vm.deleteAfterMs !== undefined) return;
  // Under a job that has started, the VM is kept, and the delete may yet come to nothing.
  if (!hasRunningJob(situation, name, record.wish)) markCalled(fleet, name, vm, cause, situation);
}

/** The agent may be slow to fail the node. Its jobs cannot start meanwhile, as long as their other nodes get no VM. */
function failLackingNodes(fleet: FleetDraft, jobs: number[], text: string, situation: Situation): void {
  for (const job of jobs) {
    const lacking = fleet.records(isLacking).filter(([, { wish }]) => wish.jobs?.includes(job));
    const names = lacking.map(([name]) => name);
    // Stryker disable next-line StringLiteral: a retry that is neither `counted` nor `never` is free
    failBoot(fleet, names, job, { code: "vm-deleted", text, retry: "free" }, situation);
  }
}
