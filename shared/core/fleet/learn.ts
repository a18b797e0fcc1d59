import { type Ending, type Machine, nounFor } from "../machine.ts";
import { findNode, nodesetNameOf, nounOf } from "../names.ts";
import { bill } from "./billing.ts";
import { noteBootFailure } from "./breaker.ts";
import type { Fleet } from "./fleet.ts";
import { welcome } from "./hear.ts";
import { isUnderMaintenance } from "./hosts.ts";
import { priceOf } from "./options.ts";
import type { Cause, NodeRecord, Vm } from "./records.ts";
import { notePreemption, purchaseText } from "./shortages.ts";
import type { Situation } from "./situation.ts";
import { beginCooldown, countTry, failLostNode } from "./verdicts.ts";
import { isStopped, workingVms } from "./vms.ts";
import { NO_WORD, reportedWish } from "./wish.ts";

/** After these a VM is of no more use, whatever state Compute shows. */
const FATAL_EVENTS = new Set<Cause["code"]>(["host-error", "preempted", "boot-failed"]);

/** What the cloud showed under one node's name. */
export interface Sighting {
  name: string;
  /** `basisOf` the node before the cloud was asked. */
  basis: string;
  present: Machine[];
  /** Machines that are gone, as they ended. */
  former?: Machine[];
  /** Zones whose answer is certain. A VM of the record that is in one of them, and not present, is gone. */
  certainZones: string[];
  /** The node can have no VM that is not present. */
  isWhole: boolean;
  /** A VM without this cluster's labels has the name. */
  isForeign?: boolean;
  /** A create would be refused if the node had a machine, so doubt about that holds up no launch. */
  isGuarded?: boolean;
  /** What an audit event said of one incarnation. */
  event?: Cause & { id: string };
}

/** If this has changed since a read began, the read may be older than the record, and is not used. */
export function basisOf(fleet: Fleet, name: string): string {
  const record = fleet.get(name);
  return `${fleet.head.id} ${record?.claim ?? ""} ${record?.vms.map(({ id }) => id).join() ?? ""}`;
}

/** Takes a sighting into the records. Returns false if it was overtaken. */
export function learn(fleet: Fleet, sighting: Sighting, situation: Situation): boolean {
  const { name, former = [], certainZones } = sighting;
  if (sighting.basis !== basisOf(fleet, name)) return false;
  const before = fleet.get(name);
  // One that exited in its boot counts as stopped until it is deleted, which is when its console is saved.
  const unjoined = before?.wish.want === "boot" ? former.filter(({ ending }) => ending?.kind === "exited") : [];
  const present = [...sighting.present, ...unjoined];
  const wasWorking = before ? workingVms(before) : [];
  for (const vm of before?.vms ?? []) {
    if (certainZones.includes(vm.zone) && !present.some(({ id }) => id === vm.id))
      forget(fleet, name, vm.id, situation);
  }
  // What a claim makes is taken in when its operation ends.
  for (const machine of present)
    if (machine.launch === undefined || machine.launch !== before?.claim) admit(fleet, machine, situation);
  const { event } = sighting;
  if (event && FATAL_EVENTS.has(event.code)) condemn(fleet, name, event, situation);
  judge(fleet, sighting, wasWorking, situation);
  return true;
}

/** The VM is confirmed to be gone. */
export function forget(fleet: Fleet, name: string, id: string, situation: Situation): void {
  const record = fleet.get(name);
  const vm = record?.vms.find((each) => each.id === id);
  if (!record || !vm) return;
  bill(fleet, name, record, vm, situation);
  fleet.update(name, { vms: record.vms.filter((each) => each !== vm) });
  fleet.note([name], { kind: "gone", text: `The ${nounFor(vm.machineType)} in ${vm.zone} is gone` });
}

/** Records a VM that exists, or what has changed about it. `claimed` comes with one that a claim has just made. */
export function admit(fleet: Fleet, machine: Machine, situation: Situation, claimed?: Partial<Vm>): void {
  const { name, host: _host, ending: _ending, ...seen } = machine;
  const record: NodeRecord = fleet.get(name) ?? { wish: reportedWish(situation, name) ?? NO_WORD, vms: [] };
  const known = record.vms.find(({ id }) => id === machine.id);
  if (known) {
    if (isStopped(seen) && isUnderMaintenance(known, situation.nowMs)) seen.state = "repairing";
    if (known.state === seen.state && known.address === (seen.address ?? known.address) && !claimed) return;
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
    // Whatever it ran before is another ledger's, or was in the records that were lost.
    billedUntilMs: situation.nowMs,
    isStray: record.wish.want === "gone" || undefined,
  };
  const isUnattempted = record.wish.want === "boot" && !record.attempt;
  const attempt = isUnattempted
    ? { sinceMs: situation.nowMs, check: "due" as const, refusals: [], faults: 0 }
    : record.attempt;
  fleet.set(name, { ...record, attempt, vms: [...record.vms, { ...seen, ...(claimed ?? found) }] });
  const text = `${purchaseText(seen)} in ${seen.zone}`;
  if (claimed) fleet.note([name], { kind: "made", text: `Made ${text}`, job: record.wish.jobs?.[0] });
  else fleet.note([name], { kind: "adopted", text: `Found ${text}, ${seen.state}` });
  if (record.wish.want === "up") welcome(fleet, name, situation);
}

/** A VM that restarts after a host error looks healthy, but its jobs are dead. */
function condemn(fleet: Fleet, name: string, event: Cause & { id: string }, situation: Situation): void {
  const vm = fleet.get(name)?.vms.find(({ id }) => id === event.id);
  if (!vm || vm.doom === "lost" || vm.isDeleting) return;
  const want = fleet.get(name)?.wish.want;
  // Slurm leaves a node that a person took DOWN alone, and so does this.
  if (want === "boot" || want === "up") fleet.updateVm(name, vm.id, { doom: "lost" });
  if (event.code === "preempted" && want !== "wait") notePreemption(fleet, vm.zone, vm, situation);
}

/** Fails a node that Slurm counts on and that is certain to have no working VM. */
export function judge(
  fleet: Fleet,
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
    fleet.updateVm(name, vm.id, { doom: "lost" });
    if (vm.spot && event?.code !== "preempted" && event?.code !== "boot-failed")
      notePreemption(fleet, vm.zone, vm, situation);
  }
  if (workingVms(record).length > 0 || record.claim !== undefined) return;

  // A booting node that lost its VM is failed and not made anew: it may be up by now, with a job that died there.
  const lost = [...remains, ...wasWorking, ...record.vms.filter((vm) => vm.doom === "lost" && vm.id === event?.id)];
  const [vm] = lost;
  // A VM that was only found may be a stale listing's ghost, with the real one in another zone.
  const isCertain = isWhole || lost.some((each) => each.isClaimed);
  if (!isCertain || (vm === undefined && record.wish.want === "boot")) return;
  const ending = [...present, ...former].find(({ id }) => id === vm?.id)?.ending;
  if (vm && ending) return heedEnding(fleet, name, vm, ending, situation);
  const isAboutThisVm = event !== undefined && lost.some(({ id }) => id === event.id);
  const cause = isAboutThisVm
    ? { code: event.code, text: event.text }
    : causeOf(remains[0], nounOf(situation.config, name));
  failLostNode(fleet, name, cause, vm?.address);
}

/** Where the next machine would fare no better, the nodeset rests, so that the requeued job is given another. */
function heedEnding(fleet: Fleet, name: string, vm: Vm, ending: Ending, situation: Situation): void {
  const { kind, code, text, isBusy } = ending;
  const hasFailedBoot = kind === "exited" && fleet.get(name)?.wish.want === "boot";
  if (hasFailedBoot && !vm.hasFailedBoot) {
    fleet.updateVm(name, vm.id, { hasFailedBoot: true, keepsConsole: true });
    noteBootFailure(fleet, name, { createdAtMs: vm.createdAtMs, symptom: `did not join: ${text}` }, situation);
  }
  if (hasFailedBoot || kind === "refused")
    beginCooldown(fleet, nodesetNameOf(situation.config, name) ?? "", { code, text }, situation);
  const cause = kind === "refused" && !isBusy ? countTry(fleet, name, { code, text }, situation) : { code, text };
  failLostNode(fleet, name, cause, vm.address);
}

function causeOf(stopped: Vm | undefined, noun: string): Cause {
  if (!stopped) return { code: "vm-vanished", text: `The node's ${noun} no longer exists` };
  const hint = stopped.spot ? "; it is a Spot VM, so it was probably preempted" : "";
  return { code: "vm-stopped", text: `The node's ${noun} in ${stopped.zone} has stopped${hint}` };
}
