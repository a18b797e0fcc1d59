/** Brings a node's record up to date with a sighting: what a listing or a direct read showed under the node's name. */
import { kindOf, nounFor } from "../../machines/kind.ts";
import type { Machine } from "../../machines/machine.ts";
import { findNode } from "../../slurm/names.ts";
import { bill } from "../records/billing.ts";
import { isForgottenVm } from "../removal/lost-state.ts";
import type { FleetDraft } from "../records/draft.ts";
import { markJoined } from "./apply-wish.ts";
import { isUnderMaintenance } from "../maintenance/hosts.ts";
import { priceOf, purchaseText } from "../launch/options.ts";
import type { Cause, NodeRecord, Vm } from "../records/schema.ts";
import { markUseless } from "../removal/removal-gate.ts";
import { recordPreemption } from "../launch/shortages.ts";
import type { Situation } from "../situation.ts";
import { isStopped, workingVms } from "../records/vm-state.ts";
import { UNKNOWN_WISH, reportedWish } from "./wish.ts";
import { forgetEarlyCause, missingAfter } from "../failure/late-causes.ts";
import { decideLostVm } from "../failure/lost-vm.ts";
import { type Sighting, basisOf } from "./sighting.ts";

/** After these audit events a VM is of no more use, whatever state Compute shows. */
const FATAL_EVENTS = new Set<Cause["code"]>(["host-error", "preempted", "boot-failed"]);

/** Returns false, having changed nothing, if the record has changed since the cloud was read. */
export function applySighting(fleet: FleetDraft, sighting: Sighting, situation: Situation): boolean {
  const { name, former = [], certainZones } = sighting;
  if (sighting.basis !== basisOf(fleet, name)) return false;
  const before = fleet.get(name);
  // A pilot that exited while it booted is kept as a stopped machine, since its console is saved only when it is
  // deleted.
  const unjoined = before?.wish.want === "boot" ? former.filter(({ ending }) => ending?.kind === "exited") : [];
  const present = [...sighting.present, ...unjoined];
  const wasWorking = before ? workingVms(before) : [];
  for (const vm of before?.vms ?? []) {
    if (certainZones.includes(vm.zone) && !present.some(({ id }) => id === vm.id))
      recordVmGone(fleet, name, vm.id, situation);
  }
  // A VM of a launch that is under way is recorded when that launch's operation ends.
  for (const machine of present)
    if (machine.launch === undefined || machine.launch !== before?.claim) recordVm(fleet, machine, situation);
  const { event } = sighting;
  if (event && FATAL_EVENTS.has(event.code)) applyFatalEvent(fleet, name, event, situation);
  decideLostVm(fleet, sighting, wasWorking, situation);
  return true;
}

/** Bills a VM that is confirmed to be gone, and removes it from its node's record. */
export function recordVmGone(fleet: FleetDraft, name: string, id: string, situation: Situation): void {
  const record = fleet.get(name);
  const vm = record?.vms.find((each) => each.id === id);
  if (!record || !vm) return;
  bill(fleet, name, record, vm, situation);
  fleet.update(name, {
    vms: record.vms.filter((each) => each !== vm),
    missing: missingAfter(fleet, record, vm, situation),
  });
  fleet.note([name], { kind: "gone", text: `The ${nounFor(kindOf(vm))} in ${vm.zone} is gone` });
}

/** Records a VM that exists, or what has changed about it. `claimed` is given for one that a launch has just made. */
export function recordVm(fleet: FleetDraft, machine: Machine, situation: Situation, claimed?: Partial<Vm>): void {
  const { name, host: _host, ending: _ending, job: _job, dataDisks: _disks, ...seen } = machine;
  if (fleet.isFrozen(name)) return;
  const record: NodeRecord = fleet.get(name) ?? { wish: reportedWish(situation, name) ?? UNKNOWN_WISH, vms: [] };
  const known = record.vms.find(({ id }) => id === machine.id);
  if (known) {
    if (isStopped(seen) && isUnderMaintenance(known, situation.nowMs)) seen.state = "repairing";
    if (known.state === seen.state && known.address === (seen.address ?? known.address) && !claimed) return;
    if (isStopped(known) && seen.state === "running") forgetEarlyCause(fleet, known.id);
    const billed =
      known.state === "stopped" || seen.state === "stopped" ? bill(fleet, name, record, known, situation) : known;
    const isRegistered = known.address === (seen.address ?? known.address) ? known.isRegistered : undefined;
    if (seen.state === "repairing")
      fleet.note([name], { kind: "waiting", text: "The VM is being repaired; Slurm's own timeouts decide" });
    return fleet.updateVm(name, known.id, { ...billed, ...seen, ...claimed, isRegistered });
  }
  const nodeset = findNode(situation.config, name)?.nodeset;
  const found: Partial<Vm> = {
    hourlyCost: nodeset && priceOf(nodeset, seen),
    // Its earlier running time is not billed: another autoscaler ran it, or records that were lost had it.
    billedUntilMs: situation.nowMs,
    isStray: record.wish.want === "gone" || undefined,
  };
  const vm: Vm = { ...seen, ...(claimed ?? found) };
  // It is noted at once, since the report that says so could be deleted before the next sync pass.
  if (isForgottenVm(name, vm, record.wish, situation)) vm.isForgotten = true;
  const isUnattempted = record.wish.want === "boot" && !record.attempt;
  const attempt = isUnattempted
    ? { sinceMs: situation.nowMs, check: "due" as const, refusals: [], faults: 0 }
    : record.attempt;
  fleet.set(name, { ...record, attempt, missing: undefined, vms: [...record.vms, vm] });
  const text = `${purchaseText(seen)} in ${seen.zone}`;
  if (claimed) fleet.note([name], { kind: "made", text: `Made ${text}`, job: record.wish.jobs?.[0] });
  else fleet.note([name], { kind: "adopted", text: `Found ${text}, ${seen.state}` });
  if (record.wish.want === "up") markJoined(fleet, name, situation);
}

/**
 * Marks the VM as lost, whatever its state. One that restarts after a host error looks healthy, but its jobs are dead.
 */
function applyFatalEvent(fleet: FleetDraft, name: string, event: Cause & { id: string }, situation: Situation): void {
  const vm = fleet.get(name)?.vms.find(({ id }) => id === event.id);
  if (!vm || vm.doom === "lost" || vm.isDeleting) return;
  const want = fleet.get(name)?.wish.want;
  // The VM of a node that Slurm does not count on, such as one that a person set DOWN, is left as it is.
  if (want === "boot" || want === "up") markUseless(fleet, name, vm, "lost");
  if (event.code === "preempted" && want !== "wait") recordPreemption(fleet, vm.zone, vm, situation);
}
