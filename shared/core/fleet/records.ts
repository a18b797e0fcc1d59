import { z } from "zod";
import { defineFormat, hostlistSchema, stampSchema } from "../formats.ts";
import { REASON_CODES } from "../reasons.ts";

const flag = z.literal(true).optional();
const purchaseSchema = z.object({ machineType: z.string(), spot: z.boolean() });
const causeSchema = z.object({ code: z.enum(REASON_CODES), text: z.string() });
export type Cause = z.infer<typeof causeSchema>;

const wishSchema = z.object({
  stamp: stampSchema,
  /** `wait`: Slurm neither needs a new VM nor has let go of the one there is. */
  want: z.enum(["boot", "up", "wait", "gone"]),
  /** When the node's last life ended. */
  endedAt: stampSchema,
  /** The node has been up since then, so whatever VM it has belongs to this life. */
  wasUp: flag,
  /** One of our hooks asked for this. */
  isAsked: flag,
  /** The newest hook call. Unlike `stamp` it outlasts later reports. It names the trace, and decides nothing. */
  call: stampSchema.optional(),
  /** The jobs on the node, the largest first. */
  jobs: z.array(z.int()).optional(),
});
/** The newest word from Slurm about a node, whether a hook or a report brought it. */
export type Wish = z.infer<typeof wishSchema>;

const DOOMS = ["lost", "rollback", "double", "unasked", "silent"] as const;
/** Why a VM is to go, where Slurm's wish alone does not say so. */
export type Doom = (typeof DOOMS)[number];

const upkeepSchema = z.object({
  /** `spent`: this maintenance is left to its window. */
  step: z.enum(["fencing", "asked", "accepted", "over", "returning", "spent"]),
  /** When the step was taken. */
  atMs: z.number(),
  /** The end of the reservation that keeps jobs off the node. */
  untilMs: z.number(),
  /** The announced start of the maintenance that was asked for, which tells it from the next one. */
  announcedMs: z.number().optional(),
});
/** How far an opportunistic maintenance has come. */
export type Upkeep = z.infer<typeof upkeepSchema>;

const vmSchema = purchaseSchema.extend({
  id: z.string(),
  zone: z.string(),
  state: z.enum(["starting", "running", "repairing", "stopping", "stopped"]),
  createdAtMs: z.number(),
  address: z.string().optional(),
  generation: stampSchema.optional(),
  launch: z.string().optional(),
  placement: z.string().optional(),
  endsAtMs: z.number().optional(),
  hourlyCost: z.number().optional(),
  /** It came from a claim in these records, so the node has no other that they miss. */
  isClaimed: flag,
  /** The job that it was made for, while that job still has its node. */
  madeFor: z.int().optional(),
  /** It turned up behind a node that Slurm had already let go, so no suspend hook meant it. */
  isStray: flag,
  /** Slurm was given, or has, this VM's address. */
  isRegistered: flag,
  hasJoined: flag,
  /** When a pass first saw Slurm wait for it to join, where no ResumeTimeout bounds that. */
  awaitedSinceMs: z.number().optional(),
  /** Its own report of a failed boot has been counted. */
  hasFailedBoot: flag,
  /** It ran and did not join, so its console is saved before it goes. */
  keepsConsole: flag,
  doom: z.enum(DOOMS).optional(),
  /** The report by which a pass first found it unwanted. */
  suspectedAt: stampSchema.optional(),
  /** No delete call is due before this. */
  deleteAfterMs: z.number().optional(),
  isDeleting: flag,
  upkeep: upkeepSchema.optional(),
  /** Up to here its running time has been written to the history. */
  billedUntilMs: z.number().optional(),
});
export type Vm = z.infer<typeof vmSchema>;

export function billedUntil(vm: Vm): number {
  return vm.billedUntilMs ?? vm.createdAtMs;
}

const refusalSchema = purchaseSchema.extend({
  /** `full`: no capacity. `busy`: the quota is in use. `tooLarge`: the job passes the quota by itself. */
  kind: z.enum(["full", "busy", "tooLarge"]),
  zones: z.array(z.string()),
  text: z.string(),
});
export type Refusal = z.infer<typeof refusalSchema>;

const attemptSchema = z.object({
  sinceMs: z.number(),
  /** Whether the node's name was looked up, for a VM that the records miss. `forced`: a create said that it is taken. */
  check: z.enum(["due", "forced", "done"]),
  refusals: z.array(refusalSchema),
  /** Creates that ended without a VM or a telling cause. */
  faults: z.int(),
  notBeforeMs: z.number().optional(),

  /** The job has met a busy quota. It no longer shares calls, which could leave it short again and again. */
  hasWaited: flag,
  isExplained: flag,
});
/** The search for a VM in one life of a node. */
export type Attempt = z.infer<typeof attemptSchema>;

const verdictSchema = causeSchema.extend({
  /** A stamp from the life that failed. */
  life: stampSchema,
  /** The node is known to have no working VM, even if Slurm takes it for up. */
  evenIfUp: z.boolean(),
  /** Of the VM that was lost. */
  address: z.string().optional(),
  holdJob: z.int().optional(),
  isSent: flag,
});
export type Verdict = z.infer<typeof verdictSchema>;

const nodeSchema = z.object({
  wish: wishSchema,
  vms: z.array(vmSchema),
  /** The launch that may be making a VM for this node. */
  claim: z.string().optional(),
  attempt: attemptSchema.optional(),
  verdict: verdictSchema.optional(),
  /** The node stays DOWN until then, for a fault that is its own and not its nodeset's. */
  restUntilMs: z.number().optional(),
  /** The last life ended on a running VM that was never seen to join. The next report says whether Slurm gave up. */
  unjoined: z.object({ createdAtMs: z.number(), hadTime: flag }).optional(),
});
export type NodeRecord = z.infer<typeof nodeSchema>;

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
    recipe: z.string(),
  }),
  /** Of each VM. */
  hourlyCost: z.number().optional(),
  claimedAtMs: z.number(),
  /** Until then the function that claimed it is the only one to make the call. */
  leaseUntilMs: z.number(),
  handle: z.string().optional(),
  /** It waits in the provider's queue, and so is none of the concurrent operations. */
  isQueued: flag,
  cancelAfterMs: z.number().optional(),
});
/** A claim on nodes, on a share of the spending cap, and on one of the provider's concurrent operations. */
export type Operation = z.infer<typeof operationSchema>;

const placementSchema = z.object({
  region: z.string(),
  /** The most VMs in it. Unknown for one that a listing found. */
  size: z.int().optional(),
  /** A delete may be under way, so no launch may use it. */
  isClaimed: flag,
  removeAfterMs: z.number().optional(),
});

const headSchema = z.object({
  /** Tells these records from any that were lost before them. */
  id: z.string(),
  /** How many commits these records have had. */
  commits: z.int().default(0),
  /** The revision of each document of node records. */
  shards: z.record(z.string(), z.string()),
  /** A whole listing has been taken in, so a node without a record is not expected to have a VM. */
  isSurveyed: z.boolean(),
  /** Records of powered-down nodes were dropped on the word of this report. Older word of such nodes is void. */
  prunedAt: stampSchema,
  /** The report by which the brake last let VMs go. */
  brakedAt: stampSchema,
  operations: z.record(z.string(), operationSchema),
  /** Creates that were running when the records were found lost. Their names are unknown, so all launches wait. */
  inherited: z.array(z.object({ id: z.string(), handle: z.string() })),
  /** The regions in which queued launches may have left something. */
  queueRegions: z.array(z.string()).optional(),
  /** The provider asked for a pause. */
  throttle: z.object({ untilMs: z.number(), count: z.int() }).optional(),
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
      open: z.object({ text: z.string(), releases: z.int() }).optional(),
    }),
  ),
  jobFailures: z.record(z.string(), z.object({ count: z.int(), atMs: z.number() })),
  /** Jobs that were charged without a user, and when. */
  unnamedJobs: z.record(z.string(), z.number()).default({}),
  /** By name, the placement policies that exist or that a launch may make. */
  placements: z.record(z.string(), placementSchema).default({}),
});
/** What concerns the whole cluster. Every commit is conditional on it, which puts all changes in one order. */
export type Head = z.infer<typeof headSchema>;

export const HEAD = defineFormat("fleet document", 1, headSchema);
export const SHARD = defineFormat("node document", 1, z.object({ nodes: z.record(z.string(), nodeSchema) }));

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
