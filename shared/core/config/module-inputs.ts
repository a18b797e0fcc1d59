/**
 * Keys of Cluster Toolkit that slurmburst does not act on. Its GKE modules write two. The rest are inputs that Terraform
 * does not pass on under the same name, and that reach a file when someone copies from a blueprint. Earlier releases
 * ignored them all, so a wrong one is a fault: see faults.ts.
 */
import { IN_TEMPLATE, type Section } from "./refusals.ts";

export interface ModuleInput {
  sections: Section[];
  keys: string[];
  causeAndCure: string;
  /** The values that ask for what slurmburst does anyway. Without this, those that are off or empty. */
  idle?: RegExp;
  /** Toolkit's default, where that is not slurmburst's. It loads, with a caution. */
  toolkitDefault?: RegExp;
  /** A key of slurmburst's that does what this one asks for. Beside it, any value is right. */
  metBy?: string;
}

type Values = Pick<ModuleInput, "idle" | "toolkitDefault" | "metBy">;

const ON = /^(true|yes|on)$/i;
const NEVER = /(?!)/;

function inputs(sections: Section[], ...rows: [keys: string, causeAndCure: string, values?: Values][]): ModuleInput[] {
  return rows.map(([keys, causeAndCure, values]) => ({ sections, keys: keys.split(/\s+/), causeAndCure, ...values }));
}

const use = (key: string): string => `this key has no effect. Use ${key}.`;

export const MODULE_INPUTS: ModuleInput[] = [
  ...inputs(
    ["top"],
    ["enable_hybrid", use("hybrid")],
    [
      "enable_backup_controller",
      "the deployment makes no backup controller. Name your own in slurm_backup_controller_name.",
      { metBy: "slurm_backup_controller_name" },
    ],
    ["login_nodes", use("a login block")],
    ["login_startup_script", "no VM runs a script from this key. Make it a custom script.", { idle: /^(# no-op)?$/ }],
    ["enable_default_mounts", use("disable_default_mounts"), { idle: ON }],
    [
      "enable_chs_gpu_health_check_prolog enable_chs_gpu_health_check_epilog",
      "slurmburst has a check of its own. Set `health_check: {gpu: true}`.",
    ],
    [
      "enable_external_prolog_epilog",
      "slurmburst does not bring Toolkit's script. Add it as a custom script, and list it in prolog_scripts or epilog_scripts.",
    ],
  ),
  ...inputs(
    ["top", "nodeset", "nodeset_tpu"],
    [
      "startup_script compute_startup_script",
      "no VM runs a script from this key. Make it a custom script.",
      { idle: /^(# no-op)?$/ },
    ],
  ),
  ...inputs(
    ["nodeset", "nodeset_tpu"],
    ["service_account_email", use("service_account: {email, scopes}")],
    [
      "service_account_scopes",
      use("service_account: {email, scopes}"),
      { idle: /^https:\/\/www\.googleapis\.com\/auth\/cloud-platform$/ },
    ],
    ["project_id", "all machines are made in the top-level project. Remove this setting.", { toolkitDefault: /./ }],
  ),
  ...inputs(["nodeset_tpu"], ["disable_public_ips", use("enable_public_ip"), { idle: ON }]),
  ...inputs(
    ["nodeset"],
    [
      `can_ip_forward confidential_instance_type disk_encryption_key disk_encryption_key_service_account disk_labels
        disk_resource_manager_tags resource_manager_tags enable_public_ips`,
      IN_TEMPLATE,
    ],
    ["spot_instance_config termination_action", IN_TEMPLATE, { idle: /^DELETE$/ }],
    ["disk_auto_delete disable_public_ips", IN_TEMPLATE, { idle: ON }],
    [
      "gke_nodepool",
      "these nodes are pods on GKE, and slurmburst would buy a VM for each. Replace the nodeset with a nodeset_dyn, and start the pods' slurmd with its feature.",
    ],
    ["source_image_project", use("image")],
    ["enable_smt", use("threads_per_core"), { idle: ON }],
    ["allow_automatic_updates", use("metadata: {google_disable_automatic_updates: TRUE}"), { idle: ON }],
    ["enable_oslogin", use("the item enable-oslogin in metadata"), { idle: NEVER, toolkitDefault: ON }],
    [
      "on_host_maintenance",
      use("scheduling.onHostMaintenance in instance_properties"),
      { toolkitDefault: /^TERMINATE$/ },
    ],
  ),
  ...inputs(
    ["partitions"],
    ["nodeset nodeset_tpu nodeset_dyn", use("partition_nodeset, partition_nodeset_tpu or partition_nodeset_dyn")],
    ["exclusive", use("enable_job_exclusive")],
    ["power_down_on_idle", use("PowerDownOnIdle in partition_conf")],
    ["is_default default", use("Default in partition_conf")],
    ["resume_timeout", use("ResumeTimeout in partition_conf")],
    ["suspend_timeout", use("SuspendTimeout in partition_conf")],
    ["suspend_time", use("SuspendTime in partition_conf"), { idle: /^300$/ }],
  ),
];
