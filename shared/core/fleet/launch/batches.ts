/** Packs launch units into create calls, and records each call as a claim on its nodes. */
import { chunksOf } from "../../chunks.ts";
import { compressHostlist, expandHostlist } from "../../slurm/hostlist.ts";
import type { Launch, NodesetFacts } from "../../machines/machine.ts";
import { type PlacementRef, takesPolicy } from "../../machines/placement.ts";
import type { Stamp } from "../../formats/stamp.ts";
import { MAX_NODES_IN_CREATION } from "./backlog.ts";
import { type Choice, MAX_LAUNCH_NODES } from "./choose.ts";
import { entryOf, type FleetDraft } from "../records/draft.ts";
import { hasRoomToQueue, roomIn } from "../records/head-bounds.ts";
import { withGroups } from "../records/shared-machines.ts";
import { isBeingRemoved, placementsOf, recordPlacement } from "./placements.ts";
import type { Head, Operation } from "../records/head-schema.ts";
import { purchaseText } from "./options.ts";
import type { Situation } from "../situation.ts";
import type { LaunchUnit } from "./launch-unit.ts";
import { namesOf, updateAttempts } from "./units.ts";
import { isLacking } from "../records/vm-state.ts";
import { runSecondsOf } from "../flex/run-limit.ts";
import { recordQueueRegion } from "../flex/queue-cleanup.ts";

/** Compute refuses more running bulk operations than this. */
const MAX_OPERATIONS = 10;
/**
 * How long a claim belongs to the function that made it. That is longer than its calls can take, so a takeover never
 * races them.
 */
export const LEASE_MS = 100_000;
/** With this many calls running for a nodeset, further small jobs gather for a moment and share the next. */
const BUSY_OPERATIONS = 3;
const GATHER_MS = 3000;
/** How soon a launch looks again at a placement policy that is being deleted, which takes seconds. */
const REMOVAL_POLL_MS = 2000;
/** How soon a launch looks again for room in the records, which comes only when other jobs start or end. */
const ROOM_POLL_MS = 60_000;
/**
 * A job of this size gets a call of its own. Sharing would save little, and its own call labels its VMs with the job
 * at no further cost, and succeeds or fails as a whole.
 */
const OWN_CALL_NODES = 32;
/** A job that does not fit beside the VMs under creation takes what room there is, if that is at least this much. */
const MIN_PART_NODES = 1000;

type Buy = Extract<Choice, { kind: "buy" }>;

type Placement = PlacementRef & { size: number | undefined };

interface Batch {
  /** Units with the same key may share this call. Undefined: it is not shared. */
  key: string | undefined;
  nodeset: string;
  buy: Buy;
  recipe: string;
  settings: string | undefined;
  placement: Placement | undefined;
  isQueued: true | undefined;
  runSeconds: number | undefined;
  parts: { job: number | undefined; names: string[] }[];
  size: number;
  /**
   * The bounds of the call's one generation label: no earlier than any node's last power-down, and no later than any
   * node's wish.
   */
  earliest: Stamp;
  latest: Stamp;
}

/** A call that the provider has queued no longer counts towards its limits. */
function runningIn({ operations }: Head): Operation[] {
  return Object.values(operations).filter(({ isQueued, handle }) => !isQueued || handle === undefined);
}

export function isAtLimit(head: Head): boolean {
  const running = runningIn(head);
  const inCreation = running.reduce((sum, { launch }) => sum + launch.count, 0);
  return running.length >= MAX_OPERATIONS || inCreation >= MAX_NODES_IN_CREATION;
}

function isLackingIn(fleet: FleetDraft, name: string): boolean {
  const record = fleet.get(name);
  return record !== undefined && isLacking(record);
}

export function launchOf({ launch: { nodes, count: _count, ...launch } }: Operation): Launch {
  return { ...launch, names: expandHostlist(nodes) };
}

/** Packs units into as few create calls as it can, within the provider's limits. */
export class Batches {
  readonly #fleet: FleetDraft;
  readonly #nowMs: number;
  readonly #running: Operation[];
  readonly #batches: Batch[] = [];
  readonly #names = new Set<string>();
  readonly #situation: Situation;
  #inCreation: number;

  constructor(fleet: FleetDraft, situation: Situation) {
    this.#situation = situation;
    this.#fleet = fleet;
    this.#nowMs = situation.nowMs;
    this.#running = runningIn(fleet.head);
    this.#inCreation = this.#running.reduce((sum, { launch }) => sum + launch.count, 0);
  }

  /** Nothing more can be added, and the next launch waits for an operation to end. */
  get isFull(): boolean {
    return this.#inCreation >= MAX_NODES_IN_CREATION;
  }

  holds(name: string): boolean {
    return this.#names.has(name);
  }

  /** Adds the unit to a call, and returns how many of its nodes fitted. The others have to wait. */
  add(unit: LaunchUnit, buy: Buy, facts: NodesetFacts): number {
    // The first choice and its fallbacks may differ in whether they take a policy.
    if (facts.placementSize !== undefined && takesPolicy(unit.nodeset, buy.option.purchase.machineType))
      return this.#addPlaced(unit, { ...buy, spread: "ANY_SINGLE_ZONE" }, facts);
    // A job that exceeds a limit is split. Its other nodes follow later, in the zone of the first part.
    const size = unit.nodeset.group_size;
    const room = MAX_NODES_IN_CREATION - this.#inCreation;
    const isDivisible = room >= MIN_PART_NODES && !facts.isQueued && runSecondsOf(unit, this.#situation) === undefined;
    const most = isDivisible ? Math.min(room, MAX_LAUNCH_NODES) : MAX_LAUNCH_NODES;
    const calls = size === undefined ? [unit.toMake.slice(0, most)] : chunksOf(unit.toMake, size);
    return calls.reduce((sum, members) => sum + (this.#addPart(unit, members, buy, facts) ? members.length : 0), 0);
  }

  /** Adds one call for each placement policy. If the provider picks the zone, the first goes alone and fixes it. */
  #addPlaced(unit: LaunchUnit, buy: Buy, facts: NodesetFacts): number {
    const calls = [...placementsOf(unit, facts, this.#situation)].slice(0, buy.zones.length > 1 ? 1 : Infinity);
    if (calls.some(([name]) => isBeingRemoved(this.#fleet, name))) {
      this.#defer(unit, this.#nowMs + REMOVAL_POLL_MS);
      return 0;
    }
    return calls.reduce((sum, [name, members]) => {
      const placement = { name, region: unit.nodeset.region, size: facts.placementSize };
      return sum + (this.#addPart(unit, members, buy, facts, placement) ? members.length : 0);
    }, 0);
  }

  #addPart(
    unit: LaunchUnit,
    members: LaunchUnit["toMake"],
    buy: Buy,
    { recipe, source, isQueued }: NodesetFacts,
    placement?: Placement,
  ): boolean {
    const names = namesOf(members);
    const nodeset = unit.nodeset.nodeset_name;
    const wishes = members.map(([, { wish }]) => wish).filter(({ want }) => want === "boot");
    const earliest = Math.max(...wishes.map(({ endedAt }) => endedAt));
    const latest = Math.max(earliest, Math.min(...wishes.map(({ stamp }) => stamp)));
    const runSeconds = runSecondsOf(unit, this.#situation);
    const isWhole = isQueued || runSeconds !== undefined || unit.nodeset.group_size !== undefined;
    const isAlone = isWhole || names.length >= OWN_CALL_NODES || (names.length > 1 && unit.attempt.hasWaited);
    const key = isAlone
      ? undefined
      : `${nodeset} ${purchaseText(buy.option.purchase)} ${buy.zones.join()} ${buy.spread}`;
    if (this.#inCreation + names.length > MAX_NODES_IN_CREATION) return this.#defer(unit, this.#nowMs + GATHER_MS);

    let batch = this.#batches.find(
      (each) =>
        key !== undefined &&
        each.key === key &&
        each.placement?.name === placement?.name &&
        each.size + names.length <= MAX_LAUNCH_NODES &&
        Math.max(each.earliest, earliest) <= Math.min(each.latest, latest),
    );
    if (!batch) {
      if (this.#running.length + this.#batches.length >= MAX_OPERATIONS) return false;
      const gatherUntilMs = key === undefined ? 0 : this.#gatherUntilMs(nodeset);
      if (gatherUntilMs > this.#nowMs) return this.#defer(unit, gatherUntilMs);
      const crowd = this.#whatFillsRecords(isQueued, placement);
      if (crowd) {
        const text = `Waiting until there are fewer ${crowd}: slurmburst's records hold no more`;
        this.#fleet.note(names, { kind: "waiting", text, job: unit.job });
        return this.#defer(unit, this.#nowMs + ROOM_POLL_MS);
      }
      batch = {
        key,
        placement,
        nodeset,
        buy,
        recipe,
        settings: source?.settings,
        isQueued: isQueued || undefined,
        runSeconds,
        parts: [],
        size: 0,
        earliest,
        latest,
      };
      this.#batches.push(batch);
    }
    batch.parts.push({ job: unit.job, names });
    batch.size += names.length;
    recordQueueRegion(this.#fleet, unit.nodeset);
    for (const name of names) this.#names.add(name);
    batch.earliest = Math.max(batch.earliest, earliest);
    batch.latest = Math.min(batch.latest, latest);
    this.#inCreation += names.length;
    return true;
  }

  /** Records each batch as an operation that claims its nodes. The calls are made after the commit. */
  claim(newId: () => string): Operation[] {
    return this.#batches.flatMap((batch) => {
      const { nodeset, buy, placement, recipe, settings, isQueued, runSeconds, parts: added, latest } = batch;
      // A job may have been failed in another nodeset since it was added.
      const parts = added.filter(({ names }) => names.some((name) => isLackingIn(this.#fleet, name)));
      if (parts.length === 0) return [];
      const id = newId();
      const names = parts.flatMap((part) => part.names);
      const { purchase, hourlyCost, isFallback } = buy.option;
      const launch = {
        id,
        nodeset,
        nodes: compressHostlist(names),
        count: names.length,
        // Fewer VMs than the smallest job needs are of use to no job. For a single job, this makes the call all or
        // nothing.
        minCount: Math.min(...parts.map((part) => part.names.length)),
        zones: buy.zones,
        spread: buy.spread,
        purchase,
        generation: latest,
        jobId: parts.length === 1 ? parts[0]?.job : undefined,
        runSeconds,
        placement: placement?.name,
        settings,
        recipe,
      };
      const operation = {
        launch,
        hourlyCost,
        isQueued,
        isFallback,
        claimedAtMs: this.#nowMs,
        leaseUntilMs: this.#nowMs + LEASE_MS,
      };
      this.#fleet.put("operations", id, operation);
      if (placement) recordPlacement(this.#fleet, placement, placement.size);
      for (const [name, record] of withGroups(this.#fleet, names, this.#situation))
        this.#fleet.set(name, { ...record, claim: id, missing: record.missing ?? { sinceMs: this.#nowMs } });
      const text = `Asked for ${purchaseText(purchase)} in ${buy.zones.join(" or ")}`;
      this.#fleet.note(names, { kind: "launched", text, job: launch.jobId });
      return operation;
    });
  }

  /** If the head document has no room for one more such call, what it is full of. */
  #whatFillsRecords(isQueued: boolean | undefined, placement: Placement | undefined): string | undefined {
    const { operations, placements } = this.#fleet.head;
    const isNew = placement && !entryOf(placements, placement.name);
    if (isNew && roomIn(this.#fleet, "placements") <= this.#batches.filter((each) => each.placement).length)
      return "placement policies";
    if (!isQueued) return undefined;
    return hasRoomToQueue(Object.values(operations).map(({ launch }) => launch)) ? undefined : "queued requests";
  }

  #gatherUntilMs(nodeset: string): number {
    const own = this.#running.filter(({ launch }) => launch.nodeset === nodeset);
    return own.length < BUSY_OPERATIONS ? 0 : Math.max(...own.map(({ claimedAtMs }) => claimedAtMs)) + GATHER_MS;
  }

  #defer(unit: LaunchUnit, notBeforeMs: number): false {
    updateAttempts(this.#fleet, namesOf(unit.lacking), () => ({ notBeforeMs }));
    return false;
  }
}
