/** What the audit event of a VM that was preempted, stopped or deleted means for its node's record. */
import type { Interruption } from "../../formats/audit-event.ts";
import { recordReportedFailure } from "../failure/breaker.ts";
import { rememberEarlyCause } from "../failure/late-causes.ts";
import type { FleetDraft } from "../records/draft.ts";
import type { Head } from "../records/head-schema.ts";
import type { Cause, NodeRecord } from "../records/schema.ts";
import type { Situation } from "../situation.ts";
import { applySighting } from "./apply-sighting.ts";
import { basisOf, type Sighting } from "./sighting.ts";
import { applyWish } from "./apply-wish.ts";
import { reportedWish } from "./wish.ts";

/**
 * Whether the VM may have powered off because its boot failed. After it has joined, only a user can write such a
 * report.
 */
export function mayHaveFailedBoot(record: NodeRecord | undefined, { machine, isByGuest }: Interruption): boolean {
  return isByGuest === true && !record?.vms.find(({ id }) => id === machine.id)?.hasJoined;
}

/**
 * `ignore`: the event is about a delete of ours, or about an earlier VM of that name.
 * `keep`: the VM failed to boot while its create still runs, so the failure is stored until that ends.
 * `readRecorded`: read the VM's zone, and those of the node's record.
 * `readRegion`: read every zone, since the node may have a VM that the records miss.
 */
export type InterruptionResponse = "ignore" | "keep" | "readRecorded" | "readRegion";

/** Time for a create of lost records to be called and to end, and for a sync pass to find its VMs. */
const YOUNG_RECORDS_MS = 300_000;

/**
 * Whether a node may have a second VM that these records miss, even beside one that they launched. A create that lost
 * records had claimed can be called after new ones have looked for running creates.
 */
export function mayMissVms(head: Pick<Head, "begunAtMs" | "surveyedAtMs">, nowMs: number): boolean {
  return nowMs - (head.surveyedAtMs ?? head.begunAtMs ?? -Infinity) < YOUNG_RECORDS_MS;
}

/**
 * What to do about an event for the VM with this id. `hasFailedBoot`: the VM left a report of a failed boot. `mayMiss`:
 * what `mayMissVms` says. `isDelete`: the event is that of a delete.
 */
export function responseTo(
  record: NodeRecord | undefined,
  id: string,
  hasFailedBoot: boolean,
  mayMiss = false,
  isDelete = false,
): InterruptionResponse {
  const vm = record?.vms.find((each) => each.id === id);
  if (!vm) {
    if (hasFailedBoot && record?.claim !== undefined) return "keep";
    return record?.vms.some(({ isClaimed }) => isClaimed) ? "ignore" : "readRegion";
  }
  // A delete for the controller's silence may fail and be given up, and the VM's jobs then need to know how it ended.
  const isGoing = vm.deleteAfterMs !== undefined && (vm.silentSince === undefined || isDelete);
  // A failed boot counts towards the breaker even if a sync pass saw the VM stop first and is deleting it.
  if (isGoing && !hasFailedBoot) return "ignore";
  return vm.isClaimed && !mayMiss ? "readRecorded" : "readRegion";
}

export interface ConfirmedInterruption extends Interruption {
  /** What the VM reported, if its boot failed. */
  bootFailure: string | undefined;
  /** The node's record had the VM when the event came. */
  wasRecorded: boolean;
  /** What direct reads showed after the event. */
  sightings: Sighting[];
}

/**
 * Records what the reads showed, with the event as the cause. An event for a VM that nothing else knows is dropped.
 * Returns false if the node's record has changed since the reads, which must then be made again.
 */
export function applyInterruption(
  fleet: FleetDraft,
  interruption: ConfirmedInterruption,
  situation: Situation,
): boolean {
  const { machine, bootFailure, wasRecorded, sightings } = interruption;
  const { name, id } = machine;
  const cause = causeOf(interruption, bootFailure);
  const isCurrent = sightings.every(({ basis }) => basis === basisOf(fleet, name));
  for (const sighting of sightings) {
    if (!wasRecorded && !sighting.present.some((each) => each.id === id)) continue;
    const wish = reportedWish(situation, name);
    if (wish) applyWish(fleet, name, wish, situation);
    applySighting(fleet, { ...sighting, event: { ...cause, id } }, situation);
    if (bootFailure) recordReportedFailure(fleet, name, id, bootFailure, situation);
  }
  rememberEarlyCause(fleet, { ...interruption, cause }, situation);
  return isCurrent;
}

export function causeOf({ cause }: Interruption, bootFailure: string | undefined): Cause {
  return bootFailure ? { code: "boot-failed", text: bootFailure } : cause;
}

/**
 * Fails the node of a VM that reported a failed boot. A VM enters the records only when its create ends, so until then
 * the report is stored with the node's claim, and `settleLaunch` calls this again.
 */
export function applyBootFailure(
  fleet: FleetDraft,
  name: string,
  id: string,
  text: string,
  situation: Situation,
): void {
  const record = fleet.get(name);
  const vm = record?.vms.find((each) => each.id === id);
  if (!vm) {
    if (record?.claim !== undefined) fleet.update(name, { bootFailures: { ...record.bootFailures, [id]: text } });
    return;
  }
  if (vm.hasJoined) return;
  // Stryker disable next-line ArrayDeclaration: no VM is in a made-up zone
  const nothingRead = { name, basis: basisOf(fleet, name), present: [], certainZones: [], isWhole: false };
  applySighting(fleet, { ...nothingRead, event: { code: "boot-failed", text, id } }, situation);
  recordReportedFailure(fleet, name, id, text, situation);
}
