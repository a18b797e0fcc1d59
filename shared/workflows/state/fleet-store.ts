/**
 * The records in Firestore. Each commit is conditional on the head document, and a decision that loses a race runs
 * again.
 */
import { type Flaw, isDamaged, rebuild } from "../../core/fleet/records/damage.ts";
import { NO_DOCUMENT, writeNodeDocument } from "../../core/fleet/records/node-document.ts";
import { FleetDraft } from "../../core/fleet/records/draft.ts";
import { HISTORY_KEPT_MS, HISTORY_PAGE, historyCollection, pageDocuments } from "../../core/fleet/records/history.ts";
import { trimmed } from "../../core/fleet/records/head-bounds.ts";
import { HEAD, HEAD_PATH, type Head, newHead } from "../../core/fleet/records/head-schema.ts";
import { billedMsOf } from "../../core/fleet/records/packed-charges.ts";
import type { Clock } from "../../ports/clock.ts";
import type { DocumentWrite, StateStore } from "../../ports/state-store.ts";
import { type Attempt, CommitQueue, type Decided } from "./commit-queue.ts";
import { type Loaded, loadRecords, shardPath, stateOf } from "./fleet-loader.ts";
import { randomHex } from "../steps/random.ts";
import { copiesOf } from "./set-aside.ts";
import { sharedRead } from "./shared-read.ts";

/** The records, behind optimistic transactions. */
export interface Records {
  /** A draft of what can be read. Undefined if the head is missing or damaged. It writes nothing. */
  read(): Promise<FleetDraft | undefined>;
  /** The documents that the last read could not decode. */
  readonly flaws: Flaw[];
  /** Makes the first records, unless another function just has. A damaged head document is set aside. */
  initialize(inherited: Head["inherited"]): Promise<void>;
  /** Sets damaged node documents aside and goes on without what they held, unless someone else just has. */
  mend(): Promise<void>;
  /**
   * Runs `decide` on the present records until its changes are committed. It may run several times, and may share its
   * commit with other calls.
   */
  transact<T>(decide: (fleet: FleetDraft) => T): Promise<Decided<T>>;
}

/** The records vanished in the middle of a workflow. When the workflow runs again, it rebuilds them from the cloud. */
export class RecordsLostError extends Error {
  constructor() {
    super("The state in Firestore was emptied or damaged while it was in use.");
  }
}

export class FleetStore implements Records {
  readonly #store: StateStore;
  readonly #clock: Clock;
  #loaded: Loaded | undefined;
  readonly #load = sharedRead(async () => (this.#loaded = await loadRecords(this.#store, this.#loaded)));
  readonly #queue: CommitQueue;

  constructor(store: StateStore, clock: Clock) {
    this.#store = store;
    this.#clock = clock;
    this.#queue = new CommitQueue(() => this.#begin(), clock);
  }

  get flaws(): Flaw[] {
    return this.#loaded?.flaws ?? [];
  }

  async read(): Promise<FleetDraft | undefined> {
    const loaded = await this.#load();
    return loaded.head && new FleetDraft(stateOf(loaded.head, loaded));
  }

  async initialize(inherited: Head["inherited"]): Promise<void> {
    const head = { ...newHead(randomHex(this.#clock, 12)), begunAtMs: this.#clock.nowMs(), inherited };
    const loaded = this.#loaded;
    if (loaded && !loaded.head && loaded.flaws.length > 0) return this.#rebuild(head, loaded);
    await this.#store.commit([{ path: HEAD_PATH, body: HEAD.encode(head), ifVersion: null }]);
  }

  async mend(): Promise<void> {
    const loaded = await this.#load();
    if (loaded.head && loaded.flaws.some(isDamaged)) await this.#rebuild(loaded.head, loaded);
  }

  transact<T>(decide: (fleet: FleetDraft) => T): Promise<Decided<T>> {
    return this.#queue.add(decide);
  }

  async #begin(): Promise<Attempt> {
    const loaded = await this.#load();
    if (!loaded.head || loaded.flaws.some(isDamaged)) throw new RecordsLostError();
    const fleet = new FleetDraft(stateOf(loaded.head, loaded));
    return { fleet, commit: () => this.#commit(loaded, fleet) };
  }

  async #rebuild(head: Head, loaded: Loaded): Promise<void> {
    const fleet = new FleetDraft(stateOf(head, loaded));
    rebuild(fleet, loaded.flaws.filter(isDamaged), randomHex(this.#clock, 12));
    await this.#commit(loaded, fleet);
  }

  async #commit(loaded: Loaded, fleet: FleetDraft): Promise<boolean> {
    const history = fleet.history(this.#clock.nowMs());
    const revision = randomHex(this.#clock, 12);
    const revisions = { ...fleet.head.shards };
    const documents = new Map(loaded.documents);
    const writes: DocumentWrite[] = copiesOf(loaded.flaws.filter(isDamaged), history.atMs);
    const damaged = [...documents].flatMap(([key, { flaws }]) => (flaws.some(isDamaged) ? key : []));
    for (const key of new Set([...fleet.changedShards.keys(), ...damaged])) {
      const before = documents.get(key) ?? NO_DOCUMENT;
      const records = fleet.changedShards.get(key) ?? before.records;
      const document = { ...before, records, flaws: before.flaws.filter((flaw) => !isDamaged(flaw)) };
      const body = writeNodeDocument(document) ?? null;
      writes.push({ path: shardPath(key), body });
      documents.set(key, document);
      if (body === null) delete revisions[key];
      else revisions[key] = revision;
    }
    const billedMs = (fleet.head.billedMs ?? 0) + billedMsOf([history]);
    const head = {
      ...trimmed(fleet.head, history.atMs),
      shards: revisions,
      commits: history.commit,
      ...(billedMs > 0 && { billedMs }),
    };
    writes.push({ path: HEAD_PATH, body: HEAD.encode(head), ifVersion: loaded.version });
    for (const [id, page] of pageDocuments(history)) {
      const path = `${historyCollection(history.atMs)}/${id}`;
      writes.push({ path, body: HISTORY_PAGE.encode(page), expiresAtMs: history.atMs + HISTORY_KEPT_MS });
    }
    if (!(await this.#store.commit(writes))) return false;
    // The head's new version is not known, so it is read again; the node documents need not be.
    this.#loaded = { head, documents, version: "", flaws: loaded.flaws.filter((flaw) => !isDamaged(flaw)) };
    return true;
  }
}
