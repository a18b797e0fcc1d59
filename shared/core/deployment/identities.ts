import { healthCheckOf } from "../config/health-check.ts";
import type { Config } from "../config/types.ts";
import { REPORTABLE_TYPES } from "../machines/host-faults.ts";
import { fingerprint, HEALTH_FAILURES_FOLDER, type Topic } from "./resources.ts";

/** Who may do what. The Pulumi program grants this, less what `projectGrantsOf` leaves out. The local cloud enforces it. */

export const IDENTITY_NAMES = [
  "create",
  "delete",
  "register",
  "interrupt",
  "slurmsync",
  "controller",
  "node",
  "login",
] as const;
export type IdentityName = (typeof IDENTITY_NAMES)[number];

export interface Grants {
  /** Permissions on the project, as one custom role. */
  project: readonly string[];
  /** Permissions on the cluster's own Firestore database. */
  database: readonly string[];
  publishes: readonly Topic[];
  pulls: readonly Topic[];
  /** Prefixes under `bucket_path`. `creates` allows new objects only; `writes` also replaces them. */
  objects: { reads: readonly string[]; creates: readonly string[]; writes: readonly string[]; lists: boolean };
  /** It may run VMs as the nodes' service accounts. */
  actsAsNodes?: boolean;
  readsMungeKey?: boolean;
}

/**
 * Every function needs these: each reads single VMs, and each may be the first to find Firestore empty, and must then
 * look for running create operations.
 */
const LOOK = [
  "compute.instances.get",
  "compute.instanceTemplates.list",
  "compute.regions.get",
  "compute.regionOperations.list",
  "compute.zoneOperations.list",
  "tpu.nodes.get",
  "tpu.nodes.list",
] as const;

const LIST = "compute.instances.list";
/** To label a VM and its disks with their exclusive job after a call that several jobs shared. */
const LABEL = ["compute.disks.get", "compute.disks.setLabels", "compute.instances.setLabels"] as const;
/** To find the VMs whose image is no longer the one that their nodeset or its family gives. */
const READ_IMAGES = ["compute.disks.get", "compute.images.get", "compute.images.getFromFamily"] as const;
/** To look up a nodeset's template, machine type and reservation when the stored copy is missing or old. */
const DESCRIBE = [
  "compute.futureReservations.get",
  "compute.reservations.get",
  "compute.instanceTemplates.get",
  "compute.machineTypes.get",
  "tpu.acceleratortypes.get",
  "tpu.runtimeversions.get",
] as const;

const CREATE = [
  "compute.disks.create",
  "compute.disks.setLabels",
  "compute.disks.use",
  "compute.disks.useReadOnly",
  "compute.images.useReadOnly",
  "compute.instances.create",
  "compute.instances.setLabels",
  "compute.instances.setMetadata",
  "compute.instances.setServiceAccount",
  "compute.instances.setTags",
  "compute.instanceTemplates.useReadOnly",
  "compute.networks.use",
  "compute.networks.useExternalIp",
  "compute.subnetworks.use",
  "compute.subnetworks.useExternalIp",
  "tpu.nodes.create",
  "tpu.nodes.start",
  "tpu.nodes.update",
  "tpu.operations.get",
] as const;

/**
 * A function waits for the operation that makes or deletes a placement policy, so it must be able to read that
 * operation.
 */
const MAKE_POLICIES = [
  "compute.regionOperations.get",
  "compute.resourcePolicies.create",
  "compute.resourcePolicies.use",
];
const DELETE_POLICIES = ["compute.regionOperations.get", "compute.resourcePolicies.delete"];

/**
 * For flex-start through a managed group. A resize request and the members are read and changed under the group's
 * permissions. Making a template reads the images and networks that it names.
 */
const READ_QUEUE = "compute.instanceGroupManagers.get";
export const OPEN_QUEUE = [
  READ_QUEUE,
  "compute.images.get",
  "compute.instanceGroupManagers.create",
  "compute.instanceGroupManagers.update",
  "compute.instanceGroupManagers.use",
  "compute.instanceGroups.create",
  "compute.instanceTemplates.create",
  "compute.networks.get",
  "compute.regionOperations.get",
  "compute.subnetworks.get",
  "compute.zoneOperations.get",
] as const;
export const CLOSE_QUEUE = [
  READ_QUEUE,
  "compute.instanceGroupManagers.delete",
  "compute.instanceGroupManagers.update",
  "compute.instanceGroups.delete",
  "compute.instanceTemplates.delete",
] as const;

/** Google has no permission for `reportHostAsFaulty` alone. */
const REPORT_HOST = "compute.instances.update";

const RECORDS = ["create", "delete", "get", "update"].map((verb) => `datastore.entities.${verb}`);

/** Any function may find work that is another function's or the agent's, so each may publish to all of their topics. */
function functionGrants(project: readonly string[], objects: Partial<Grants["objects"]> = {}): Grants {
  return {
    project: [...new Set([...LOOK, ...project])],
    database: RECORDS,
    publishes: ["create", "delete", "register", "commands"],
    pulls: [],
    objects: { reads: [""], creates: [], writes: [], lists: true, ...objects },
  };
}

export const GRANTS: Record<IdentityName, Grants> = {
  create: { ...functionGrants([LIST, ...DESCRIBE, ...MAKE_POLICIES, ...CREATE, ...OPEN_QUEUE]), actsAsNodes: true },
  delete: functionGrants(
    [
      LIST,
      ...DELETE_POLICIES,
      ...DESCRIBE,
      "compute.instances.delete",
      "compute.instances.getSerialPortOutput",
      "tpu.nodes.delete",
      "tpu.nodes.stop",
      ...CLOSE_QUEUE,
    ],
    {
      creates: ["consoles/"],
    },
  ),
  register: functionGrants([
    LIST,
    ...LABEL,
    "tpu.operations.get",
    READ_QUEUE,
    "compute.regionOperations.get",
    "compute.zoneOperations.get",
  ]),
  interrupt: functionGrants(DESCRIBE),
  slurmsync: functionGrants(
    [
      LIST,
      ...LABEL,
      ...READ_IMAGES,
      "compute.resourcePolicies.list",
      ...DESCRIBE,
      "compute.instances.performMaintenance",
      REPORT_HOST,
      "compute.zoneOperations.get",
    ],
    { writes: ["published/"] },
  ),
  controller: {
    project: [],
    database: [],
    publishes: ["create", "delete"],
    pulls: ["commands"],
    objects: { reads: [""], creates: ["consoles/"], writes: ["controller/"], lists: true },
    readsMungeKey: true,
  },
  // Every user with a job on a node can get this identity's token, so it can change nothing that others rely on.
  node: {
    project: ["logging.logEntries.create", "monitoring.timeSeries.create"],
    database: [],
    publishes: [],
    pulls: [],
    objects: {
      reads: ["boot/", "slurm-"],
      creates: ["boot-failures/", HEALTH_FAILURES_FOLDER],
      writes: [],
      lists: true,
    },
    readsMungeKey: true,
  },
  // Every user who can log in can get this identity's token, so it can change nothing at all.
  login: {
    project: [],
    database: [],
    publishes: [],
    pulls: [],
    objects: { reads: ["slurm-login-"], creates: [], writes: [], lists: true },
    readsMungeKey: true,
  },
};

/** The identities that this cluster's deployment makes. */
export function identitiesOf(config: Config): IdentityName[] {
  return IDENTITY_NAMES.filter((identity) => identity !== "login" || config.login !== undefined);
}

/** A template's machine type is not known offline, so there the site must have asked for reports. */
function mayReportHosts(config: Config): boolean {
  return Object.values(config.nodeset).some(
    (nodeset) =>
      [nodeset, ...nodeset.fallbacks].some(({ machine_type: type }) => REPORTABLE_TYPES.test(type ?? "")) ||
      (nodeset.instance_template !== undefined && (config.repair_on_drain || healthCheckOf(config, nodeset)?.gpu)),
  );
}

/** An identity's permissions on the project. The one to report a host reaches far, so only a site that can use it has it. */
export function projectGrantsOf(identity: IdentityName, config: Config): string[] {
  return GRANTS[identity].project.filter((name) => name !== REPORT_HOST || mayReportHosts(config));
}

/** The one account that Pub/Sub and the scheduler call the functions as. */
export const INVOKER = "invoker";
/** The account that Cloud Build builds the functions as. */
export const BUILDER = "builder";

/** A service account's id has at most 30 characters, so a long cluster name is cut, and a hash keeps clusters apart. */
export function accountId(cluster: string, identity: IdentityName | typeof INVOKER | typeof BUILDER): string {
  return `sb-${cluster.slice(0, 9)}-${fingerprint(cluster).slice(0, 6)}-${identity}`;
}

export function accountEmail(
  project: string,
  cluster: string,
  identity: IdentityName | typeof INVOKER | typeof BUILDER,
): string {
  return `${accountId(cluster, identity)}@${project}.iam.gserviceaccount.com`;
}

/** The Secret Manager secret that holds the munge key, where the deployment keeps one. */
export function mungeSecretName(cluster: string): string {
  return `slurmburst-${cluster}-munge-key`;
}

/** The secret that holds the key of `auth/slurm`. */
export function slurmKeySecretName(cluster: string): string {
  return `slurmburst-${cluster}-slurm-key`;
}
