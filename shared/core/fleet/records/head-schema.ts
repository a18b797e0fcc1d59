/** The stored form of the records' one head document. schema.ts has the node records. */
import { z } from "zod";
import { defineFormat, hostlistSchema, stampSchema } from "../../formats/all-formats.ts";
import { causeSchema, flag, purchaseSchema } from "./schema.ts";

const operationSchema = z.object({
  launch: z.object({
    id: z.string(),
    nodeset: z.string(),
    nodes: hostlistSchema,
    count: z.int(),
    minCount: z.int(),
    zones: z.array(z.string()),
    spread: z.enum(["ANY_SINGLE_ZONE", "ANY", "BALANCED"]),
    purchase: purchaseSchema,
    generation: stampSchema,
    jobId: z.int().optional(),
    placement: z.string().optional(),
    runSeconds: z.int().optional(),
    settings: z.string().optional(),
    recipe: z.string(),
  }),
  /** The hourly cost of each VM. */
  hourlyCost: z.number().optional(),
  claimedAtMs: z.number(),
  /** Until then the function that claimed it is the only one to make the call. */
  leaseUntilMs: z.number(),
  /** The provider's name for the operation. Absent until the call is known to have started one. */
  handle: z.string().optional(),
  /** The launch waits in the provider's queue, and so does not count towards the limit on running operations. */
  isQueued: flag,
  cancelAfterMs: z.number().optional(),
  /** Why the provider last passed over the launch in its queue. */
  waitsFor: z
    .object({
      code: z.string(),
      message: z.string(),
      quota: z
        .object({
          metric: z.string(),
          limit: z.number(),
          zone: z.string().optional(),
          perMachine: z.number().optional(),
        })
        .optional(),
    })
    .optional(),
  /** The launch asks for one of the nodeset's fallbacks. */
  isFallback: flag,
});
/**
 * A launch that is under way. It claims its nodes, a share of the spending cap, and one of the operations that the
 * provider lets run at once.
 */
export type Operation = z.infer<typeof operationSchema>;

const rolloutSchema = z.object({
  /** A hash of what new VMs are made from, and of the newest order. With another, the rollout begins anew. */
  key: z.string(),
  /** When it began, and the stamp of the report of that time. */
  sinceMs: z.number(),
  stamp: stampSchema,
  /** The stamp of the newest order that it carries out. */
  ordered: stampSchema.optional(),
  /** A new VM has joined. */
  isProven: flag,
  /**
   * A new VM failed to join before any had, or was stale itself (`isFutile`). `releases` is the nodeset's count in the
   * controls at that time.
   */
  failure: z.object({ text: z.string(), releases: z.int(), isFutile: flag }).optional(),
  /** The nodes that it has taken out, and that are not through yet. */
  renewing: hostlistSchema,
  /** The stamp of the report by which a canary that is not static was powered up. */
  poweredUpAt: stampSchema.optional(),
  /** For people: `running`, `waiting` or `stopped`, how many nodes still have old VMs, and what is going on. */
  state: z.string(),
  left: z.int(),
  text: z.string(),
});
/** The replacement of a nodeset's VMs that is under way. See ../replace/rollout.ts. */
export type Rollout = z.infer<typeof rolloutSchema>;

const placementSchema = z.object({
  region: z.string(),
  /** The most VMs in it. Unknown for one that a listing found. */
  size: z.int().optional(),
  /** A delete may be under way, so no launch may use it. */
  isClaimed: flag,
  removeAfterMs: z.number().optional(),
});

/** When a launch may try again after a breaker has opened, and how long the wait for that is. */
const probeSchema = z.object({ atMs: z.number(), waitMs: z.number() });

const blueprintSchema = z.object({
  settings: z.string(),
  /** The id of the image that the nodeset's link or family gives, if it could be read. */
  image: z.string().optional(),
  /** When a sync pass first found both as they are. */
  sinceMs: z.number(),
  /** When the image was last refused or not found, if it has not been read since. */
  refusedAtMs: z.number().optional(),
});
/** What a nodeset's VMs would be made from now. */
export type Blueprint = z.infer<typeof blueprintSchema>;

const minuteShareSchema = z.object({ minute: z.int(), used: z.int() });

export const headSchema = z.object({
  /** Tells these records from any that were lost before them. */
  id: z.string(),
  /** When they were begun. Earlier releases did not store it. */
  begunAtMs: z.number().optional(),
  /** How many commits these records have had. */
  commits: z.int().default(0),
  /** The VM time on all their pages, by which a reader knows that it has missed none. */
  billedMs: z.number().optional(),
  /** The revision of each document of node records. */
  shards: z.record(z.string().regex(/^[a-z][^/]*$/i), z.string()),
  /**
   * The records are complete: a whole listing has been applied, so a node without a record is not expected to have a
   * VM.
   */
  isSurveyed: z.boolean(),
  /** When they last became complete, after a loss or damage. Earlier releases did not store it. */
  surveyedAtMs: z.number().optional(),
  /**
   * The stamp of the last report by which records of powered-down nodes were dropped. An older wish for a node without
   * a record is ignored.
   */
  prunedAt: stampSchema,
  /** The stamp of the report at which a VM last counted against the brake. */
  brakedAt: stampSchema,
  /** How many more VMs the brake lets go before it is refilled. Absent while it is full. */
  brake: z.object({ left: z.int(), sinceMs: z.number() }).optional(),
  operations: z.record(z.string(), operationSchema),
  /** Creates that were running when the records were found lost. Their names are unknown, so all launches wait. */
  inherited: z.array(z.object({ id: z.string(), handle: z.string() })),
  /** The regions in which flex-start launches may have left managed instance groups or templates. */
  queueRegions: z.array(z.string()).optional(),
  /** The provider refused a launch for its rate limit, `count` times in a row. None is made before `untilMs`. */
  throttle: z.object({ untilMs: z.number(), count: z.int() }).optional(),
  /** How many VMs and disks were to be labelled with their job in that minute since 1970. See ../launch/job-labels.ts. */
  labelQuota: minuteShareSchema.optional(),
  /** How many names routine lookups have read in that minute. See ../intake/lookups.ts. */
  lookupQuota: minuteShareSchema.optional(),
  /** When a job last waited for a quota or the cap, in a cluster with warm spares. See ../launch/spares.ts. */
  shortOfRoomAtMs: z.number().optional(),
  /** When the lease of the watcher ends. See ../wake-ups.ts. */
  watchUntilMs: z.number().optional(),
  /** By zone, machine type and provisioning model. `size` is the least number of VMs that could not be had. */
  shortages: z.record(z.string(), z.object({ untilMs: z.number(), size: z.int() })),
  preemptions: z.record(z.string(), z.object({ sinceMs: z.number(), count: z.int() })),
  cooldowns: z.record(z.string(), causeSchema.extend({ untilMs: z.number() })),
  breakers: z.record(
    z.string(),
    z.object({
      failures: z.int(),
      /** When the newest VM that did join was made. */
      goodAtMs: z.number(),
      open: z
        .object({
          text: z.string(),
          releases: z.int(),
          /** Older releases set it only after a denial. */
          probe: probeSchema.optional(),
        })
        .optional(),
      /** The probe that closed it. A fault that shows only after a VM has joined goes on from this wait. */
      lastProbe: probeSchema.optional(),
      /** The last job whose own request was refused as invalid. */
      suspectJob: z.int().optional(),
    }),
  ),
  /** By nodeset. */
  rollouts: z.record(z.string(), rolloutSchema).optional(),
  /** By job id: how many of its tries have failed, towards `tuning.max_job_retries`. */
  jobFailures: z.record(z.string(), z.object({ count: z.int(), atMs: z.number() })),
  /**
   * By VM id: a loss whose cause was guessed, or the `cause` from an event that came early. `uncounted` is the machine
   * type of a Spot VM that is not in `preemptions`. A guess about a VM whose id is not known is under its node's name,
   * and awaits an event from `sinceMs` on. See ../failure/late-causes.ts.
   */
  vmEnds: z
    .record(
      z.string(),
      z.object({
        atMs: z.number(),
        cause: causeSchema.optional(),
        uncounted: z.string().optional(),
        sinceMs: z.number().optional(),
        generation: stampSchema.optional(),
      }),
    )
    .optional(),
  /** By nodeset: how many VMs in a row had a fault after they joined, and when the last was found. */
  vmFaults: z.record(z.string(), z.object({ count: z.int(), atMs: z.number() })).optional(),
  /** By nodeset: its nodes that are drained as unhealthy, and why their repairs are stopped, if they are. */
  unhealthy: z
    .record(
      z.string(),
      z.object({ nodes: hostlistSchema, stop: z.object({ text: z.string(), releases: z.int() }).optional() }),
    )
    .optional(),
  /** By job id: when a job was billed whose user no report had shown yet. */
  unnamedJobs: z.record(z.string(), z.number()).default({}),
  /** By nodeset, as of the last sync pass at which it had a VM. */
  blueprints: z.record(z.string(), blueprintSchema).optional(),
  /** By name, the placement policies that exist or that a launch may make. */
  placements: z.record(z.string(), placementSchema).default({}),
});
/** What concerns the whole cluster. Every commit is conditional on it, which puts all changes in one order. */
export type Head = z.infer<typeof headSchema>;

export const HEAD_PATH = "fleet/head";
export const HEAD = defineFormat("fleet document", 1, headSchema, { keepsUnknown: true });

export function newHead(id: string): Head {
  return {
    id,
    commits: 0,
    shards: {},
    isSurveyed: false,
    prunedAt: 0,
    brakedAt: 0,
    operations: {},
    inherited: [],
    shortages: {},
    preemptions: {},
    cooldowns: {},
    breakers: {},
    jobFailures: {},
    unnamedJobs: {},
    placements: {},
  };
}
