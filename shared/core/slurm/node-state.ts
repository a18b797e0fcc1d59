/** A node's state is a base (`IDLE`, `MIXED`, `ALLOCATED`, `DOWN`, …) and flags (`POWERING_UP`, `DRAIN`, …). */
export interface NodeState {
  base: string;
  flags: string[];
  reason?: string;
  /**
   * Who gave the Reason, where that is known and its text would suggest otherwise. `root` only hints at a person, since
   * Slurm 22.05 also puts every Reason under root at a reconfigure.
   */
  setBy?: "person" | "root" | "agent" | "slurm";
}

/** The flags of a node that is in a reservation. */
export const RESERVATION_FLAGS: ReadonlySet<string> = new Set(["RESERVED", "MAINTENANCE", "MAINT"]);

/** Nodes that share one state and Reason. */
export interface NodeGroup extends NodeState {
  /** A hostlist. */
  nodes: string;
}

/** What a job was given on each of its nodes, on average. */
export interface JobSize {
  cpus: number;
  memoryMb?: number;
  gpus?: number;
}

/** Where and when a job ran that has ended. The times are the controller's, and compare only with each other. */
export interface JobRun {
  nodes: string;
  sinceMs: number;
  untilMs: number;
}

/** The states of a job whose processes are on its nodes. */
const STARTED_STATES = new Set(["RUNNING", "SUSPENDED", "STOPPED"]);

export function hasStarted({ state }: Pick<SlurmJob, "state">): boolean {
  return STARTED_STATES.has(state);
}

/** The states of a job that has ended. squeue still lists the nodes that such a job had, though it holds none. */
export const ENDED_STATES: ReadonlySet<string> = new Set(
  "BOOT_FAIL CANCELLED COMPLETED DEADLINE FAILED NODE_FAIL OUT_OF_MEMORY PREEMPTED REVOKED TIMEOUT".split(" "),
);

export interface SlurmJob {
  id: number;
  /** As Slurm spells it in full: `PENDING`, `CONFIGURING`, `RUNNING`, `COMPLETING`, … */
  state: string;
  /** A hostlist; empty while the job has no nodes. */
  nodes: string;
  user: string;
  /** These four are read only for reports. A job need not have an account. */
  account?: string;
  partition?: string;
  size?: JobSize;
  ran?: JobRun;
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

/** Out of service, whoever did it. */
export function isOut(state: NodeState): boolean {
  return isDown(state) || isDrained(state);
}

/** Slurm refused slurmd's last registration, and refuses to return the node until it has been powered down. */
export function isInvalid(state: NodeState): boolean {
  return state.flags.includes("INVALID_REG");
}

/**
 * Powered down with NOT_RESPONDING or INVALID_REG. Only a slurmd or a power-down clears these flags, and this node has
 * neither coming. Slurm may go on using a NOT_RESPONDING node, but passes it over from the next reconfigure or restart
 * on.
 */
export function isStranded(state: NodeState): boolean {
  return powerPhase(state) === "poweredDown" && (state.flags.includes("NOT_RESPONDING") || isInvalid(state));
}

/** A reboot has been asked for, whether or not it has begun. */
export function hasRebootPending(state: NodeState): boolean {
  return state.flags.includes("REBOOT_REQUESTED") || isRebooting(state);
}

export function isRebooting(state: NodeState): boolean {
  return state.flags.includes("REBOOT_ISSUED");
}

/**
 * A power-down has been asked for, and Slurm has yet to call SuspendProgram. Meanwhile the node shows as up, even if it
 * is off.
 */
export function isPowerDownPending(state: NodeState): boolean {
  return state.flags.includes("POWER_DOWN");
}

/**
 * The node's last job waits to complete on a slurmd that does not answer. Slurm pings no node whose registration it has
 * refused, so it never sets this one DOWN, and would wait for ever.
 */
export function isStuckCompleting(state: NodeState): boolean {
  const { base, flags } = state;
  return base === "IDLE" && isInvalid(state) && flags.includes("COMPLETING") && flags.includes("NOT_RESPONDING");
}
