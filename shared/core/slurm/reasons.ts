import { TOOLKIT_REASONS } from "../machines/host-faults.ts";
import { partsOf, type ReasonRule, slurmReasonOf } from "./automatic-reasons.ts";
import {
  hasRebootPending,
  isDown,
  isDrained,
  isInvalid,
  isOut,
  isPowerDownPending,
  isRebooting,
  type NodeState,
} from "./node-state.ts";

/** The codes in a node's Reason and a job's comment. docs/reference/runbook.md says what to do about each. */
export const REASON_CODES = [
  "no-capacity",
  "quota",
  "cost-cap",
  "reservation-closed",
  "breaker-open",
  "name-taken",
  "held",
  "slice-busy",
  "replacing",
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
  "unhealthy",
  "lost-state",
] as const;
export type ReasonCode = (typeof REASON_CODES)[number];

const PREFIX = "slurmburst:";
/** Room for the cloud's own error, within what `sinfo -R` and a job's comment can show. */
const MAX_REASON_LENGTH = 600;

export function reasonText(code: ReasonCode, text: string): string {
  return `${PREFIX}${code} ${text}`.slice(0, MAX_REASON_LENGTH);
}

/** Undoes `reasonText`, also for a job's comment. Any other text has no code. */
export function causeIn(reason: string): { code?: string; text: string } {
  // Stryker disable next-line ArrayDeclaration: the first element is skipped
  const [, code, text = reason] = /^slurmburst:([a-z-]+) (.*?)(?: \(jobs [\d,]+\))?$/s.exec(reason) ?? [];
  return { code, text };
}

/** Whether this is a Reason that a sync pass gives for a lost VM while no audit event has said why. */
export function isGuessedReason(reason: string): boolean {
  return /^slurmburst:(vm-vanished |vm-stopped .* has stopped)/.test(reason);
}

/** Whether this code says that a node's VM has stopped or gone. */
// Stryker disable next-line StringLiteral: no other text is one of these codes
export function isEndOfVm(code = ""): boolean {
  return ["vm-vanished", "vm-stopped", "vm-deleted", "preempted", "host-error", "boot-failed"].includes(code);
}

/** The code of a Reason that has the form of ours. */
export function codeOf({ reason }: NodeState): string | undefined {
  // Stryker disable next-line StringLiteral: any text that is no known Reason is the same as none
  return /^slurmburst:([a-z-]+)(?: |$)/.exec(reason ?? "")?.[1];
}

/**
 * Whether slurmburst set this Reason. An unknown code, as from a newer release, counts only if the agent is known to
 * have set it.
 */
export function isOurReason(state: NodeState): boolean {
  if (state.setBy === "person" || state.setBy === "agent") return state.setBy === "agent";
  const code = codeOf(state);
  return REASON_CODES.some((known) => known === code);
}

/** The Reason that scripts/node/boot.sh gives its own node while the VM shuts down. */
const SHUTDOWN =
  /^slurmburst:(preempted Compute Engine preempted the node's Spot VM|vm-stopped The node's VM was (shut down|stopped for host maintenance))( \(jobs [\d,]+\))?$/;

/** The Reason with which a node drains itself when it fails its health check. */
const UNHEALTHY = /^slurmburst:unhealthy (?<check>[\w-]+): (?<text>.*?)(?: \(VM (?<vmId>\d+)\))?$/;

/** Whether this is a Reason that a node gives itself, as root. */
export function isNodesOwnReason({ reason }: NodeState): boolean {
  // Stryker disable next-line StringLiteral: any text that is no known Reason is the same as none
  const [first = ""] = partsOf(reason);
  return SHUTDOWN.test(first) || UNHEALTHY.test(first);
}

export interface FailedCheck {
  check: string;
  text: string;
  /** The VM that failed. Slurm can leave a Reason on a node for longer than its VM lasts. */
  vmId?: string;
}

/** The check for which the node is drained. This goes by the Reason's text, so first check that no person set it. */
export function failedCheckOf(state: NodeState): FailedCheck | undefined {
  // Stryker disable next-line StringLiteral: any text that is no known Reason is the same as none
  const found = isDrained(state) ? UNHEALTHY.exec(partsOf(state.reason)[0] ?? "")?.groups : undefined;
  // Stryker disable next-line StringLiteral: a match always has both groups
  return found && { check: found.check ?? "", text: found.text ?? "", vmId: found.vmId };
}

/** Whether the node is drained, and not DOWN, with a Reason for which Cluster Toolkit reports a host. */
export function isToolkitDrain(state: NodeState): boolean {
  return state.flags.includes("DRAIN") && !isDown(state) && TOOLKIT_REASONS.has(state.reason);
}

/** A VM that shuts down under jobs sets its own node DOWN, and lists them at the end of the Reason. */
export function jobsLeftBy(state: NodeState): number[] {
  // Stryker disable next-line StringLiteral: any text that is no known Reason is the same as none
  const list = isOurReason(state) ? /\(jobs (\d+(?:,\d+)*)\)$/.exec(state.reason ?? "")?.[1] : undefined;
  return list?.split(",").map(Number) ?? [];
}

function rulesOf({ reason }: NodeState): (ReasonRule | undefined)[] {
  return partsOf(reason).map((part) => slurmReasonOf(part)?.rule);
}

export function hasTimedOut(state: NodeState): boolean {
  return isDown(state) && rulesOf(state).at(-1) === "timedOut";
}

/** In order of precedence: where Slurm has joined several Reasons, the earliest in this list caused the others. */
const FAULTS = ["refused", "unhealthy", "lost", "timedOut"] as const;
export type Fault = (typeof FAULTS)[number];

/**
 * What Slurm or the health check found wrong with the VM of a DOWN or drained node. This goes by the Reason's text, so
 * first check that no person set it.
 */
export function faultOf(state: NodeState): Fault | undefined {
  if (!isOut(state)) return undefined;
  // The flag decides, not the text: when Slurm refuses a registration, it keeps any Reason that the node already had.
  if (isInvalid(state)) return "refused";
  if (failedCheckOf(state)) return "unhealthy";
  const rules = rulesOf(state);
  return FAULTS.find((fault) => rules.includes(fault));
}

export function hasLowMemory(state: NodeState): boolean {
  // Stryker disable next-line StringLiteral: any text that is no known Reason is the same as none
  return faultOf(state) === "refused" && /Low RealMemory/.test(state.reason ?? "");
}

/**
 * Whether every part of this Reason is one that Slurm sets by itself, and none is of the kind that only a person should
 * clear.
 */
export function isAutomaticText(reason: string): boolean {
  return partsOf(reason).every((part) => (slurmReasonOf(part)?.rule ?? "kept") !== "kept");
}

/**
 * A DOWN or DRAIN that is not known to be automatic is a person's. Only Slurm can leave a node so with no Reason at
 * all. This goes by the present state alone. `isPersons` adds what the ledger remembers.
 */
export function isSetByPerson(state: NodeState): boolean {
  if (!isOut(state) || state.reason === undefined) return false;
  if (state.setBy === "person" || state.flags.includes("FAIL")) return true;
  if (state.setBy === "slurm") return false;
  return !isOurReason(state) && !(isAutomaticText(state.reason) && isAsSlurmLeavesIt(state));
}

/**
 * Whether the node's state is one that Slurm sets together with this Reason. If not, a person typed the same text:
 * Slurm never drains a node for "Not responding", for example.
 */
function isAsSlurmLeavesIt(state: NodeState): boolean {
  const parts = partsOf(state.reason);
  const rules = rulesOf(state);
  if (isInvalid(state) || rules.includes("refused")) return true;
  const isGivenUp = rules.includes("timedOut") || rules.includes("lost");
  // A node that is resumed in the middle of its reboot is set DOWN when it is back, under the Reason of that reboot.
  if (!isDrained(state)) return isGivenUp || isRebooting(state) || parts.includes("reboot issued", 1);
  const hasReboot = hasRebootPending(state) || parts.includes("reboot issued");
  return (
    // `scontrol reboot asap` drains a node, and leaves it the Reason for which Slurm has set it DOWN.
    (isGivenUp && isDown(state) && hasReboot) ||
    rules.includes("unhealthy") ||
    (parts.includes("POWER_DOWN_ASAP") && isPowerDownPending(state)) ||
    (parts.includes("Reboot ASAP") && (hasRebootPending(state) || rules.includes("lost"))) ||
    // A power-up erases "Reboot ASAP" and leaves its drain, so the reboot's own Reason then stands alone.
    (parts.includes("reboot issued") && isRebooting(state)) ||
    // Slurm's own drain keeps the Reason of a reboot that waits for a job, and outlasts that reboot.
    (parts.includes("reboot requested") && hasReboot) ||
    // The epilog of a job that the reboot ended can drain the node, which then keeps this Reason.
    (parts.includes("Node unexpectedly rebooted") && isDown(state))
  );
}
