/** What the boot script is told about its node. docs/reference/nodes.md describes the format. */
import { healthCheckOf } from "../config/health-check.ts";
import type { Config, Mount, Nodeset } from "../config/types.ts";

/** What slurm-gcp's controllers export, and its nodes mount. */
export const DEFAULT_MOUNTS = ["/home", "/opt/apps"];
/** `hard` makes a job wait for an NFS server that is away. A soft mount would lose the job's writes. */
const NFS_OPTIONS = "defaults,hard";
/** Cluster Toolkit's default for `login_startup_scripts_timeout`. */
const LOGIN_SCRIPTS_SECONDS = 300;

/** Where a slurmd fetches its configuration, as HOST:PORT. A backup controller follows after a comma. */
export function confServerOf(config: Config): string {
  const [port] = config.slurm_control_host_port.split("-");
  const primary = config.slurm_control_addr ?? config.slurm_control_host;
  const backup = config.slurm_backup_controller_ip ?? config.slurm_backup_controller_name;
  // slurmd fails on a list that names one host twice.
  return [...new Set([primary, backup ?? primary])].map((host) => `${host}:${port}`).join(",");
}

export function nodeSettings(config: Config, nodeset: Nodeset): string {
  return textOf([
    ["nodeset", nodeset.nodeset_name],
    ...hostRows(config, nodeset.network_storage),
    ["scripts-timeout", String(config.compute_startup_scripts_timeout)],
    ...(config.prolog_scripts.length > 0 ? [["needs-scripts", "prolog"]] : []),
    ...(config.epilog_scripts.length > 0 ? [["needs-scripts", "epilog"]] : []),
    ...(nodeset.tpu ? [["is-slice", "true"]] : []),
    ...(nodeset.tpu?.docker_image ? [["docker-image", nodeset.tpu.docker_image]] : []),
    ["preemption-signal", config.preemption_signal],
    ...healthRows(config, nodeset),
  ]);
}

export function loginSettings(config: Config): string {
  const seconds = config.login_startup_scripts_timeout ?? LOGIN_SCRIPTS_SECONDS;
  return textOf([...hostRows(config, config.login_network_storage), ["scripts-timeout", String(seconds)]]);
}

/** One setting a line, with tabs between its fields. No value of a configuration holds a tab or a line end. */
function textOf(rows: string[][]): string {
  return rows.map((fields) => `${fields.join("\t")}\n`).join("");
}

/** The settings that compute and login nodes share. */
function hostRows(config: Config, ownMounts: Mount[]): string[][] {
  const controller = config.slurm_control_addr ?? config.slurm_control_host;
  return [
    ["conf-server", confServerOf(config)],
    ["slurm-bin-dir", config.slurm_bin_dir ?? "/usr/local/bin"],
    ["slurm-log-dir", config.slurm_log_dir],
    ["universe-domain", config.universe_domain],
    ["secrets-version", config.endpoint_versions.secret_manager ?? "v1"],
    config.slurm_key_mount
      ? keyRow("slurm", config.slurm_key_secret, config.slurm_key_mount)
      : keyRow("munge", config.munge_secret, config.munge_mount),
    ...mountsOf(config, ownMounts, controller).map((mount) => ["mount", ...mountFields(mount)]),
  ];
}

function healthRows(config: Config, nodeset: Nodeset): string[][] {
  const check = healthCheckOf(config, nodeset);
  if (check === undefined) return [];
  return [
    ["health-interval", String(check.interval_seconds)],
    ["health-timeout", String(check.timeout_seconds)],
    ...(check.gpu ? [["health-gpu", "true"]] : []),
    ...(check.gpu && check.gpuCount ? [["health-gpus", String(check.gpuCount)]] : []),
    ...(check.scripts ? [["health-scripts", "true"]] : []),
  ];
}

function keyRow(kind: "munge" | "slurm", secret: string | undefined, mount: Mount): string[] {
  return secret === undefined ? [`${kind}-mount`, ...mountFields(mount)] : [`${kind}-secret`, secret];
}

/**
 * Of several mounts on one folder, the host's own wins over the cluster's, and that over a default. Outer folders come
 * first.
 */
function mountsOf(config: Config, ownMounts: Mount[], controller: string): Mount[] {
  const defaults = (config.disable_default_mounts ? [] : DEFAULT_MOUNTS).map(
    (path): Mount => ({ server_ip: controller, remote_mount: path, local_mount: path, fs_type: "nfs" }),
  );
  const all = [...defaults, ...config.network_storage, ...ownMounts];
  const byFolder = new Map(all.map((mount) => [mount.local_mount.replace(/\/+$/, ""), mount]));
  return [...byFolder].sort(([a], [b]) => (a < b ? -1 : 1)).map(([, mount]) => mount);
}

function mountFields({ fs_type: type, server_ip: server, remote_mount: remote, ...mount }: Mount): string[] {
  const source = type === "gcsfuse" || server === undefined ? remote : `${server}:/${remote.replace(/^\/+/, "")}`;
  return [type, source, mount.local_mount, mount.mount_options ?? (type === "nfs" ? NFS_OPTIONS : "defaults")];
}
