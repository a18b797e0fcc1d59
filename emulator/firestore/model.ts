import { FIELDS } from "../../shared/adapters/firestore/body.ts";
import type { Iam } from "../iam/model.ts";
import { sleepOn, type StorePace } from "../store-pace.ts";
import type { Timeline } from "../timeline.ts";
import {
  areSameFields,
  checkCollection,
  checkPath,
  documentBytes,
  type Fields,
  FirestoreError,
  MAX_COMMIT_BYTES,
  MAX_DOCUMENT_BYTES,
  timeUsOf,
} from "./rules.ts";

/** TTL deletion typically comes within a day. The model takes the whole day, so that nothing can rely on it. */
const TTL_LAG_MS = 24 * 3600 * 1000;

export interface ModelDocument {
  readonly path: string;
  readonly fields: Fields;
  readonly createTimeUs: number;
  readonly updateTimeUs: number;
  readonly dropAtMs: number;
}

export interface ModelWrite {
  path: string;
  /** `null` deletes. */
  fields: Fields | null;
  /** Whether the document must exist, or the update time in microseconds that it must have. */
  precondition?: boolean | number;
}

/**
 * A failed precondition is a value and not an exception, because contention is common in a simulation and throwing is
 * slow.
 */
export type CommitResult =
  | { kind: "committed"; commitTimeUs: number; documents: (ModelDocument | undefined)[] }
  | { kind: "refused"; code: "ALREADY_EXISTS" | "NOT_FOUND" | "FAILED_PRECONDITION"; path: string };

/** One Firestore database. */
export class FirestoreModel {
  /** Documents, counted as they are billed. */
  readonly counters = { reads: 0, writes: 0, deletes: 0 };
  /** The bearer tokens that came over the wire. */
  readonly callers = new Set<string>();
  /** Unset: every caller may do everything. */
  iam: Iam | undefined;
  /** Unset: `commitInTurn` takes no time. */
  pace: StorePace | undefined;
  readonly #timeline: Timeline;
  readonly #documents = new Map<string, ModelDocument>();
  #lastCommitUs = 0;
  #isDown = false;
  #isNextReplyLost = false;
  #contendedCalls = 0;

  constructor(timeline: Timeline) {
    this.#timeline = timeline;
  }

  /** Empties the database. Update times go on rising, so no version comes back. */
  forget(): void {
    this.#documents.clear();
  }

  setOutage(isDown: boolean): void {
    this.#isDown = isDown;
  }

  /** The next successful commit takes effect, but its caller gets UNAVAILABLE. */
  loseNextReply(): void {
    this.#isNextReplyLost = true;
  }

  /** The next `calls` reads and commits meet another's lock. Each gets ABORTED, and has no effect. */
  contend(calls: number): void {
    this.#contendedCalls = calls;
  }

  nowUs(): number {
    return Math.max(Math.floor(this.#timeline.nowMs() * 1000), this.#lastCommitUs);
  }

  get(paths: readonly string[]): (ModelDocument | undefined)[] {
    this.#admit();
    paths.forEach(checkPath);
    this.counters.reads += paths.length;
    return paths.map((path) => this.#find(path));
  }

  /** In order of name. */
  list(collection: string): ModelDocument[] {
    this.#admit();
    checkCollection(collection);
    const prefix = `${collection}/`;
    const found: ModelDocument[] = [];
    for (const path of this.#documents.keys()) {
      const document = path.startsWith(prefix) && !path.includes("/", prefix.length) && this.#find(path);
      if (document) found.push(document);
    }
    this.counters.reads += Math.max(1, found.length);
    return found.sort((left, right) => (left.path < right.path ? -1 : 1));
  }

  /**
   * A commit as the service takes it: after its latency, and once its documents may be written again. If another commit
   * that waited gets one of them first, this one is ABORTED. Preconditions are checked only at the end of the wait.
   */
  async commitInTurn(writes: readonly ModelWrite[]): Promise<CommitResult> {
    const { pace } = this;
    if (!pace) return this.commit(writes);
    await sleepOn(this.#timeline, pace.writeMs());
    const writtenUs = this.#lastWriteUs(writes);
    const waitMs = Math.floor(writtenUs / 1000) + pace.documentGapMs - this.#timeline.nowMs();
    if (waitMs > 0) await sleepOn(this.#timeline, waitMs);
    if (this.#lastWriteUs(writes) > writtenUs) throw contention();
    return this.commit(writes);
  }

  /** Applies the writes in order, all or none, and at once. */
  commit(writes: readonly ModelWrite[]): CommitResult {
    this.#admit();
    checkWrites(writes);
    const commitTimeUs = this.nowUs() + 1;
    const staged = new Map<string, ModelDocument | undefined>();
    const documents: (ModelDocument | undefined)[] = [];
    for (const { path, fields, precondition } of writes) {
      const before = staged.has(path) ? staged.get(path) : this.#find(path);
      if (precondition === false && before) return { kind: "refused", code: "ALREADY_EXISTS", path };
      if (precondition === true && !before) return { kind: "refused", code: "NOT_FOUND", path };
      if (typeof precondition === "number" && precondition !== before?.updateTimeUs) {
        return { kind: "refused", code: "FAILED_PRECONDITION", path };
      }
      const after = fields === null ? undefined : rewritten(before, path, fields, commitTimeUs);
      staged.set(path, after);
      documents.push(after);
    }
    this.#lastCommitUs = commitTimeUs;
    for (const [path, document] of staged) {
      if (document) this.#documents.set(path, document);
      else this.#documents.delete(path);
    }
    for (const document of documents) this.counters[document ? "writes" : "deletes"]++;
    if (this.#isNextReplyLost) {
      this.#isNextReplyLost = false;
      throw new FirestoreError("UNAVAILABLE", "The connection dropped.");
    }
    return { kind: "committed", commitTimeUs, documents };
  }

  #lastWriteUs(writes: readonly ModelWrite[]): number {
    return writes.reduce((latest, { path }) => Math.max(latest, this.#documents.get(path)?.updateTimeUs ?? 0), 0);
  }

  #find(path: string): ModelDocument | undefined {
    const document = this.#documents.get(path);
    if (document === undefined || document.dropAtMs > this.#timeline.nowMs()) return document;
    this.#documents.delete(path);
    this.counters.deletes++;
    return undefined;
  }

  #admit(): void {
    if (this.#isDown) throw new FirestoreError("UNAVAILABLE", "The service is currently unavailable.");
    if (this.#contendedCalls === 0) return;
    this.#contendedCalls--;
    throw contention();
  }
}

function contention(): FirestoreError {
  return new FirestoreError("ABORTED", "Too much contention on these documents. Please try again.");
}

/** A write that changes nothing keeps the update time. */
function rewritten(before: ModelDocument | undefined, path: string, fields: Fields, timeUs: number): ModelDocument {
  if (before && areSameFields(before.fields, fields)) return before;
  const dropAtMs = (timeUsOf(fields[FIELDS.expiry]) ?? Infinity) / 1000 + TTL_LAG_MS;
  return { path, fields, createTimeUs: before?.createTimeUs ?? timeUs, updateTimeUs: timeUs, dropAtMs };
}

function checkWrites(writes: readonly ModelWrite[]): void {
  let totalBytes = 0;
  for (const { path, fields } of writes) {
    checkPath(path);
    const bytes = fields === null ? path.length : documentBytes(path, fields);
    if (bytes > MAX_DOCUMENT_BYTES) {
      throw new FirestoreError(
        "INVALID_ARGUMENT",
        `Document ${path} exceeds the limit of ${MAX_DOCUMENT_BYTES} bytes.`,
      );
    }
    totalBytes += bytes;
  }
  if (totalBytes > MAX_COMMIT_BYTES) {
    throw new FirestoreError("INVALID_ARGUMENT", `The request exceeds the limit of ${MAX_COMMIT_BYTES} bytes.`);
  }
}
