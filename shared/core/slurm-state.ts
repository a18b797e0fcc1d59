/** A node's state is a base (`IDLE`, `MIXED`, `ALLOCATED`, `DOWN`, …) and flags (`POWERING_UP`, `DRAIN`, …). */
export interface NodeState {
  base: string;
  flags: string[];
  reason?: string;
}

/** Nodes that share one state and Reason. */
export interface NodeGroup extends NodeState {
  /** A hostlist. */
  nodes: string;
}

export interface SlurmJob {
  id: number;
  /** As Slurm spells it in full: `PENDING`, `CONFIGURING`, `RUNNING`, `COMPLETING`, … */
  state: string;
  /** A hostlist; empty while the job has no nodes. */
  nodes: string;
  user: string;
  /** Its time limit, if it has one. */
  limitSeconds?: number;
}

export type PowerPhase =
  /** Slurm has called ResumeProgram and waits for a fresh boot. */
  | "poweringUp"
  | "up"
  /** Powered down, but allocated or asked to power up: ResumeProgram is about to be called. */
  | "aboutToResume"
  | "poweringDown"
  | "poweredDown";

export function powerPhase(state: NodeState): PowerPhase {
  // A repeated power_up sets POWERED_DOWN beside POWERING_UP for a moment, so this test comes first.
  if (state.flags.includes("POWERING_UP")) return "poweringUp";
  const isPoweringDown = state.flags.includes("POWERING_DOWN");
  if (!isPoweringDown && !state.flags.includes("POWERED_DOWN")) return "up";
  if (isAllocated(state) || state.flags.includes("POWER_UP")) return "aboutToResume";
  return isPoweringDown ? "poweringDown" : "poweredDown";
}

export function isAllocated(state: NodeState): boolean {
  return state.base === "ALLOCATED" || state.base === "MIXED";
}

export function isDown(state: NodeState): boolean {
  return state.base === "DOWN";
}

/** FAIL is a drain by another name, and is cleared by the same commands. */
export function isDrained(state: NodeState): boolean {
  return state.flags.includes("DRAIN") || state.flags.includes("FAIL");
}

export function isRebooting(state: NodeState): boolean {
  return state.flags.includes("REBOOT_ISSUED");
}

/** A power-down has been asked for, and Slurm has yet to call SuspendProgram. Until then any node reads as up. */
export function isPowerDownPending(state: NodeState): boolean {
  return state.flags.includes("POWER_DOWN");
}
