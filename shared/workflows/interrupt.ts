import type { Interruption } from "../core/audit-event.ts";
import { noteReportedFailure } from "../core/fleet/breaker.ts";
import { hear } from "../core/fleet/hear.ts";
import { learn } from "../core/fleet/learn.ts";
import { reportedWish } from "../core/fleet/wish.ts";
import { findNode } from "../core/names.ts";
import { readBootFailure } from "./boot-failures.ts";
import type { Cloud } from "./cloud.ts";
import { ask, openRecords } from "./observe.ts";
import { Run } from "./run.ts";

/** A sync of the one node that an audit event names. The event says where to look, and supplies the cause. */
export async function runInterrupt(cloud: Cloud, interruption: Interruption): Promise<void> {
  const { machine, isByGuest } = interruption;
  const { name, zone, id } = machine;
  // The sink sees the whole project.
  if (!findNode((await cloud.ports.loadConfig()).config, name)) return;
  const run = await Run.begin(cloud);
  const before = await openRecords(run);
  const record = before.get(name);
  const vm = record?.vms.find((each) => each.id === id);
  // Once a VM has joined, such a report can only be a user's.
  const failure = isByGuest && !vm?.hasJoined ? await readBootFailure(cloud.ports.blobs, machine) : undefined;
  if (failure && !vm && record?.claim !== undefined)
    throw new Error(`${name} failed to boot while its create still runs; the event is taken again after that.`);
  const cause = failure ? ({ code: "boot-failed", text: failure } as const) : interruption.cause;
  // Our own deletes come back as events too. A failed boot counts even if a pass saw the stopped VM first.
  if ((vm?.deleteAfterMs !== undefined && !failure) || (!vm && record?.vms.some((each) => each.isClaimed))) return;
  const sightings = await ask(run, before, [{ name, hintedZones: [zone], isEverywhere: !vm?.isClaimed }]);
  if (sightings.some(({ certainZones }) => !certainZones.includes(zone)))
    throw new Error(`${name} cannot be read in ${zone}.`);
  await run.decide((fleet, situation) => {
    for (const sighting of sightings) {
      const isAboutThisVm = vm !== undefined || sighting.present.some((each) => each.id === id);
      const wish = reportedWish(situation, name);
      if (!isAboutThisVm) continue;
      if (wish) hear(fleet, name, wish, situation);
      learn(fleet, { ...sighting, event: { ...cause, id } }, situation);
      if (failure) noteReportedFailure(fleet, name, id, failure, situation);
    }
    return { result: undefined };
  });
}
