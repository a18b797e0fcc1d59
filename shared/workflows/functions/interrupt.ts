import { correctGuess, hasGuessFor } from "../../core/fleet/failure/late-causes.ts";
import {
  applyBootFailure,
  applyInterruption,
  causeOf,
  mayHaveFailedBoot,
  mayMissVms,
  responseTo,
} from "../../core/fleet/intake/interruption.ts";
import type { Interruption } from "../../core/formats/audit-event.ts";
import { findNode, isOurName } from "../../core/slurm/names.ts";
import type { Cloud } from "../cloud.ts";
import { readBootFailure } from "../steps/boot-failures.ts";
import { openRecords } from "../steps/open-records.ts";
import { readRequested } from "../steps/observe.ts";
import { Run } from "../steps/run.ts";

/** If other functions change the node's record during each of this many reads, Pub/Sub delivers the event again. */
const MAX_READS = 3;

/** A sync of the one node that an audit event names. The event says where to look, and supplies the cause. */
export async function runInterrupt(cloud: Cloud, interruption: Interruption): Promise<void> {
  const { name } = interruption.machine;
  // The log sink also passes on events of other clusters in the project.
  if (!isOurName((await cloud.ports.loadConfig()).config, name)) return;
  const run = await Run.begin(cloud);
  if (!findNode(run.situation.config, name)) return;
  for (let reads = 0; reads < MAX_READS; reads++) if (await syncNode(run, interruption)) return;
  throw new Error(`The record of ${name} changed each time that its VM was read.`);
}

/** Returns false if the node's record changed while its VM was read. */
async function syncNode(run: Run, interruption: Interruption): Promise<boolean> {
  const { machine } = interruption;
  const { name, zone, id } = machine;
  const before = await openRecords(run);
  const record = before.get(name);
  const bootFailure = mayHaveFailedBoot(record, interruption)
    ? await readBootFailure(run.ports.blobs, machine)
    : undefined;
  const mayMiss = mayMissVms(before.head, run.situation.nowMs);
  const response = responseTo(record, id, bootFailure !== undefined, mayMiss, interruption.cause.code === "vm-deleted");
  const event = { ...interruption, cause: causeOf(interruption, bootFailure) };
  if (hasGuessFor(before, event))
    await run.decide((fleet, situation) => ({
      result: undefined,
      commands: correctGuess(fleet, event, situation),
    }));
  if (response === "ignore") return true;
  if (response === "keep" && bootFailure) {
    await run.decide((fleet, situation) => ({ result: applyBootFailure(fleet, name, id, bootFailure, situation) }));
    return true;
  }
  const request = { name, hintedZones: [zone], isEverywhere: response === "readRegion" };
  const sightings = await readRequested(run, before, [request]);
  // Compute could not be reached. As with any such failure, Pub/Sub delivers the event again.
  if (sightings.some(({ certainZones }) => !certainZones.includes(zone)))
    throw new Error(`${name} cannot be read in ${zone}.`);
  const wasRecorded = record?.vms.some((vm) => vm.id === id) === true;
  const { result } = await run.decide((fleet, situation) => ({
    // A sync pass may have made its guess while the VM was read.
    commands: correctGuess(fleet, event, situation),
    result: applyInterruption(fleet, { ...interruption, bootFailure, wasRecorded, sightings }, situation),
  }));
  return result;
}
