export interface NodeSpec {
  name: string;
  /** In SuspendExcNodes: idleness never powers it down. */
  isStatic?: boolean;
  /** RealMemory. */
  memoryMb?: number;
  /** Left out: 1. */
  cpus?: number;
}

export interface ClusterSpec {
  /** `SlurmctldParameters=cloud_reg_addrs`, with which every release learns addresses. */
  hasCloudRegAddrs?: boolean;
  nodes: NodeSpec[];
  /** Node names by partition. The first is the default; without any, one partition holds every node. */
  partitions?: Record<string, string[]>;
}

export interface JobSpec {
  /** How long it runs, each time that it starts. */
  durationMs: number;
  /** As with `sbatch --time`. It is only reported: the job runs for its duration. */
  limitSeconds?: number;
  nodeCount?: number;
  /** On each node, which it shares with other jobs. Left out, it takes whole nodes. */
  cpus?: number;
  /** As with `sbatch --reboot`, which also takes whole nodes. */
  reboots?: boolean;
  /** Exactly these nodes, as with `sbatch -w`. */
  nodes?: string[];
  partition?: string;
  user?: string;
  account?: string;
  comment?: string;
  /** As with `sbatch --hold`. */
  isHeld?: boolean;
  /** The site's own job_submit.lua refuses the budgets' changes to this job. */
  isFrozen?: boolean;
  /** False for `srun` and `--no-requeue`: such a job fails with its node. */
  canRequeue?: boolean;
}

/** Whose update it was: one through the Slurm port, an administrator's or user's, or Slurm's own. */
export type Actor = "port" | "person" | "slurm";

/** SlurmUser, which the agent runs as too; SlurmdUser; and an administrator's own account. */
export const USER_IDS = { slurm: 64_030, root: 0, operator: 1000 };
export type User = keyof typeof USER_IDS;

export interface Cause {
  kind:
    | "finished"
    | "cancelled"
    | "down"
    | "drain"
    | "power_down_force"
    | "resumeTimeout"
    | "notResponding"
    | "unexpectedReboot"
    | "lowMemory"
    | "launchFailed"
    | "prologFailed"
    | "nodeRemoved"
    | "nodeResized"
    | "partitionRemoved"
    | "stateCleared";
  by: Actor;
  node?: string;
}

export interface JobEvent {
  kind: "allocate" | "start" | "requeue" | "end";
  job: number;
  atMs: number;
  nodes: string[];
  /** Of a requeue or an end. */
  cause?: Cause;
}

export interface PowerCall {
  nodes: string[];
  /** The jobs on these nodes, each with all its nodes. Empty except on a resume. */
  jobs: { id: number; nodes: string[] }[];
  /** A job asked for it, so the nodes may be up. */
  isReboot?: boolean;
}

/** Each is called once the model's state is whole again, so it may call back into the model. */
export interface SlurmHooks {
  resume?(call: PowerCall): void;
  suspend?(call: PowerCall): void;
  resumeFail?(call: PowerCall): void;
  /** The `slurmd` of this node is told to reboot. The caller stops it and starts it again. */
  reboot?(node: string): void;
  jobEvent?(event: JobEvent): void;
}

/** Slurm's own defaults, except where noted. */
export const DEFAULT_TIMERS = {
  /** `power_save_interval`: the beat on which the power timeouts are noticed. */
  scanIntervalMs: 10_000,
  /** `power_save_min_interval`: the faster beat on which an allocation or a request is noticed. */
  minScanIntervalMs: 1000,
  /** These three are usual for cloud nodes; Slurm's defaults suit none. */
  resumeTimeoutMs: 300_000,
  suspendTimeMs: 300_000,
  suspendTimeoutMs: 300_000,
  slurmdTimeoutMs: 300_000,
  /** `cred_expire`: a requeued job waits this long. */
  requeueDelayMs: 120_000,
  /** MinJobAge: how long an ended job is still listed. */
  minJobAgeMs: 300_000,
  /** MessageTimeout: how long Slurm tries to start a job on a node that does not answer. */
  launchTimeoutMs: 10_000,
  /** What a ping, or the clean-up after a job, takes on a healthy node. */
  replyMs: 1000,
};

export type SlurmTimers = typeof DEFAULT_TIMERS;

/** The two releases that the model is tested against, both without slurmdbd. */
export const RELEASES = {
  "22.05.8": {
    keepsReasons: false,
    learnsAddresses: false,
    keepsReasonUsers: false,
    hasLaterPowerFlags: false,
    hasLaterRegistration: false,
    hasLaterReboots: false,
  },
  "24.11.5": {
    keepsReasons: true,
    learnsAddresses: true,
    keepsReasonUsers: true,
    hasLaterPowerFlags: true,
    hasLaterRegistration: true,
    hasLaterReboots: true,
  },
};

export interface Release {
  /** Only an allocation clears a Reason, and Slurm adds its own after " : ". */
  keepsReasons: boolean;
  /** A registering `slurmd` sets NodeAddr, and a power-down resets it. */
  learnsAddresses: boolean;
  /** A reconfigure keeps the user who gave each Reason. */
  keepsReasonUsers: boolean;
  /** POWERED_DOWN stays beside POWER_DOWN, and ResumeTimeout clears NOT_RESPONDING. */
  hasLaterPowerFlags: boolean;
  /** A refused registration replaces the Reason of a node that is DOWN or drained, even a person's. */
  hasLaterRegistration: boolean;
  /** No cloud node reboots for a job, a drained node may reboot unasked, and an earlier DRAIN outlasts a reboot. */
  hasLaterReboots: boolean;
}

export interface SlurmModelOptions extends ClusterSpec {
  version?: keyof typeof RELEASES;
  timers?: Partial<SlurmTimers>;
  hooks?: SlurmHooks;
}
