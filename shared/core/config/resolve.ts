import { resolveCondorNodesets, withPilotTimeouts } from "./condor-nodesets.ts";
import { checkController, withControllerDefaults } from "./controller.ts";
import type { Findings, KeyPath } from "./findings.ts";
import { checkNodeNames, nameEntries, refuseDuplicates } from "./naming.ts";
import { resolveNodeset } from "./nodesets.ts";
import { resolvePartitions } from "./partitions.ts";
import { checkPlacement } from "./placement.ts";
import type { WrittenConfig } from "./schema.ts";
import { withPilots } from "./sides.ts";
import { checkTpuStartup, resolveTpuNodeset } from "./tpu-nodesets.ts";
import type { Config, Mount, Nodeset } from "./types.ts";
import { nodesetName, partitionName } from "./values.ts";

/** A slurmd cannot forward messages to dynamic nodes or pilots, whose addresses it lacks, so then none is forwarded. */
const TREE_WIDTH = { usual: 128, withDynamicNodes: 65_533 } as const;

/** Fills in the defaults that follow from other keys, and checks the keys against each other. */
export function resolveConfig(given: WrittenConfig, findings: Findings): Config {
  const { nodeset_tpu: writtenTpus, nodeset_condor: writtenPilots = {}, ...written } = withControllerDefaults(given);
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
  const config: Config = {
    ...written,
    slurm_control_host: host,
    munge_mount: served(written.munge_mount),
    network_storage: written.network_storage.map(served),
    login_network_storage: written.login_network_storage.map(served),
    cloud_parameters: { ...written.cloud_parameters, tree_width: written.cloud_parameters.tree_width ?? treeWidth },
    nodeset: Object.fromEntries(resolved.map((nodeset) => [nodeset.nodeset_name, nodeset])),
    nodeset_dyn: Object.fromEntries(dynamic.map(({ name, entry }) => [name, { ...entry, nodeset_name: name }])),
    ...(pilots.length > 0 && { nodeset_condor: resolveCondorNodesets(written.slurm_cluster_name, pilots, findings) }),
    partitions: resolvePartitions(partitions, sections, findings),
  };
  checkNodeNames(withPilots(config), [...nodesets, ...tpus, ...pilots], findings);
  checkTpuStartup(config, findings);
  for (const { name, path } of nodesets) {
    if (config.nodeset[name]) checkPlacement(config.nodeset[name], config.slurm_cluster_name, path, findings);
  }
  checkVersions(config, findings);
  checkSilence(config, findings);
  checkController(config, findings);
  listIdleKeys(config, findings);
  return withPilotTimeouts(config, pilots, findings);
}

function withServer(mount: Mount, controller: string): Mount {
  const { server_ip: server, ...rest } = mount;
  if (server !== undefined && server !== "$controller") return mount;
  return mount.fs_type === "gcsfuse" ? rest : { server_ip: controller, ...rest };
}

/** Keys of slurm-gcp that are checked and kept, but that nothing acts on. */
function listIdleKeys(config: Config, findings: Findings): void {
  for (const [flag, isOn] of Object.entries(config.extra_logging_flags)) {
    if (isOn) findings.notUsed(["extra_logging_flags", flag]);
  }
  if (config.login_network_storage.length > 0) findings.notUsed(["login_network_storage"]);
  if (config.slurm_scripts_dir !== undefined) findings.notUsed(["slurm_scripts_dir"]);
}

/** The versions that there is a client for. Another would be ignored, or fail only once a function runs. */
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
