/** The keys of a configuration file, with their defaults. The types in ../types.ts are derived from these schemas. */
import { z } from "zod";
import { isTpu7x, TPU7X_CAUSE } from "../../machines/tpu7x.ts";
import { budgetSchema } from "./budget-schema.ts";
import { condorNodesetSchema } from "./condor-schema.ts";
import { loginSchema } from "./login-schema.ts";
import { FUTURE_RESERVATION, RESERVATION } from "../nodesets/reservation-names.ts";
import { warmSparesSchema } from "./spares-schema.ts";
import * as value from "./values.ts";
import { shieldedVmSchema, vmSettingsSchema } from "./vm-schema.ts";

const { cost, flag, line, matching, oneOf, openMapping, positiveSeconds, seconds, slurmSeconds, wholeNumber, word } =
  value;

/** Compute's bounds on the run time of a flex-start VM. */
export const FLEX_RUN_SECONDS = { least: 600, most: 604_800 } as const;

const mountSchema = openMapping({
  /** Where the file names none, a checked configuration has the controller here. `gcsfuse` has no server. */
  server_ip: matching(/^(\$controller|[\w@:,.[\]-]+)$/, "a host name, an address or $controller").optional(),
  remote_mount: line,
  local_mount: line,
  fs_type: word.default("nfs"),
  mount_options: line.optional(),
});
const mounts = z.array(mountSchema).default([]);
const diskSizeGb = wholeNumber(10, 65_536);

/** Another machine type or price model for the same Slurm nodes. It changes only what it names. */
const fallbackSchema = z.strictObject({
  machine_type: value.machineType.optional(),
  spot: flag.optional(),
  after_seconds: seconds.default(0),
  max_nodes: value.nodeCount.optional(),
  hourly_cost: cost.optional(),
});

/** How running VMs are replaced. */
const rolloutSchema = z.strictObject({
  /** Stale VMs are replaced unasked. */
  automatic: flag.optional(),
  /** How many VMs or TPU slices may be out of service at once. Unset: one. */
  max_unavailable: wholeNumber(1, 10_000).optional(),
  /** VMs that are older than this are replaced unasked. */
  max_age_seconds: positiveSeconds.optional(),
});

const healthCheckSchema = z.strictObject({
  gpu: flag.default(false),
  /** Runs the site's own scripts, those of the role `health`. */
  scripts: flag.default(false),
  interval_seconds: wholeNumber(1, 86_400).default(60),
  /** For each call of nvidia-smi, and each script. A node whose job has ended takes no new one meanwhile. */
  timeout_seconds: wholeNumber(1, 300).default(30),
});

export const nodesetSchema = openMapping({
  nodeset_name: value.nodesetName.optional(),
  node_count_static: value.nodeCount.default(0),
  node_count_dynamic_max: value.nodeCount.default(0),
  /** How many idle dynamic nodes are kept up ahead of demand. Unset when it is 0. */
  warm_spares: warmSparesSchema.optional(),
  node_conf: value.slurmSettings.default({}),
  region: value.region.optional(),
  zone_policy_allow: z.array(value.zone).default([]),
  zone_policy_deny: z.array(value.zone).default([]),
  zone_target_shape: oneOf("ANY_SINGLE_ZONE", "ANY", "BALANCED").default("ANY_SINGLE_ZONE"),
  subnetwork: word.optional(),
  /** Either this or `machine_type` is set, except for TPUs and pilots. */
  instance_template: word.optional(),
  machine_type: value.machineType.optional(),
  spot: flag.optional(),
  threads_per_core: wholeNumber(1, 2).optional(),
  gpu: z.strictObject({ type: word, count: wholeNumber(1, 16) }).optional(),
  image: word.optional(),
  disk_size_gb: diskSizeGb.optional(),
  disk_type: word.optional(),
  additional_disks: z.array(z.strictObject({ disk_size_gb: diskSizeGb, disk_type: word })).default([]),
  labels: value.labels.default({}),
  ...vmSettingsSchema.shape,
  service_account: z
    .strictObject({
      /** Unset: the cluster's own account for nodes. */
      email: word.optional(),
      scopes: z.array(word).default(["https://www.googleapis.com/auth/cloud-platform"]),
    })
    .optional(),
  network_storage: mounts,
  health_check: healthCheckSchema.optional(),
  enable_maintenance_reservation: flag.optional(),
  enable_opportunistic_maintenance: flag.optional(),
  enable_physical_topology: flag.optional(),
  rollout: rolloutSchema.optional(),
  fallbacks: z.array(fallbackSchema).default([]),
  enable_placement: flag.optional(),
  placement_max_distance: wholeNumber(1, 3).optional(),
  accelerator_topology: matching(/^[1-9]\d{0,3}(x[1-9]\d{0,3})+$/, "the GPUs along each edge, as in 1x72").optional(),
  reservation_name: matching(RESERVATION, "NAME or projects/PROJECT/reservations/NAME").optional(),
  future_reservation: matching(FUTURE_RESERVATION, "NAME or projects/PROJECT/futureReservations/NAME").optional(),
  maintenance_interval: oneOf("AS_NEEDED", "PERIODIC", "RECURRENT").optional(),
  instance_properties: z.unknown().optional(),
  instance_properties_json: z.unknown().optional(),
  dws_flex: z
    .strictObject({
      enabled: flag.default(true),
      max_run_duration: wholeNumber(FLEX_RUN_SECONDS.least, FLEX_RUN_SECONDS.most).default(FLEX_RUN_SECONDS.most),
      use_job_duration: flag.default(false),
      use_bulk_insert: flag.default(false),
    })
    .optional(),
  hourly_cost: cost.optional(),
});

const TPU_VERSIONS = ["V2", "V3", "V4", "V5E", "V5LITE_POD", "V5P", "V6E"] as const;

export const tpuNodesetSchema = openMapping({
  ...nodesetSchema.pick({
    nodeset_name: true,
    node_count_static: true,
    node_count_dynamic_max: true,
    node_conf: true,
    subnetwork: true,
    service_account: true,
    network_storage: true,
    hourly_cost: true,
    rollout: true,
  }).shape,
  zone: value.zone,
  node_type: word.optional(),
  accelerator_config: z
    .strictObject({
      version: z.enum(TPU_VERSIONS, {
        error: ({ input }) => `one of ${TPU_VERSIONS.join(", ")}${isTpu7x(input) ? `: ${TPU7X_CAUSE}` : ""}`,
      }),
      topology: matching(/^[1-9]\d*(x[1-9]\d*)+$/, "the chips along each edge, as in 2x4 or 2x2x4"),
    })
    .optional(),
  runtime_version: word.optional(),
  tf_version: word.optional(),
  spot: flag.default(false),
  preemptible: flag.default(false),
  reserved: flag.default(false),
  queued: flag.default(false),
  preserve_tpu: flag.default(false),
  enable_public_ip: flag.default(false),
  data_disks: z
    .array(
      matching(
        /^((https:\/\/[\w./-]+\/)?projects\/[\w.:-]+\/zones\/[a-z0-9-]+\/disks\/)?[a-z][a-z0-9-]*$/,
        "a disk's name, or projects/PROJECT/zones/ZONE/disks/NAME",
      ),
    )
    .default([]),
  docker_image: matching(
    /^[a-z0-9][\w@:./-]*$/,
    "an image, such as us-docker.pkg.dev/PROJECT/REPO/NAME:TAG",
  ).optional(),
});

const dynamicNodesetSchema = openMapping({ nodeset_name: value.nodesetName.optional(), nodeset_feature: word });

export const partitionSchema = openMapping({
  partition_name: value.partitionName.optional(),
  partition_nodeset: z.array(line).default([]),
  partition_nodeset_tpu: z.array(line).default([]),
  partition_nodeset_dyn: z.array(line).default([]),
  partition_nodeset_condor: z.array(line).optional(),
  partition_conf: value.slurmSettings.default({}),
  enable_job_exclusive: flag.default(false),
});

const cloudParametersSchema = openMapping({
  resume_timeout: wholeNumber(1, 65_535).default(300),
  suspend_timeout: slurmSeconds.default(300),
  resume_rate: wholeNumber(0, 65_533).default(0),
  suspend_rate: wholeNumber(0, 65_533).default(0),
  slurmd_timeout: slurmSeconds.default(300),
  unkillable_step_timeout: slurmSeconds.default(300),
  tree_width: wholeNumber(1, 65_533).optional(),
  private_data: z.array(word).default([]),
  scheduler_parameters: z.array(word).default(["bf_continue", "salloc_wait_nodes", "ignore_prefer_validation"]),
  topology_plugin: value.wordOrNothing.optional(),
  topology_param: value.wordOrNothing.optional(),
  prolog_flags: word.optional(),
  switch_type: word.optional(),
  /** Leaves out the settings whose values are comma-separated lists, for a site that writes its own. */
  no_comma_params: flag.default(false),
});

const tuningSchema = z.strictObject({
  /** How often the agent reports Slurm's state. */
  report_seconds: positiveSeconds.default(20),
  /** How long a zone and machine type that ran out is avoided. */
  shortage_seconds: seconds.default(180),
  /** How long a failed node rests before it is returned to service. */
  cooldown_seconds: seconds.default(120),
  /** How often one job is requeued for failed nodes. */
  max_job_retries: wholeNumber(0, 10_000).default(10),
  /** How many boots may fail in a row before a nodeset is stopped. */
  boot_failures: wholeNumber(1, 10_000).default(3),
  /** How long without a report before the controller counts as silent. */
  silent_controller_seconds: positiveSeconds.default(300),
  /** How long the controller may be silent before its VMs are deleted. Unset: never. */
  delete_when_silent_seconds: positiveSeconds.optional(),
  /** How long VMs are kept after Slurm has lost its state. Unset: six hours. */
  lost_state_seconds: seconds.optional(),
});

const addressRange = matching(
  /^((25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)\.){3}0\/([89]|1\d|2[0-4])$/,
  "an IPv4 range from /8 to /24, such as 10.128.0.0/16",
);

const secretName = matching(
  /^([\w-]+|projects\/[a-z0-9][a-z0-9.:-]*\/secrets\/[\w-]+(\/versions\/[\w-]+)?)$/,
  "a secret's name, or projects/PROJECT/secrets/NAME",
);

/** A MySQL or MariaDB server of the site's, for slurmdbd. */
const databaseSchema = z.strictObject({
  host: matching(/^([\w.-]+|[\da-fA-F]*(:[\da-fA-F]*){2,7})$/, "a host name or an address, without a port"),
  port: wholeNumber(1, 65_535).default(3306),
  name: matching(/^\w{1,64}$/, "letters, digits and underscores").default("slurm_acct_db"),
  user: matching(/^[\w.@-]+$/, "a user's name in the database").default("slurm"),
  password_secret: secretName,
});

const stateDiskSchema = z.strictObject({
  size_gb: diskSizeGb.optional(),
  /** A disk that the stack attaches, but neither makes nor deletes. */
  existing: matching(/^[a-z]([a-z0-9-]{0,61}[a-z0-9])?$/, "the name of a disk in the controller's zone").optional(),
  /** How long each day's snapshot is kept. With 0, none is made. */
  snapshot_days: wholeNumber(0, 1000).optional(),
  delete_at_destroy: flag.optional(),
});

/** The network and the controller VM that the deployment makes. */
const controllerSchema = z.strictObject({
  zone: value.zone,
  machine_type: value.machineType.default("e2-standard-2"),
  image: word.optional(),
  disk_size_gb: diskSizeGb.default(100),
  /** Address ranges by region. In a checked configuration, the controller's own region always has one. */
  subnets: z.record(value.region, addressRange).default({}),
  ...shieldedVmSchema.shape,
  /** Where the VM gets Node.js, laid out as nodejs.org/dist is. */
  node_mirror: value.httpUrl.optional(),
  npm_registry: value.httpUrl.optional(),
  accounting: value.onOrMapping(z.strictObject({ enforce: flag.optional(), database: databaseSchema.optional() })),
  state_disk: value.onOrMapping(stateDiskSchema),
});

const apiVersion = matching(/^[a-z0-9]+$/, "an API version, such as v1 or beta").optional();

/**
 * Where nodes mount `slurm.key` from. The default is the folder in which a Cluster Toolkit controller exports its key.
 */
export const slurmKeyMountSchema = mountSchema.extend({
  remote_mount: line.default("/slurm/key_distribution"),
  local_mount: line.default("/mnt/slurm-key"),
});

export const configSchema = openMapping({
  slurm_cluster_name: value.clusterName,
  project: matching(/^[a-z0-9]([a-z0-9.:-]*[a-z0-9])?$/, "a project id, such as my-project").optional(),
  bucket_path: matching(/^gs:\/\/[a-z0-9][a-z0-9._-]+[a-z0-9](\/.*)?$/, "gs://BUCKET/FOLDER").optional(),
  mode: oneOf("active", "shadow").default("active"),
  max_hourly_cost: cost.optional(),
  /** Unset when there are none. */
  budgets: z.array(budgetSchema).optional(),
  /** Among the nodesets that fit a job, Slurm takes the cheaper. Unset when it is off. */
  weight_by_cost: flag.optional(),
  repair_on_drain: flag.optional(),
  region: value.region.optional(),
  hybrid: flag.default(false),
  /** Jobs start as soon as their new nodes are up. Unset when it is off. */
  fast_start: flag.optional(),
  slurm_control_host: word.optional(),
  slurm_control_addr: word.optional(),
  slurm_control_host_port: matching(/^\d{1,5}(-\d{1,5})?$/, "a port, or a range as in 6820-6830").default("6820-6830"),
  slurm_backup_controller_name: word.optional(),
  slurm_backup_controller_ip: word.optional(),
  install_dir: line.optional(),
  slurm_scripts_dir: line.optional(),
  slurm_bin_dir: line.default("/usr/local/bin"),
  slurm_log_dir: line.default("/var/log/slurm"),
  universe_domain: matching(/^[a-z0-9.-]+$/, "a domain, such as googleapis.com").default("googleapis.com"),
  endpoint_versions: openMapping({
    compute: apiVersion,
    storage: apiVersion,
    tpu: apiVersion,
    secret_manager: apiVersion,
  }).default({}),
  google_app_cred_path: line.optional(),
  enable_debug_logging: flag.default(false),
  extra_logging_flags: openMapping({
    trace_api: flag.optional(),
    subproc: flag.optional(),
    hostlists: flag.optional(),
  }).default({}),
  /** A Secret Manager secret, by name or as `projects/…`. With it, nodes do not use `munge_mount`. */
  munge_secret: secretName.optional(),
  munge_mount: mountSchema
    .extend({ remote_mount: line.default("/etc/munge"), local_mount: line.default("/mnt/munge") })
    .prefault({}),
  /** Slurm's daemons use `auth/slurm` in place of munge. */
  enable_slurm_auth: flag.optional(),
  /** As `munge_secret`, for `slurm.key`. */
  slurm_key_secret: secretName.optional(),
  /** In a checked configuration, set exactly when `enable_slurm_auth` is on. */
  slurm_key_mount: slurmKeyMountSchema.optional(),
  network_storage: mounts,
  login: loginSchema.optional(),
  login_network_storage: mounts,
  /** In a checked configuration, set only beside `login`. */
  login_startup_scripts_timeout: seconds.optional(),
  disable_default_mounts: flag.default(false),
  compute_startup_scripts_timeout: seconds.default(300),
  /**
   * What a node's jobs are sent when its VM is about to be preempted, without `SIG`. URG is the default because a job
   * that does not trap it keeps running, and so is requeued when its node is lost. The others would end such a job.
   */
  preemption_signal: oneOf("URG", "USR1", "USR2", "TERM", "INT", "HUP").default("URG"),
  prolog_scripts: z.array(line).default([]),
  epilog_scripts: z.array(line).default([]),
  /** Each of these two is unset when it is empty. */
  task_prolog_scripts: z.array(line).optional(),
  task_epilog_scripts: z.array(line).optional(),
  health_check: healthCheckSchema.optional(),
  cloud_parameters: cloudParametersSchema.prefault({}),
  tuning: tuningSchema.prefault({}),
  controller: controllerSchema.optional(),
  nodeset: z.record(line, nodesetSchema).default({}),
  nodeset_tpu: z.record(line, tpuNodesetSchema).default({}),
  nodeset_dyn: z.record(line, dynamicNodesetSchema).default({}),
  nodeset_condor: z.record(line, condorNodesetSchema).optional(),
  partitions: z.record(line, partitionSchema).default({}),
});

/**
 * Keys that an earlier release ignored. A file that loaded then must still load, so a wrong value or place of one is a
 * fault, and a slip in its name gets a caution.
 */
export const ADDED_KEYS = new Set([
  "enable_slurm_auth",
  "slurm_key_secret",
  "slurm_key_mount",
  "warm_spares",
  "budgets",
  "login",
  "login_startup_scripts_timeout",
  "weight_by_cost",
  "shielded_instance_config",
  "slurm_backup_controller_name",
  "slurm_backup_controller_ip",
  "repair_on_drain",
  "health_check",
  "task_prolog_scripts",
  "task_epilog_scripts",
  "rollout",
]);

/**
 * A configuration as its file gives it, with the fixed defaults filled in, but not those that follow from other keys.
 */
export type WrittenConfig = z.infer<typeof configSchema>;
export type WrittenNodeset = z.infer<typeof nodesetSchema>;
export type WrittenTpuNodeset = z.infer<typeof tpuNodesetSchema>;

export function configJsonSchema(): Record<string, unknown> {
  return { title: "slurmburst configuration", ...z.toJSONSchema(configSchema, { io: "input" }) };
}
