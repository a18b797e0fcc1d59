/**
 * A sync pass can find a VM gone or stopped before the audit event that says why, and then has to guess. This file
 * remembers each guess, and corrects it when the event comes. It also keeps an event that comes before its VM is recorded.
 */
import type { Command } from "../../controller/commands.ts";
import type { MachineRef } from "../../machines/machine.ts";
import { reasonText } from "../../slurm/reasons.ts";
import { recordPreemption } from "../launch/shortages.ts";
import type { FleetDraft } from "../records/draft.ts";
import type { Head } from "../records/head-schema.ts";
import { HOUR_MS } from "../records/history.ts";
import type { Cause, Vm } from "../records/schema.ts";
import type { Situation } from "../situation.ts";

/** An event is seconds late as a rule, and minutes after an outage of Pub/Sub. */
const KEPT_MS = HOUR_MS;
/** Each takes about 80 bytes of the head document, which every commit writes. */
const MAX_KEPT = 2000;

type VmEnd = NonNullable<Head["vmEnds"]>[string];

/** A VM's id is no name that an object has by itself, so the table can be indexed directly. */
function endOf({ head }: FleetDraft, id: string): VmEnd | undefined {
  return head.vmEnds?.[id];
}

function keep(fleet: FleetDraft, id: string, end: VmEnd): boolean {
  const hasRoom = Object.keys(fleet.head.vmEnds ?? {}).length < MAX_KEPT;
  if (hasRoom) fleet.put("vmEnds", id, end);
  return hasRoom;
}

/** Returns the time that names the guess in the history, if there was room to remember it. */
export function rememberGuess(fleet: FleetDraft, vm: Vm, isCounted: boolean, { nowMs }: Situation): number | undefined {
  const uncounted = vm.spot && !isCounted ? vm.machineType : undefined;
  return keep(fleet, vm.id, { atMs: nowMs, uncounted }) ? nowMs : undefined;
}

export function rememberEarlyCause(fleet: FleetDraft, id: string, cause: Cause, { nowMs }: Situation): void {
  if (!endOf(fleet, id)) keep(fleet, id, { atMs: nowMs, cause });
}

export function earlyCauseOf(fleet: FleetDraft, id: string): Cause | undefined {
  return endOf(fleet, id)?.cause;
}

export function hasGuessFor(fleet: FleetDraft, id: string): boolean {
  const end = endOf(fleet, id);
  return end !== undefined && end.cause === undefined;
}

/** Puts the true cause in the history, the node's verdict, the count of preemptions and the jobs' comments. */
export function correctGuess(fleet: FleetDraft, machine: MachineRef, cause: Cause, situation: Situation): Command[] {
  const { id, name, zone } = machine;
  const guess = endOf(fleet, id);
  if (!guess || guess.cause) return [];
  fleet.put("vmEnds", id, undefined);
  fleet.note([name], { kind: "corrected", ...cause, guessedAtMs: guess.atMs });
  const verdict = fleet.get(name)?.verdict;
  if (verdict?.guessedAtMs === guess.atMs)
    fleet.update(name, { verdict: { ...verdict, ...cause, guessedAtMs: undefined } });
  if (cause.code === "preempted" && guess.uncounted !== undefined)
    recordPreemption(fleet, zone, { machineType: guess.uncounted, spot: true }, situation);
  return [{ kind: "correct", nodes: name, reason: reasonText(cause.code, cause.text) }];
}

export function dropOldVmEnds(fleet: FleetDraft, { nowMs }: Situation): void {
  for (const [id, { atMs }] of Object.entries(fleet.head.vmEnds ?? {}))
    if (nowMs - atMs > KEPT_MS) fleet.put("vmEnds", id, undefined);
}
