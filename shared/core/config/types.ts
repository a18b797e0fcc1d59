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
  /** Either this or `machine_type` is set. */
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
  fallbacks: Fallback[];
  hourly_cost?: number;
}

export interface DynamicNodeset {
  nodeset_name: string;
  nodeset_feature: string;
}

export interface Partition {
  partition_name: string;
  partition_nodeset: string[];
  partition_nodeset_dyn: string[];
  partition_conf: SlurmSettings;
  enable_job_exclusive: boolean;
}

export interface CloudParameters {
  resume_timeout: number;
  suspend_timeout: number;
}

/** A checked configuration with its defaults filled in. Nodesets and partitions are keyed by their names. */
export interface Config {
  slurm_cluster_name: string;
  project?: string;
  bucket_path?: string;
  mode: "active" | "shadow";
  max_hourly_cost?: number;
  slurm_bin_dir?: string;
  slurm_log_dir: string;
  universe_domain: string;
  endpoint_versions: { compute?: string; storage?: string; tpu?: string; secret_manager?: string };
  google_app_cred_path?: string;
  enable_debug_logging: boolean;
  cloud_parameters: CloudParameters;
  nodeset: Record<string, Nodeset>;
  nodeset_dyn: Record<string, DynamicNodeset>;
  partitions: Record<string, Partition>;
}
