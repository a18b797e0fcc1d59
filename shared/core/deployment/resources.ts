/** The cloud resources of one cluster, described once for the functions, the controller and the local cloud. */

export const TOPICS = ["create", "delete", "register", "interrupt", "commands", "dead-letters"] as const;
export type Topic = (typeof TOPICS)[number];

export interface FunctionSpec {
  /** The export of `functions/index.ts`. */
  name: string;
  /** The topic whose push subscription calls it, or the scheduler. */
  trigger: Topic | "scheduler";
}

export const FUNCTIONS: readonly FunctionSpec[] = [
  { name: "create", trigger: "create" },
  { name: "delete", trigger: "delete" },
  { name: "register", trigger: "register" },
  { name: "interrupt", trigger: "interrupt" },
  { name: "slurmsync", trigger: "scheduler" },
];

/**
 * Requests mostly wait. Those on one instance share its copy of the records and its commits, so this is high enough for
 * one instance to serve a busy cluster.
 */
export const REQUESTS_PER_INSTANCE = 80;
/** Every commit is conditional on one Firestore document, so more instances would only make each other retry. */
export const MAX_INSTANCES = 10;

/** The longest that Pub/Sub allows; for push it is also the HTTP timeout. */
export const PUSH_ACK_DEADLINE_SECONDS = 600;
/** The agent acts on a command within seconds; after a crash, this is how soon it gets the command again. */
export const COMMANDS_ACK_DEADLINE_SECONDS = 60;
export const RETRY_BACKOFF_SECONDS = { minimum: 1, maximum: 60 } as const;
/** About a quarter of an hour of retries. After that the message is given up, and a sync pass does its work. */
export const MAX_DELIVERY_ATTEMPTS = 20;
/** The finest period that Cloud Scheduler offers. */
export const SYNC_PERIOD_SECONDS = 60;

/**
 * A topic and its one subscription share this name. The cluster's name is in it, so that clusters can share a project.
 */
export function topicName(cluster: string, topic: Topic): string {
  return `slurmburst-${cluster}-${topic}`;
}

/** The Firestore database of a cluster. */
export function databaseName(cluster: string): string {
  return `slurmburst-${cluster}`;
}

/** The network that the `controller` block makes, and its subnetwork in each region. */
export function networkName(cluster: string): string {
  return `slurmburst-${cluster}`;
}

/** Objects under the cluster's `bucket_path`. */
export const OBJECTS = {
  config: "config.yaml",
  /** scripts/node/boot.sh, put there by the deployment. */
  bootScript: "boot/boot.sh",
  tpuBootScript: "boot/tpu.sh",
  healthScript: "boot/health.sh",
  /** Written by the agent. */
  report: "controller/report.json",
  epoch: "controller/epoch.json",
  definition: "controller/definition.json",
  budgetAlerts: "controller/budget-alerts.json",
  /** Written by the agents of a cluster with a backup controller. */
  lease: "controller/lease.json",
  standby: "controller/standby.json",
  slurmFiles: "controller/slurm-files.json",
  /** Written by the functions, for a controller that has no Compute permission. */
  facts: "published/facts.json",
  topology: "published/topology.json",
  fleet: "published/fleet.json",
  spend: "published/spend.json",
  goodConfig: "published/good-config.json",
  /** Written after each scheduled pass, also in shadow mode, when nothing is recorded in Firestore. */
  lastPass: "published/last-pass.json",
  /** Holds, the pause and releases, written by operators. */
  controls: "operator/controls.json",
} as const;

/** The spending of each month that is over. */
export const MONTHS_FOLDER = "published/months/";
export const DAMAGED_SPEND = "published/spend.damaged";

/** `month` is as in 2026-03. */
export function monthObject(month: string): string {
  return `${MONTHS_FOLDER}${month}.json`;
}

/** Where the consoles of VMs that did not join are saved, under `bucket_path`. */
export function consoleFolder(nodeset: string): string {
  return `consoles/${nodeset}/`;
}

/** Where a VM says why it could not boot, as `<name>-<instance id>.txt`, under `bucket_path`. */
export const BOOT_FAILURES_FOLDER = "boot-failures/";
/** Where a VM that failed its health check leaves the evidence, named in the same way. */
export const HEALTH_FAILURES_FOLDER = "health-failures/";

/** Labels on every VM. The first two are slurm-gcp's, and together say that a VM is this cluster's. */
export const LABELS = {
  cluster: "slurm_cluster_name",
  role: "slurm_instance_role",
  nodeset: "slurm_nodeset",
  job: "slurm_job_id",
  generation: "slurmburst_generation",
  launch: "slurmburst_launch",
  settings: "slurmburst_settings",
} as const;

/**
 * The first eight hex digits of the `requestId` of every create call of a cluster. A Compute operation has no labels,
 * so once Firestore is lost this is the only way to tell the cluster's running creates from others'.
 */
export function launchIdPrefix(cluster: string): string {
  return fingerprint(cluster);
}

/** Eight hex digits that change when the text does (FNV-1a). Not for secrets. */
export function fingerprint(text: string): string {
  let hash = 0x811c9dc5;
  for (let index = 0; index < text.length; index++) hash = Math.imul(hash ^ text.charCodeAt(index), 0x01000193);
  return (hash >>> 0).toString(16).padStart(8, "0");
}

/** A UUID that follows from the text, for a request that must have the same id when it is repeated. */
export function uuidOf(text: string): string {
  const hex = [0, 1, 2, 3].map((part) => fingerprint(`${part} ${text}`)).join("");
  return hex.replace(/^(.{8})(.{4}).(.{3}).(.{3})/, "$1-$2-4$3-8$4-");
}
