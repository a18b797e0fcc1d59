/**
 * Every cause for which a VM is deleted, and what stands in the way of each. docs/reliability.md has the same table.
 */
import type { Doom, NodeRecord, Vm } from "../records/schema.ts";
import { doomOf } from "../records/vm-state.ts";

export type RemovalCause = Doom | "suspended" | "rebooted" | "outdated" | "expired";

export interface RemovalRule {
  text: string;
  /** The VM goes even under a running job. No cause overrides a hold. */
  overridesJobs: boolean;
  /**
   * When the VM counts against the brake, if at all. `mark`: when it is marked. That is for causes which each pass
   * finds anew, so that a VM which must wait stays in service. `delete`: at the first delete call.
   */
  brake?: "mark" | "delete";
}

export const REMOVAL_RULES: Record<RemovalCause, RemovalRule> = {
  suspended: { text: "Slurm suspended the node", overridesJobs: false },
  rebooted: {
    text: "it was made before the node last powered down or rebooted, and Slurm's hook has asked for a fresh boot",
    overridesJobs: false,
  },
  // Not braked: the VM was made moments ago and Slurm never had its address. The brake would only keep its job from the
  // next zone.
  rollback: { text: "its job could not get all its nodes in that zone", overridesJobs: false },
  outdated: {
    text: "it was made before the node last powered down or rebooted, and Slurm waits for a fresh boot",
    overridesJobs: false,
    brake: "delete",
  },
  double: {
    text: "the node has another VM, which is the one that Slurm knows",
    overridesJobs: false,
    brake: "delete",
  },
  unasked: { text: "two passes found that Slurm does not want it", overridesJobs: false, brake: "mark" },
  lost: { text: "it has stopped working", overridesJobs: true, brake: "delete" },
  expired: { text: "the reservation that it was made in has ended", overridesJobs: true, brake: "mark" },
  silent: {
    text: "the controller has been silent for longer than delete_when_silent_seconds",
    overridesJobs: true,
    brake: "delete",
  },
};

/** Why this VM should be deleted, if at all. `silent` is never stored, so it ends with the controller's next report. */
export function removalCauseOf(record: NodeRecord, vm: Vm, isSilentTooLong: boolean): RemovalCause | undefined {
  const doom = doomOf(vm, record.wish);
  if (doom === "outdated" && record.wish.isAsked) return "rebooted";
  if (doom === "lost" && record.verdict?.code === "reservation-closed") return "expired";
  return doom ?? (isSilentTooLong ? "silent" : undefined);
}

/** The present state of a VM and of what uses it. */
export interface RemovalFacts {
  /** Its node, or another on the same machine, is on hold. */
  isHeld: boolean;
  runsJob: boolean;
  /** It is shutting down, and its jobs are being given time for a checkpoint. */
  isInGrace: boolean;
  /** Slurm has not let go of another node on the same machine. */
  isShared: boolean;
  /** Its host is being reported as faulty, which a delete would undo. */
  awaitsHostReport?: boolean;
  /** Slurm has lost its state, so the VM may run a job that no report shows. */
  isForgotten?: boolean;
  /** There is no report to show whether the node has come back since its suspend, and one may come soon. */
  awaitsReport?: boolean;
}

export type RemovalObjection = "held" | "grace" | "busy" | "forgotten" | "unreported" | "reporting" | "shared";

/** Why the VM may not be deleted for this cause now. Undefined: it may. */
export function objectionToRemoval(cause: RemovalCause, facts: RemovalFacts): RemovalObjection | undefined {
  if (facts.isHeld) return "held";
  if (facts.isInGrace) return "grace";
  if (REMOVAL_RULES[cause].overridesJobs) return undefined;
  if (facts.runsJob) return "busy";
  if (facts.isForgotten) return "forgotten";
  if (facts.awaitsReport) return "unreported";
  if (facts.awaitsHostReport) return "reporting";
  return facts.isShared ? "shared" : undefined;
}
