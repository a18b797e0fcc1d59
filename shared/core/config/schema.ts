/** The keys of a configuration file, with their defaults. A loose object lets other keys pass as not used. */
import { z } from "zod";
import { condorNodesetSchema } from "./condor-schema.ts";
import { FUTURE_RESERVATION, RESERVATION } from "./reservation-names.ts";
import * as value from "./values.ts";
import { FLEX_RUN_SECONDS } from "./flex.ts";

const { cost, flag, line, matching, oneOf, positiveSeconds, seconds, slurmSeconds, wholeNumber, word } = value;

const mountSchema = z.looseObject({
  server_ip: matching(/^(\$controller|[\w@:,.[\]-]+)$/, "a host name, an address or $controller").optional(),
  remote_mount: line,
  local_mount: line,
  fs_type: word.default("nfs"),
  mount_options: line.optional(),
});
const mounts = z.array(mountSchema).default([]);
const diskSizeGb = wholeNumber(10, 65_536);

const fallbackSchema = z.strictObject({
  machine_type: value.machineType.optional(),
  spot: flag.optional(),
  after_seconds: seconds.default(0),
  max_nodes: value.nodeCount.optional(),
  hourly_cost: cost.optional(),
});

export const nodesetSchema = z.looseObject({
  nodeset_name: value.nodesetName.optional(),
  node_count_static: value.nodeCount.default(0),
  node_count_dynamic_max: value.nodeCount.default(0),
  node_conf: value.slurmSettings.default({}),
  region: value.region.optional(),
  zone_policy_allow: z.array(value.zone).default([]),
  zone_policy_deny: z.array(value.zone).default([]),
  zone_target_shape: oneOf("ANY_SINGLE_ZONE", "ANY", "BALANCED").default("ANY_SINGLE_ZONE"),
  subnetwork: word.optional(),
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
  service_account: z
    .strictObject({ email: word, scopes: z.array(word).default(["https://www.googleapis.com/auth/cloud-platform"]) })
    .optional(),
  network_storage: mounts,
  enable_maintenance_reservation: flag.optional(),
  enable_opportunistic_maintenance: flag.optional(),
  enable_physical_topology: flag.optional(),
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

export const tpuNodesetSchema = z.looseObject({
  ...nodesetSchema.pick({
    nodeset_name: true,
    node_count_static: true,
    node_count_dynamic_max: true,
    node_conf: true,
    subnetwork: true,
    service_account: true,
    network_storage: true,
    hourly_cost: true,
  }).shape,
  zone: value.zone,
  node_type: word.optional(),
  accelerator_config: z
    .strictObject({
      version: oneOf("V2", "V3", "V4", "V5E", "V5LITE_POD", "V5P", "V6E"),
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

const dynamicNodesetSchema = z.looseObject({ nodeset_name: value.nodesetName.optional(), nodeset_feature: word });

export const partitionSchema = z.looseObject({
  partition_name: value.partitionName.optional(),
  partition_nodeset: z.array(line).default([]),
  partition_nodeset_tpu: z.array(line).default([]),
  partition_nodeset_dyn: z.array(line).default([]),
  partition_nodeset_condor: z.array(line).optional(),
  partition_conf: value.slurmSettings.default({}),
  enable_job_exclusive: flag.default(false),
});

const cloudParametersSchema = z.looseObject({
  resume_timeout: wholeNumber(1, 65_535).default(300),
  suspend_timeout: slurmSeconds.default(300),
  resume_rate: wholeNumber(0, 65_533).default(0),
  suspend_rate: wholeNumber(0, 65_533).default(0),
  slurmd_timeout: slurmSeconds.default(300),
  unkillable_step_timeout: slurmSeconds.default(300),
  tree_width: wholeNumber(1, 65_533).optional(),
  private_data: z.array(word).default([]),
  scheduler_parameters: z.array(word).default(["bf_continue", "salloc_wait_nodes", "ignore_prefer_validation"]),
  topology_plugin: word.default("topology/tree"),
  topology_param: word.optional(),
  prolog_flags: word.optional(),
  switch_type: word.optional(),
  no_comma_params: flag.default(false),
});

const tuningSchema = z.strictObject({
  report_seconds: positiveSeconds.default(20),
  shortage_seconds: seconds.default(180),
  cooldown_seconds: seconds.default(120),
  max_job_retries: wholeNumber(0, 10_000).default(10),
  boot_failures: wholeNumber(1, 10_000).default(3),
  silent_controller_seconds: positiveSeconds.default(300),
  delete_when_silent_seconds: positiveSeconds.optional(),
});

const addressRange = matching(
  /^((25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)\.){3}0\/([89]|1\d|2[0-4])$/,
  "an IPv4 range from /8 to /24, such as 10.128.0.0/16",
);

const controllerSchema = z.strictObject({
  zone: value.zone,
  machine_type: value.machineType.default("e2-standard-2"),
  image: word.optional(),
  disk_size_gb: diskSizeGb.default(100),
  subnets: z.record(value.region, addressRange).default({}),
});

const apiVersion = matching(/^[a-z0-9]+$/, "an API version, such as v1 or beta").optional();

export const configSchema = z.looseObject({
  slurm_cluster_name: value.clusterName,
  project: matching(/^[a-z0-9]([a-z0-9.:-]*[a-z0-9])?$/, "a project id, such as my-project").optional(),
  bucket_path: matching(/^gs:\/\/[a-z0-9][a-z0-9._-]+[a-z0-9](\/.*)?$/, "gs://BUCKET/FOLDER").optional(),
  mode: oneOf("active", "shadow").default("active"),
  max_hourly_cost: cost.optional(),
  region: value.region.optional(),
  hybrid: flag.default(false),
  fast_start: flag.optional(),
  slurm_control_host: word.optional(),
  slurm_control_addr: word.optional(),
  slurm_control_host_port: matching(/^\d{1,5}(-\d{1,5})?$/, "a port, or a range as in 6820-6830").default("6820-6830"),
  install_dir: line.optional(),
  slurm_scripts_dir: line.optional(),
  slurm_bin_dir: line.default("/usr/local/bin"),
  slurm_log_dir: line.default("/var/log/slurm"),
  universe_domain: matching(/^[a-z0-9.-]+$/, "a domain, such as googleapis.com").default("googleapis.com"),
  endpoint_versions: z
    .looseObject({ compute: apiVersion, storage: apiVersion, tpu: apiVersion, secret_manager: apiVersion })
    .default({}),
  google_app_cred_path: line.optional(),
  enable_debug_logging: flag.default(false),
  extra_logging_flags: z
    .looseObject({ trace_api: flag.optional(), subproc: flag.optional(), hostlists: flag.optional() })
    .default({}),
  munge_secret: matching(
    /^([\w-]+|projects\/[a-z0-9][a-z0-9.:-]*\/secrets\/[\w-]+(\/versions\/[\w-]+)?)$/,
    "a secret's name, or projects/PROJECT/secrets/NAME",
  ).optional(),
  munge_mount: mountSchema
    .extend({ remote_mount: line.default("/etc/munge"), local_mount: line.default("/mnt/munge") })
    .prefault({}),
  network_storage: mounts,
  login_network_storage: mounts,
  disable_default_mounts: flag.default(false),
  compute_startup_scripts_timeout: seconds.default(300),
  // Only URG leaves a job that does not trap it running, to be requeued with its node's loss.
  preemption_signal: oneOf("URG", "USR1", "USR2", "TERM", "INT", "HUP").default("URG"),
  prolog_scripts: z.array(line).default([]),
  epilog_scripts: z.array(line).default([]),
  cloud_parameters: cloudParametersSchema.prefault({}),
  tuning: tuningSchema.prefault({}),
  controller: controllerSchema.optional(),
  nodeset: z.record(line, nodesetSchema).default({}),
  nodeset_tpu: z.record(line, tpuNodesetSchema).default({}),
  nodeset_dyn: z.record(line, dynamicNodesetSchema).default({}),
  nodeset_condor: z.record(line, condorNodesetSchema).optional(),
  partitions: z.record(line, partitionSchema).default({}),
});

/** With the fixed defaults filled in, but not those that follow from other keys. */
export type WrittenConfig = z.infer<typeof configSchema>;
export type WrittenNodeset = z.infer<typeof nodesetSchema>;
export type WrittenTpuNodeset = z.infer<typeof tpuNodesetSchema>;

export function configJsonSchema(): Record<string, unknown> {
  return { title: "slurmburst configuration", ...z.toJSONSchema(configSchema, { io: "input" }) };
}
