/** Fails a node whose VM has stopped or gone, and names the cause. */
import { nounFor } from "../../machines/kind.ts";
import type { Ending } from "../../machines/machine.ts";
import { nodesetNameOf, nounOf } from "../../slurm/names.ts";
import { originOf, recordBootFailure } from "./breaker.ts";
import type { FleetDraft } from "../records/draft.ts";
import { graceFor } from "./shutdown-grace.ts";
import type { Cause, NodeRecord, Vm } from "../records/schema.ts";
import { markUseless } from "../removal/removal-gate.ts";
import { recordPreemption } from "../launch/shortages.ts";
import type { Situation } from "../situation.ts";
import { beginCooldown } from "./cooldown.ts";
import { knownEndOf, rememberGuess, rememberGuessForNode } from "./late-causes.ts";
import { countTry, failLostNode } from "./verdicts.ts";
import { isStopped, workingVms } from "../records/vm-state.ts";
import type { Sighting } from "../intake/sighting.ts";

/**
 * Fails a node that is up or booting, if it is certain to have no working VM. `wasWorking`: its working VMs before the
 * sighting.
 */
export function decideLostVm(
  fleet: FleetDraft,
  sighting: Pick<Sighting, "name" | "isWhole" | "event"> & Partial<Pick<Sighting, "present" | "former">>,
  wasWorking: Vm[],
  situation: Situation,
): void {
  const { name, isWhole, event, present = [], former = [] } = sighting;
  const record = fleet.get(name);
  if (!record || (record.wish.want !== "up" && record.wish.want !== "boot")) return;
  const remains = record.vms.filter(
    (vm) => isStopped(vm) && workingVms({ ...record, vms: [{ ...vm, state: "running" }] }).length > 0,
  );
  for (const vm of remains) {
    markUseless(fleet, name, vm, "lost");
    if (vm.spot && event?.code !== "preempted" && event?.code !== "boot-failed")
      recordPreemption(fleet, vm.zone, vm, situation);
  }
  if (workingVms(record).length > 0 || record.claim !== undefined) return;

  // A booting node that lost its VM is failed, and gets no new one: it may have come up since, with a job that died
  // there.
  const lost = [...remains, ...wasWorking, ...record.vms.filter((vm) => vm.doom === "lost" && vm.id === event?.id)];
  const noun = nounOf(situation.config, name);
  const { vm, known } = vmAndCauseOf(fleet, record, { lost, wasWorking, event }, noun);
  // A VM that no launch of ours made may have come from a stale listing, while the real one runs in another zone.
  const isCertain = isWhole || lost.some((each) => each.isClaimed);
  if (!isCertain || (vm === undefined && record.wish.want === "boot")) return;
  const ending = [...present, ...former].find(({ id }) => id === vm?.id)?.ending;
  if (vm && ending) return applyEnding(fleet, name, vm, ending, situation);
  const stopped = remains.find(({ id }) => id === vm?.id);
  const cause = known ?? causeOf(stopped, noun);
  // Only Compute's VMs have audit events. One that was found stopped has been counted as preempted above.
  const isCorrectable = !known && noun === nounFor("vm") && !record.verdict?.evenIfUp;
  const remember = (): number | undefined =>
    vm ? rememberGuess(fleet, vm, stopped !== undefined, situation) : rememberGuessForNode(fleet, name, situation);
  const guessedAtMs = isCorrectable ? remember() : undefined;
  const graceUntilMs = graceFor(record, vm, cause, situation.nowMs);
  failLostNode(
    fleet,
    name,
    { ...cause, graceUntilMs, address: vm?.address, ...(guessedAtMs !== undefined && { guessedAtMs }) },
    situation,
  );
}

/**
 * Fails the node with the provider's own account of the machine's end. If the next machine would end the same way, the
 * nodeset cools down, so that Slurm gives the requeued job other nodes.
 */
function applyEnding(fleet: FleetDraft, name: string, vm: Vm, ending: Ending, situation: Situation): void {
  const { kind, code, text, isBusy } = ending;
  const hasFailedBoot = kind === "exited" && fleet.get(name)?.wish.want === "boot";
  if (hasFailedBoot && !vm.hasFailedBoot) {
    fleet.updateVm(name, vm.id, { hasFailedBoot: true, keepsConsole: true });
    recordBootFailure(fleet, name, { ...originOf(vm), symptom: `did not join: ${text}` }, situation);
  }
  if (hasFailedBoot || kind === "refused")
    beginCooldown(fleet, nodesetNameOf(situation.config, name) ?? "", { code, text }, situation);
  const cause = kind === "refused" && !isBusy ? countTry(fleet, name, { code, text }, situation) : { code, text };
  failLostNode(fleet, name, { ...cause, address: vm.address }, situation);
}

/** Which of its lost VMs the node is failed for, and how that one ended, if that is known. */
function vmAndCauseOf(
  fleet: FleetDraft,
  record: NodeRecord,
  { lost, wasWorking, event }: { lost: Vm[]; wasWorking: Vm[]; event: Sighting["event"] },
  noun: string,
): { vm: Vm | undefined; known: Cause | undefined } {
  const told = event && { code: event.code, text: event.text };
  const struck = lost.find((each) => each.id === event?.id && isDecisive(event.code, each, record, wasWorking));
  if (struck) return { vm: struck, known: told };
  const [vm] = servingFirst(lost);
  if (vm && !vm.isRegistered && lost.some(({ id }) => id !== vm.id)) return { vm, known: causeOfAll(lost, noun) };
  return { vm, known: vm && vm.id === event?.id ? told : knownCauseOf(fleet, record, vm) };
}

function knownCauseOf(fleet: FleetDraft, { vms, missing }: NodeRecord, lost: Vm | undefined): Cause | undefined {
  if (lost) return knownEndOf(fleet, lost);
  // Some causes let a node be failed under a running job, which must not happen for a VM that may still work.
  if (!vms.every(isStopped)) return undefined;
  const [last] = servingFirst(vms);
  return missing?.cause ?? (last && knownEndOf(fleet, last));
}

/**
 * Whether this VM's event is the node's cause, whatever other VMs it had. If the VM is still on, no other cause would let
 * the node be failed under its job.
 */
function isDecisive(code: Cause["code"], { id }: Vm, { vms }: NodeRecord, wasWorking: Vm[]): boolean {
  const wasOnlyOne = wasWorking.length === 1 && wasWorking[0]?.id === id;
  return code === "boot-failed" || wasOnlyOne || vms.some((vm) => vm.id === id && !isStopped(vm));
}

/** The one that Slurm was given comes first, and then the newest, which may have replaced the others. */
function servingFirst(vms: Vm[]): Vm[] {
  return vms.toSorted((a, b) => Number(!a.isRegistered) - Number(!b.isRegistered) || b.createdAtMs - a.createdAtMs);
}

/** The records do not say which of them Slurm used, so the end of any one could be the wrong cause. */
function causeOfAll(vms: Vm[], noun: string): Cause {
  const zones = [...new Set(vms.map(({ zone }) => zone))].sort().join(" and ");
  return { code: "vm-stopped", text: `The node had more than one ${noun}, in ${zones}, and none of them works` };
}

function causeOf(stopped: Vm | undefined, noun: string): Cause {
  if (!stopped) return { code: "vm-vanished", text: `The node's ${noun} no longer exists` };
  const hint = stopped.spot ? "; it is a Spot VM, so it was probably preempted" : "";
  return { code: "vm-stopped", text: `The node's ${noun} in ${stopped.zone} has stopped${hint}` };
}
