import type { ZoneSpread } from "../machine.ts";

/** Extra `slurm.conf` settings, with every value already spelt as Slurm wants it. */
export type SlurmSettings = Record<string, string>;

/** Another thing to buy for the same Slurm nodes. It changes only what it names. */
export interface Fallback {
  machine_type?: string;
  spot?: boolean;
  after_seconds: number;
  max_nodes?: number;
  hourly_cost?: number;
}

export interface InlineDisk {
  disk_size_gb: number;
  disk_type: string;
}

export interface Mount {
  /** The controller where the file names none, except for `gcsfuse`, which has no server. */
  server_ip?: string;
  remote_mount: string;
  local_mount: string;
  fs_type: string;
  mount_options?: string;
}

export interface TpuSettings {
  zone: string;
  /** Such as `v4-32`. It is derived where the file gives `accelerator_config`. */
  accelerator_type: string;
  /** With the API's name for the generation. Where it is set, a request carries it and not the accelerator type. */
  accelerator_config?: { type: string; topology: string };
  runtime_version: string;
  tier: "on-demand" | "spot" | "preemptible" | "reserved";
  /** Stopped and kept where another is deleted. */
  preserve: boolean;
  /** Asked for as a queued resource. */
  queued: boolean;
  enable_public_ip: boolean;
  /** Each a disk's name, or its link. */
  data_disks: string[];
  docker_image?: string;
}

/** Where pilots are sent, how, and where their files stay. */
export interface CondorSite {
  /** The HTCondor-CE's host. Without it, the local pool. */
  ce?: string;
  port: number;
  /** With a CE: a grid-universe job through the local schedd, or else straight to the CE's, with spooling. */
  use_local_schedd: boolean;
  working_directory: string;
  days_to_keep_logs: number;
  days_to_keep_remote_logs: number;
  x509_proxy?: string;
  token_file?: string;
  /** A file of `NAME=value` lines for the HTCondor tools. */
  grid_env?: string;
}

export interface CondorSettings extends CondorSite {
  /** Ours, where it is not set. */
  executable?: string;
  processors: number;
  memory_mb: number;
  /** Submit lines, as written. */
  extra_submit: string[];
  /** How long a pilot may wait for a slot before its node is given up. */
  max_wait_seconds: number;
  /** Sent with each pilot, for hosts that run no munged with the cluster's key. */
  munge_key_file?: string;
  pilot_environment?: Record<string, string>;
  /** Of node 0; node i listens on this plus i. A checked configuration always has it. */
  slurmd_port?: number;
}

export interface Nodeset {
  nodeset_name: string;
  node_count_static: number;
  node_count_dynamic_max: number;
  node_conf: SlurmSettings;
  /** Always set: from the zones, the subnetwork, a regional template or the top-level `region`. */
  region: string;
  zone_policy_allow: string[];
  zone_policy_deny: string[];
  zone_target_shape: ZoneSpread;
  subnetwork?: string;
  /** How many consecutive nodes one machine backs, from an index that is a multiple of it. Each takes its own call. */
  group_size?: number;
  /** Set on a nodeset from `nodeset_tpu`, whose machines are TPU slices. */
  tpu?: TpuSettings;
  /** Set on a nodeset from `nodeset_condor`, whose machines are pilots. */
  condor?: CondorSettings;
  /** Either this or `machine_type` is set, except for TPUs and pilots. */
  instance_template?: string;
  machine_type?: string;
  spot?: boolean;
  threads_per_core?: number;
  gpu?: { type: string; count: number };
  image?: string;
  disk_size_gb?: number;
  disk_type?: string;
  additional_disks: InlineDisk[];
  labels: Record<string, string>;
  service_account?: { email: string; scopes: string[] };
  network_storage: Mount[];
  enable_maintenance_reservation?: boolean;
  enable_opportunistic_maintenance?: boolean;
  enable_physical_topology?: boolean;
  fallbacks: Fallback[];
  enable_placement?: boolean;
  placement_max_distance?: number;
  accelerator_topology?: string;
  reservation_name?: string;
  future_reservation?: string;
  maintenance_interval?: string;
  /** Also what the file gives as `instance_properties_json`. It holds no null. */
  instance_properties?: Record<string, unknown>;
  dws_flex?: { enabled: boolean; max_run_duration: number; use_job_duration: boolean; use_bulk_insert: boolean };
  hourly_cost?: number;
}

export interface DynamicNodeset {
  nodeset_name: string;
  nodeset_feature: string;
}

export interface Partition {
  partition_name: string;
  /** Those of `partition_nodeset_tpu` too. */
  partition_nodeset: string[];
  partition_nodeset_dyn: string[];
  partition_nodeset_condor?: string[];
  partition_conf: SlurmSettings;
  enable_job_exclusive: boolean;
}

export interface CloudParameters {
  resume_timeout: number;
  suspend_timeout: number;
  resume_rate: number;
  suspend_rate: number;
  slurmd_timeout: number;
  unkillable_step_timeout: number;
  tree_width: number;
  private_data: string[];
  scheduler_parameters: string[];
  topology_plugin: string;
  topology_param?: string;
  prolog_flags?: string;
  switch_type?: string;
  /** Leaves out the settings whose values are comma-separated lists, for a site that writes its own. */
  no_comma_params: boolean;
}

export interface Tuning {
  /** How often the agent reports Slurm's state. */
  report_seconds: number;
  /** How long a zone and machine type that ran out is avoided. */
  shortage_seconds: number;
  /** How long a failed node rests before it is returned to service. */
  cooldown_seconds: number;
  /** How often one job is requeued for failed nodes. */
  max_job_retries: number;
  /** How many boots may fail in a row before a nodeset is stopped. */
  boot_failures: number;
  /** How long without a report before the controller counts as silent. */
  silent_controller_seconds: number;
  /** How long it may be silent before its VMs are deleted. Unset: never. */
  delete_when_silent_seconds?: number;
}

/** The network and the controller VM that the deployment makes. */
export interface Controller {
  zone: string;
  machine_type: string;
  image?: string;
  disk_size_gb: number;
  /** Address ranges by region. The controller's own region always has one. */
  subnets: Record<string, string>;
}

/** A checked configuration with its defaults filled in. Nodesets and partitions are keyed by their names. */
export interface Config {
  slurm_cluster_name: string;
  project?: string;
  bucket_path?: string;
  mode: "active" | "shadow";
  max_hourly_cost?: number;
  region?: string;
  hybrid: boolean;
  /** Jobs start as soon as their new nodes are up. Unset when it is off. */
  fast_start?: boolean;
  slurm_control_host: string;
  slurm_control_addr?: string;
  slurm_control_host_port: string;
  install_dir?: string;
  slurm_scripts_dir?: string;
  slurm_bin_dir?: string;
  slurm_log_dir: string;
  universe_domain: string;
  endpoint_versions: { compute?: string; storage?: string; tpu?: string; secret_manager?: string };
  google_app_cred_path?: string;
  enable_debug_logging: boolean;
  extra_logging_flags: { trace_api?: boolean; subproc?: boolean; hostlists?: boolean };
  /** A Secret Manager secret, by name or as `projects/…`. With it, nodes do not use `munge_mount`. */
  munge_secret?: string;
  munge_mount: Mount;
  network_storage: Mount[];
  login_network_storage: Mount[];
  disable_default_mounts: boolean;
  compute_startup_scripts_timeout: number;
  /** What a node's jobs are sent when its VM is about to be preempted, without `SIG`. */
  preemption_signal: string;
  prolog_scripts: string[];
  epilog_scripts: string[];
  cloud_parameters: CloudParameters;
  tuning: Tuning;
  controller?: Controller;
  nodeset: Record<string, Nodeset>;
  nodeset_dyn: Record<string, DynamicNodeset>;
  /** Apart from `nodeset`, so that nothing on the cloud's side takes them for its own. See `sides.ts`. */
  nodeset_condor?: Record<string, Nodeset>;
  /** Only in the pilots' view of the configuration: the nodesets that the functions look after. */
  nodeset_cloud?: Record<string, Nodeset>;
  partitions: Record<string, Partition>;
}
