/**
 * The brake limits how many VMs may go between two sync passes without a hook having asked for it. A wrong premise,
 * such as a broken hook, then costs a share of the fleet, and a person has time to pause. When Slurm is known to have
 * lost its state, lost-state.ts stops such deletes altogether.
 */
import type { FleetDraft } from "../records/draft.ts";
import type { Vm } from "../records/schema.ts";
import { freshReport, isSilentTooLong, type Situation } from "../situation.ts";

const MIN_DELETES_PER_PASS = 10;
const FLEET_SHARE_PER_PASS = 0.2;
/**
 * Without a new report, the brake is refilled after this long. It is just under a sync period, so each scheduled pass
 * refills it, and one that overlaps does not.
 */
const REFILL_MS = 50_000;

export function isBrakeSpent({ head: { brake } }: FleetDraft): boolean {
  return brake !== undefined && brake.left <= 0;
}

/**
 * Whether the VM has had a delete call, and so is not counted again. In a silence only a call of that same silence
 * counts, since one may be left from an earlier silence, which a report has ended.
 */
export function isCounted(vm: Vm | undefined, situation: Situation): boolean {
  if (vm?.deleteAfterMs === undefined) return false;
  // Stryker disable next-line OptionalChaining: a silence is measured from a report
  return !isSilentTooLong(situation) || vm.silentSince === situation.report?.stamp;
}

/** Counts one VM against the brake, or returns false if the brake lets no more go. */
export function countAgainstBrake(fleet: FleetDraft, vm: Vm | undefined, situation: Situation): boolean {
  const { report, nowMs } = situation;
  if (isCounted(vm, situation)) return true;
  if (isBrakeSpent(fleet)) return false;
  const { left, sinceMs } = fleet.head.brake ?? { left: shareOf(fleet), sinceMs: nowMs };
  fleet.updateHead({ brake: { left: left - 1, sinceMs }, brakedAt: Math.max(fleet.head.brakedAt, report?.stamp ?? 0) });
  return true;
}

function shareOf(fleet: FleetDraft): number {
  const size = fleet.records().reduce((sum, [, { vms }]) => sum + vms.length, 0);
  return Math.max(MIN_DELETES_PER_PASS, Math.floor(size * FLEET_SHARE_PER_PASS));
}

/**
 * Only a sync pass calls this, so the limit holds from one pass to the next, however many functions delete in between.
 */
export function refillBrake(fleet: FleetDraft, situation: Situation): void {
  const { brake, brakedAt } = fleet.head;
  if (!brake) return;
  const isNewReport = (freshReport(situation)?.stamp ?? 0) > brakedAt;
  if (isNewReport || Math.abs(situation.nowMs - brake.sinceMs) >= REFILL_MS) fleet.updateHead({ brake: undefined });
}
