/** What an edit of each key does to a running cluster. docs/reference/changes.md has the same table. */
import { contentHash } from "../config/content-hash.ts";
import type { Config, Nodeset } from "../config/types.ts";
import { writtenNodeset } from "../config/reading/written-form.ts";

export const CLASS_TEXTS = {
  fixed: "cannot change under a running cluster",
  "at-once": "takes effect at once",
  "next-vm": "holds for VMs made from now on; running ones stay",
  slurm: "slurmctld reads it, and running jobs go on",
  count: "new nodes come at once; removed ones go when their jobs have ended",
  hardware: "if the nodes' hardware changes, their VMs are replaced once their jobs have finished",
  replace: "the nodeset's VMs are replaced once their jobs have finished",
  cluster: "all VMs are replaced once their jobs have finished",
  partition: "slurmctld reads it once the jobs that need the old partition have run",
  "next-start": "the agent and the functions use it from their next start",
  deploy: "takes effect with the next deployment",
  unused: "has no effect",
} as const;
export type KeyClass = keyof typeof CLASS_TEXTS;

type Classes = Partial<Record<KeyClass, string>>;

const COUNTS = "node_count_static node_count_dynamic_max";
const NAME_AND_COUNTS = `nodeset_name ${COUNTS}`;

/** By section, the keys of each class. A key with keys below it gives them its class, unless it is a section. */
const SECTIONS = {
  top: {
    fixed: "slurm_cluster_name project bucket_path universe_domain",
    "at-once": "mode max_hourly_cost repair_on_drain region slurm_bin_dir slurm_log_dir enable_debug_logging tuning",
    "next-vm": `slurm_control_host slurm_control_addr slurm_control_host_port munge_secret munge_mount enable_slurm_auth
      slurm_key_secret slurm_key_mount network_storage disable_default_mounts compute_startup_scripts_timeout
      preemption_signal slurm_backup_controller_name slurm_backup_controller_ip health_check`,
    // A VM that booted without a prolog or an epilog fetches them when Slurm first asks for one.
    slurm: "budgets hybrid fast_start weight_by_cost install_dir prolog_scripts epilog_scripts",
    // Slurm fails every task on a VM that lacks the TaskProlog, and a task's user cannot fetch the scripts.
    cluster: "task_prolog_scripts task_epilog_scripts",
    "next-start": "google_app_cred_path endpoint_versions",
    deploy: "controller login login_network_storage login_startup_scripts_timeout",
    unused: "slurm_scripts_dir extra_logging_flags",
  },
  cloud_parameters: {
    slurm: `resume_timeout suspend_timeout resume_rate suspend_rate slurmd_timeout unkillable_step_timeout tree_width
      private_data scheduler_parameters topology_plugin topology_param no_comma_params`,
    // A slurmd and its running steps keep the values that they started with.
    cluster: "prolog_flags switch_type",
  },
  nodeset: {
    count: NAME_AND_COUNTS,
    hardware: `machine_type instance_template threads_per_core gpu node_conf instance_properties
      instance_properties_json`,
    // Each decides where VMs are looked for, how they are grouped, or how long Slurm waits for a queued one.
    replace: "region accelerator_topology dws_flex",
    "next-vm": `zone_policy_allow zone_policy_deny zone_target_shape subnetwork spot image disk_size_gb disk_type
      additional_disks labels metadata tags additional_networks bandwidth_tier enable_shielded_vm
      shielded_instance_config service_account network_storage fallbacks enable_placement placement_max_distance
      reservation_name future_reservation maintenance_interval health_check`,
    "at-once": `hourly_cost enable_maintenance_reservation enable_opportunistic_maintenance enable_physical_topology
      warm_spares rollout`,
  },
  nodeset_tpu: {
    count: NAME_AND_COUNTS,
    hardware: "node_type node_conf",
    replace: "zone accelerator_config queued",
    "next-vm": `subnetwork service_account network_storage runtime_version tf_version spot preemptible reserved
      enable_public_ip data_disks docker_image`,
    "at-once": "hourly_cost preserve_tpu rollout",
  },
  nodeset_condor: {
    count: NAME_AND_COUNTS,
    hardware: "processors memory_mb node_conf",
    replace: "ce port use_local_schedd working_directory slurmd_port",
    "next-vm": "executable extra_submit munge_key_file pilot_environment",
    slurm: "max_wait_seconds",
    "at-once": "days_to_keep_logs days_to_keep_remote_logs x509_proxy token_file grid_env",
  },
  nodeset_dyn: { slurm: "nodeset_name nodeset_feature" },
  partitions: {
    partition: "partition_name partition_nodeset partition_nodeset_tpu partition_nodeset_dyn partition_nodeset_condor",
    slurm: "partition_conf enable_job_exclusive",
  },
} satisfies Record<string, Classes>;
export type Section = keyof typeof SECTIONS;

/** By section, then by key. */
export const KEY_CLASSES = new Map(
  Object.entries(SECTIONS).map(([section, classes]) => [
    section,
    new Map(
      Object.entries(classes).flatMap(([name, keys]) =>
        keys.split(/\s+/).map((key) => [key, name as KeyClass] as const),
      ),
    ),
  ]),
);

export interface ChangedKey {
  key: string;
  class: KeyClass;
}

export function isEqual(a: unknown, b: unknown): boolean {
  return a === b || JSON.stringify(a) === JSON.stringify(b) || contentHash([a]) === contentHash([b]);
}

export function changedKeys(section: Section, before: object, after: object): ChangedKey[] {
  return [...(KEY_CLASSES.get(section) ?? [])].flatMap(([key, keyClass]) =>
    isEqual(Reflect.get(before, key), Reflect.get(after, key)) ? [] : { key, class: keyClass },
  );
}

/** A nodeset that moves between VMs, TPUs and pilots has one changed key: the section that it moves to. */
export function changedNodesetKeys(before: Nodeset, after: Nodeset): ChangedKey[] {
  const [old, next] = [writtenNodeset(before), writtenNodeset(after)];
  if (old.section !== next.section) return [{ key: next.section, class: "replace" }];
  return changedKeys(next.section, old.keys, next.keys);
}

/** The switch plugins of Slurm 22.05 to 26.05. */
const SWITCH_TYPE = /^switch\/(none|cray_aries|hpe_slingshot|nvidia_imex)$/;

/** Keys outside the nodesets and partitions. */
export function changedClusterKeys(before: Config, after: Config): ChangedKey[] {
  const top = changedKeys("top", before, after).map((changed): ChangedKey => {
    const { key } = changed;
    if (key === "task_prolog_scripts" || key === "task_epilog_scripts") {
      return before[key] ? { key, class: after[key] ? "next-vm" : "slurm" } : changed;
    }
    if (key !== "prolog_scripts" && key !== "epilog_scripts") return changed;
    // Slurm's files say only whether there are scripts, so a change from some to others concerns only new VMs.
    return before[key].length > 0 && after[key].length > 0 ? { key, class: "next-vm" } : changed;
  });
  // A misspelt plugin is tried at once, so that Slurm refuses it before the whole cluster has been emptied for it.
  const isMisspelt = !SWITCH_TYPE.test(after.cloud_parameters.switch_type ?? "switch/none");
  const cloud = changedKeys("cloud_parameters", before.cloud_parameters, after.cloud_parameters).map(
    ({ key, class: usual }): ChangedKey => ({
      key: `cloud_parameters.${key}`,
      class: key === "switch_type" && isMisspelt ? "slurm" : usual,
    }),
  );
  return [...top, ...cloud];
}
