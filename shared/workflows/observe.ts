import { messageOf, ProviderError } from "../core/failure.ts";
import type { Fleet } from "../core/fleet/fleet.ts";
import { hostedAmong, needsHosts } from "../core/fleet/hosts.ts";
import { basisOf, type Sighting } from "../core/fleet/learn.ts";
import { compare, type Question } from "../core/fleet/listing.ts";
import { type Survey, takeSurvey } from "../core/fleet/pass.ts";
import { recordedOf } from "../core/fleet/recorded.ts";
import { REGISTER } from "../core/messages.ts";
import { findNode, groupOf } from "../core/names.ts";
import type { Listing, Reading } from "../ports/capacity.ts";
import { RecordsLostError } from "./fleet-store.ts";
import type { Run } from "./run.ts";
import { queueRegions } from "../core/fleet/queue-remains.ts";

/** Leaves most of a minute's read quota to the other functions. The next pass asks the rest. */
const MAX_QUESTIONS_PER_PASS = 300;

/** Reads nodes directly. `fleet` is the records as they were before, against which each answer is later checked. */
export async function ask(run: Run, fleet: Fleet, asked: Question[]): Promise<Sighting[]> {
  if (asked.length === 0) return [];
  const { config } = run.situation;
  // What befalls one node of a group befalls all.
  const implied = asked.flatMap((question) => groupOf(config, question.name).map((name) => ({ ...question, name })));
  const questions = [...new Map([...implied, ...asked].map((question) => [question.name, question])).values()];
  const nodesetOf = ({ name, isEverywhere }: Question) => (isEverywhere ? findNode(config, name)?.nodeset : undefined);
  const facts = await run.factsOf(questions.flatMap((question) => nodesetOf(question) ?? []));
  const plans = questions.map((question) => {
    const { name, hintedZones } = question;
    const nodeset = nodesetOf(question);
    const known = nodeset && facts.get(nodeset.nodeset_name);
    const regionZones = known && "regionZones" in known ? known.regionZones : [];
    const recorded = fleet.get(name)?.vms.map(({ zone }) => zone) ?? [];
    const zones = [...new Set([...recorded, ...hintedZones, ...regionZones, ...(nodeset?.zone_policy_allow ?? [])])];
    const isGuarded = known && "regionZones" in known && known.refusesTakenNames;
    return { name, zones, coversRegion: regionZones.length > 0, isGuarded };
  });
  const places = plans.flatMap(({ name, zones }) => zones.map((zone) => ({ name, zone })));
  const answers = (
    await run.ports.capacity.read(places, {
      recorded: recordedOf(
        fleet,
        plans.map(({ name }) => name),
      ),
    })
  ).values();
  return plans.map(({ name, zones, coversRegion, isGuarded }) => {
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
      isForeign: readings.some((reading) => reading?.kind === "foreign"),
    };
  });
}

/** Lists the cloud, and confirms by direct reads where the listing differs from `fleet`. */
export async function survey(run: Run, fleet: Fleet): Promise<Survey> {
  const { capacity, log, clock } = run.ports;
  const withHosts = needsHosts(fleet, run.situation.config);
  let listing: Listing;
  try {
    listing = await capacity.list({ recorded: recordedOf(fleet), withHosts });
  } catch (error) {
    if (!(error instanceof ProviderError)) throw error;
    log.warn("Could not list the VMs; nothing is concluded from that", { error: messageOf(error) });
    return { sightings: [], coverage: "none" };
  }
  const { unreachableZones } = listing;
  if (unreachableZones.length > 0) log.warn("Some zones could not be listed", { zones: unreachableZones });
  const { sightings, questions } = compare(fleet, listing, run.situation);
  // A random start keeps questions that never get an answer from crowding out the others.
  const start = questions.length > MAX_QUESTIONS_PER_PASS ? Math.floor(clock.random() * questions.length) : 0;
  const chosen = [...questions.slice(start), ...questions.slice(0, start)].slice(0, MAX_QUESTIONS_PER_PASS);
  const answers = await ask(run, fleet, chosen);
  // A VM that was listed and could not be confirmed is not in the records, so they cannot yet be taken for complete.
  const certain = new Map(answers.map(({ name, certainZones }) => [name, certainZones]));
  const doubted = new Set(questions.map(({ name }) => name));
  const unconfirmed = listing.machines.filter(
    ({ name, zone }) => doubted.has(name) && !certain.get(name)?.includes(zone),
  );
  const hints = Map.groupBy(unconfirmed, ({ name }) => name);
  const isComplete = unreachableZones.length === 0 && ![...hints.keys()].some((name) => !fleet.get(name)?.vms.length);
  const hosted = withHosts ? hostedAmong(listing.machines) : undefined;
  return { sightings: [...sightings, ...answers], hosted, coverage: isComplete ? "whole" : "partial" };
}

/** The records. Where there are none, running creates are looked for first, as their VMs may not be listed yet. */
export async function openRecords(run: Run): Promise<Fleet> {
  const existing = await run.records.read();
  if (existing) return existing;
  const regions = Object.values(run.situation.config.nodeset).map(({ region }) => region);
  const inherited = await run.ports.capacity.runningLaunches(regions);
  inherited.push(...(await run.ports.capacity.queues(queueRegions(run.situation.config))));
  await run.records.found(inherited);
  run.ports.log.debug("Found no records; beginning from what the cloud holds", { operations: inherited.length });
  const fleet = await run.records.read();
  if (!fleet) throw new RecordsLostError();
  await followAll(run, fleet.head.inherited);
  return fleet;
}

/** Like `openRecords`, and takes in a listing if none has been. */
export async function openSurveyedRecords(run: Run): Promise<Fleet> {
  const fleet = await openRecords(run);
  if (fleet.head.isSurveyed) return fleet;
  const found = await survey(run, fleet);
  await run.record((draft, situation) => takeSurvey(draft, found, situation));
  return openRecords(run);
}

export async function followAll(run: Run, operations: { id: string; handle: string }[]): Promise<void> {
  if (run.idleBecause) return;
  await Promise.all(
    operations.map(({ id, handle }) => run.publish("register", REGISTER.encode({ kind: "follow", id, handle }))),
  );
}
