/**
 * Faults that Slurm or the health check finds in a VM, such as a failed prolog. This file logs each once, and opens the
 * breaker when new VMs repeat them. It fails no node and deletes no VM: ../repairs.ts powers the node down once its jobs
 * have ended.
 */
import { isPersons } from "../../controller/reason-memory.ts";
import type { ReportedNode } from "../../controller/report.ts";
import { nodesetNameOf, nounOf } from "../../slurm/names.ts";
import { failedCheckOf, faultOf, hasLowMemory, hasTimedOut } from "../../slurm/reasons.ts";
import { isAllocated, isDown, isOut, type NodeState, powerPhase } from "../../slurm/node-state.ts";
import { originOf, recordBootFailure, openBreaker } from "./breaker.ts";
import { entryOf, type FleetDraft } from "../records/draft.ts";
import { HOUR_MS } from "../records/history.ts";
import { isUnderMaintenance } from "../maintenance/hosts.ts";
import type { Head } from "../records/head-schema.ts";
import type { NodeRecord } from "../records/schema.ts";
import type { Situation } from "../situation.ts";
import { workingVms } from "../records/vm-state.ts";

/**
 * Faults further apart than this are no streak. A clean power-down also ends a streak, but static nodes never have one.
 */
const REPEAT_WINDOW_MS = HOUR_MS;

type FaultStreak = NonNullable<Head["vmFaults"]>[string];

/**
 * The streak after one more fault. A VM that already existed at the last fault does not add to it: the two probably
 * share a cause, such as one job.
 */
export function streakAfterFault(streak: FaultStreak | undefined, createdAtMs: number, nowMs: number): FaultStreak {
  if (!streak || nowMs - streak.atMs > REPEAT_WINDOW_MS) return { count: 1, atMs: nowMs };
  return createdAtMs > streak.atMs ? { count: streak.count + 1, atMs: nowMs } : streak;
}

/** Whether a fault of this VM is one of several in a row among its nodeset's new VMs. It may be counted already or not. */
export function isInStreak(
  fleet: FleetDraft,
  name: string,
  createdAtMs: number,
  { config, nowMs }: Situation,
): boolean {
  // Stryker disable next-line StringLiteral: any name that is no nodeset has no streak
  const streak = entryOf(fleet.head.vmFaults ?? {}, nodesetNameOf(config, name) ?? "");
  return streakAfterFault(streak, createdAtMs, nowMs).count > 1;
}

/** The code of an event about this fault, by which `why` finds its cure. */
export function faultCodeOf(state: NodeState): "low-memory" | "slurm-fault" | "unhealthy" {
  if (failedCheckOf(state)) return "unhealthy";
  return hasLowMemory(state) ? "low-memory" : "slurm-fault";
}

export function faultTextOf(state: NodeState): string {
  const failed = failedCheckOf(state);
  if (failed) return `The node is unhealthy (${failed.check}): ${failed.text}`;
  return `Slurm ${isDown(state) ? "set the node DOWN" : "drained the node"}: ${state.reason ?? "its registration was refused"}`;
}

export function recordSlurmFault(
  fleet: FleetDraft,
  name: string,
  record: NodeRecord,
  node: ReportedNode,
  situation: Situation,
): void {
  if (record.unjoined || record.lastVmAtMs !== undefined) return recordEndedLife(fleet, name, record, node, situation);
  const { state } = node;
  const fault = faultOf(state);
  // A VM that registers after ResumeTimeout was counted when Slurm gave up on it.
  if (!fault || fault === "timedOut" || powerPhase(state) !== "up" || record.verdict || isPersons(node)) return;
  const [vm] = workingVms(record);
  if (!vm || vm.isFaulty || vm.state === "repairing" || isUnderMaintenance(vm, situation.nowMs)) return;
  const isFailedBoot = fault === "refused" && vm.isClaimed && !vm.hasJoined && !isAllocated(state);
  const keepsConsole = isFailedBoot || failedCheckOf(state) !== undefined || vm.keepsConsole;
  fleet.updateVm(name, vm.id, { isFaulty: true, keepsConsole });
  logFault(fleet, name, state, isFailedBoot ? record.wish.jobs?.[0] : undefined);
  if (isFailedBoot) recordBootFailure(fleet, name, { ...originOf(vm), symptom: refusalOf(state) }, situation);
  else countFault(fleet, name, vm.createdAtMs, state, situation);
}

/** Slurm powered the node down before a pass had seen why. The Reason that is left tells whether its VM had a fault. */
function recordEndedLife(
  fleet: FleetDraft,
  name: string,
  { unjoined, lastVmAtMs, lastVmId }: NodeRecord,
  node: ReportedNode,
  situation: Situation,
): void {
  // An exclusive partition's power-down clears the drain of a failed check within seconds, and leaves only its Reason.
  const drained = { ...node.state, flags: [...node.state.flags, "DRAIN"] };
  const state = lastVmId !== undefined && failedCheckOf(drained)?.vmId === lastVmId ? drained : node.state;
  fleet.update(name, { unjoined: undefined, lastVmAtMs: undefined, lastVmId: undefined });
  const fault = isPersons(node) ? undefined : faultOf(state);
  if (unjoined && fault === "refused") {
    recordBootFailure(fleet, name, { ...unjoined, symptom: refusalOf(state) }, situation);
  } else if (hasTimedOut(state)) {
    if (unjoined?.hadTime) recordBootFailure(fleet, name, { ...unjoined, symptom: "never joined Slurm" }, situation);
  } else if (fault && lastVmAtMs !== undefined) {
    logFault(fleet, name, state);
    countFault(fleet, name, lastVmAtMs, state, situation);
  } else if (!isOut(state)) {
    // Stryker disable next-line StringLiteral: any name that is no nodeset has no streak
    fleet.put("vmFaults", nodesetNameOf(situation.config, name) ?? "", undefined);
  }
}

function refusalOf(state: NodeState): string {
  return `registered with ${hasLowMemory(state) ? "too little memory" : "less than slurm.conf gives its node"} (${state.reason})`;
}

function logFault(fleet: FleetDraft, name: string, state: NodeState, job?: number): void {
  fleet.note([name], { kind: "failed", code: faultCodeOf(state), text: faultTextOf(state), job });
}

function countFault(
  fleet: FleetDraft,
  name: string,
  createdAtMs: number,
  state: NodeState,
  situation: Situation,
): void {
  const { config, nowMs } = situation;
  const nodeset = nodesetNameOf(config, name);
  if (nodeset === undefined) return;
  const before = entryOf(fleet.head.vmFaults ?? {}, nodeset);
  const streak = streakAfterFault(before, createdAtMs, nowMs);
  // Stryker disable next-line ConditionalExpression: this only spares the work below
  if (streak === before) return;
  fleet.put("vmFaults", nodeset, streak);
  if (streak.count < config.tuning.boot_failures) return;
  const finder = failedCheckOf(state) ? "The health check" : "Slurm";
  const text = `${finder} found a fault in ${streak.count} ${nounOf(config, name)}s in a row; the last was ${name}: ${state.reason}`;
  openBreaker(fleet, nodeset, text, situation, createdAtMs);
}
