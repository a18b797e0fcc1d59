import { z } from "zod";
import type { Config } from "../config/types.ts";
import { rateOf } from "../cost/rate.ts";
import { openBreakerCause } from "../fleet/failure/breaker.ts";
import { repairStopOf } from "../fleet/health/repair-stop.ts";
import { entryOf, type FleetDraft, type RecordTest } from "../fleet/records/draft.ts";
import { eventSchema, type HistoryPage, pageId } from "../fleet/records/history.ts";
import type { NodeRecord } from "../fleet/records/schema.ts";
import { type Situation, whyIdle } from "../fleet/situation.ts";
import { describeLostState } from "../fleet/removal/lost-state.ts";
import { cooldownOf } from "../fleet/failure/cooldown.ts";
import { namesOf } from "../fleet/launch/units.ts";
import { isServing } from "../fleet/records/vm-state.ts";
import { defineFormat, hostlistSchema } from "../formats/all-formats.ts";
import { compressHostlist } from "../slurm/hostlist.ts";
import { kindOf } from "../machines/kind.ts";
import type { MachineShape } from "../machines/machine.ts";
import { knownShape } from "../machines/machine-types.ts";
import { nodesetNameOf } from "../slurm/names.ts";
import { groupNodes } from "../slurm/node-groups.ts";
import { phaseOf } from "./node-condition.ts";
import { type Trend, trendSchema } from "./trend.ts";
import type { FleetStatus, VmGroup } from "./types.ts";

/**
 * How many events the published status keeps: enough for the bursts that people still ask about. The agent reads it
 * often, so `characters` also bounds what scattered hostlists and long errors add.
 */
export const KEPT_EVENTS = { count: 1000, characters: 500_000 } as const;

const place = { zone: z.string(), machineType: z.string(), spot: z.boolean() };
const fleetSchema = z.object({
  configVersion: z.string(),
  idleBecause: z.string().optional(),
  unreadable: z.array(z.string()).optional(),
  vms: z.array(
    z.object({
      nodes: hostlistSchema,
      ...place,
      state: z.string(),
      gpus: z.number().optional(),
      isStale: z.boolean().optional(),
    }),
  ),
  running: hostlistSchema,
  booting: hostlistSchema,
  failing: hostlistSchema,
  held: hostlistSchema,
  shortages: z.array(z.object({ ...place, untilMs: z.number() })),
  rests: z.array(z.object({ nodeset: z.string(), code: z.string(), text: z.string(), untilMs: z.number().optional() })),
  rollouts: z.array(z.object({ nodeset: z.string(), state: z.string(), left: z.int(), text: z.string() })).optional(),
  repairStops: z.array(z.object({ nodeset: z.string(), text: z.string() })).optional(),
  lostState: z.object({ nodes: hostlistSchema, text: z.string() }).optional(),
  hourlyCost: z.number().optional(),
  maxHourlyCost: z.number().optional(),
  events: z.array(eventSchema.extend({ id: z.string(), atMs: z.number() })),
});

export interface PublishedFleet {
  fleet: FleetStatus;
  /** The last Firestore commit whose events have been taken in. */
  through: { records: string; commit: number };
  trend?: Trend;
}

export const PUBLISHED_FLEET = defineFormat<PublishedFleet>(
  "fleet object",
  1,
  z.object({
    fleet: fleetSchema,
    through: z.object({ records: z.string(), commit: z.int() }),
    // Only a plot reads it, so a wrong one must not void the status.
    trend: trendSchema.optional().catch(undefined),
  }),
);

export function eventsIn(pages: HistoryPage[]): FleetStatus["events"] {
  return pages.flatMap(({ records, commit, atMs, events }) =>
    events.map((event, index) => ({ ...event, id: `${pageId(records, commit)}-${index}`, atMs })),
  );
}

export function newestEvents(events: FleetStatus["events"]): FleetStatus["events"] {
  const newest = events.slice(-KEPT_EVENTS.count);
  let characters = 0;
  const lastLeftOut = newest.findLastIndex((event) => {
    characters += JSON.stringify(event).length;
    return characters > KEPT_EVENTS.characters;
  });
  return newest.slice(lastLeftOut + 1);
}

/** Merges the status of the VMs with that of the pilots. Fields about the whole cluster are taken from `cloud`. */
export function joinFleets(cloud: FleetStatus, pilots: FleetStatus | undefined): FleetStatus {
  if (!pilots) return cloud;
  const nodes = (key: "running" | "booting" | "failing"): string => [cloud[key], pilots[key]].filter(Boolean).join(",");
  return {
    ...cloud,
    ...(pilots.unreadable && { unreadable: [...(cloud.unreadable ?? []), ...pilots.unreadable] }),
    ...(pilots.lostState && {
      lostState: {
        text: (cloud.lostState ?? pilots.lostState).text,
        nodes: [cloud.lostState?.nodes, pilots.lostState.nodes].filter(Boolean).join(","),
      },
    }),
    vms: [...cloud.vms, ...pilots.vms],
    running: nodes("running"),
    booting: nodes("booting"),
    failing: nodes("failing"),
    rests: [...cloud.rests, ...pilots.rests],
    events: [...cloud.events, ...pilots.events].sort((a, b) => a.atMs - b.atMs),
  };
}

/** The result holds no present time, so it stays the same while the cluster does. `shapes` are by nodeset. */
export function describeFleet(
  fleet: FleetDraft,
  situation: Situation,
  shapes: Record<string, MachineShape>,
): Omit<FleetStatus, "events"> {
  const { config, nowMs } = situation;
  const nodesThat = (test: RecordTest): string => compressHostlist(namesOf(fleet.records(test)));
  const isPriced = Object.values(config.nodeset).some((nodeset) =>
    [nodeset, ...nodeset.fallbacks].some(({ hourly_cost }) => hourly_cost !== undefined),
  );
  const rollouts = Object.entries(fleet.head.rollouts ?? {})
    .map(([nodeset, { state, left, text }]) => ({ nodeset, state, left, text }))
    .sort((a, b) => (a.nodeset < b.nodeset ? -1 : 1));
  const repairStops = Object.keys(config.nodeset).flatMap((nodeset) => {
    const text = repairStopOf(fleet, nodeset, situation);
    return text === undefined ? [] : { nodeset, text };
  });
  const lostState = describeLostState(fleet, situation);
  return {
    configVersion: situation.configVersion,
    idleBecause: whyIdle(situation),
    vms: groupVms(fleet.records(), config, shapes),
    running: nodesThat(isServing),
    booting: nodesThat(({ wish, verdict }) => wish.want === "boot" && !verdict),
    failing: compressHostlist(failingNodes(fleet, situation)),
    held: situation.controls.held,
    shortages: Object.entries(fleet.head.shortages).flatMap(([key, { untilMs }]) => {
      const [zone = "", machineType = "", model] = key.split("/");
      return untilMs > nowMs ? [{ zone, machineType, spot: model === "spot", untilMs }] : [];
    }),
    rests: Object.keys(config.nodeset).flatMap((nodeset) => {
      const rest = openBreakerCause(fleet, nodeset, situation) ?? cooldownOf(fleet, nodeset, situation);
      return rest ? [{ nodeset, ...rest }] : [];
    }),
    ...(rollouts.length > 0 && { rollouts }),
    ...(repairStops.length > 0 && { repairStops }),
    ...(lostState && { lostState }),
    hourlyCost: isPriced ? Number(rateOf(fleet, situation).knownHourlyCost.toFixed(6)) : undefined,
    maxHourlyCost: config.max_hourly_cost,
  };
}

/** The nodes that have been failed, and those that Slurm's last report shows as failing, such as in a cool-down. */
function failingNodes(fleet: FleetDraft, { config, report, nowMs }: Situation): Set<string> {
  const isFailed = ({ verdict, restUntilMs = 0 }: NodeRecord): boolean => verdict !== undefined || restUntilMs > nowMs;
  const names = new Set(namesOf(fleet.records().filter(([, record]) => isFailed(record))));
  for (const [name, { state }] of report?.nodes ?? []) {
    if (phaseOf(state) === "failing" && nodesetNameOf(config, name) !== undefined) names.add(name);
  }
  return names;
}

/** The groups are sorted, so that the result does not depend on the order of `records`. */
function groupVms(records: [string, NodeRecord][], config: Config, shapes: Record<string, MachineShape>): VmGroup[] {
  const vms: [string, Omit<VmGroup, "nodes">][] = [];
  let last: { nodeset: string; look: Omit<VmGroup, "nodes"> } | undefined;
  for (const [name, record] of records) {
    const nodeset = nodesetNameOf(config, name) ?? "";
    for (const { zone, machineType, spot, state: own, isDeleting, stale } of record.vms) {
      const state = isDeleting ? "deleting" : own;
      const isStale = (stale !== undefined && !isDeleting) || undefined;
      const look = last?.nodeset === nodeset ? last.look : undefined;
      const isAlike =
        look?.zone === zone &&
        look.machineType === machineType &&
        look.spot === spot &&
        look.state === state &&
        look.isStale === isStale;
      if (!last || !isAlike)
        last = {
          nodeset,
          look: { zone, machineType, spot, state, gpus: gpusOf(machineType, entryOf(shapes, nodeset)), isStale },
        };
      vms.push([name, last.look]);
    }
  }
  const keyOf = ({ nodes, ...look }: VmGroup): string => nodes + JSON.stringify(look);
  return groupNodes(vms).sort((a, b) => (keyOf(a) < keyOf(b) ? -1 : 1));
}

/**
 * The GPUs on a VM of this type, which may be a fallback of the nodeset's `shape`. A fallback keeps GPUs that were
 * attached to the nodeset's type, but not those that are built into it.
 */
function gpusOf(machineType: string, shape: MachineShape | undefined): number | undefined {
  // A pilot's GPUs are unknown, since its pool decides what a slot has.
  if (kindOf({ machineType }) === "pilot") return undefined;
  if (shape?.machineType === machineType) return shape.gpu?.count ?? 0;
  const builtIn = knownShape(machineType)?.gpu?.count;
  if (builtIn !== undefined || !shape) return builtIn;
  return knownShape(shape.machineType)?.gpu ? undefined : (shape.gpu?.count ?? 0);
}
