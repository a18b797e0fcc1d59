import { offlineShape } from "../config/nodesets/offline-shape.ts";
import { withPilots } from "../config/sides.ts";
import { settingOf } from "../config/slurm-settings.ts";
import type { Config, Partition } from "../config/types.ts";
import { nodeCount } from "../slurm/names.ts";
import { powerSaveParameters, prologLines, type PrologSite, schedulerParameters } from "./fast-start.ts";
import { epilogOf } from "./health-epilog.ts";
import { CUSTOM_SCRIPTS_DIR, jobSettings, type OwnSetting } from "./job-settings.ts";
import { JOB_SUBMIT_FILE, jobSubmitScript, needsJobSubmit } from "./job-submit.ts";
import { assignments, HEADER, lineOf, overridden, type Settings } from "./lines.ts";
import { defineNodes, firstNodes, type NodeDefinition } from "./nodes.ts";
import { preferences, separateLines } from "./pilots-first.ts";
import { isAtLeast } from "./release.ts";
import { tpuPartitionSettings } from "./slices.ts";
import type { YAML_FILE } from "./topology-choice.ts";
import { topologyFiles, type TopologyInputs } from "./topology-files.ts";
import { flexPartitionSettings } from "../config/nodesets/flex.ts";

export interface SlurmFileInputs extends TopologyInputs {
  hooks: { resumeProgram: string; suspendProgram: string };
  /** Used only under `fast_start`. If it is left out, the site has no PrologSlurmctld of its own. */
  prologSite?: PrologSite;
  /** Those that the site's own files set. */
  ownSettings?: OwnSetting[];
  /** Settings of the cluster that stay as Slurm has them, in place of the generated ones. */
  keptSettings?: Settings;
}

/**
 * Texts by file name. slurm.conf includes the first. Slurm reads the others as `gres.conf` and `topology.conf`
 * beside slurm.conf, so those must include them or link to them. A text of undefined removes the file.
 */
export type SlurmFiles = Record<"cloud.conf" | "cloud_gres.conf" | "cloud_topology.conf", string> & {
  [JOB_SUBMIT_FILE]?: string;
  [YAML_FILE]?: string | undefined;
};

export const SUSPEND_TIME_SECONDS = 300;
/** The boot script installs it. Not /sbin/reboot, which a pilot would run on a host that is not ours. */
const REBOOT_PROGRAM = "/var/lib/slurmburst/reboot";
const MIN_MB_PER_CPU = 100;

export function generateSlurmFiles(given: SlurmFileInputs): SlurmFiles {
  const inputs = { ...given, config: withPilots(given.config) };
  const { config, shapes } = inputs;
  const nodes = Object.values(config.nodeset)
    .filter((nodeset) => nodeCount(nodeset) > 0)
    .map((nodeset) => {
      const shape = nodeset.condor ? offlineShape(nodeset) : shapes[nodeset.nodeset_name];
      if (shape === undefined) throw new Error(`The hardware of nodeset ${nodeset.nodeset_name} is unknown.`);
      return defineNodes(config, nodeset, shape, inputs.ownSettings);
    });
  const topology = topologyFiles(inputs, nodes);
  // Under blocks Slurm 24.11 keeps its nodes in the order of their lines, which must not change under a running job.
  if (topology.fillerLines) nodes.sort((a, b) => a.hostlist.localeCompare(b.hostlist, "en", { numeric: true }));
  const preferred = new Set(preferences(config, nodes, inputs.slurmVersion).map(({ pilots }) => pilots));
  return {
    "cloud.conf": fileOf(
      assignments(clusterSettings(inputs, nodes, topology.plugin)),
      config.fast_start ? prologLines(inputs.hooks.resumeProgram, inputs.slurmVersion, inputs.prologSite) : [],
      ...nodes.map((node) => [
        ...(preferred.has(node)
          ? separateLines(config, node)
          : [lineOf({ NodeName: node.hostlist, ...node.settings })]),
        lineOf({ NodeSet: node.nodeset, Nodes: node.hostlist }),
      ]),
      topology.fillerLines ?? [],
      Object.values(config.nodeset_dyn).map((set) =>
        lineOf({ NodeSet: set.nodeset_name, Feature: set.nodeset_feature }),
      ),
      Object.values(config.partitions).map((partition) =>
        partitionLine(partition, nodes, inputs, topology.byPartition?.get(partition.partition_name)),
      ),
      assignments(suspendExceptions(config)),
    ),
    ...(needsJobSubmit(config) && { [JOB_SUBMIT_FILE]: jobSubmitScript(config) }),
    "cloud_gres.conf": fileOf(nodes.flatMap(gresLines)),
    "cloud_topology.conf": fileOf(topology.confLines),
    ...topology.yaml,
  };
}

function fileOf(...paragraphs: string[][]): string {
  const texts = paragraphs.filter((lines) => lines.length > 0).map((lines) => lines.join("\n"));
  return `${[HEADER, ...texts].join("\n\n")}\n`;
}

function clusterSettings(inputs: SlurmFileInputs, nodes: NodeDefinition[], plugin?: string): Settings {
  const { config, slurmVersion, hooks } = inputs;
  const cloud = config.cloud_parameters;
  // Without `cloud`, 22.05 hides powered-down nodes from every listing.
  const privateData = new Set([...cloud.private_data, ...(isAtLeast(slurmVersion, "23.02") ? [] : ["cloud"])]);
  const hasPilots = Object.values(config.nodeset).some(({ condor }) => condor);
  const hasOwnNodes = config.hybrid || Object.keys(config.nodeset_dyn).length > 0;
  const lists: Settings = {
    SlurmctldParameters: [
      "enable_configless",
      // Only a pilot's own registration tells where it has landed.
      ...(hasPilots ? ["cloud_reg_addrs"] : []),
      ...powerSaveParameters(config, slurmVersion),
    ].join(","),
    SchedulerParameters: schedulerParameters(config).join(","),
    PrivateData: [...privateData].join(","),
    // A node's next VM has another address, so Slurm must not cache it. From 23.11 it caches none anyway.
    CommunicationParameters: isAtLeast(slurmVersion, "23.11") ? undefined : "NoAddrCache",
    JobSubmitPlugins: needsJobSubmit(config) ? "lua" : undefined,
    GresTypes: nodes.some(({ gpus }) => gpus.length > 0) ? "gpu" : undefined,
  };
  return {
    ResumeProgram: hooks.resumeProgram,
    ResumeFailProgram: hooks.suspendProgram,
    SuspendProgram: hooks.suspendProgram,
    // The site's own nodes lack the program. Slurm would leave them DOWN, and slurmburst does not repair them.
    RebootProgram: hasOwnNodes || inputs.ownSettings?.includes("RebootProgram") ? undefined : REBOOT_PROGRAM,
    ResumeRate: cloud.resume_rate,
    ResumeTimeout: cloud.resume_timeout,
    SuspendRate: cloud.suspend_rate,
    SuspendTimeout: cloud.suspend_timeout,
    SlurmdTimeout: cloud.slurmd_timeout,
    UnkillableStepTimeout: cloud.unkillable_step_timeout,
    // On a hybrid cluster this is left to the site, whose own nodes depend on the value that it chose.
    ReturnToService: config.hybrid ? undefined : 0,
    TreeWidth: cloud.tree_width,
    // `readTopologySite` knows a copy of this line by the one before it.
    TopologyPlugin: plugin,
    SwitchType: cloud.switch_type,
    PrologFlags: cloud.prolog_flags,
    Prolog: config.prolog_scripts.length > 0 ? `${CUSTOM_SCRIPTS_DIR}/prolog.d/*` : undefined,
    Epilog: epilogOf(config, inputs.ownSettings),
    ...jobSettings(config, inputs.ownSettings),
    ...inputs.keptSettings,
    ...(!cloud.no_comma_params && lists),
  };
}

function partitionLine(
  partition: Partition,
  allNodes: NodeDefinition[],
  inputs: SlurmFileInputs,
  topology?: string,
): string {
  const { config, slurmVersion } = inputs;
  const { enable_job_exclusive: isExclusive, partition_conf: theirs } = partition;
  const nodes = allNodes.filter(({ nodeset }) => partition.partition_nodeset.includes(nodeset));
  const mbPerCpu = Math.max(MIN_MB_PER_CPU, Math.min(...nodes.map((node) => node.usableMbPerCpu)));
  const ours: Settings = {
    PartitionName: partition.partition_name,
    Nodes: [...nodes.map(({ nodeset }) => nodeset), ...partition.partition_nodeset_dyn].join(","),
    State: "UP",
    // Slurm takes DefMemPerCPU or DefMemPerNode, but not both.
    DefMemPerCPU: nodes.length === 0 || settingOf(theirs, "DefMemPerNode") ? undefined : mbPerCpu,
    SuspendTime: SUSPEND_TIME_SECONDS,
    OverSubscribe: isExclusive ? "EXCLUSIVE" : undefined,
    // A dynamic node that Slurm powered down would never be resumed.
    PowerDownOnIdle:
      isExclusive && partition.partition_nodeset_dyn.length === 0 && isAtLeast(slurmVersion, "23.02")
        ? "YES"
        : undefined,
    Topology: topology,
    ...tpuPartitionSettings(config, partition),
    ...flexPartitionSettings(config, partition),
  };
  return lineOf(overridden(ours, theirs));
}

function suspendExceptions(config: Config): Settings {
  return {
    SuspendExcNodes: Object.values(config.nodeset)
      .filter((nodeset) => nodeset.node_count_static > 0)
      .map((nodeset) => firstNodes(config, nodeset, nodeset.node_count_static))
      .join(","),
    SuspendExcParts: Object.values(config.partitions)
      .filter((partition) => partition.partition_nodeset_dyn.length > 0)
      .map((partition) => partition.partition_name)
      .join(","),
  };
}

function gresLines({ hostlist, gpus }: NodeDefinition): string[] {
  let next = 0;
  return gpus.map(({ type, count }) => {
    const devices = count === 1 ? String(next) : `[${next}-${next + count - 1}]`;
    next += count;
    return lineOf({ NodeName: hostlist, Name: "gpu", Type: type, File: `/dev/nvidia${devices}` });
  });
}
