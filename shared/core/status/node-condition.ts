/** What state a node is in, and why. The terminal, the API, the page and the metrics all take that from here. */
import { kindOf } from "../machines/kind.ts";
import { slurmReasonOf } from "../slurm/automatic-reasons.ts";
import { isAllocated, isDown, isDrained, isOut, isStranded, type NodeState, powerPhase } from "../slurm/node-state.ts";
import { codeOf, faultOf, isOurReason, isSetByPerson } from "../slurm/reasons.ts";
import type { NodeRow, VmGroup } from "./types.ts";

/**
 * Each node is in exactly one. `failing`: slurmburst or Slurm took it out for a fault, as in a cool-down. `down`: it is
 * out of service for any other cause, such as a person's drain, a rollout or maintenance.
 */
export type Phase = "failing" | "down" | "booting" | "busy" | "idle" | "stopping" | "off";

export interface NodeCondition {
  /** Follows from Slurm's state alone, so that it agrees with sinfo however late the last sync pass was. */
  phase: Phase;
  /** Who took the node out, if it is DOWN or drained. `code` is that of a Reason of slurmburst's. */
  cause?: { by: "slurmburst" | "slurm" | "person"; code?: string };
  /** A hold is no phase: a node in any phase can have one. */
  isHeld: boolean;
  /** Its VM is on, although the node has no job and can get none. */
  isVmUnused: boolean;
  /** A few words, such as "drained, on hold". */
  label: string;
  /** A sentence on a VM that costs money although Slurm has taken its node out or powered it down. */
  costNote?: string;
}

/** What the last sync pass knew of the node. */
export interface CloudFacts {
  vm?: Pick<VmGroup, "machineType" | "state"> | null;
  isHeld?: boolean;
}

/** With these codes slurmburst takes a node out because a person asked for something, and nothing is wrong. */
const DELIBERATE_CODES = new Set<string | undefined>(["held", "replacing"]);
const ON_STATES = new Set(["starting", "running", "repairing"]);
/** The first of these flags that a node has is its state in one word, since the base is IDLE even without a VM. */
const TELLING_FLAGS = ["DRAIN", "FAIL", "MAINTENANCE", "POWERING_UP", "POWERING_DOWN", "POWERED_DOWN"];

export function stateOfRow({ state, flags, reason }: Pick<NodeRow, "state" | "flags" | "reason">): NodeState {
  return { base: state, flags, reason: reason ?? undefined };
}

/** Slurm's own name for the state, in one word. */
export function slurmWordOf({ base, flags }: NodeState): string {
  return (base === "DOWN" ? base : (TELLING_FLAGS.find((flag) => flags.includes(flag)) ?? base)).toLowerCase();
}

export function isOn(vm: Pick<VmGroup, "state">): boolean {
  return ON_STATES.has(vm.state);
}

export function isSchedulable(state: NodeState): boolean {
  return !isOut(state) && !isStranded(state) && !state.flags.includes("MAINTENANCE");
}

export function phaseOf(state: NodeState): Phase {
  if (isSchedulable(state)) return powerOf(state);
  const cause = causeOf(state);
  if (cause?.by === "slurmburst") return DELIBERATE_CODES.has(cause.code) ? "down" : "failing";
  return cause?.by === "slurm" && faultOf(state) !== undefined ? "failing" : "down";
}

export function conditionOf(state: NodeState, { vm, isHeld = false }: CloudFacts = {}): NodeCondition {
  const phase = phaseOf(state);
  const power = powerOf(state);
  const cause = causeOf(state);
  const isSetAside = phase === "failing" || phase === "down" || phase === "off" || (phase === "stopping" && isHeld);
  const costNote = vm && isSetAside && (isHeld || !hasJob(state)) ? costNoteOf(vm, isHeld) : undefined;
  const isVmUnused = Boolean(vm && isSetAside && isOn(vm) && kindOf(vm) !== "pilot" && !hasJob(state));
  const words = [
    phase === "down" ? outWordOf(state) : !(isHeld && phase === "off") && phase,
    isHeld && power === "off" && "powered down",
    isHeld && "on hold",
  ];
  const label = words.filter(Boolean).join(", ");
  return { phase, ...(cause && { cause }), isHeld, isVmUnused, label, ...(costNote && { costNote }) };
}

/** The phase that the node would be in if nothing had taken it out. */
function powerOf(state: NodeState): Phase {
  const power = powerPhase(state);
  if (power === "poweringUp" || power === "aboutToResume") return "booting";
  if (power === "poweringDown") return "stopping";
  if (power === "poweredDown" || state.base === "FUTURE") return "off";
  return hasJob(state) ? "busy" : "idle";
}

function hasJob(state: NodeState): boolean {
  return isAllocated(state) || state.flags.includes("COMPLETING");
}

function causeOf(state: NodeState): NodeCondition["cause"] {
  if (!isOut(state)) return undefined;
  // A resume leaves a busy node the Reason of its drain, and Slurm 22.05 keeps that if it sets the node DOWN later.
  const isLeftover = isDown(state) && state.setBy === undefined && !state.flags.includes("FAIL");
  if (isLeftover && slurmReasonOf(state.reason ?? "")?.rule === "unhealthy") return { by: "slurm" };
  if (isSetByPerson(state)) return { by: "person" };
  return isOurReason(state) ? { by: "slurmburst", code: codeOf(state) } : { by: "slurm" };
}

function outWordOf(state: NodeState): string {
  if (isDown(state)) return "down";
  if (isDrained(state)) return hasJob(state) ? "draining" : "drained";
  return isStranded(state) ? "not responding" : "in maintenance";
}

function costNoteOf(vm: NonNullable<CloudFacts["vm"]>, isHeld: boolean): string | undefined {
  if (kindOf(vm) === "pilot") return vm.state === "running" ? "Its pilot still runs." : undefined;
  if (isOn(vm)) return "Its VM still runs, and costs money.";
  return isHeld && vm.state === "stopped" ? "Its VM is stopped, and its disks still cost money." : undefined;
}
