import { type Failure, ProviderError } from "../../../core/machines/failure.ts";
import type { Launch, Machine } from "../../../core/machines/machine.ts";
import type { Progress, RunningLaunch } from "../../../ports/capacity.ts";
import { inBatches, unwrap } from "../transport/caller.ts";
import type { Context } from "../context.ts";
import { MINIMUM_MISSED, operationFailure, unanswered } from "../transport/errors.ts";
import { listEverywhere, listInZone, readPlaces } from "../instances.ts";
import { findCause } from "./operations.ts";
import { launchFailure } from "./recipe.ts";
import { nameIn, type Operation, operationSchema } from "../transport/replies.ts";
import { parseHandle, regionOf, type Scope } from "../transport/scope.ts";

/**
 * The most VMs that are read one by one as soon as a listing lacks them. Ten launches can end three times a minute, and
 * together must stay within a quota of about 1,500 reads. If more are missing, the listing is first repeated.
 */
const CHEAP_DIRECT_READS = 30;
/** Together they outlast a lag of 16 s. A read that the quota refuses can cost a minute. */
const RELISTINGS = 8;
const RELIST_DELAY_MS = 2000;

/** What an operation says that it did in one zone. */
interface Tally {
  zone: string;
  made: number;
  failed: number;
}

export async function followLaunch(context: Context, running: RunningLaunch, launch?: Launch): Promise<Progress> {
  const { scope, operation: name } = parseHandle(running.handle);
  const method = "zone" in scope ? "zoneOperations.wait" : "regionOperations.wait";
  const outcome = await context.caller.send({ method, params: { ...scope, operation: name } }, operationSchema, "read");
  // Compute drops only finished operations, so one that is not found has ended.
  if (outcome.failure?.kind === "gone") return { done: true, made: await search(context, scope, running.id, launch) };
  const operation = unwrap(outcome);
  if (operation.status !== "DONE") return { done: false };

  const tallies = talliesOf(operation);
  const stated = operationFailure([operation]);
  // An operation with no counts made nothing if it failed for a definite reason. Otherwise its VMs must be searched
  // for.
  const isCounted = tallies.length > 0 || (stated !== undefined && stated.kind !== "transient");
  const made = isCounted
    ? await collect(context, tallies, running.id, launch)
    : await search(context, scope, running.id, launch);
  const isShort = launch === undefined ? tallies.some(({ failed }) => failed > 0) : made.length < launch.names.length;
  const failure = isShort ? await explain(context, operation, tallies, stated) : stated;
  return failure === undefined ? { done: true, made } : { done: true, made, failure: launchFailure(failure, launch) };
}

function talliesOf(operation: Operation): Tally[] {
  return Object.entries(operation.instancesBulkInsertOperationMetadata?.perLocationStatus ?? {}).map(
    ([location, counts]) => ({
      zone: nameIn(location),
      made: counts.createdVmCount - counts.deletedVmCount,
      failed: counts.failedToCreateVmCount,
    }),
  );
}

/**
 * Finds the VMs of a launch. Listings lag, so it looks until each zone has as many as the operation counted there, or
 * the rest prove to be gone.
 */
async function collect(context: Context, tallies: Tally[], id: string, launch?: Launch): Promise<Machine[]> {
  const filled = tallies.filter(({ made }) => made > 0);
  const list = async (): Promise<Machine[]> =>
    (await Promise.all(filled.map(({ zone }) => listInZone(context, zone, id)))).flat();
  if (launch === undefined) return list();

  let machines = (await list()).filter(isSettled);
  const lacking = ({ zone, made }: Tally): number =>
    made - machines.filter((each) => each.zone === zone && isTallied(each)).length;
  for (let round = 0; round < RELISTINGS; round++) {
    const isCheap = launch.names.length - machines.length <= CHEAP_DIRECT_READS;
    if (isCheap || filled.every((tally) => lacking(tally) <= 0)) break;
    await context.clock.sleep(RELIST_DELAY_MS);
    machines = (await list()).filter(isSettled);
  }
  for (const tally of filled) {
    machines.push(...(await readUnlisted(context, launch, machines, tally.zone, lacking(tally))));
  }
  return machines;
}

/** The machines of a launch whose operation does not say how many it made, or where. */
async function search(context: Context, scope: Scope, id: string, launch?: Launch): Promise<Machine[]> {
  if (launch !== undefined) {
    const listed = await Promise.all(launch.zones.map((zone) => listInZone(context, zone, id)));
    const machines = listed.flat().filter(isSettled);
    for (const zone of launch.zones) machines.push(...(await readUnlisted(context, launch, machines, zone, Infinity)));
    return machines;
  }
  if ("zone" in scope) return listInZone(context, scope.zone, id);
  const { machines, unreachableZones } = await listEverywhere(context, id);
  const unseen = unreachableZones.find((zone) => regionOf(zone) === scope.region);
  if (unseen !== undefined) throw new ProviderError(unanswered("read", "UNREACHABLE", `${unseen} cannot be listed`));
  return machines;
}

/** A machine that was stopped while it was being made exists, but the operation counts it as failed. */
function isTallied({ state }: Machine): boolean {
  return state !== "stopping" && state !== "stopped";
}

/** A stale listing can show a finished machine as still starting. Recorded so, its address would wait for a sync pass. */
function isSettled({ state }: Machine): boolean {
  return state !== "starting";
}

/** Reads the launch's other names in one zone, until `lacking` more of its machines are found. */
async function readUnlisted(
  context: Context,
  launch: Launch,
  known: Machine[],
  zone: string,
  lacking: number,
): Promise<Machine[]> {
  if (lacking <= 0) return [];
  const knownNames = new Set(known.map(({ name }) => name));
  const places = launch.names.filter((name) => !knownNames.has(name)).map((name) => ({ name, zone }));
  const found: Machine[] = [];
  for (const batch of inBatches(places)) {
    let doubt: Failure | undefined;
    for (const reading of await readPlaces(context, batch)) {
      if (reading.kind === "unreadable") doubt = reading.failure;
      if (reading.kind === "present" && reading.machine.launch === launch.id) found.push(reading.machine);
    }
    if (found.filter(isTallied).length >= lacking) break;
    if (doubt !== undefined) throw new ProviderError(doubt);
  }
  return found;
}

/**
 * Why fewer VMs were made than asked for. If the bulk operation names no cause, the operations of the single VMs do.
 */
async function explain(
  context: Context,
  operation: Operation,
  tallies: Tally[],
  stated?: Failure,
): Promise<Failure | undefined> {
  if (stated !== undefined && stated.code !== MINIMUM_MISSED) return stated;
  // Only zones with failed VMs are searched: a name that Compute dropped before it began has no operation of its own.
  const zones = tallies.filter(({ failed }) => failed > 0).map(({ zone }) => zone);
  return (await findCause(context, operation, zones)) ?? stated;
}
