/** Flex-start VMs: what Compute asks of them, and their end. */
import { invalid } from "./errors.ts";
import type { Project } from "./project.ts";
import type { Properties } from "./properties.ts";
import type { Vm, VmChange } from "./vm.ts";
import { timestampOf } from "./formats.ts";

const RUN_SECONDS = { least: 600, most: 7 * 86_400 };

function runSecondsOf({ scheduling }: Properties): number | undefined {
  const seconds = (scheduling?.maxRunDuration as { seconds?: string } | undefined)?.seconds;
  return seconds === undefined ? undefined : Number(seconds);
}

export function checkFlexStart(properties: Properties): void {
  const { scheduling = {} } = properties;
  const refuse = (why: string): Error => invalid("resource.instanceProperties.scheduling", scheduling, why);
  const seconds = runSecondsOf(properties) ?? 0;
  const affinity = properties.reservationAffinity as { consumeReservationType?: string } | undefined;
  if (!(seconds >= RUN_SECONDS.least && seconds <= RUN_SECONDS.most))
    throw refuse("Flex-start needs a maxRunDuration from 10 minutes to 7 days.");
  if (scheduling.instanceTerminationAction === undefined) throw refuse("Flex-start needs a termination action.");
  if (scheduling.onHostMaintenance !== "TERMINATE") throw refuse("A flex-start VM cannot migrate live.");
  if (scheduling.preemptible) throw refuse("A flex-start VM is not preemptible.");
  if (affinity?.consumeReservationType !== "NO_RESERVATION") throw refuse("Flex-start cannot use reservations.");
}

function endOf({ properties, createdAtMs }: Vm): number | undefined {
  const seconds = runSecondsOf(properties);
  return seconds === undefined ? undefined : createdAtMs + seconds * 1000;
}

/** Deletes each new VM that has a run limit when it reaches it. */
export function enforceRunLimit({ fleet, timeline }: Project, { vm, from }: VmChange): void {
  const endMs = from === undefined ? endOf(vm) : undefined;
  const record = endMs === undefined ? undefined : fleet.find(vm.zone, vm.id);
  if (endMs === undefined || record === undefined) return;
  record.resourceStatus = { ...record.resourceStatus, scheduling: { terminationTimestamp: timestampOf(endMs) } };
  const cancel = timeline.after(Math.max(0, endMs - timeline.nowMs()), () => fleet.shutDown(record, "vanish", "GONE"));
  record.watchers.push(({ to }) => {
    if (to === "GONE") cancel();
    return to === "GONE";
  });
}
