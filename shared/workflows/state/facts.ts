import { z } from "zod";
import type { Config, Nodeset } from "../../core/config/types.ts";
import { fingerprint } from "../../core/deployment/resources.ts";
import { type Failure, ProviderError } from "../../core/machines/failure.ts";
import { decodeOr, defineFormat } from "../../core/formats/all-formats.ts";
import { imageReleaseFor } from "../../core/machines/images.ts";
import type { NodesetFacts } from "../../core/machines/machine.ts";
import { nodeSettings } from "../../core/formats/node-settings.ts";
import type { Capacity } from "../../ports/capacity.ts";
import type { Clock } from "../../ports/clock.ts";
import type { Log } from "../../ports/log.ts";
import type { StateStore, StoredDocument } from "../../ports/state-store.ts";
import { replacementWrites } from "./set-aside.ts";

/**
 * How long facts are cached. An instance template cannot change, but it can be deleted and made again under its name.
 */
const FACTS_FRESH_MS = 3_600_000;
/** The same while they are partial, or a future reservation is late. It is under a sync period, so each pass asks again. */
const DUE_FRESH_MS = 30_000;

export const shapeSchema = z.object({
  machineType: z.string(),
  vcpus: z.number(),
  memoryMb: z.number(),
  threadsPerCore: z.number().optional(),
  visibleCoreCount: z.number().optional(),
  gpu: z.object({ type: z.string(), count: z.number() }).optional(),
});
const cachedSchema = z.object({
  fingerprint: z.string(),
  readAtMs: z.number(),
  facts: z.object({
    shape: shapeSchema,
    spot: z.boolean(),
    regionZones: z.array(z.string()),
    isQueued: z.boolean().optional(),
    refusesTakenNames: z.boolean().optional(),
    placementSize: z.int().optional(),
    misfits: z.record(z.string(), z.string()).optional(),
    isPartial: z.boolean().optional(),
    window: z
      .object({
        name: z.string(),
        startMs: z.number(),
        endMs: z.number(),
        isPending: z.boolean().optional(),
        ended: z.array(z.string()).optional(),
      })
      .optional(),
    source: z.object({ settings: z.string(), image: z.string().optional() }).optional(),
    recipe: z.string(),
  }),
});
type Cached = z.infer<typeof cachedSchema>;

type Answer = NodesetFacts | { failure: Failure };

const CACHED = defineFormat("facts document", 1, cachedSchema);

/** Changes with any setting that could change what is made. */
export function fingerprintOf(nodeset: Nodeset): string {
  const ignored = { node_count_static: 0, node_count_dynamic_max: 0, node_conf: {}, is_outgoing: undefined };
  return fingerprint(JSON.stringify({ ...nodeset, ...ignored }));
}

interface FactsPorts {
  store: StateStore;
  capacity: Capacity;
  clock: Clock;
  log?: Log;
  /**
   * slurmburst's version. An upgrade replaces the deployment's templates, so the facts of another version name
   * templates that are gone.
   */
  version?: string;
}

/**
 * A cache of each nodeset's facts: its hardware, zones and create request, as the provider describes them. They are
 * kept in memory and in Firestore, so that a launch need not wait for them.
 */
export class Facts {
  readonly #ports: FactsPorts;
  readonly #slurmVersion: () => string | undefined;
  readonly #known = new Map<string, Cached>();
  /** The lookups under way. Requests share them, or each would ask the provider and write the same document. */
  readonly #pending = new Map<string, Promise<Answer>>();

  /** `slurmVersion` gives the controller's, as last reported. */
  constructor(ports: FactsPorts, slurmVersion = (): string | undefined => undefined) {
    this.#ports = ports;
    this.#slurmVersion = slurmVersion;
  }

  /** With `mayStore` false, Firestore is only read. */
  async of(nodeset: Nodeset, config: Config, mayStore: boolean): Promise<Answer> {
    const { version } = this.#ports;
    const slurmVersion = this.#slurmVersion();
    const versions = (version ?? "") + (imageReleaseFor(slurmVersion) ?? "") + (nodeset.is_outgoing ? " outgoing" : "");
    const wanted =
      fingerprintOf(nodeset) + fingerprint(`${config.bucket_path} ${nodeSettings(config, nodeset)}${versions}`);
    const key = `${nodeset.nodeset_name} ${wanted} ${mayStore}`;
    const pending =
      this.#pending.get(key) ??
      this.#lookUp(nodeset, config, wanted, mayStore).finally(() => this.#pending.delete(key));
    this.#pending.set(key, pending);
    return pending;
  }

  /** `wanted` is the fingerprint that the facts must have. */
  async #lookUp(nodeset: Nodeset, config: Config, wanted: string, mayStore: boolean): Promise<Answer> {
    const { store, capacity, clock } = this.#ports;
    const name = nodeset.nodeset_name;
    const slurmVersion = this.#slurmVersion();
    const isFresh = (each: Cached | undefined): each is Cached =>
      each?.fingerprint === wanted &&
      Math.abs(clock.nowMs() - each.readAtMs) < freshMs(each.facts, clock.nowMs()) &&
      !hasEndedSince(each, clock.nowMs());
    let cached = this.#known.get(name);
    let document: StoredDocument | undefined;
    if (!isFresh(cached)) {
      [document] = await store.read([`facts/${name}`]);
      cached = document && decodeOr(CACHED, document.body, () => undefined);
    }
    if (!isFresh(cached)) {
      const stale: Cached | undefined = cached;
      try {
        cached = {
          fingerprint: wanted,
          readAtMs: clock.nowMs(),
          facts: await capacity.describe(nodeset, config, slurmVersion),
        };
      } catch (error) {
        if (!(error instanceof ProviderError)) throw error;
        if (stale && hasEndedSince(stale, clock.nowMs())) return { failure: error.failure };
        // Expired facts are better than none. If the template is really gone, the create will say so.
        return factsIn(stale, wanted) ?? { failure: error.failure };
      }
      // With a precondition, a race with another process is no error. Its facts are as good as these.
      const write = { path: `facts/${name}`, body: CACHED.encode(cached), ifVersion: document?.version ?? null };
      if (mayStore)
        await store.commit(replacementWrites(document, CACHED, write, { log: this.#ports.log, atMs: clock.nowMs() }));
    }
    this.#known.set(name, cached);
    return cached.facts;
  }
}

function freshMs({ window, isPartial }: NodesetFacts, nowMs: number): number {
  const isLate = window?.isPending && nowMs >= window.startMs && nowMs < window.endMs;
  return isPartial || isLate ? DUE_FRESH_MS : FACTS_FRESH_MS;
}

/**
 * Whether the future reservation has ended since the facts were read. Its end evicts jobs, so they are read again: it
 * may have been extended.
 */
function hasEndedSince({ facts: { window }, readAtMs }: Cached, nowMs: number): boolean {
  return window !== undefined && readAtMs < window.endMs && nowMs >= window.endMs;
}

function factsIn(cached: Cached | undefined, wanted: string): NodesetFacts | undefined {
  return cached?.fingerprint === wanted ? cached.facts : undefined;
}
