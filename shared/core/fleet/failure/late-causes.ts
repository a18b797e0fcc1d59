/**
 * A sync pass can find a VM gone or stopped before the audit event that says why, and then has to guess. This file
 * remembers each guess, and corrects it when the event comes. It also keeps a cause that is known before the node is failed.
 *
 * A VM can end before its create has been read, and so never enter the records. Its event is matched by node and time.
 */
import type { Command } from "../../controller/commands.ts";
import type { Interruption } from "../../formats/audit-event.ts";
import { kindOf, nounFor } from "../../machines/kind.ts";
import { reasonText } from "../../slurm/reasons.ts";
import { correctVerdict } from "./failure-gate.ts";
import { recordPreemption } from "../launch/shortages.ts";
import type { FleetDraft } from "../records/draft.ts";
import { roomIn } from "../records/head-bounds.ts";
import type { Head } from "../records/head-schema.ts";
import { HOUR_MS } from "../records/history.ts";
import type { Cause, NodeRecord, Vm } from "../records/schema.ts";
import { isStopped } from "../records/vm-state.ts";
import type { Situation } from "../situation.ts";

/** An event is seconds late as a rule, and minutes after an outage of Pub/Sub. */
const KEPT_MS = HOUR_MS;

type VmEnd = NonNullable<Head["vmEnds"]>[string];

/** No VM's id or node's name is one that an object has by itself, so the table can be indexed directly. */
function endOf({ head }: FleetDraft, id: string): VmEnd | undefined {
  return head.vmEnds?.[id];
}

function keep(fleet: FleetDraft, id: string, end: VmEnd): boolean {
  const hasRoom = roomIn(fleet, "vmEnds") > 0;
  if (hasRoom) fleet.put("vmEnds", id, end);
  return hasRoom;
}

/** Returns the time that names the guess in the history, if there was room to remember it. */
export function rememberGuess(fleet: FleetDraft, vm: Vm, isCounted: boolean, { nowMs }: Situation): number | undefined {
  const uncounted = vm.spot && !isCounted ? vm.machineType : undefined;
  return keep(fleet, vm.id, { atMs: nowMs, uncounted, generation: vm.generation }) ? nowMs : undefined;
}

/** As `rememberGuess`, for a node whose record does not have the VM. */
export function rememberGuessForNode(fleet: FleetDraft, name: string, { nowMs }: Situation): number | undefined {
  const { missing, wish } = fleet.get(name) ?? {};
  // The VM's own generation is not known, but it was made after the node's last life had ended.
  const end = { atMs: nowMs, sinceMs: missing?.sinceMs, generation: wish?.endedAt };
  return missing && keep(fleet, name, end) ? nowMs : undefined;
}

/** Keeps the cause of an event that has not failed its node, in case the node is failed for that VM later. */
export function rememberEarlyCause(fleet: FleetDraft, event: Interruption, { nowMs }: Situation): void {
  const { machine, cause, atMs = -Infinity } = event;
  const record = fleet.get(machine.name);
  // A node that Slurm has forgotten, and not suspended, can be resumed on the VM that it has or is getting.
  if (!record || record.verdict?.evenIfUp || (record.wish.want === "gone" && record.wish.isAsked)) return;
  const vm = record.vms.find(({ id }) => id === machine.id);
  if (!vm && record.missing && atMs >= record.missing.sinceMs)
    fleet.update(machine.name, { missing: { ...record.missing, cause } });
  const mayBeLost = vm ? isStopped(vm) : record.claim !== undefined;
  if (mayBeLost && !endOf(fleet, machine.id)) keep(fleet, machine.id, { atMs: nowMs, cause });
}

/** For a VM that was started again. */
export function forgetEarlyCause(fleet: FleetDraft, id: string): void {
  if (endOf(fleet, id)?.cause) fleet.put("vmEnds", id, undefined);
}

/** How the VM ended, if an event has said so or slurmburst has sent its delete. */
export function knownEndOf(fleet: FleetDraft, vm: Vm): Cause | undefined {
  const own: Cause = { code: "vm-deleted", text: `slurmburst was deleting the node's ${nounFor(kindOf(vm))}` };
  return endOf(fleet, vm.id)?.cause ?? (vm.isDeleting || vm.deleteAfterMs !== undefined ? own : undefined);
}

/** The record's `missing` once this VM has gone. Slurm may turn out to have started a job on it. */
export function missingAfter(
  fleet: FleetDraft,
  record: NodeRecord,
  vm: Vm,
  { nowMs }: Situation,
): NodeRecord["missing"] {
  if (record.wish.want === "gone" || vm.doom === "double") return record.missing;
  const cause = knownEndOf(fleet, vm);
  return cause ? { sinceMs: nowMs, cause } : { sinceMs: vm.createdAtMs };
}

/** The guess that this event corrects, with its key. */
function guessFor(fleet: FleetDraft, { machine, atMs = -Infinity }: Interruption): [string, VmEnd] | undefined {
  const own = endOf(fleet, machine.id);
  if (own) return own.cause ? undefined : [machine.id, own];
  const nodes = endOf(fleet, machine.name);
  return nodes && atMs >= (nodes.sinceMs ?? Infinity) && atMs <= nodes.atMs ? [machine.name, nodes] : undefined;
}

export function hasGuessFor(fleet: FleetDraft, event: Interruption): boolean {
  return guessFor(fleet, event) !== undefined;
}

/** Puts the true cause in the history, the node's verdict, the count of preemptions and the jobs' comments. */
export function correctGuess(fleet: FleetDraft, event: Interruption, situation: Situation): Command[] {
  const { cause, machine } = event;
  const { name, zone } = machine;
  const found = guessFor(fleet, event);
  if (!found) return [];
  const [key, guess] = found;
  fleet.put("vmEnds", key, undefined);
  fleet.note([name], { kind: "corrected", ...cause, guessedAtMs: guess.atMs });
  correctVerdict(fleet, name, guess.atMs, cause);
  if (cause.code === "preempted" && guess.uncounted !== undefined)
    recordPreemption(fleet, zone, { machineType: guess.uncounted, spot: true }, situation);
  return [{ kind: "correct", nodes: name, reason: reasonText(cause.code, cause.text), generation: guess.generation }];
}

export function dropOldVmEnds(fleet: FleetDraft, { nowMs }: Situation): void {
  for (const [id, { atMs }] of Object.entries(fleet.head.vmEnds ?? {}))
    if (nowMs - atMs > KEPT_MS) fleet.put("vmEnds", id, undefined);
}
