import { compressHostlist } from "../hostlist.ts";
import { splitIndex } from "../names.ts";
import type { Charge, Happening, HistoryPage } from "./history.ts";
import { billedUntil, type Head, type NodeRecord, type Vm } from "./records.ts";

/** About 200 KB of records, so that a burst of 5,000 nodes touches ten documents. */
const NODES_PER_SHARD = 500;
/** Like charges that begin this close together share a row, which keeps the page of a burst small. */
const CHARGE_GRAIN_MS = 1000;
/** What a sync pass finds follows from no hook call, and stays one event however many nodes it concerns. */
const UNTRACED = new Set<Happening["kind"]>(["alert", "repair", "suspected", "adopted"]);

export type Shard = ReadonlyMap<string, NodeRecord>;

export interface FleetState {
  head: Head;
  shards: ReadonlyMap<string, Shard>;
}

/** Neighbours in a nodeset share a document, as they tend to come and go together. */
function shardOf(name: string): string {
  const { stem, index = Number(name.slice(name.lastIndexOf("-") + 1)) } = splitIndex(name);
  const part = Math.floor(index / NODES_PER_SHARD);
  if (lastShard.stem !== stem || lastShard.part !== part) lastShard = { stem, part, key: `${stem}-${part}` };
  return lastShard.key;
}

/** Names are mostly walked in order, and a key that is used again need not be hashed again. */
let lastShard = { stem: "", part: Number.NaN, key: "" };

export type RecordTest = (record: NodeRecord) => boolean;
const isAny: RecordTest = () => true;

/** A decision walks the records many times, and most documents are the same as at the last decision. */
const entriesByShard = new WeakMap<Shard, WeakMap<RecordTest, [string, NodeRecord][]>>();

function entriesOf(shard: Shard, test: RecordTest): [string, NodeRecord][] {
  const known = entriesByShard.get(shard) ?? new WeakMap<RecordTest, [string, NodeRecord][]>();
  entriesByShard.set(shard, known);
  const entries =
    known.get(test) ?? (test === isAny ? [...shard] : entriesOf(shard, isAny).filter(([, record]) => test(record)));
  known.set(test, entries);
  return entries;
}

/** A draft of the records. Decisions change it freely; it takes effect only if it is committed. Records are values. */
export class Fleet {
  head: Head;
  readonly #base: FleetState;
  readonly #shards: Map<string, Shard>;
  readonly #changed = new Map<string, Map<string, NodeRecord>>();
  readonly #events = new Map<string, { happening: Happening; names: string[] }>();
  readonly #usage = new Map<string, Charge>();
  readonly #users: HistoryPage["users"] = [];

  constructor(base: FleetState) {
    this.#base = base;
    this.head = base.head;
    this.#shards = new Map(base.shards);
  }

  get(name: string): NodeRecord | undefined {
    return this.#shards.get(shardOf(name))?.get(name);
  }

  /**
   * A copy, so that records can be changed while it is walked. `test` must go by the record alone, since its answers
   * are kept for as long as a document stays the same.
   */
  records(test = isAny): [string, NodeRecord][] {
    const parts = Array.from(this.#shards.values(), (shard) => entriesOf(shard, test));
    return ([] as [string, NodeRecord][]).concat(...parts);
  }

  set(name: string, record: NodeRecord): void {
    this.#writable(name).set(name, record);
  }

  update(name: string, change: Partial<NodeRecord>): void {
    const record = this.get(name);
    if (record) this.set(name, { ...record, ...change });
  }

  updateVm(name: string, id: string, change: Partial<Vm>): void {
    this.update(name, { vms: this.get(name)?.vms.map((vm) => (vm.id === id ? { ...vm, ...change } : vm)) });
  }

  drop(name: string): void {
    this.#writable(name).delete(name);
  }

  updateHead(change: Partial<Head>): void {
    this.head = { ...this.head, ...change };
  }

  /** Sets, or with `undefined` removes, one entry of one of the head's tables. */
  put<Table extends HeadTable>(table: Table, key: string, value: Head[Table][string] | undefined): void {
    if (entryOf<unknown>(this.head[table], key) === value) return;
    if (this.head[table] === this.#base.head[table]) this.updateHead({ [table]: { ...this.head[table] } });
    const entries: Record<string, unknown> = this.head[table];
    if (value === undefined) delete entries[key];
    else entries[key] = value;
  }

  note(names: string[], happening: Happening): void {
    if (names.length === 0 || UNTRACED.has(happening.kind)) return this.#note(names, happening);
    for (const [call, members] of Map.groupBy(names, (name) => happening.call ?? this.get(name)?.wish.call))
      this.#note(members, call === undefined ? happening : { ...happening, call });
  }

  #note(names: string[], happening: Happening): void {
    const key = `${happening.kind} ${happening.job} ${happening.call} ${happening.text}`;
    const event = this.#events.get(key) ?? { happening, names: [] };
    for (const name of names) event.names.push(name);
    this.#events.set(key, event);
  }

  bill(charge: Charge): void {
    const key = JSON.stringify({ ...charge, nodeMs: 0, sinceMs: Math.floor(charge.sinceMs / CHARGE_GRAIN_MS) });
    const { nodeMs = 0, sinceMs = Infinity } = this.#usage.get(key) ?? {};
    this.#usage.set(key, { ...charge, nodeMs: nodeMs + charge.nodeMs, sinceMs: Math.min(sinceMs, charge.sinceMs) });
  }

  noteUser(job: number, user: string): void {
    this.#users.push({ job, user });
  }

  get isChanged(): boolean {
    return this.head !== this.#base.head || this.#changed.size > 0;
  }

  get state(): FleetState {
    return { head: this.head, shards: this.#shards };
  }

  get changedShards(): ReadonlyMap<string, Shard> {
    return this.#changed;
  }

  history(atMs: number): HistoryPage {
    const events = [...this.#events.values()].map(({ happening, names }) => ({
      ...happening,
      nodes: compressHostlist(new Set(names)),
    }));
    const place = { records: this.head.id, commit: this.head.commits + 1, openSinceMs: this.#openSinceMs(atMs) };
    return { atMs, ...place, events, usage: [...this.#usage.values()], users: this.#users };
  }

  #openSinceMs(atMs: number): number {
    let sinceMs = atMs;
    for (const { claimedAtMs } of Object.values(this.head.operations)) sinceMs = Math.min(sinceMs, claimedAtMs);
    for (const shard of this.#shards.values()) {
      for (const { vms } of shard.values())
        for (const vm of vms) if (vm.state !== "stopped") sinceMs = Math.min(sinceMs, billedUntil(vm));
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
  "operations" | "shortages" | "preemptions" | "cooldowns" | "breakers" | "jobFailures" | "unnamedJobs" | "placements";

/** Names come from the configuration, where `constructor` is a valid name for a nodeset. */
export function entryOf<T>(table: Record<string, T>, key: string): T | undefined {
  return Object.hasOwn(table, key) ? table[key] : undefined;
}
