import type { FleetEvent } from "../fleet/records/history.ts";

/** What `status`, the agent's API, its metrics and its page are all made from. */

export interface NodeRow {
  name: string;
  /** The base state. */
  state: string;
  flags: string[];
  reason: string | null;
  partitions: string[];
  cpus: number;
  cpusAllocated: number;
  memoryMb: number;
  memoryAllocatedMb: number;
  gpus: number;
  gpusAllocated: number;
  /** Of `gpusAllocated`, those of jobs whose partition or QoS can be preempted. */
  gpusPreemptible: number;
  isSchedulable: boolean;
}

export interface JobRow {
  id: number;
  name: string;
  state: string;
  user: string | null;
  partition: string | null;
  qos: string | null;
  /** A hostlist; empty while the job has no nodes. */
  nodes: string;
  /** The GPUs that the job holds: none while it waits, and none once it has ended. */
  gpus: number;
  /** Why the job waits or ended, as Slurm gives it. */
  reason?: string | null;
  runSeconds?: number | null;
  limitSeconds?: number | null;
}

export interface Amounts {
  total: number;
  allocated: number;
  free: number;
  unavailable: number;
}

export interface PartitionRow {
  name: string;
  nodeCount: number;
  cpus: Amounts;
  memoryMb: Amounts;
  gpus: Amounts;
  /** Absent if only the nodes name this partition. */
  settings?: PartitionSettings;
}

/** Null is no limit. */
export interface PartitionSettings {
  state: string;
  isDefault: boolean;
  maxSeconds: number | null;
  maxNodes: number | null;
  maxCpusPerNode: number | null;
  maxMemoryPerNodeMb: number | null;
  preemptMode: string | null;
  qos: string | null;
  allowedQos: string | null;
}

export interface QosRow {
  name: string;
  priority: number | null;
  preemptMode: string | null;
  flags: string[];
  maxWallSeconds: number | null;
  /** By sacctmgr's heading, those that are set: a count, seconds, or a TRES list with `mem` in MB. */
  limits: Record<string, number | Record<string, number>>;
}

/** A record that could not be read, or not with certainty. */
export interface ReadProblem {
  file: string;
  line: number;
  text: string;
}

export interface SlurmStatus {
  nodes: NodeRow[];
  jobs: JobRow[];
  partitions: PartitionRow[];
  /** Absent without accounting. */
  qos?: QosRow[];
  problems: ReadProblem[];
}

/** Machines that are alike. */
export interface VmGroup {
  /** A hostlist. */
  nodes: string;
  zone: string;
  machineType: string;
  spot: boolean;
  state: string;
  /** The GPUs on each VM, where known. */
  gpus?: number;
  /** One made now would have another image, template or boot settings. Absent if not. */
  isStale?: boolean;
}

/** The state of the VMs, as the last sync pass published it. This is all that the controller can know of them. */
export interface FleetStatus {
  /** The version of the configuration that the functions use. */
  configVersion: string;
  idleBecause?: string;
  /** What could not be read, a sentence or two for each. */
  unreadable?: string[];
  vms: VmGroup[];
  /** This and the next three are hostlists. */
  running: string;
  booting: string;
  failing: string;
  held: string;
  shortages: { zone: string; machineType: string; spot: boolean; untilMs: number }[];
  /** The nodesets that get no VMs for now. A cool-down ends at `untilMs`, which may be `NO_END_MS`; an open breaker has none. */
  rests: { nodeset: string; code: string; text: string; untilMs?: number }[];
  /** `state` is `running`, `waiting` or `stopped`. `left` counts the nodes with old VMs. Absent if there is none. */
  rollouts?: { nodeset: string; state: string; left: number; text: string }[];
  /** The nodesets whose unhealthy nodes are left as they are, until a person releases them. */
  repairStops?: { nodeset: string; text: string }[];
  /** Slurm has lost its state, and these nodes' VMs are kept for now. */
  lostState?: { nodes: string; text: string };
  /** Absent if nothing has a price. */
  hourlyCost?: number;
  maxHourlyCost?: number;
  /** Oldest first, and bounded. `id` tells an event from one that was seen before. */
  events: (FleetEvent & { id: string; atMs: number })[];
}

export interface StoryStep {
  atMs: number;
  source: string;
  text: string;
  nodes?: string;
  /** In `tries`, how often the step came if more than once. `atMs` is then the last time. */
  count?: number;
}

export interface Story {
  /** `node` can be a hostlist. `label` is what was asked for, if that was a task such as `3_1` or a part such as `5+0`. */
  subject: { node: string } | { job: number; label?: string };
  /** Such as "Job 3_1" or "Nodes a-[0-3]". */
  title: string;
  /** How things stand, in a sentence or a few. */
  now: string;
  timeline: StoryStep[];
  /** The timeline folded, oldest first: `count` tries that failed alike are one, with the steps of the last. */
  tries: { count: number; sinceMs: number; untilMs: number; cause?: string; steps: StoryStep[] }[];
  /** How the tasks of an array, the parts of a heterogeneous job or the nodes of a hostlist stand. */
  parts?: { subject: string; now: string }[];
  /** Slurm's state of the job, if it is one job. `state` is empty if Slurm no longer lists it. */
  job?: { state: string; reason?: string; requeues: number; hasEnded: boolean };
  next: string;
  /** What a person can do, if anything. */
  cure?: string;
  traces: string[];
  /** What could not be read, a sentence or two for each. */
  unreadable?: string[];
  /** Where the events came from, and as of when they and Slurm's state are known. */
  basis?: { events: "history" | "published" | "none"; eventsAtMs?: number; slurmAtMs?: number; historyError?: string };
}
