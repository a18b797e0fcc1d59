import { compressHostlist } from "../../slurm/hostlist.ts";
import { splitIndex } from "../../slurm/names.ts";
import type { Charge, EventDetails, FleetEvent, HistoryPage } from "./history.ts";
import type { Head } from "./head-schema.ts";
import { packCharges } from "./packed-charges.ts";
import { type NodeRecord, openSince, type Vm } from "./schema.ts";

/** About 200 KB of records, so that a burst of 5,000 nodes touches ten documents. */
const NODES_PER_SHARD = 500;
/**
 * Charges that differ only in their start, and by less than this, share a row. That keeps the history page of a burst
 * small.
 */
const CHARGE_GRAIN_MS = 1000;
/**
 * Events of these kinds follow from no hook call. Others are split by the call that led to them, so that each joins
 * that call's trace.
 */
const UNTRACED = new Set<EventDetails["kind"]>(["alert", "repair", "suspected", "adopted", "stale"]);

/** The most ids that one commit's events list beside their `job`. With these, a history page stays within 1 MiB. */
const MAX_SHARING_JOBS = 10_000;

/** The records of one node document, by node name. */
export type Shard = ReadonlyMap<string, NodeRecord>;

export interface FleetState {
  head: Head;
  shards: ReadonlyMap<string, Shard>;
  /** A newer release wrote the node's record. The node has none here and can get none, so nothing is done for it. */
  isFrozen?: (name: string) => boolean;
}

/** The key of the node's document. Neighbours in a nodeset share one, as they tend to come and go together. */
export function shardOf(name: string): string {
  const { stem, index = Number(name.slice(name.lastIndexOf("-") + 1)) } = splitIndex(name);
  const part = Math.floor(index / NODES_PER_SHARD);
  if (lastShard.stem !== stem || lastShard.part !== part) lastShard = { stem, part, key: `${stem}-${part}` };
  return lastShard.key;
}

/**
 * The last key that `shardOf` gave. Names mostly come in order, and a Map need not hash the same string object again.
 */
let lastShard = { stem: "", part: Number.NaN, key: "" };

export type RecordTest = (record: NodeRecord) => boolean;
const isAny: RecordTest = () => true;

/**
 * Caches what `FleetDraft.records` selects. A decision walks the records many times, and most documents do not change
 * between decisions.
 */
const entriesByShard = new WeakMap<Shard, WeakMap<RecordTest, [string, NodeRecord][]>>();

function entriesOf(shard: Shard, test: RecordTest): [string, NodeRecord][] {
  const known = entriesByShard.get(shard) ?? new WeakMap<RecordTest, [string, NodeRecord][]>();
  entriesByShard.set(shard, known);
  const entries =
    known.get(test) ?? (test === isAny ? [...shard] : entriesOf(shard, isAny).filter(([, record]) => test(record)));
  known.set(test, entries);
  return entries;
}

/**
 * A draft of the records. Decisions change it freely, and it takes effect only if it is committed. A record is
 * replaced, never changed in place.
 */
export class FleetDraft {
  head: Head;
  readonly #base: FleetState;
  readonly #shards: Map<string, Shard>;
  readonly #changed = new Map<string, Map<string, NodeRecord>>();
  readonly #events = new Map<string, { details: EventDetails; names: string[] }>();
  #sharingJobs = 0;
  readonly #usage = new Map<string, Charge>();
  readonly #shares = new Map<string, Charge>();
  readonly #users: HistoryPage["users"] = [];
  /** It is a branch of a draft that has changes. */
  #isAhead = false;
  #merges = 0;

  constructor(base: FleetState) {
    this.#base = base;
    this.head = base.head;
    this.#shards = new Map(base.shards);
  }

  /** A draft that begins where this one stands. Nothing done to it shows here until it is merged. */
  branch(): FleetDraft {
    const branch = new FleetDraft(this.state);
    branch.#isAhead = this.isChanged;
    branch.#sharingJobs = this.#sharingJobs;
    return branch;
  }

  /** Takes over the changes of the newest branch. Its events follow the earlier ones, and are not joined with them. */
  merge(branch: FleetDraft): void {
    if (!branch.#hasOwnChanges) return;
    this.head = branch.head;
    for (const [key, shard] of branch.#changed) {
      this.#changed.set(key, shard);
      this.#shards.set(key, shard);
    }
    this.#merges++;
    for (const [key, event] of branch.#events) this.#events.set(`${this.#merges} ${key}`, event);
    this.#sharingJobs = branch.#sharingJobs;
    for (const charge of branch.#usage.values()) this.bill(charge);
    for (const charge of branch.#shares.values()) this.bill(charge, true);
    for (const named of branch.#users) this.noteUser(named);
  }

  get(name: string): NodeRecord | undefined {
    return this.#shards.get(shardOf(name))?.get(name);
  }

  /**
   * The records that pass `test`, in a new array, so that they can be changed while it is walked. `test` must depend on
   * the record alone, since its answers are cached for as long as a document stays the same.
   */
  records(test = isAny): [string, NodeRecord][] {
    const parts = Array.from(this.#shards.values(), (shard) => entriesOf(shard, test));
    return ([] as [string, NodeRecord][]).concat(...parts);
  }

  /** Whether a newer release wrote the node's record. `get` then finds none, although the node may have a VM. */
  isFrozen(name: string): boolean {
    return this.#base.isFrozen?.(name) === true;
  }

  set(name: string, record: NodeRecord): void {
    if (!this.isFrozen(name)) this.#writable(name).set(name, record);
  }

  update(name: string, change: Partial<NodeRecord>): void {
    const record = this.get(name);
    if (record) this.set(name, { ...record, ...change });
  }

  updateVm(name: string, id: string, change: Partial<Vm>): void {
    this.update(name, { vms: this.get(name)?.vms.map((vm) => (vm.id === id ? { ...vm, ...change } : vm)) });
  }

  drop(name: string): void {
    if (this.get(name)) this.#writable(name).delete(name);
  }

  updateHead(change: Partial<Head>): void {
    this.head = { ...this.head, ...change };
  }

  /** Sets, or with `undefined` removes, one entry of one of the head's tables. */
  put<Table extends HeadTable>(table: Table, key: string, value: NonNullable<Head[Table]>[string] | undefined): void {
    if (entryOf<unknown>(this.head[table] ?? {}, key) === value) return;
    if (this.head[table] === this.#base.head[table]) this.updateHead({ [table]: { ...this.head[table] } });
    const entries: Record<string, unknown> = this.head[table] ?? {};
    if (value === undefined) delete entries[key];
    else entries[key] = value;
  }

  /** Adds an event, which is logged and stored in the history when the draft is committed. */
  note(names: string[], details: EventDetails): void {
    if (names.length === 0 || UNTRACED.has(details.kind)) return this.#note(names, details);
    for (const [call, members] of Map.groupBy(names, (name) => details.call ?? this.get(name)?.wish.call))
      this.#note(members, call === undefined ? details : { ...details, call });
  }

  #note(names: string[], details: EventDetails): void {
    const { jobs = [], ...rest } = details;
    const others = jobs.filter((id) => id !== details.job);
    const key = `${details.kind} ${details.job} ${others.join()} ${details.call} ${details.guessedAtMs} ${details.text}`;
    if (!this.#events.has(key)) this.#sharingJobs += others.length;
    const namesOthers = others.length > 0 && this.#sharingJobs <= MAX_SHARING_JOBS;
    const kept: EventDetails = namesOthers ? { ...rest, jobs: others } : rest;
    const event = this.#events.get(key) ?? { details: kept, names: [] };
    for (const name of names) event.names.push(name);
    this.#events.set(key, event);
  }

  /** `isShare`: it is a job's part of a node that several had. */
  bill(charge: Charge, isShare = false): void {
    const charges = isShare ? this.#shares : this.#usage;
    const key = JSON.stringify({ ...charge, nodeMs: 0, sinceMs: Math.floor(charge.sinceMs / CHARGE_GRAIN_MS) });
    const { nodeMs = 0, sinceMs = Infinity } = charges.get(key) ?? {};
    charges.set(key, { ...charge, nodeMs: nodeMs + charge.nodeMs, sinceMs: Math.min(sinceMs, charge.sinceMs) });
  }

  noteUser(named: HistoryPage["users"][number]): void {
    this.#users.push(named);
  }

  /** Whether it differs from the records that were read. */
  get isChanged(): boolean {
    return this.#isAhead || this.#hasOwnChanges;
  }

  get #hasOwnChanges(): boolean {
    return this.head !== this.#base.head || this.#changed.size > 0;
  }

  get state(): FleetState {
    return { ...this.#base, head: this.head, shards: this.#shards };
  }

  get changedShards(): ReadonlyMap<string, Shard> {
    return this.#changed;
  }

  events(): FleetEvent[] {
    return [...this.#events.values()].map(({ details, names }) => ({
      ...details,
      nodes: compressHostlist(new Set(names)),
    }));
  }

  history(atMs: number): HistoryPage {
    const events = this.events();
    const place = { records: this.head.id, commit: this.head.commits + 1, openSinceMs: this.#openSinceMs(atMs) };
    const shares = this.#shares.size > 0 && { shares: packCharges([...this.#shares.values()]) };
    return { atMs, ...place, events, usage: [...this.#usage.values()], ...shares, users: this.#users };
  }

  #openSinceMs(atMs: number): number {
    let sinceMs = atMs;
    for (const { claimedAtMs } of Object.values(this.head.operations)) sinceMs = Math.min(sinceMs, claimedAtMs);
    for (const shard of this.#shards.values()) {
      for (const { vms } of shard.values())
        for (const vm of vms) if (vm.state !== "stopped") sinceMs = Math.min(sinceMs, openSince(vm));
    }
    return sinceMs;
  }

  #writable(name: string): Map<string, NodeRecord> {
    const key = shardOf(name);
    let shard = this.#changed.get(key);
    if (!shard) {
      shard = new Map(this.#shards.get(key));
      this.#changed.set(key, shard);
      this.#shards.set(key, shard);
    }
    entriesByShard.delete(shard);
    return shard;
  }
}

type HeadTable =
  | "operations"
  | "shortages"
  | "preemptions"
  | "cooldowns"
  | "breakers"
  | "jobFailures"
  | "unnamedJobs"
  | "placements"
  | "vmEnds"
  | "vmFaults";

/** Looks up an own key only. Keys come from the configuration, where `constructor` is a valid name for a nodeset. */
export function entryOf<T>(table: Record<string, T>, key: string): T | undefined {
  return Object.hasOwn(table, key) ? table[key] : undefined;
}
