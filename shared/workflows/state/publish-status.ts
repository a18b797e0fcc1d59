/**
 * Builds the status of the VMs, with the recent events, from the records and the history, and publishes it to the
 * bucket.
 */
import { OBJECTS } from "../../core/deployment/resources.ts";
import type { FleetDraft } from "../../core/fleet/records/draft.ts";
import { DAY_MS } from "../../core/fleet/records/history.ts";
import type { Situation } from "../../core/fleet/situation.ts";
import { decodeOr } from "../../core/formats/all-formats.ts";
import { withCorrections } from "../../core/status/corrections.ts";
import { censusOfLastPass } from "../../core/status/census.ts";
import {
  describeFleet,
  eventsIn,
  newestEvents,
  PUBLISHED_FLEET,
  type PublishedFleet,
} from "../../core/status/fleet.ts";
import { extendTrend } from "../../core/status/trend.ts";
import type { FleetStatus } from "../../core/status/types.ts";
import type { Blob } from "../../ports/blobs.ts";
import type { Cloud } from "../cloud.ts";
import { readPublishedShapes } from "./published-shapes.ts";
import { FILING_SLACK_MS, readCommits } from "./history.ts";
import type { PassResult } from "../functions/slurmsync.ts";
import { unreadableIn } from "./fleet-status.ts";

/**
 * More commits than there can be between two passes. After a longer gap, the newest are enough to fill the list of
 * events.
 */
const MAX_COMMITS_READ = 1000;

/** If the pass has changed nothing, this reads no Firestore document and writes no object. */
export async function publishFleetStatus(cloud: Cloud, pass: PassResult): Promise<void> {
  const { blobs } = cloud.ports;
  const hasCommitted = !pass.idleBecause && (pass.fleet.isChanged || pass.events.length > 0);
  const fleet = (hasCommitted && (await cloud.records.read())) || pass.fleet;
  const blob = await blobs.read(OBJECTS.fleet);
  const text = PUBLISHED_FLEET.encode(await catchUp(cloud, fleet, pass.situation, blob));
  // If another pass has written meanwhile, the next one goes on from there.
  if (text !== blob?.text) await blobs.write(OBJECTS.fleet, text, blob?.version ?? null);
}

/**
 * What a pass would publish at this moment. Undefined if there are no records. It takes Firestore's read permission.
 */
export async function currentFleetStatus(cloud: Cloud): Promise<FleetStatus | undefined> {
  // The published status is read first, so that it cannot be newer than the records.
  const blob = await cloud.ports.blobs.read(OBJECTS.fleet);
  const [fleet, situation] = await Promise.all([cloud.records.read(), cloud.readSituation()]);
  return fleet && (await catchUp(cloud, fleet, situation, blob)).fleet;
}

/** The status in `blob`, brought up to date with the records and with the events of the commits since. */
async function catchUp(
  cloud: Cloud,
  fleet: FleetDraft,
  situation: Situation,
  blob: Blob | undefined,
): Promise<PublishedFleet> {
  const { ports } = cloud;
  const unreadable = unreadableIn(cloud, situation);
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
  const events = newestEvents(withCorrections([...(known?.fleet.events ?? []), ...eventsIn(pages)]));
  const status = describeFleet(fleet, situation, shapes);
  const vms = censusOfLastPass(status).vms?.count ?? 0;
  const caughtUp = {
    fleet: { ...status, events, ...(unreadable.length > 0 && { unreadable }) },
    through: { records, commit: Math.max(seen, commits) },
    trend: extendTrend(known?.trend ?? [], { atMs: nowMs, vms, hourlyCost: status.hourlyCost }),
  };
  // Decoding puts the keys in the schema's order. Without that, an unchanged status could give another text, and be
  // written again.
  return PUBLISHED_FLEET.decode(PUBLISHED_FLEET.encode(caughtUp));
}
