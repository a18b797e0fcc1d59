import { resolveCondorNodesets, withPilotTimeouts } from "./nodesets/pilots.ts";
import { BLOCK_PLUGIN, hasRacks, TREE_PLUGIN } from "../machines/placement.ts";
import { resolveBudgets } from "./budgets.ts";
import { checkController, withControllerDefaults } from "./controller.ts";
import { resolveFaults } from "./faults.ts";
import type { Findings, KeyPath } from "./reading/findings.ts";
import { resolveLogin } from "./login.ts";
import { checkNodeNames, nameEntries, refuseDuplicates } from "./naming.ts";
import { resolveNodeset } from "./nodesets/vms.ts";
import { resolvePartitions } from "./partitions.ts";
import { checkPlacement } from "./nodesets/placement.ts";
import { checkSpares } from "./nodesets/spares.ts";
import { slurmKeyMountSchema, type WrittenConfig } from "./schema/config-schema.ts";
import { withPilots } from "./sides.ts";
import { checkTpuStartup, resolveTpuNodeset } from "./nodesets/tpus.ts";
import type { Config, Mount, Nodeset } from "./types.ts";
import { nodesetName, partitionName } from "./schema/values.ts";
import { resolveShieldedVm } from "./nodesets/vm-settings.ts";

/**
 * The default TreeWidth. A slurmd cannot forward messages to dynamic nodes or pilots, whose addresses it lacks. With
 * those, the width is so large that slurmctld sends to every node itself.
 */
const TREE_WIDTH = { usual: 128, withDynamicNodes: 65_533 } as const;

/** Fills in the defaults that follow from other keys, and checks the keys against each other. */
export function resolveConfig(given: WrittenConfig, findings: Findings): Config {
  const {
    nodeset_tpu: writtenTpus,
    nodeset_condor: writtenPilots = {},
    slurm_key_mount: keyMount,
    budgets: writtenBudgets = [],
    login_startup_scripts_timeout: loginSeconds,
    ...written
  } = withControllerDefaults(given);
  const nodesets = nameEntries("nodeset", written.nodeset, "nodeset_name", nodesetName, findings);
  const tpus = nameEntries("nodeset_tpu", writtenTpus, "nodeset_name", nodesetName, findings);
  const dynamic = nameEntries("nodeset_dyn", written.nodeset_dyn, "nodeset_name", nodesetName, findings);
  const pilots = nameEntries("nodeset_condor", writtenPilots, "nodeset_name", nodesetName, findings);
  const partitions = nameEntries("partitions", written.partitions, "partition_name", partitionName, findings);
  refuseDuplicates([...nodesets, ...tpus, ...dynamic, ...pilots], findings);
  refuseDuplicates(partitions, findings);

  const host = written.slurm_control_host ?? `${written.slurm_cluster_name}-controller`;
  const served = (mount: Mount): Mount => withServer(mount, written.slurm_control_addr ?? host);
  const resolved = [
    ...nodesets.map(({ name, path, entry }) =>
      resolveNodeset({ ...entry, nodeset_name: name }, written.region, path, findings),
    ),
    ...tpus.map(({ name, path, entry }) => resolveTpuNodeset(name, entry, path, findings)),
  ].map((nodeset): Nodeset => ({ ...nodeset, network_storage: nodeset.network_storage.map(served) }));
  const treeWidth = dynamic.length + pilots.length > 0 ? TREE_WIDTH.withDynamicNodes : TREE_WIDTH.usual;
  const sections = { nodeset: nodesets, nodeset_tpu: tpus, nodeset_dyn: dynamic, nodeset_condor: pilots };
  const login = resolveLogin(written, findings);
  // Terraform writes this key for every cluster. It is left out where nothing uses it, so that the version stays.
  if (!login && loginSeconds !== undefined) findings.notUsed(["login_startup_scripts_timeout"]);
  const config: Config = {
    ...written,
    ...(written.controller && { controller: resolveShieldedVm(written.controller, ["controller"], findings) }),
    ...(login && { login, login_startup_scripts_timeout: loginSeconds }),
    slurm_control_host: host,
    munge_mount: served(written.munge_mount),
    ...(written.enable_slurm_auth && { slurm_key_mount: served(keyMount ?? slurmKeyMountSchema.parse({})) }),
    network_storage: written.network_storage.map(served),
    login_network_storage: written.login_network_storage.map(served),
    cloud_parameters: {
      ...written.cloud_parameters,
      tree_width: written.cloud_parameters.tree_width ?? treeWidth,
      topology_plugin:
        written.cloud_parameters.topology_plugin ?? (resolved.some(hasRacks) ? BLOCK_PLUGIN : TREE_PLUGIN),
    },
    nodeset: Object.fromEntries(resolved.map((nodeset) => [nodeset.nodeset_name, nodeset])),
    nodeset_dyn: Object.fromEntries(dynamic.map(({ name, entry }) => [name, { ...entry, nodeset_name: name }])),
    ...(pilots.length > 0 && { nodeset_condor: resolveCondorNodesets(written.slurm_cluster_name, pilots, findings) }),
    partitions: resolvePartitions(partitions, sections, findings),
  };
  checkNodeNames(withPilots(config), [...nodesets, ...tpus, ...pilots], findings);
  checkTpuStartup(config, findings);
  for (const { name, path } of nodesets) {
    if (config.nodeset[name]) checkPlacement(config.nodeset[name], config.slurm_cluster_name, path, findings);
    if (config.nodeset[name]) checkSpares(config, config.nodeset[name], path, findings);
  }
  const budgets = resolveBudgets(writtenBudgets, config, findings);
  if (budgets) config.budgets = budgets;
  checkVersions(config, findings);
  checkSilence(config, findings);
  checkController(config, findings);
  checkSlurmKey(given, findings);
  checkKeyBucket(config, findings);
  listIdleKeys(config, findings);
  const timed = withPilotTimeouts(config, pilots, findings);
  const faults = resolveFaults([...nodesets, ...tpus, ...pilots], findings);
  return faults.length === 0 ? timed : { ...timed, faults };
}

function withServer(mount: Mount, controller: string): Mount {
  const { server_ip: server, ...rest } = mount;
  if (server !== undefined && server !== "$controller") return mount;
  return mount.fs_type === "gcsfuse" ? rest : { server_ip: controller, ...rest };
}

function checkSlurmKey(given: WrittenConfig, findings: Findings): void {
  if (given.enable_slurm_auth) {
    if (Object.keys(given.nodeset_condor ?? {}).length === 0) return;
    const cure = "Remove enable_slurm_auth and use munge, or remove the pilots.";
    return findings.fault(["nodeset_condor"], `pilots know only munge, so they could not join. ${cure}`);
  }
  if (given.slurm_key_secret !== undefined)
    findings.fault(["slurm_key_secret"], "nodes would not read it. Set `enable_slurm_auth: true`, or remove it.");
  // Terraform can write `slurm_key_mount` for a cluster that uses munge, so it is no error.
  if (given.slurm_key_mount !== undefined) findings.notUsed(["slurm_key_mount"]);
}

/** In the mount of a key, and only there, slurm-gcp takes a bucket from `server_ip` and its folder from `remote_mount`. */
function checkKeyBucket(config: Config, findings: Findings): void {
  const [key, secret] = config.enable_slurm_auth
    ? (["slurm_key_mount", config.slurm_key_secret] as const)
    : (["munge_mount", config.munge_secret] as const);
  if (secret !== undefined || config[key]?.fs_type !== "gcsfuse" || config[key].server_ip === undefined) return;
  findings.fault(
    [key, "server_ip"],
    "a gcsfuse mount has no server. Name the bucket in remote_mount, and its folder in mount_options as only_dir=FOLDER.",
  );
}

/** Keys of slurm-gcp that are checked and kept, but that nothing acts on. */
function listIdleKeys(config: Config, findings: Findings): void {
  for (const [flag, isOn] of Object.entries(config.extra_logging_flags)) {
    if (isOn) findings.notUsed(["extra_logging_flags", flag]);
  }
  if (!config.login && config.login_network_storage.length > 0) findings.notUsed(["login_network_storage"]);
  if (config.slurm_scripts_dir !== undefined) findings.notUsed(["slurm_scripts_dir"]);
}

/**
 * Refuses an API version that there is no client for. It would otherwise be ignored, or fail only once a function runs.
 */
function checkVersions({ endpoint_versions: versions }: Config, findings: Findings): void {
  for (const [service, known] of [
    ["compute", ["v1", "beta"]],
    ["storage", ["v1"]],
  ] as const) {
    if (known.some((version) => version === (versions[service] ?? version))) continue;
    findings.problem(["endpoint_versions", service], `there is no client for it. Write ${known.join(" or ")}.`);
  }
}

/** A controller that reports on time must never count as silent, least of all where that deletes its VMs. */
function checkSilence({ tuning }: Config, findings: Findings): void {
  for (const key of ["silent_controller_seconds", "delete_when_silent_seconds"] as const) {
    const path: KeyPath = ["tuning", key];
    if ((tuning[key] ?? Infinity) > tuning.report_seconds || findings.isFaulty(path)) continue;
    findings.problem(
      path,
      `it would pass between two reports. Set it above report_seconds (${tuning.report_seconds}).`,
    );
  }
}
