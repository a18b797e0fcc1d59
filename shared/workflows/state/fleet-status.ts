/** Reads the status that sync passes publish to the bucket, for `status`, `why` and the agent's pages. */
import { OBJECTS } from "../../core/deployment/resources.ts";
import { LAST_PASS } from "../../core/doctor/health.ts";
import { alertOf } from "../../core/fleet/records/damage.ts";
import type { Situation } from "../../core/fleet/situation.ts";
import { decodeOr, FormatError } from "../../core/formats/all-formats.ts";
import { joinFleets, PUBLISHED_FLEET } from "../../core/status/fleet.ts";
import { joinTrends, type Trend } from "../../core/status/trend.ts";
import type { FleetStatus } from "../../core/status/types.ts";
import type { Blobs } from "../../ports/blobs.ts";
import type { Cloud } from "../cloud.ts";
import { pilotObjects } from "../pilots/objects.ts";

export interface FleetReading {
  fleet: FleetStatus;
  /** When it last changed. */
  publishedAtMs: number;
  /** When the last scheduled pass ended. */
  syncedAtMs: number;
  /** When the agent's last pass over the pilots ended, and whether every schedd answered it. */
  pilots?: { syncedAtMs: number; isSeen: boolean };
  /** Absent until a pass of this release has published. */
  trend?: Trend;
}

/** Undefined until the first scheduled pass. Throws `FormatError` for an object that this release cannot read. */
export async function readFleetStatus(blobs: Blobs): Promise<FleetReading | undefined> {
  const unreadable: string[] = [];
  const [cloud, pilots] = await Promise.all([
    readSide(blobs),
    unlessUnreadable(readPilotStatus(blobs), "The pilots' status", unreadable),
  ]);
  if (cloud && unreadable.length > 0)
    cloud.reading.fleet.unreadable = [...(cloud.reading.fleet.unreadable ?? []), ...unreadable];
  if (!cloud || !pilots) return cloud?.reading;
  const { fleet, syncedAtMs, trend = [] } = pilots.reading;
  return {
    ...cloud.reading,
    fleet: joinFleets(cloud.reading.fleet, fleet),
    trend: cloud.reading.trend && joinTrends(cloud.reading.trend, trend),
    pilots: { syncedAtMs, isSeen: pilots.isSeen },
  };
}

/** Gives undefined for an object that cannot be decoded, and adds a line about it to `unreadable`. */
export function unlessUnreadable<T>(reading: Promise<T>, what: string, unreadable: string[]): Promise<T | undefined> {
  return reading.catch((error: unknown) => {
    if (!(error instanceof FormatError)) throw error;
    unreadable.push(`${what} is left out. ${error.message}`);
    return undefined;
  });
}

/** One line for each document of the records, and for the controls, that the last read could not decode. */
export function unreadableIn({ records }: Cloud, situation?: Situation): string[] {
  return [
    ...records.flaws.map((flaw) => alertOf(flaw).text),
    ...(situation?.controlsFault ? [situation.controlsFault] : []),
  ];
}

interface Side {
  reading: FleetReading;
  isSeen: boolean;
}

/**
 * The status of the pilots. Undefined also if the agent has emptied it, after the last pilot of the last nodeset has
 * gone.
 */
export function readPilotStatus(blobs: Blobs): Promise<Side | undefined> {
  return readSide(pilotObjects(blobs), { mayBeEmpty: true });
}

async function readSide(blobs: Blobs, { mayBeEmpty = false } = {}): Promise<Side | undefined> {
  const [blob, lastPass] = await Promise.all([blobs.read(OBJECTS.fleet), blobs.read(OBJECTS.lastPass)]);
  if (!blob || (mayBeEmpty && blob.text === "")) return undefined;
  const { fleet, trend } = PUBLISHED_FLEET.decode(blob.text);
  const syncedAtMs = Math.max(lastPass?.writtenAtMs ?? 0, blob.writtenAtMs);
  const isSeen = (lastPass && decodeOr(LAST_PASS, lastPass.text, () => undefined)?.coverage) === "whole";
  return { reading: { fleet, publishedAtMs: blob.writtenAtMs, syncedAtMs, trend }, isSeen };
}
