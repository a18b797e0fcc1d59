import { isDown, isDrained, type NodeState } from "./slurm-state.ts";

/** The codes in a node's Reason and a job's comment. docs/runbook.md says what to do about each. */
export const REASON_CODES = [
  "no-capacity",
  "quota",
  "cost-cap",
  "reservation-closed",
  "breaker-open",
  "name-taken",
  "held",
  "slice-busy",
  "preempted",
  "host-error",
  "vm-deleted",
  "vm-stopped",
  "vm-vanished",
  "low-memory",
  "boot-failed",
  "pilot-held",
  "pilot-evicted",
  "pilot-ended",
] as const;
export type ReasonCode = (typeof REASON_CODES)[number];

const PREFIX = "slurmburst:";
/** Room for the cloud's own error, within what `sinfo -R` and a job's comment can show. */
const MAX_REASON_LENGTH = 600;

export function reasonText(code: ReasonCode, text: string): string {
  return `${PREFIX}${code} ${text}`.slice(0, MAX_REASON_LENGTH);
}

export function isOurReason(state: NodeState): boolean {
  return state.reason?.startsWith(PREFIX) ?? false;
}

/** Newer Slurm adds its own reason to one that is there, where older Slurm replaces it. */
function partsOf(state: NodeState): string[] {
  return state.reason?.split(" : ") ?? [];
}

const TIMED_OUT = "ResumeTimeout reached";
const SLURMS_OWN = new Set([TIMED_OUT, "Not responding", "Node unexpectedly rebooted"]);

const LOW_MEMORY = /^Low RealMemory( \(reported:[^)]*\))?$/;

function isSlurmsOwn(part: string): boolean {
  return SLURMS_OWN.has(part) || LOW_MEMORY.test(part);
}

export function hasTimedOut(state: NodeState): boolean {
  return isDown(state) && partsOf(state).at(-1) === TIMED_OUT;
}

/** Slurm drains a node that registers with less memory than `slurm.conf` gives it. */
export function hasLowMemory(state: NodeState): boolean {
  const parts = partsOf(state);
  const isAutomatic = isOurReason(state) || parts.every(isSlurmsOwn);
  return (isDrained(state) || isDown(state)) && isAutomatic && parts.some((part) => LOW_MEMORY.test(part));
}

/**
 * A DOWN or DRAIN that is not known to be automatic is a person's. Reasons are matched whole, so that "Not responding
 * since Monday" stays a person's. Only Slurm can leave a node so with no Reason at all.
 */
export function isSetByPerson(state: NodeState): boolean {
  if (state.reason === undefined || isOurReason(state) || hasLowMemory(state)) return false;
  // Slurm drains a node whose registration it refuses, and may later replace the Reason that said so.
  if (state.flags.includes("INVALID_REG") && partsOf(state).every(isSlurmsOwn)) return false;
  if (isDrained(state)) return true;
  return isDown(state) && !partsOf(state).every(isSlurmsOwn);
}
