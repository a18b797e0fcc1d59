import type { Iam } from "../iam/model.ts";
import { sleepOn, type StorePace } from "../store-pace.ts";
import type { Timeline } from "../timeline.ts";

const MAX_NAME_BYTES = 1024;
/** The service's own largest page. */
const DEFAULT_PAGE_SIZE = 1000;
/** The service takes one write a second to a name. It may forgive a short burst, which the model does not. */
const WRITE_GAP_MS = 1000;

export class StorageError extends Error {
  readonly status: number;
  readonly reason: string;

  constructor(status: number, reason: string, message: string) {
    super(message);
    this.status = status;
    this.reason = reason;
  }
}

export interface StoredObject {
  readonly bucket: string;
  readonly name: string;
  /** As it was given, so that a simulation pays for no conversion. */
  readonly data: string | Buffer;
  readonly contentType: string;
  readonly sizeBytes: number;
  readonly generation: number;
  readonly createdAtMs: number;
}

export interface Upload {
  data: string | Buffer;
  contentType?: string;
  /** 0: only if absent. */
  ifGeneration?: number;
}

/**
 * Cloud Storage without object versioning. `read`, `write` and `list` are the service's calls, and suffer its faults.
 * `put`, `get` and `remove` are for tests, and bypass those.
 */
export class StorageModel {
  /** `downloads` and `callers` (bearer tokens) are those that came over the wire. */
  readonly counters = { reads: 0, downloads: 0, writes: 0, lists: 0, earlyWrites: 0 };
  readonly callers = new Set<string>();
  /** Bearer tokens that get a 403. */
  readonly deniedCallers = new Set<string>();
  /** Unset: every caller may do everything. */
  iam: Iam | undefined;
  /** Unset: `writeInTime` takes no time. */
  pace: StorePace | undefined;
  readonly #timeline: Timeline;
  readonly #pageSize: number;
  readonly #buckets = new Map<string, Map<string, StoredObject>>();
  /** The objects that came by `write`, and so count against their name's rate. */
  readonly #written = new WeakSet<StoredObject>();
  #lastGeneration = 0;
  #isDown = false;
  #isNextReplyLost = false;

  constructor(timeline: Timeline, options: { buckets?: string[]; pageSize?: number } = {}) {
    this.#timeline = timeline;
    this.#pageSize = options.pageSize ?? DEFAULT_PAGE_SIZE;
    for (const bucket of options.buckets ?? []) this.createBucket(bucket);
  }

  createBucket(bucket: string): void {
    if (!this.#buckets.has(bucket)) this.#buckets.set(bucket, new Map());
  }

  /** Makes the bucket too, if need be. */
  put(bucket: string, name: string, data: string | Buffer): StoredObject {
    this.createBucket(bucket);
    return this.#store(bucket, name, { data });
  }

  /** The object's text. */
  get(bucket: string, name: string): string | undefined {
    return this.#buckets.get(bucket)?.get(name)?.data.toString();
  }

  has(bucket: string, name: string): boolean {
    return this.#buckets.get(bucket)?.has(name) === true;
  }

  remove(bucket: string, name: string): void {
    this.#buckets.get(bucket)?.delete(name);
  }

  setOutage(isDown: boolean): void {
    this.#isDown = isDown;
  }

  /** The next successful write takes effect, but its caller gets a 503. */
  loseNextReply(): void {
    this.#isNextReplyLost = true;
  }

  read(bucket: string, name: string): StoredObject | undefined {
    const objects = this.#reach(bucket);
    this.counters.reads++;
    return objects.get(name);
  }

  /** A write after its latency. */
  async writeInTime(bucket: string, name: string, upload: Upload): Promise<StoredObject | undefined> {
    if (this.pace) await sleepOn(this.#timeline, this.pace.writeMs());
    return this.write(bucket, name, upload);
  }

  /** Gives `undefined` when the precondition fails. */
  write(bucket: string, name: string, upload: Upload): StoredObject | undefined {
    const before = this.#reach(bucket).get(name);
    const generation = before?.generation ?? 0;
    if (generation === 0 && (/^\.{0,2}$|[\r\n]/.test(name) || Buffer.byteLength(name) > MAX_NAME_BYTES)) {
      throw new StorageError(400, "invalid", "The specified object name is not valid.");
    }
    if (upload.ifGeneration !== undefined && upload.ifGeneration !== generation) return undefined;
    if (before && this.#written.has(before) && Math.abs(this.#timeline.nowMs() - before.createdAtMs) < WRITE_GAP_MS) {
      this.counters.earlyWrites++;
      const message = `The object ${bucket}/${name} exceeded the rate limit for object mutation operations.`;
      throw new StorageError(429, "rateLimitExceeded", message);
    }
    const object = this.#store(bucket, name, upload);
    this.#written.add(object);
    this.counters.writes++;
    if (this.#isNextReplyLost) {
      this.#isNextReplyLost = false;
      throw new StorageError(503, "backendError", "The connection dropped.");
    }
    return object;
  }

  /** One page in order of name. `next` is the `after` of the page that follows. */
  list(bucket: string, prefix: string, after = ""): { objects: StoredObject[]; next?: string } {
    const matches = [...this.#reach(bucket).values()]
      .filter(({ name }) => name.startsWith(prefix) && name > after)
      .sort((left, right) => (left.name < right.name ? -1 : 1));
    this.counters.lists++;
    const objects = matches.slice(0, this.#pageSize);
    return { objects, next: matches.length > objects.length ? objects.at(-1)?.name : undefined };
  }

  #reach(bucket: string): Map<string, StoredObject> {
    if (this.#isDown) throw new StorageError(503, "backendError", "The service is currently unavailable.");
    const objects = this.#buckets.get(bucket);
    if (objects === undefined) throw new StorageError(404, "notFound", "The specified bucket does not exist.");
    return objects;
  }

  #store(bucket: string, name: string, { data, contentType = "application/octet-stream" }: Upload): StoredObject {
    const createdAtMs = Math.floor(this.#timeline.nowMs());
    const generation = Math.max(this.#lastGeneration + 1, createdAtMs * 1000);
    this.#lastGeneration = generation;
    const object = { bucket, name, data, contentType, sizeBytes: Buffer.byteLength(data), generation, createdAtMs };
    this.#buckets.get(bucket)?.set(name, object);
    return object;
  }
}
