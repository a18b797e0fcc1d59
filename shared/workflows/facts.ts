import { z } from "zod";
import type { Config, Nodeset } from "../core/config/types.ts";
import { fingerprint, OBJECTS } from "../core/deployment.ts";
import { type Failure, ProviderError } from "../core/failure.ts";
import { entryOf } from "../core/fleet/fleet.ts";
import { decodeOr, defineFormat } from "../core/formats.ts";
import type { MachineShape, NodesetFacts } from "../core/machine.ts";
import { nodeSettings } from "../core/node-settings.ts";
import type { Blobs } from "../ports/blobs.ts";
import type { Capacity } from "../ports/capacity.ts";
import type { Clock } from "../ports/clock.ts";
import type { StateStore } from "../ports/state-store.ts";

/** A template cannot change, but it can be deleted and made again under its name. */
const FACTS_FRESH_MS = 3_600_000;
/** Under a sync period, so that each pass asks after a future reservation that is due. */
const DUE_FRESH_MS = 30_000;

const shapeSchema = z.object({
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
    window: z
      .object({ name: z.string(), startMs: z.number(), endMs: z.number(), isPending: z.boolean().optional() })
      .optional(),
    recipe: z.string(),
  }),
});
type Cached = z.infer<typeof cachedSchema>;

const CACHED = defineFormat("facts document", 1, cachedSchema);
const PUBLISHED = defineFormat(
  "facts object",
  1,
  z.object({ shapes: z.record(z.string(), z.object({ fingerprint: z.string(), shape: shapeSchema })) }),
);

/** Changes with any setting that could change what is made. */
function fingerprintOf(nodeset: Nodeset): string {
  return fingerprint(JSON.stringify({ ...nodeset, node_count_static: 0, node_count_dynamic_max: 0, node_conf: {} }));
}

/** What the provider says of each nodeset, kept in memory and in Firestore so that a launch need not wait for it. */
export class Facts {
  readonly #ports: { store: StateStore; capacity: Capacity; clock: Clock };
  readonly #known = new Map<string, Cached>();

  constructor(ports: { store: StateStore; capacity: Capacity; clock: Clock }) {
    this.#ports = ports;
  }

  /** With `mayStore` false, Firestore is only read. */
  async of(nodeset: Nodeset, config: Config, mayStore: boolean): Promise<NodesetFacts | { failure: Failure }> {
    const { store, capacity, clock } = this.#ports;
    const name = nodeset.nodeset_name;
    const wanted = fingerprintOf(nodeset) + fingerprint(`${config.bucket_path} ${nodeSettings(config, nodeset)}`);
    const isFresh = (each: Cached | undefined): each is Cached =>
      each?.fingerprint === wanted &&
      Math.abs(clock.nowMs() - each.readAtMs) < freshMs(each.facts, clock.nowMs()) &&
      !hasEndedSince(each, clock.nowMs());
    let cached = this.#known.get(name);
    if (!isFresh(cached)) {
      const [document] = await store.read([`facts/${name}`]);
      cached = document && decodeOr(CACHED, document.body, () => undefined);
    }
    if (!isFresh(cached)) {
      const stale: Cached | undefined = cached;
      try {
        cached = { fingerprint: wanted, readAtMs: clock.nowMs(), facts: await capacity.describe(nodeset, config) };
      } catch (error) {
        if (!(error instanceof ProviderError)) throw error;
        const isUnanswered = error.failure.kind === "transient" || error.failure.kind === "throttled";
        if (isUnanswered && stale && hasEndedSince(stale, clock.nowMs())) return { failure: error.failure };
        // If the template is really gone, the create will say so.
        return factsIn(stale, wanted) ?? { failure: error.failure };
      }
      if (mayStore) await store.commit([{ path: `facts/${name}`, body: CACHED.encode(cached) }]);
    }
    this.#known.set(name, cached);
    return cached.facts;
  }
}

function freshMs({ window }: NodesetFacts, nowMs: number): number {
  return window?.isPending && nowMs >= window.startMs && nowMs < window.endMs ? DUE_FRESH_MS : FACTS_FRESH_MS;
}

/** The end of a future reservation ends jobs, and it may have been put off since it was read. */
function hasEndedSince({ facts: { window }, readAtMs }: Cached, nowMs: number): boolean {
  return window !== undefined && readAtMs < window.endMs && nowMs >= window.endMs;
}

function factsIn(cached: Cached | undefined, wanted: string): NodesetFacts | undefined {
  return cached?.fingerprint === wanted ? cached.facts : undefined;
}

/** The text of the object from which a controller, which has no Compute permission, learns each nodeset's hardware. */
export function encodeShapes(shapes: [Nodeset, MachineShape][]): string {
  const entries = shapes.map(
    ([nodeset, shape]) =>
      [nodeset.nodeset_name, { fingerprint: fingerprintOf(nodeset), shape: shapeSchema.parse(shape) }] as const,
  );
  return PUBLISHED.encode({ shapes: Object.fromEntries(entries) });
}

/** By nodeset name. A shape that was published for other settings of the nodeset is left out. */
export async function readPublishedShapes(blobs: Blobs, config: Config): Promise<Record<string, MachineShape>> {
  const blob = await blobs.read(OBJECTS.facts);
  const published = (blob && decodeOr(PUBLISHED, blob.text, () => undefined))?.shapes ?? {};
  const current = Object.values(config.nodeset).flatMap((nodeset) => {
    const entry = entryOf(published, nodeset.nodeset_name);
    return entry?.fingerprint === fingerprintOf(nodeset) ? [[nodeset.nodeset_name, entry.shape] as const] : [];
  });
  return Object.fromEntries(current);
}
