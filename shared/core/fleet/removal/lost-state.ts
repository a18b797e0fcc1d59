/**
 * The brake at its hardest: while the report lists a node as forgotten, its VM does not go at all. The agent makes that
 * list, by ../../controller/lost-state.ts. This file says which VMs it covers, and what a sync pass does meanwhile.
 */
import { waitSecondsOf } from "../../controller/lost-state.ts";
import type { Command } from "../../controller/commands.ts";
import { compressHostlist } from "../../slurm/hostlist.ts";
import { isOut, powerPhase } from "../../slurm/node-state.ts";
import { reasonText } from "../../slurm/reasons.ts";
import type { FleetDraft } from "../records/draft.ts";
import type { NodeRecord, Vm, Wish } from "../records/schema.ts";
import { doomOf, isStopped } from "../records/vm-state.ts";
import { freshReport, type Situation } from "../situation.ts";

export const LOST_STATE_CAUSE = {
  code: "lost-state",
  text: "Slurm has lost its state, and the node's VM may still run a job",
} as const;

/** A command that is later than this is dropped, and the next pass sends another. */
const REST_COMMAND_MS = 120_000;

/** Whether the VM is from before Slurm forgot its node, and was not to go for any other cause by then. */
export function isForgottenVm(name: string, vm: Vm, wish: Wish, { report }: Situation): boolean {
  // A delete for silence may have failed, and its cause ends with the next report.
  const isGoing = vm.deleteAfterMs !== undefined && vm.silentSince === undefined;
  if (vm.doom !== undefined || isGoing || isStopped(vm)) return false;
  if (!report) return vm.isForgotten === true;
  const node = report.forgotten?.get(name);
  if (!node || (vm.generation ?? 0) >= node.at) return false;
  return doomOf(vm, wish) === undefined || wish.endedAt >= node.at || node.isResumed === true;
}

export function hasForgottenVm(name: string, record: NodeRecord | undefined, situation: Situation): boolean {
  return record?.vms.some((vm) => isForgottenVm(name, vm, record.wish, situation)) === true;
}

/** The nodes whose VMs are kept, and what a person is told. The text holds no present time, so it stays the same. */
export function describeLostState(
  fleet: FleetDraft,
  situation: Situation,
): { nodes: string; text: string } | undefined {
  // Stryker disable next-line ArrayDeclaration: a made-up node has no VM
  const kept = [...(situation.report?.forgotten ?? [])].filter(
    ([name]) => fleet.isFrozen(name) || hasForgottenVm(name, fleet.get(name), situation),
  );
  if (kept.length === 0) return undefined;
  const sinceMs = kept.reduce((first, [, each]) => Math.min(first, each.sinceMs ?? Infinity), Infinity);
  const endsAt = new Date(Math.min(sinceMs, situation.reportedAtMs ?? 0) + waitSecondsOf(situation.config) * 1000);
  const text =
    "Slurm has lost its state. The VMs of the nodes that it forgot may still run jobs, " +
    `and are kept until ${endsAt.toISOString().slice(0, 16).replace("T", " ")} UTC. ` +
    "Restore the state, or let them go with: slurmburst release-forgotten";
  return { nodes: compressHostlist(kept.map(([name]) => name)), text };
}

/** Alerts, and stores which VMs of these nodes are kept, since the report that says so could be deleted. */
export function markForgottenVms(fleet: FleetDraft, names: string[], situation: Situation): void {
  const found: string[] = [];
  for (const name of names) {
    const record = fleet.get(name);
    // Stryker disable next-line ArrayDeclaration: without a record nothing is marked
    for (const vm of record?.vms ?? []) {
      const isForgotten = (record && isForgottenVm(name, vm, record.wish, situation)) || undefined;
      if (isForgotten && !vm.isForgotten) found.push(name);
      if (isForgotten !== vm.isForgotten) fleet.updateVm(name, vm.id, { isForgotten });
    }
  }
  const lost = describeLostState(fleet, situation);
  // Only the first alert goes into the nodes' timelines.
  if (lost) fleet.note(found, { kind: "alert", code: "lost-state", text: lost.text });
}

/**
 * Alerts, and keeps new jobs off the forgotten nodes. Slurm would wait for a fresh boot there, which would end the job
 * that may be running. Returns the command that sets them DOWN, and those that a job has taken already, to be failed.
 */
export function guardForgottenVms(fleet: FleetDraft, situation: Situation): { commands: Command[]; taken: string[] } {
  const [off, taken]: [string[], string[]] = [[], []];
  const records = situation.report?.forgotten?.size ? fleet.records() : fleet.records(wasForgotten);
  markForgottenVms(
    fleet,
    records.map(([name]) => name),
    situation,
  );
  for (const [name, record] of records) {
    const state = freshReport(situation)?.nodes.get(name)?.state;
    if (!state || !hasForgottenVm(name, record, situation)) continue;
    if (record.wish.want === "boot") taken.push(name);
    else if (powerPhase(state) === "poweredDown" && !isOut(state)) off.push(name);
  }
  const reason = reasonText(LOST_STATE_CAUSE.code, LOST_STATE_CAUSE.text);
  const untilMs = situation.nowMs + REST_COMMAND_MS;
  return { commands: off.length > 0 ? [{ kind: "rest", nodes: compressHostlist(off), reason, untilMs }] : [], taken };
}

function wasForgotten({ vms }: NodeRecord): boolean {
  return vms.some(({ isForgotten }) => isForgotten);
}
