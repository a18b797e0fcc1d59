/**
 * Slurm's Reasons for a job that waits, in plain words. The names are those of `job_reason_string` in Slurm 22.05 and
 * of src/common/job_state_reason.c up to 26.05, with the free texts that slurmctld puts in their place.
 */

/** `text` completes "The job waits: ". In `cure`, JOB stands for the job's id. */
export interface WaitReason {
  text: string;
  cure?: string;
  /** Nodes that are out of service may be the cause, so their Reasons are worth telling. */
  isAboutNodes?: true;
}

const RELEASE = "Run `scontrol release JOB`.";
const MEND_AND_RELEASE = "Mend the cause, then run `scontrol release JOB`.";
const RESUBMIT = "Change it with `scontrol update jobid=JOB`, or cancel it and submit it anew.";
const ASK_ADMIN = "Ask an administrator, or submit it to another partition.";
const NODES_OUT = { text: "nodes that it needs are down, drained or reserved", isAboutNodes: true } as const;

const NAMED: Record<string, WaitReason> = {
  None: { text: "the scheduler has not looked at it yet" },
  SchedDefer: { text: "Slurm puts off scheduling until its next cycle" },
  Priority: { text: "jobs with a higher priority are ahead of it", isAboutNodes: true },
  Resources: { text: "it is next in line, and too few of the nodes that it can use are free", isAboutNodes: true },
  Dependency: { text: "a job that it depends on has not got far enough" },
  DependencyNeverSatisfied: {
    text: "a job that it depends on ended in another way than it asked for, so it will never start",
    cure: "Cancel it, or run `scontrol update jobid=JOB dependency=`.",
  },
  BeginTime: { text: "its earliest start, which `--begin` or a requeue sets, has not come" },
  JobHeldUser: { text: "it is on hold", cure: RELEASE },
  JobHeldAdmin: {
    text: "an administrator has put it on hold",
    cure: "Ask an administrator to run `scontrol release JOB`.",
  },
  JobHoldMaxRequeue: { text: "Slurm put it on hold after too many requeues", cure: MEND_AND_RELEASE },
  JobArrayTaskLimit: { text: "its array already runs as many tasks at once as it allows" },
  Prolog: { text: "its prolog still runs" },
  Cleaning: { text: "Slurm still cleans up after its last run" },
  Licenses: { text: "licenses that it needs are in use" },
  MpiPortsBusy: { text: "the MPI ports that it needs are in use" },
  NvidiaImexChannels: { text: "no NVIDIA IMEX channel is free" },
  MaxPoweredUpNodes: { text: "as many nodes are powered up as Slurm allows" },
  PowerNotAvail: { text: "it would pass the cluster's power cap" },
  PowerReserved: { text: "the power that it needs is reserved" },
  FedJobLock: { text: "another cluster of the federation may be starting it" },
  ReqNodeNotAvail: NODES_OUT,
  NodeDown: { text: "a node that it needs is down", isAboutNodes: true },
  FrontEndDown: { text: "no front-end node is up" },
  BlockMaxError: { text: "too much of the block that it needs has failed" },
  BlockFreeAction: { text: "the block that it needs is being freed" },
  Constraints: { text: "no node with the features that it asks for is free", isAboutNodes: true },
  BadConstraints: { text: "no set of nodes can give what it asks for", cure: RESUBMIT },
  MaxMemPerLimit: { text: "it asks for more memory for each CPU or node than the partition allows", cure: RESUBMIT },
  PartitionConfig: { text: "it asks for more than its partition has or allows", cure: RESUBMIT },
  PartitionNodeLimit: { text: "its number of nodes is outside what its partition has or allows", cure: RESUBMIT },
  PartitionTimeLimit: { text: "its time limit is longer than its partition allows", cure: RESUBMIT },
  PartitionDown: { text: "its partition is down", cure: ASK_ADMIN },
  PartitionInactive: { text: "its partition is inactive", cure: ASK_ADMIN },
  Reservation: { text: "its reservation has not begun, or is full" },
  ReservationDeleted: { text: "its reservation was deleted", cure: RESUBMIT },
  ReservationInvalid: { text: "it may not use its reservation", cure: RESUBMIT },
  InvalidAccount: { text: "its account is not valid", cure: RESUBMIT },
  InvalidQOS: { text: "its QoS is not valid", cure: RESUBMIT },
  AccountNotAllowed: { text: "its partition does not admit its account", cure: RESUBMIT },
  QOSNotAllowed: { text: "its partition or account does not admit its QoS", cure: RESUBMIT },
  AccountingPolicy: { text: "a limit of its account or QoS is in the way" },
  QOSUsageThreshold: { text: "its account has used more of its share than its QoS allows" },
  BurstBufferResources: { text: "the burst buffer has no room for it" },
  BurstBufferStageIn: { text: "its files are being copied to the burst buffer" },
  BurstBufferOperation: { text: "an operation on its burst buffer failed", cure: MEND_AND_RELEASE },
  SystemFailure: { text: "Slurm, a file system or the network failed" },
  JobLaunchFailure: { text: "it could not be launched" },
  NonZeroExitCode: { text: "its last run exited with an error" },
  RaisedSignal: { text: "a signal ended its last run" },
  OutOfMemory: { text: "its last run ran out of memory" },
  TimeLimit: { text: "its last run reached its time limit" },
  InactiveLimit: { text: "its last run was inactive for too long" },
  DeadLine: { text: "it can no longer end before its deadline" },
};

const FREE_TEXTS: [RegExp, WaitReason][] = [
  [
    /^ReqNodeNotAvail, Reserved for maint/,
    { text: "nodes that it needs are reserved for maintenance before it would end", isAboutNodes: true },
  ],
  [/^ReqNodeNotAvail, May be reserved/, { text: "nodes that it needs are kept for another job", isAboutNodes: true }],
  [/^(ReqNodeNotAvail|Nodes required for job are DOWN)/, NODES_OUT],
  [
    /^launch fail.* requeued held/,
    { text: "it could not be launched, so Slurm put it on hold", cure: MEND_AND_RELEASE },
  ],
  [
    /^user env retrieval/,
    { text: "its user's environment could not be read, so Slurm put it on hold", cure: MEND_AND_RELEASE },
  ],
  [/^job requeued in (held|special exit) state/, { text: "it was requeued and put on hold", cure: RELEASE }],
  [/^Reservation .* (was deleted|is invalid|has ended)/, { text: "its reservation is gone", cure: RESUBMIT }],
  [/^uid \d+ not in group permitted/, { text: "its partition does not admit its user's groups", cure: ASK_ADMIN }],
];

/** About 180 Reasons are limits of accounting, named by whose limit it is, on what, and for what. */
const LIMIT =
  /^(?<owner>QOS|Assoc(?:iation)?|)(?<bound>Grp|Max|Min|)(?<what>Cpu|CPU|Mem(?:ory)?|Node|Energy|GRES|License|BB|Billing|Unknown|SubmitJobs?|Jobs?|Wall(?:Duration)?|Time|Resource)(?<time>RunMin(?:ute)?s|Minutes|)(?:Per(?<per>Job|Node|User|Account))?(?:Limit|NotSatisfied)?$/;
const RESOURCES: [RegExp, string][] = [
  [/^cpu/i, "CPUs"],
  [/^Mem/, "memory"],
  [/^Node/, "nodes"],
  [/^Energy/, "energy"],
  [/^GRES/, "GPUs or other generic resources"],
  [/^License/, "licenses"],
  [/^BB/, "burst buffer space"],
  [/^Billing/, "billing units"],
  [/^Submit/, "submitted jobs"],
  [/^Job/, "running jobs"],
  [/^(Wall|Time)/, "run time"],
];

function limitOf(reason: string): WaitReason | undefined {
  const { owner, bound, what = "", time, per } = LIMIT.exec(reason)?.groups ?? {};
  if (!owner && !bound) return undefined;
  const whose = owner?.startsWith("Assoc") ? "its association (user and account)" : "its QoS";
  const resource = RESOURCES.find(([pattern]) => pattern.test(what))?.[1] ?? "resources";
  const amount = time ? `minutes of ${resource}${time === "Minutes" ? "" : " in running jobs"}` : resource;
  if (bound === "Min") return { text: `it asks for less than the minimum of ${whose} for ${amount}`, cure: RESUBMIT };
  const text = `it would pass the limit of ${whose} on ${amount}${per ? ` for each ${per.toLowerCase()}` : ""}`;
  if (per === "Job" || per === "Node") return { text, cure: RESUBMIT };
  const isUsedUp = time === "Minutes" || what === "Wall";
  return {
    text,
    cure: `${isUsedUp ? "Ask" : "Wait for other jobs to end, or ask"} an administrator to raise the limit.`,
  };
}

/** Undefined for a Reason that is not known, as from a newer Slurm or a plugin. */
export function waitReasonOf(reason = "None"): WaitReason | undefined {
  if (Object.hasOwn(NAMED, reason)) return NAMED[reason];
  // Some releases print a free text with underscores for its spaces.
  return limitOf(reason) ?? FREE_TEXTS.find(([pattern]) => pattern.test(reason.replaceAll("_", " ")))?.[1];
}
