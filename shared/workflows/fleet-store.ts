import { Fleet, type FleetState, type Shard } from "../core/fleet/fleet.ts";
import {
  HISTORY_KEPT_MS,
  HISTORY_PAGE,
  type HistoryPage,
  historyCollection,
  pageDocuments,
} from "../core/fleet/history.ts";
import { HEAD, type Head, newHead, SHARD } from "../core/fleet/records.ts";
import { Turns } from "../core/turns.ts";
import type { Clock } from "../ports/clock.ts";
import type { DocumentWrite, StateStore } from "../ports/state-store.ts";
import { randomHex } from "./random.ts";

const HEAD_PATH = "fleet/head";
const shardPath = (key: string): string => `nodes/${key}`;

/** Each lost race means that another function made progress, so this many in a row is a fault. */
const MAX_ROUNDS = 40;
const RACE_BACKOFF_MS = { first: 10, longest: 500 } as const;

export interface Decided<T> {
  result: T;
  history: HistoryPage;
}

/** The records, behind optimistic transactions. */
export interface Records {
  /** A draft to look at. Undefined if there are no records at all. */
  read(): Promise<Fleet | undefined>;
  /** Makes the first records, unless someone else just has. */
  found(inherited: Head["inherited"]): Promise<void>;
  /** Runs `decide` on the present records until its changes are committed. It may run several times. */
  transact<T>(decide: (fleet: Fleet) => T): Promise<Decided<T>>;
}

/** The records vanished in the middle of a workflow. Run again, it will begin with a survey. */
export class RecordsLostError extends Error {
  constructor() {
    super("The records in Firestore were emptied while they were in use.");
  }
}

interface Loaded extends FleetState {
  version: string;
}

/** A warm function reads one document when nothing has changed, and otherwise only those that have. */
export class FleetStore implements Records {
  readonly #store: StateStore;
  readonly #clock: Clock;
  #loaded: Loaded | undefined;
  /** This process's transactions take turns, as they would only make each other start again. */
  readonly #turns = new Turns();

  constructor(store: StateStore, clock: Clock) {
    this.#store = store;
    this.#clock = clock;
  }

  async read(): Promise<Fleet | undefined> {
    const loaded = await this.#load();
    return loaded && new Fleet(loaded);
  }

  async found(inherited: Head["inherited"]): Promise<void> {
    const body = HEAD.encode({ ...newHead(randomHex(this.#clock, 12)), inherited });
    await this.#store.commit([{ path: HEAD_PATH, body, ifVersion: null }]);
  }

  transact<T>(decide: (fleet: Fleet) => T): Promise<Decided<T>> {
    return this.#turns.take(() => this.#transact(decide));
  }

  async #transact<T>(decide: (fleet: Fleet) => T): Promise<Decided<T>> {
    for (let round = 0; round < MAX_ROUNDS; round++) {
      const loaded = await this.#load();
      if (!loaded) throw new RecordsLostError();
      const fleet = new Fleet(loaded);
      const result = decide(fleet);
      const history = fleet.history(this.#clock.nowMs());
      if (!fleet.isChanged || (await this.#commit(loaded, fleet, history))) return { result, history };
      await this.#clock.sleep(
        this.#clock.random() * Math.min(RACE_BACKOFF_MS.first * 2 ** round, RACE_BACKOFF_MS.longest),
      );
    }
    throw new Error(`The records in Firestore changed under ${MAX_ROUNDS} commits in a row.`);
  }

  async #commit(loaded: Loaded, fleet: Fleet, history: HistoryPage): Promise<boolean> {
    const revision = randomHex(this.#clock, 12);
    const revisions = { ...fleet.head.shards };
    const shards = new Map(loaded.shards);
    const writes: DocumentWrite[] = [];
    for (const [key, shard] of fleet.changedShards) {
      writes.push({
        path: shardPath(key),
        body: shard.size === 0 ? null : SHARD.encode({ nodes: Object.fromEntries(shard) }),
      });
      shards.set(key, shard);
      if (shard.size === 0) delete revisions[key];
      else revisions[key] = revision;
    }
    const head = { ...fleet.head, shards: revisions, commits: history.commit };
    writes.push({ path: HEAD_PATH, body: HEAD.encode(head), ifVersion: loaded.version });
    for (const [id, page] of pageDocuments(history)) {
      const path = `${historyCollection(history.atMs)}/${id}`;
      writes.push({ path, body: HISTORY_PAGE.encode(page), expiresAtMs: history.atMs + HISTORY_KEPT_MS });
    }
    if (!(await this.#store.commit(writes))) return false;
    // The head's new version is not known, so it is read again; the shards need not be.
    this.#loaded = { head, shards, version: "" };
    return true;
  }

  async #load(): Promise<Loaded | undefined> {
    let known = this.#loaded;
    let stale: string[] = [];
    for (let round = 0; round < MAX_ROUNDS; round++) {
      const [document, ...fetched] = await this.#store.read([HEAD_PATH, ...stale.map(shardPath)]);
      if (!document) return undefined;
      if (known?.version === document.version) return known;
      const head = HEAD.decode(document.body);
      const shards = new Map<string, Shard>();
      const held: Head["shards"] = {};
      let isDamaged = false;
      for (const [key, revision] of Object.entries(head.shards)) {
        const at = stale.indexOf(key);
        const body = fetched[at]?.body;
        const cached = known?.head.shards[key] === revision ? known.shards.get(key) : undefined;
        const shard = at === -1 ? cached : new Map(Object.entries(body === undefined ? {} : SHARD.decode(body).nodes));
        isDamaged ||= at !== -1 && body === undefined;
        if (shard) shards.set(key, shard);
        if (shard) held[key] = revision;
      }
      stale = Object.keys(head.shards).filter((key) => !shards.has(key));
      if (stale.length === 0) {
        this.#loaded = { head: isDamaged ? { ...head, isSurveyed: false } : head, shards, version: document.version };
        return this.#loaded;
      }
      known = { head: { ...head, shards: held }, shards, version: "" };
    }
    throw new Error(`The records in Firestore changed under ${MAX_ROUNDS} reads in a row.`);
  }
}

/** Begins with what `source` holds, and keeps every change in memory. */
export function scratchRecords(source: Records, clock: Clock): Records {
  let state: FleetState | undefined;
  const load = async (): Promise<FleetState | undefined> => (state ??= (await source.read())?.state);
  return {
    async read() {
      const loaded = await load();
      return loaded && new Fleet(loaded);
    },
    found(inherited) {
      state ??= { head: { ...newHead("scratch"), inherited }, shards: new Map() };
      return Promise.resolve();
    },
    async transact(decide) {
      const loaded = await load();
      if (!loaded) throw new RecordsLostError();
      const fleet = new Fleet(state ?? loaded);
      const result = decide(fleet);
      state = fleet.state;
      return { result, history: fleet.history(clock.nowMs()) };
    },
  };
}
