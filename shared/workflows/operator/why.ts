import { configInForce } from "../../core/change/in-force.ts";
import { withPilots } from "../../core/config/sides.ts";
import type { Config } from "../../core/config/types.ts";
import { REPORT } from "../../core/controller/report.ts";
import { OBJECTS } from "../../core/deployment/resources.ts";
import { messageOf } from "../../core/machines/failure.ts";
import { DAY_MS } from "../../core/fleet/records/history.ts";
import { expandHostlist } from "../../core/slurm/hostlist.ts";
import { findNode } from "../../core/slurm/names.ts";
import { withCorrections } from "../../core/status/corrections.ts";
import { eventsIn, joinFleets } from "../../core/status/fleet.ts";
import type { FleetStatus, Story } from "../../core/status/types.ts";
import { storyOf, UnknownSubjectError } from "../../core/why/story.ts";
import { type Question, questionOf } from "../../core/why/subject.ts";
import type { Evidence, LiveSlurm } from "../../core/why/types.ts";
import type { Blobs } from "../../ports/blobs.ts";
import type { Cloud } from "../cloud.ts";
import { currentFleetStatus } from "../state/publish-status.ts";
import {
  type FleetReading,
  readFleetStatus,
  readPilotStatus,
  unlessUnreadable,
  unreadableIn,
} from "../state/fleet-status.ts";
import { readHistory } from "../state/history.ts";

/** How far back a node or job is looked for that the recent events do not show. Each day is read whole. */
const SEARCHED_MS = 7 * DAY_MS;

/**
 * The story of a node or job, from the bucket alone. With `cloud`, Firestore is tried first, and with `askSlurm`
 * a job's state is taken from Slurm itself if that answers. Throws `InputError` for
 * text that is no name or id, and its subclass `UnknownSubjectError` for one that nothing knows.
 */
export async function tellStory(
  blobs: Blobs,
  whole: Config,
  nodeOrJob: string,
  cloud?: Cloud,
  askSlurm?: (question: Question) => Promise<LiveSlurm>,
): Promise<Story> {
  const subject = questionOf(nodeOrJob);
  const unreadable: string[] = [];
  const report = blobs
    .read(OBJECTS.report)
    .then((blob) => blob && { report: REPORT.decode(blob.text), atMs: blob.writtenAtMs });
  const slurm = await unlessUnreadable(report, "Slurm's state", unreadable);
  const config = withPilots(configInForce(whole, slurm?.report.definition?.config));
  // The report stands in for a Slurm that does not answer, and `basis` then shows its age.
  const asked = "job" in subject ? await askSlurm?.(subject).catch(() => undefined) : undefined;
  const live = asked && isOfCluster(asked, config) ? asked : undefined;
  const slurmAtMs = live?.atMs ?? slurm?.atMs;
  const readPilots = async (): Promise<FleetReading | undefined> =>
    (await unlessUnreadable(readPilotStatus(blobs), "The pilots' status", unreadable))?.reading;
  const withUnreadable = (story: Story, more: string[] = []): Story => {
    const all = [...new Set([...unreadable, ...(cloud ? unreadableIn(cloud) : []), ...more])];
    return all.length > 0 ? { ...story, unreadable: all } : story;
  };
  let historyError: string | undefined;
  const current =
    cloud &&
    (await currentFleetStatus(cloud).catch((error: unknown) => {
      historyError = messageOf(error);
      return undefined;
    }));
  if (cloud && current) {
    const pilots = (await readPilots())?.fleet;
    const story = await searchHistory(cloud, subject, { config, slurm, live, fleet: current }, pilots);
    return {
      ...withUnreadable(story, current.unreadable),
      basis: { events: "history", eventsAtMs: cloud.ports.clock.nowMs(), slurmAtMs },
    };
  }
  const published =
    (await unlessUnreadable(readFleetStatus(blobs), "The published status", unreadable)) ?? (await readPilots());
  return {
    ...withUnreadable(storyOf(subject, { config, slurm, live, fleet: published?.fleet }), published?.fleet.unreadable),
    basis: { events: "published", eventsAtMs: published?.syncedAtMs, slurmAtMs, historyError },
  };
}

/** The story as Slurm alone shows it, for a user who can read neither the configuration nor the cloud. */
export function tellFromSlurm(question: Question, live: LiveSlurm): Story {
  return { ...storyOf(question, { live }), basis: { events: "none", slurmAtMs: live.atMs } };
}

/** An operator's machine can have the commands of another cluster's Slurm, whose job numbers mean other jobs. */
function isOfCluster({ nodes }: LiveSlurm, config: Config): boolean {
  return nodes.some((group) => expandHostlist(group.nodes).some((name) => findNode(config, name)));
}

async function searchHistory(
  { ports }: Cloud,
  subject: Question,
  evidence: Evidence & { fleet: FleetStatus },
  pilots: FleetStatus | undefined,
): Promise<Story> {
  const tell = (fleet: FleetStatus): Story => storyOf(subject, { ...evidence, fleet: joinFleets(fleet, pilots) });
  const { fleet } = evidence;
  try {
    const story = tell(fleet);
    const hasHadNoNode = story.job?.state === "PENDING" && story.job.requeues === 0;
    if (hasHadNoNode || story.timeline.some(({ source }) => source === "hook")) return story;
  } catch (error) {
    if (!(error instanceof UnknownSubjectError)) throw error;
  }
  const nowMs = ports.clock.nowMs();
  // Listing takes a permission that reading by id does not. Without it, the recent events are all there is.
  const older = await readHistory(ports.store, nowMs - SEARCHED_MS, nowMs + 1).catch((error: unknown) =>
    ports.log.warn("Could not search the older history", { error: messageOf(error) }),
  );
  const events = withCorrections(eventsIn(older?.pages ?? []));
  return tell(events.length > fleet.events.length ? { ...fleet, events } : fleet);
}
