/**
 * The stored form of the node records, which hold the VMs. head-schema.ts has what concerns the whole cluster.
 *
 * A node's "life" lasts from a power-up to the next power-down or reboot. A VM has no single field for its state in the
 * records: docs/architecture.md, under "The states of a VM record", draws the states and the fields that mark each.
 */
import { z } from "zod";
import { defineFormat, stampSchema } from "../../formats/all-formats.ts";
import { FAULT_KINDS } from "../../machines/host-faults.ts";
import type { ReasonCode } from "../../slurm/reasons.ts";

export const flag = z.literal(true).optional();
export const purchaseSchema = z.object({ machineType: z.string(), spot: z.boolean() });
/** A newer release may have more codes. One that is not known here is only passed on, as text. */
const codeSchema = z.custom<ReasonCode>(
  (code) => typeof code === "string" && /^[\w-]+$/.test(code),
  "not a reason code",
);
export const causeSchema = z.object({ code: codeSchema, text: z.string() });
export type Cause = z.infer<typeof causeSchema>;

const wishSchema = z.object({
  stamp: stampSchema,
  /**
   * `boot`: Slurm waits for the node. `up`: it is in service. `gone`: it is powered down, or powering down. `wait`:
   * Slurm neither needs a new VM nor has let go of the one there is, as when the node is DOWN.
   */
  want: z.enum(["boot", "up", "wait", "gone"]),
  /** The stamp at which the node's last life ended. */
  endedAt: stampSchema,
  /** The node has been up since then, so whatever VM it has belongs to this life. */
  wasUp: flag,
  /** A hook call asked for this `want`. Otherwise only a report shows it. */
  isAsked: flag,
  /**
   * The stamp of the newest hook call, which later reports do not replace. It names the trace, and tells which nodes
   * were resumed together.
   */
  call: stampSchema.optional(),
  /** The jobs on the node, the largest first. While it boots, the one that it was asked for stays first. */
  jobs: z.array(z.int()).optional(),
  /** The agent keeps the node as a warm spare. Only billing reads this. */
  isSpare: flag,
});
/** What Slurm last wanted of a node, by a hook call or a report. */
export type Wish = z.infer<typeof wishSchema>;

const DOOMS = ["lost", "rollback", "double", "unasked", "silent"] as const;
/**
 * Why a VM is to be deleted, where the wish alone does not say so. ../removal/removal-rules.ts explains each. Only
 * release 0.1.0 stored `silent`, which is now ignored.
 */
export type Doom = (typeof DOOMS)[number];

const upkeepSchema = z.object({
  /**
   * `fencing`: the node is being reserved. `asked`, `accepted`: the provider was called, and has agreed. `over`: the
   * maintenance has run. `returning`: the node is being returned to service. `spent`: this maintenance is left to its
   * window.
   */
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

const hostFaultSchema = z.object({
  kind: z.enum(FAULT_KINDS),
  text: z.string(),
  /** Set once the node has no job. The VM is kept for the report until then at the most. */
  untilMs: z.number().optional(),
  /** The operation of a report that the provider has accepted, and that has not failed. */
  handle: z.string().optional(),
  /** How many calls have got no clear answer, while there is no `handle`. Any of them may have been accepted. */
  unanswered: z.int().optional(),
  isOver: flag,
});
/** How far the report of a VM's host has come. See ../health/host-reports.ts. */
export type HostFault = z.infer<typeof hostFaultSchema>;

const vmSchema = purchaseSchema.extend({
  id: z.string(),
  zone: z.string(),
  state: z.enum(["starting", "running", "repairing", "stopping", "stopped"]),
  createdAtMs: z.number(),
  address: z.string().optional(),
  /** From the VM's label: the stamp of the wish that it was made for. A VM of slurm-gcp's has none. */
  generation: stampSchema.optional(),
  launch: z.string().optional(),
  placement: z.string().optional(),
  /** From the VM's label: a hash of what it was made from. An adopted VM has none, nor has an earlier release's. */
  settings: z.string().optional(),
  /** The id of its boot disk's image, once that has been read. Empty if the disk does not say. */
  image: z.string().optional(),
  /** What would differ in a VM made now, as a sync pass last found. See ../replace/staleness.ts. */
  stale: z.enum(["image", "settings"]).optional(),
  /** When the provider will end the VM, if it has a run limit. */
  endsAtMs: z.number().optional(),
  hourlyCost: z.number().optional(),
  /**
   * A launch in these records made it, so the node has no other VM that they miss. Otherwise a listing or a read found
   * it.
   */
  isClaimed: flag,
  /** The job that it was made for, while that job still has its node. */
  madeFor: z.int().optional(),
  /** It was found when its node was already powered down, so no suspend call was meant for it. */
  isStray: flag,
  /** Slurm was given, or has, this VM's address. */
  isRegistered: flag,
  /** Its node has come up on it. Set only with `isClaimed`. */
  hasJoined: flag,
  /** When a pass first saw Slurm wait for it to join, where no ResumeTimeout bounds that. */
  awaitedSinceMs: z.number().optional(),
  /** Its failed boot has been counted towards the breaker. */
  hasFailedBoot: flag,
  /** Slurm took its node out for a fault, and that has been counted. */
  isFaulty: flag,
  /** It ran and did not join, or it failed its health check, so its console is saved before it goes. */
  keepsConsole: flag,
  /** The last sync pass kept it for a loss of Slurm's state. While there is no report, the gate goes by this. */
  isForgotten: flag,
  doom: z.enum(DOOMS).optional(),
  /** The stamp of the report by which a sync pass first found it unwanted. */
  suspectedAt: stampSchema.optional(),
  /** Its suspend came while the bucket had no report. Until this time, it is deleted only once there is one. */
  awaitsReportUntilMs: z.number().optional(),
  /** Set when a delete call is first due to be made. No further call is due before this time. */
  deleteAfterMs: z.number().optional(),
  /**
   * Set with a rollback's first delete call. Until then a refused call is repeated, and after that the node is failed.
   */
  rollbackByMs: z.number().optional(),
  /** If its last delete call was made in a silence of the controller, the stamp of the report before that silence. */
  silentSince: stampSchema.optional(),
  /** The provider has accepted a delete, which can still fail. */
  isDeleting: flag,
  upkeep: upkeepSchema.optional(),
  hostFault: hostFaultSchema.optional(),
  /** Up to here its running time has been written to the history, or to `tabs`. */
  billedUntilMs: z.number().optional(),
  /**
   * The shares that jobs have run up while others came and went on the node, and that the history does not hold yet: the
   * job, since when, and its milliseconds.
   */
  tabs: z.array(z.tuple([z.int(), z.number(), z.number()])).optional(),
  /** The stamp of the last report by which jobs were billed that came and went between two passes. */
  briefsBilledAt: stampSchema.optional(),
});
export type Vm = z.infer<typeof vmSchema>;

export function billedUntil(vm: Vm): number {
  return vm.billedUntilMs ?? vm.createdAtMs;
}

/** The history holds all of the VM's time before this. */
export function openSince(vm: Vm): number {
  return vm.tabs?.reduce((least, [, sinceMs]) => Math.min(least, sinceMs), billedUntil(vm)) ?? billedUntil(vm);
}

const refusalSchema = purchaseSchema.extend({
  /** `full`: no capacity. `busy`: the quota is in use. `tooLarge`: the job passes the quota by itself. */
  kind: z.enum(["full", "busy", "tooLarge"]),
  zones: z.array(z.string()),
  /** The quota is of the one zone in `zones`, and says nothing of the others. */
  isZonal: flag,
  /** The name of the quota that is in use, if the provider gave it. */
  metric: z.string().optional(),
  text: z.string(),
});
export type Refusal = z.infer<typeof refusalSchema>;

const attemptSchema = z.object({
  sinceMs: z.number(),
  /**
   * Whether the node's name was looked up, for a VM that the records miss. `forced`: a create said that it is taken,
   * or a listing showed a VM that could not be read.
   */
  check: z.enum(["due", "forced", "done"]),
  refusals: z.array(refusalSchema),
  /** How many creates in a row gave neither a VM nor a cause that points to another zone or option. */
  faults: z.int(),
  notBeforeMs: z.number().optional(),

  /**
   * The job has waited for quota. It now gets a call of its own, since a shared one could leave it short again and
   * again.
   */
  hasWaited: flag,
  /** The job has been told in Slurm that it waits for quota. */
  isExplained: flag,
  /**
   * The last launch was for a warm spare, or for a job that has left the node. Its VM is not made for a job that has
   * taken the node since.
   */
  isJobless: flag,
  /** The job's VMs are to be rolled back, once a report newer than this stamp shows them unused. */
  rollBackAfter: stampSchema.optional(),
});
/** What has been tried to get a VM for a node that is booting. */
export type Attempt = z.infer<typeof attemptSchema>;

const verdictSchema = causeSchema.extend({
  /** A stamp from the life that failed. */
  life: stampSchema,
  /** The node is known to have no working VM, even if Slurm takes it for up. */
  evenIfUp: z.boolean(),
  /** The address of the VM that was lost. */
  address: z.string().optional(),
  /** The job to put on hold, as it has no tries left or can never start. */
  holdJob: z.int().optional(),
  /** The lost VM is shutting down, and its running jobs have until then. */
  graceUntilMs: z.number().optional(),
  /** The cause is a guess, which an audit event may correct. */
  guessedAtMs: z.number().optional(),
  isSent: flag,
});
/** The decision to fail a node. Only ../failure/failure-gate.ts gives one. */
export type Verdict = z.infer<typeof verdictSchema>;

const nodeSchema = z.object({
  wish: wishSchema,
  vms: z.array(vmSchema),
  /** The launch that may be making a VM for this node. */
  claim: z.string().optional(),
  /** By VM id: reports of a failed boot that came before the claim ended, and so before the VM was recorded. */
  bootFailures: z.record(z.string(), z.string()).optional(),
  /**
   * The node's VM has gone, or was asked for and not seen yet. An audit event from `sinceMs` on is about that VM, and
   * `cause` is how it ended. See ../failure/late-causes.ts.
   */
  missing: z.object({ sinceMs: z.number(), cause: causeSchema.optional() }).optional(),
  attempt: attemptSchema.optional(),
  verdict: verdictSchema.optional(),
  /** The node stays DOWN until then, for a fault of its own, such as a name that another VM has taken. */
  restUntilMs: z.number().optional(),
  /** The last life ended on a running VM that was never seen to join. The next report says whether Slurm gave up. */
  unjoined: z.object({ createdAtMs: z.number(), isStale: flag, hadTime: flag }).optional(),
  /**
   * When the working VM that the last life ended on was made. The next report says whether Slurm had found a fault in
   * it.
   */
  lastVmAtMs: z.number().optional(),
  lastVmId: z.string().optional(),
});
export type NodeRecord = z.infer<typeof nodeSchema>;

export const SHARD = defineFormat("node document", 1, z.object({ nodes: z.record(z.string(), nodeSchema) }), {
  keepsUnknown: true,
});
