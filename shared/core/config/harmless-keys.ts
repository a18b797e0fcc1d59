/**
 * Keys that Cluster Toolkit's Terraform writes, or once wrote, and that change neither what slurmburst buys nor how jobs
 * behave. They load with any value. docs/reference/toolkit-keys.md gives the reason for each.
 */

/** What slurm-gcp installs on its controller. That stays in place, unless the deployment makes a new controller. */
export const CONTROLLER_SETUP_KEYS = [
  "slurm_conf_tpl",
  "slurmdbd_conf_tpl",
  "cgroup_conf_tpl",
  "jobsubmit_lua_tpl",
  "ompi_version",
  "cloudsql_secret",
  "accounting_storage_backup_host",
  "enable_bigquery_load",
];

/** By the key of the mapping that holds them, which is "" at the top level. */
export const HARMLESS_KEYS = new Map([
  [
    "",
    [
      ...CONTROLLER_SETUP_KEYS,
      "controller_state_disk",
      "controller_startup_scripts_timeout",
      "backup_controller_key_timeout",
      "controller_network_attachment",
      "login_groups",
      "cluster_id",
      "output_dir",
      "slurm_gcp_scripts_md5",
      "controller_startup_scripts_md5",
      "compute_startup_scripts_md5",
      "nodeset_startup_scripts_md5",
      "login_startup_scripts_md5",
      "prolog_scripts_md5",
      "epilog_scripts_md5",
    ],
  ],
  ["endpoint_versions", ["bq"]],
  ["network_storage", ["client_install_runner", "mount_runner"]],
  ["login_network_storage", ["client_install_runner", "mount_runner"]],
]);
