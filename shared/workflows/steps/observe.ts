/** Reads VMs from the cloud, by name or by listing, and turns the answers into sightings for the core. */
import type { Config, Nodeset } from "../../core/config/types.ts";
import { messageOf, ProviderError } from "../../core/machines/failure.ts";
import type { FleetDraft } from "../../core/fleet/records/draft.ts";
import { hostedAmong, needsHosts } from "../../core/fleet/maintenance/hosts.ts";
import { basisOf, type Sighting } from "../../core/fleet/intake/sighting.ts";
import { compareListing, type ReadRequest } from "../../core/fleet/intake/listing.ts";
import type { Survey } from "../../core/fleet/intake/survey.ts";
import { recordedMachines } from "../../core/fleet/records/recorded-machines.ts";
import { findNode, groupOf } from "../../core/slurm/names.ts";
import type { Listing, Reading } from "../../ports/capacity.ts";
import { withBootFailures } from "./boot-failures.ts";
import type { Run } from "./run.ts";

/**
 * The most direct reads of a sync pass. It leaves most of a minute's read quota to the other functions, and the other
 * nodes to the next pass.
 */
const MAX_READS_PER_PASS = 400;
/** While the records are incomplete, the other functions wait for these reads, so a pass may take most of the quota. */
const MAX_READS_PER_REBUILD = 1200;

/**
 * Reads nodes directly. `fleet` is the records from before the read, so that an answer can be dropped if its record
 * changes meanwhile.
 */
export async function readRequested(run: Run, fleet: FleetDraft, asked: ReadRequest[]): Promise<Sighting[]> {
  if (asked.length === 0) return [];
  const { config } = run.situation;
  // The nodes of a TPU slice share one machine, so all are read if one is.
  const implied = asked.flatMap((request) => groupOf(config, request.name).map((name) => ({ ...request, name })));
  const requests = [...new Map([...implied, ...asked].map((request) => [request.name, request])).values()];
  const facts = await run.factsOf(requests.flatMap((request) => regionalNodeset(config, request) ?? []));
  const plans = requests.map((request) => {
    const { name, hintedZones } = request;
    const nodeset = regionalNodeset(config, request);
    const known = nodeset && facts.get(nodeset.nodeset_name);
    const regionZones = known && "regionZones" in known ? known.regionZones : [];
    const recorded = fleet.get(name)?.vms.map(({ zone }) => zone) ?? [];
    const zones = [...new Set([...recorded, ...hintedZones, ...regionZones, ...(nodeset?.zone_policy_allow ?? [])])];
    const isGuarded = known && "regionZones" in known && known.refusesTakenNames;
    return { name, zones, hintedZones, coversRegion: regionZones.length > 0, isGuarded };
  });
  const places = plans.flatMap(({ name, zones }) => zones.map((zone) => ({ name, zone })));
  const answers = (
    await run.ports.capacity.read(places, {
      recorded: recordedMachines(
        fleet,
        plans.map(({ name }) => name),
      ),
    })
  ).values();
  return plans.map(({ name, zones, hintedZones, coversRegion, isGuarded }) => {
    const readings: (Reading | undefined)[] = zones.map(() => answers.next().value);
    const certainZones = zones.filter((_, at) => readings[at] && readings[at].kind !== "unreadable");
    return {
      name,
      basis: basisOf(fleet, name),
      present: readings.flatMap((reading) =>
        reading?.kind === "present" ? [reading.machine, ...(reading.others ?? [])] : [],
      ),
      former: readings.flatMap((reading) => (reading?.kind === "absent" && reading.former) || []),
      certainZones,
      isWhole: coversRegion && certainZones.length === zones.length,
      isGuarded,
      isUnconfirmed: hintedZones.some((zone) => !certainZones.includes(zone)),
      isUnanswered: coversRegion && certainZones.length === 0,
      isForeign: readings.some((reading) => reading?.kind === "foreign"),
    };
  });
}

/** Lists the cloud, and confirms by direct reads where the listing differs from `fleet`. */
export async function surveyCloud(run: Run, fleet: FleetDraft): Promise<Survey> {
  const { capacity, log } = run.ports;
  const withHosts = needsHosts(fleet, run.situation.config);
  let listing: Listing;
  try {
    listing = await capacity.list({ recorded: recordedMachines(fleet), withHosts });
  } catch (error) {
    if (!(error instanceof ProviderError)) throw error;
    log.warn("Could not list the VMs; nothing is concluded from that", { error: messageOf(error) });
    return { sightings: [], coverage: "none" };
  }
  const { unreachableZones } = listing;
  if (unreachableZones.length > 0) log.warn("Some zones could not be listed", { zones: unreachableZones });
  const { sightings, requests } = compareListing(fleet, listing, run.situation);
  const answers = await readRequested(run, fleet, await withinPassShare(run, fleet, requests));
  // A VM that was listed and could not be confirmed is not in the records, so they cannot yet be taken for complete.
  const certain = new Map(answers.map(({ name, certainZones }) => [name, certainZones]));
  const doubted = new Set(requests.map(({ name }) => name));
  const unconfirmed = listing.machines.filter(
    ({ name, zone }) => doubted.has(name) && !certain.get(name)?.includes(zone),
  );
  const hints = Map.groupBy(unconfirmed, ({ name }) => name);
  const isComplete = unreachableZones.length === 0 && ![...hints.keys()].some((name) => !fleet.get(name)?.vms.length);
  const hosted = withHosts ? hostedAmong(listing.machines) : undefined;
  const explained = await withBootFailures(run.ports.blobs, fleet, [...sightings, ...answers]);
  const coverage = isComplete ? "whole" : "partial";
  return { sightings: explained, hosted, listed: listing.machines, coverage, recordsId: fleet.head.id };
}

/** As many of the requests as a pass may read. One that covers a region takes a read for each zone. */
async function withinPassShare(run: Run, { head }: FleetDraft, requests: ReadRequest[]): Promise<ReadRequest[]> {
  const most = head.isSurveyed ? MAX_READS_PER_PASS : MAX_READS_PER_REBUILD;
  const { config } = run.situation;
  const facts = await run.factsOf(requests.flatMap((request) => regionalNodeset(config, request) ?? []));
  const readsFor = (request: ReadRequest): number => {
    const known = facts.get(regionalNodeset(config, request)?.nodeset_name ?? "");
    return known && "regionZones" in known ? known.regionZones.length : 1;
  };
  if (requests.reduce((sum, request) => sum + readsFor(request), 0) <= most) return requests;
  // A random start keeps nodes whose reads always fail from crowding out the others.
  const start = Math.floor(run.ports.clock.random() * requests.length);
  let reads = 0;
  return [...requests.slice(start), ...requests.slice(0, start)].filter((request) => {
    reads += readsFor(request);
    return reads <= most;
  });
}

/** The nodeset in whose every zone the name is to be read, if it is. */
function regionalNodeset(config: Config, { name, isEverywhere }: ReadRequest): Nodeset | undefined {
  return isEverywhere ? findNode(config, name)?.nodeset : undefined;
}
