/**
 * The one way to fail a node. Only this file gives a verdict, and it asks its rule again each time that the verdict is
 * sent to the agent, since the node may have got a new VM and a job by then.
 */
import { withHoldOf } from "../../slurm/held-text.ts";
import type { ReasonCode } from "../../slurm/reasons.ts";
import type { FleetDraft } from "../records/draft.ts";
import type { Cause, NodeRecord, Verdict, Wish } from "../records/schema.ts";
import { hasRunningJob, type Situation } from "../situation.ts";
import { doomOf, isStopped } from "../records/vm-state.ts";

/**
 * The causes that fail a node even while its VM is on and has a job or a hold. With `reservation-closed` the VM is
 * evicted, and with the others it is dying anyway.
 */
const OVERRIDES_JOBS = new Set<ReasonCode>([
  "preempted",
  "host-error",
  "boot-failed",
  "vm-deleted",
  "reservation-closed",
]);

/** The present state of a node's VMs and of what uses them. */
interface FailureFacts {
  hasVmOn: boolean;
  /** A VM is on, and there is no cause to delete it. */
  hasSoundVm: boolean;
  /** A create is under way, whose VM may be up already. */
  isClaimed: boolean;
  runsJob: boolean;
  isHeld: boolean;
}

type FailureObjection = "sound" | "claimed" | "busy" | "held";

/** Why the node may not be failed now. Undefined: it may. */
function objectionToFailure(
  { code, evenIfUp }: Pick<Verdict, "code" | "evenIfUp">,
  facts: FailureFacts,
): FailureObjection | undefined {
  // Without `evenIfUp` the agent spares a node that has come up, so the verdict ends only a job that has yet to start.
  if (!evenIfUp) return facts.hasVmOn && facts.runsJob ? "busy" : undefined;
  if (facts.hasSoundVm) return "sound";
  if (facts.isClaimed) return "claimed";
  if (!facts.hasVmOn || OVERRIDES_JOBS.has(code)) return undefined;
  if (facts.isHeld) return "held";
  return facts.runsJob ? "busy" : undefined;
}

function factsOf(name: string, { vms, wish, claim }: NodeRecord, situation: Situation): FailureFacts {
  // A delete that was accepted can still fail, so a VM counts until it is seen to stop.
  const on = vms.filter((vm) => !isStopped(vm) && vm.doom !== "double");
  return {
    hasVmOn: on.length > 0,
    hasSoundVm: on.some((vm) => doomOf(vm, wish) === undefined),
    isClaimed: claim !== undefined,
    runsJob: hasRunningJob(situation, name, wish),
    isHeld: situation.held.has(name),
  };
}

/**
 * Stores a verdict for the node, unless `objectionToFailure` objects. Only one with `evenIfUp` replaces an earlier one
 * without. It keeps the earlier one's job to hold, and the words that say so.
 */
export function failNode(
  fleet: FleetDraft,
  name: string,
  verdict: Omit<Verdict, "life" | "isSent">,
  job: number | undefined,
  situation: Situation,
): void {
  const record = fleet.get(name);
  if (!record || (record.verdict && (record.verdict.evenIfUp || !verdict.evenIfUp))) return;
  if (objectionToFailure(verdict, factsOf(name, record, situation))) return;
  const text = record.verdict && !verdict.holdJob ? withHoldOf(record.verdict.text, verdict.text) : verdict.text;
  const given = { ...verdict, text };
  fleet.update(name, { verdict: { ...record.verdict, ...given, life: record.wish.stamp, isSent: undefined } });
  noteFailure(fleet, name, given, job, record.wish);
}

/** Tells the jobs of a wish that their node is failed. */
export function noteFailure(
  fleet: FleetDraft,
  name: string,
  { code, text, guessedAtMs }: Cause & Pick<Verdict, "guessedAtMs">,
  job: number | undefined,
  { jobs }: Wish,
): void {
  fleet.note([name], { kind: "failed", code, text, job, jobs, ...(guessedAtMs !== undefined && { guessedAtMs }) });
}

/** Gives a verdict whose cause was guessed at that time the true one. It fails no node that was not failed already. */
export function correctVerdict(fleet: FleetDraft, name: string, guessedAtMs: number, cause: Cause): void {
  const verdict = fleet.get(name)?.verdict;
  if (verdict?.guessedAtMs !== guessedAtMs) return;
  const text = withHoldOf(verdict.text, cause.text);
  fleet.update(name, { verdict: { ...verdict, ...cause, text, guessedAtMs: undefined } });
}

function hasUnsentVerdict({ verdict }: NodeRecord): boolean {
  return verdict !== undefined && !verdict.isSent;
}

/** Marks the unsent verdicts as sent, and returns them. One that `objectionToFailure` now objects to is withdrawn. */
export function takeUnsentVerdicts(fleet: FleetDraft, situation: Situation): [string, NodeRecord, Verdict][] {
  return fleet.records(hasUnsentVerdict).flatMap(([name, record]): [string, NodeRecord, Verdict][] => {
    const { verdict } = record;
    const stands = verdict && !objectionToFailure(verdict, factsOf(name, record, situation));
    fleet.update(name, { verdict: stands ? { ...verdict, isSent: true } : undefined });
    return stands ? [[name, record, verdict]] : [];
  });
}
