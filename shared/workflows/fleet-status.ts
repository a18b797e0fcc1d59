import { OBJECTS } from "../core/deployment.ts";
import { LAST_PASS } from "../core/doctor/health.ts";
import type { Fleet } from "../core/fleet/fleet.ts";
import { DAY_MS } from "../core/fleet/history.ts";
import type { Situation } from "../core/fleet/situation.ts";
import { decodeOr } from "../core/formats.ts";
import {
  describeFleet,
  eventsIn,
  joinFleets,
  newestEvents,
  PUBLISHED_FLEET,
  type PublishedFleet,
} from "../core/status/fleet.ts";
import type { FleetStatus } from "../core/status/types.ts";
import type { Blob, Blobs } from "../ports/blobs.ts";
import type { Cloud } from "./cloud.ts";
import { readPublishedShapes } from "./facts.ts";
import { readCommits } from "./history.ts";
import { pilotObjects } from "./pilots/objects.ts";
import type { PassResult } from "./sync.ts";

/** More commits than a minute can hold. After a longer gap, the newest are enough to fill the events. */
const MAX_COMMITS_READ = 1000;
/** A page is filed under its writer's clock, and a commit can land while a pass publishes. */
const FILING_SLACK_MS = 600_000;

export interface FleetReading {
  fleet: FleetStatus;
  /** When it last changed. */
  publishedAtMs: number;
  /** When the last scheduled pass ended. */
  syncedAtMs: number;
  /** When the agent's last pass over the pilots ended, and whether every schedd answered it. */
  pilots?: { syncedAtMs: number; isSeen: boolean };
}

/** Undefined until the first scheduled pass. Throws `FormatError` for an object that this release cannot read. */
export async function readFleetStatus(blobs: Blobs): Promise<FleetReading | undefined> {
  const [cloud, pilots] = await Promise.all([readSide(blobs), readPilotStatus(blobs)]);
  if (!cloud || !pilots) return cloud?.reading;
  const { fleet, syncedAtMs } = pilots.reading;
  return {
    ...cloud.reading,
    fleet: joinFleets(cloud.reading.fleet, fleet),
    pilots: { syncedAtMs, isSeen: pilots.isSeen },
  };
}

interface Side {
  reading: FleetReading;
  isSeen: boolean;
}

/** The agent empties the object when the last pilot of the last nodeset has gone. */
export function readPilotStatus(blobs: Blobs): Promise<Side | undefined> {
  return readSide(pilotObjects(blobs), { mayBeEmpty: true });
}

async function readSide(blobs: Blobs, { mayBeEmpty = false } = {}): Promise<Side | undefined> {
  const [blob, lastPass] = await Promise.all([blobs.read(OBJECTS.fleet), blobs.read(OBJECTS.lastPass)]);
  if (!blob || (mayBeEmpty && blob.text === "")) return undefined;
  const { fleet } = PUBLISHED_FLEET.decode(blob.text);
  const syncedAtMs = Math.max(lastPass?.writtenAtMs ?? 0, blob.writtenAtMs);
  const isSeen = (lastPass && decodeOr(LAST_PASS, lastPass.text, () => undefined)?.coverage) === "whole";
  return { reading: { fleet, publishedAtMs: blob.writtenAtMs, syncedAtMs }, isSeen };
}

/** A pass that finds nothing changed reads no document for this, and writes no object. */
export async function publishFleetStatus(cloud: Cloud, pass: PassResult): Promise<void> {
  const { blobs } = cloud.ports;
  const hasCommitted = !pass.idleBecause && (pass.fleet.isChanged || pass.events.length > 0);
  const fleet = (hasCommitted && (await cloud.records.read())) || pass.fleet;
  const blob = await blobs.read(OBJECTS.fleet);
  const text = PUBLISHED_FLEET.encode(await catchUp(cloud, fleet, pass.situation, blob));
  // If another pass has written meanwhile, the next one goes on from there.
  if (text !== blob?.text) await blobs.write(OBJECTS.fleet, text, blob?.version ?? null);
}

/** What a pass would publish at this moment. Undefined if there are no records. It takes Firestore's read permission. */
export async function currentFleetStatus(cloud: Cloud): Promise<FleetStatus | undefined> {
  // The object first, so that it is not ahead of the records.
  const blob = await cloud.ports.blobs.read(OBJECTS.fleet);
  const [fleet, situation] = await Promise.all([cloud.records.read(), cloud.readSituation()]);
  return fleet && (await catchUp(cloud, fleet, situation, blob)).fleet;
}

async function catchUp(
  { ports }: Cloud,
  fleet: Fleet,
  situation: Situation,
  blob: Blob | undefined,
): Promise<PublishedFleet> {
  const known = blob && decodeOr(PUBLISHED_FLEET, blob.text, () => undefined);
  const { id: records, commits } = fleet.head;
  const seen = known?.through.records === records ? known.through.commit : 0;
  const nowMs = ports.clock.nowMs();
  const sinceMs = Math.max(blob && known ? blob.writtenAtMs : 0, nowMs - DAY_MS);
  const range = { records, first: Math.max(seen, commits - MAX_COMMITS_READ) + 1, last: commits };
  const [pages, shapes] = await Promise.all([
    readCommits(ports.store, range, sinceMs - FILING_SLACK_MS, nowMs + FILING_SLACK_MS),
    readPublishedShapes(ports.blobs, situation.config),
  ]);
  const events = newestEvents([...(known?.fleet.events ?? []), ...eventsIn(pages)]);
  const caughtUp = {
    fleet: { ...describeFleet(fleet, situation, shapes), events },
    through: { records, commit: Math.max(seen, commits) },
  };
  // Reading puts keys in the format's order, without which the same status could be written as two texts.
  return PUBLISHED_FLEET.decode(PUBLISHED_FLEET.encode(caughtUp));
}
