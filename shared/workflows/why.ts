import { withPilots } from "../core/config/sides.ts";
import type { Config } from "../core/config/types.ts";
import { REPORT } from "../core/controller/report.ts";
import { OBJECTS } from "../core/deployment.ts";
import { messageOf } from "../core/failure.ts";
import { DAY_MS } from "../core/fleet/history.ts";
import { eventsIn, joinFleets } from "../core/status/fleet.ts";
import type { FleetStatus, Story } from "../core/status/types.ts";
import { type Evidence, storyOf, subjectOf, UnknownSubjectError } from "../core/why/story.ts";
import type { Blobs } from "../ports/blobs.ts";
import type { Cloud } from "./cloud.ts";
import { currentFleetStatus, readFleetStatus, readPilotStatus } from "./fleet-status.ts";
import { readHistory } from "./history.ts";

/** How far back a node or job is looked for that the recent events do not show. Each day is read whole. */
const SEARCHED_MS = 7 * DAY_MS;

/**
 * The story of a node or job, from the bucket alone. With `cloud`, Firestore is tried first. Throws `InputError` for
 * text that is no name or id, and its subclass `UnknownSubjectError` for one that nothing knows.
 */
export async function tellStory(blobs: Blobs, whole: Config, nodeOrJob: string, cloud?: Cloud): Promise<Story> {
  const config = withPilots(whole);
  const subject = subjectOf(nodeOrJob);
  const blob = await blobs.read(OBJECTS.report);
  const slurm = blob && { report: REPORT.decode(blob.text), atMs: blob.writtenAtMs };
  let historyError: string | undefined;
  const current =
    cloud &&
    (await currentFleetStatus(cloud).catch((error: unknown) => {
      historyError = messageOf(error);
      return undefined;
    }));
  if (cloud && current) {
    const pilots = (await readPilotStatus(blobs))?.reading.fleet;
    const story = await searchHistory(cloud, subject, { config, slurm, fleet: current }, pilots);
    return { ...story, basis: { events: "history", eventsAtMs: cloud.ports.clock.nowMs(), slurmAtMs: slurm?.atMs } };
  }
  const published = (await readFleetStatus(blobs)) ?? (await readPilotStatus(blobs))?.reading;
  return {
    ...storyOf(subject, { config, slurm, fleet: published?.fleet }),
    basis: { events: "published", eventsAtMs: published?.syncedAtMs, slurmAtMs: slurm?.atMs, historyError },
  };
}

async function searchHistory(
  { ports }: Cloud,
  subject: Story["subject"],
  evidence: Evidence & { fleet: FleetStatus },
  pilots: FleetStatus | undefined,
): Promise<Story> {
  const tell = (fleet: FleetStatus): Story => storyOf(subject, { ...evidence, fleet: joinFleets(fleet, pilots) });
  const { fleet } = evidence;
  try {
    const story = tell(fleet);
    if (story.timeline.some(({ source }) => source === "hook")) return story;
  } catch (error) {
    if (!(error instanceof UnknownSubjectError)) throw error;
  }
  const nowMs = ports.clock.nowMs();
  // Listing takes a permission that reading by id does not. Without it, the recent events are all there is.
  const older = await readHistory(ports.store, nowMs - SEARCHED_MS, nowMs + 1).catch((error: unknown) =>
    ports.log.warn("Could not search the older history", { error: messageOf(error) }),
  );
  const events = eventsIn(older?.pages ?? []);
  return tell(events.length > fleet.events.length ? { ...fleet, events } : fleet);
}
