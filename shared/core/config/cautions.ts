/**
 * Settings that load, and most likely do not do what was meant. Something outside the file can make each of them right.
 */
import { hasBackup } from "../controller/lease.ts";
import { DEFAULT_MOUNTS } from "../formats/node-settings.ts";
import { knownShape, STANDARD_SHAPES } from "../machines/machine-types.ts";
import { whyUnplaced } from "../machines/placement.ts";
import { nodeCount } from "../slurm/names.ts";
import { keysOfOtherNodes, USUAL_VALUES } from "../slurm-conf/job-settings.ts";
import { isFlexQueued } from "./nodesets/flex.ts";
import { isMapping } from "./reading/documents.ts";
import { nearMiss, quote } from "./reading/findings.ts";
import { settingOf } from "./slurm-settings.ts";
import type { Config, Mount, Nodeset, Partition } from "./types.ts";

/** The fields of `instance_properties` that a flex-start request sets itself. */
const SET_BY_FLEX = {
  top: ["reservationAffinity"],
  scheduling: ["maxRunDuration", "instanceTerminationAction", "onHostMaintenance"],
};

/** The warnings about a configuration. Each gives a key path, a cause and a cure. */
export function cautionsOf(config: Config): string[] {
  const nodesets = Object.values(config.nodeset).flatMap((nodeset) =>
    under(`${nodeset.tpu ? "nodeset_tpu" : "nodeset"}.${nodeset.nodeset_name}`, [
      ...escapesCap(nodeset, config),
      ...unranked(nodeset, config),
      ...inheritedPrices(nodeset),
      ...unknownFallbacks(nodeset),
      ...unplaced(nodeset),
      ...buysNoFlex(nodeset),
      ...overruledByFlex(nodeset),
      ...unmountable(nodeset.network_storage),
      ...daosMounts(nodeset.network_storage),
    ]),
  );
  const pilots = Object.values(config.nodeset_condor ?? {}).flatMap((nodeset) =>
    under(`nodeset_condor.${nodeset.nodeset_name}`, lacksSlurmConf(nodeset)),
  );
  const partitions = Object.values(config.partitions).flatMap((partition) =>
    under(`partitions.${partition.partition_name}`, neverSuspends(partition)),
  );
  const loginMounts = config.login ? config.login_network_storage : [];
  const mounts = [
    ...unmountable(config.network_storage),
    ...daosMounts(config.network_storage),
    ...[...unmountable(loginMounts), ...daosMounts(loginMounts)].map((caution) => `login_${caution}`),
  ];
  return [...needsPrimary(config), ...lacksTaskProlog(config), ...mounts, ...nodesets, ...pilots, ...partitions];
}

function under(path: string, cautions: string[]): string[] {
  return cautions.map((caution) => `${path}.${caution}`);
}

/** Whatever nodes mount from the primary is gone when the backup is needed. */
function needsPrimary(config: Config): string[] {
  if (!hasBackup(config)) return [];
  const primary = config.slurm_control_addr ?? config.slurm_control_host;
  const { keyMount, secret, secretKey } = config.slurm_key_mount
    ? { keyMount: config.slurm_key_mount, secret: config.slurm_key_secret, secretKey: "slurm_key_secret" }
    : { keyMount: config.munge_mount, secret: config.munge_secret, secretKey: "munge_secret" };
  const mounted = new Set(config.network_storage.map(({ local_mount }) => local_mount.replace(/\/+$/, "")));
  const folders = config.disable_default_mounts ? [] : DEFAULT_MOUNTS.filter((folder) => !mounted.has(folder));
  const lost = (what: string, cure: string): string =>
    `slurm_backup_controller_name: nodes mount ${what} from the primary, so none can boot while it is down. ${cure}`;
  return [
    ...(folders.length > 0
      ? [lost(folders.join(" and "), "Set disable_default_mounts, and name another server in network_storage.")]
      : []),
    ...(secret === undefined && keyMount.server_ip === primary ? [lost("the key", `Set ${secretKey}.`)] : []),
  ];
}

function lacksTaskProlog(config: Config): string[] {
  const keys = keysOfOtherNodes(config);
  if (!config.task_prolog_scripts || keys.length === 0) return [];
  return [
    `task_prolog_scripts: Slurm fails every task on a node that lacks ${USUAL_VALUES.TaskProlog}, and ${keys.join(" and ")} can add nodes that slurmburst does not boot. Install it there with \`boot.sh scripts --role compute\`, or remove this key.`,
  ];
}

function neverSuspends({ partition_conf }: Partition): string[] {
  if (settingOf(partition_conf, "SuspendTime") !== "") return [];
  return [
    "partition_conf.SuspendTime: null removes it, so idle VMs run until slurm.conf's own SuspendTime, or for ever. Set it, to INFINITE if that is meant.",
  ];
}

function escapesCap(nodeset: Nodeset, { max_hourly_cost: cap }: Config): string[] {
  if (cap === undefined || nodeset.hourly_cost !== undefined || nodeCount(nodeset) === 0) return [];
  return ["hourly_cost: it is unset, so max_hourly_cost does not limit these nodes. Set it, to 0 if that is meant."];
}

function unranked(nodeset: Nodeset, config: Config): string[] {
  const isRanked = nodeset.hourly_cost !== undefined || settingOf(nodeset.node_conf, "Weight") !== undefined;
  if (!config.weight_by_cost || isRanked || nodeCount(nodeset) === 0) return [];
  return [
    "hourly_cost: it is unset, so under weight_by_cost Slurm takes these nodes last. Set it, to 0 if they are free.",
  ];
}

function inheritedPrices({ fallbacks, hourly_cost: price, ...own }: Nodeset): string[] {
  if (price === undefined) return [];
  // Only the template tells its machine type, and without `spot` its provisioning model, so any value may be another.
  const spot = own.spot ?? (own.instance_template === undefined ? false : undefined);
  return fallbacks.flatMap((fallback, index) => {
    const isSame = (fallback.machine_type ?? own.machine_type) === own.machine_type && (fallback.spot ?? spot) === spot;
    if (isSame || fallback.hourly_cost !== undefined) return [];
    return `fallbacks[${index}].hourly_cost: it is unset, so these other VMs count at the nodeset's ${price} an hour, in costs and against max_hourly_cost. Set their own price.`;
  });
}

function unknownFallbacks({ fallbacks }: Nodeset): string[] {
  return fallbacks.flatMap(({ machine_type: type }, index) => {
    if (type === undefined || knownShape(type)) return [];
    const meant = nearMiss(
      type,
      STANDARD_SHAPES.map(({ machineType }) => machineType),
    );
    const hint = meant === undefined ? "" : ` Is ${meant} meant?`;
    return `fallbacks[${index}].machine_type: ${type} is not a known type, and is used only if Compute shows that it fits.${hint} Run \`slurmburst doctor\` to ask.`;
  });
}

function unplaced(nodeset: Nodeset): string[] {
  if (!nodeset.enable_placement) return [];
  // A template's type is not known here, but flex-start rules out a policy whatever it is.
  const types = [nodeset, ...nodeset.fallbacks].flatMap(({ machine_type: type }) => type ?? []);
  const causes = new Set((isFlexQueued(nodeset) ? [""] : types).flatMap((type) => whyUnplaced(nodeset, type) ?? []));
  const lost =
    nodeset.placement_max_distance === undefined ? "" : ", and placement_max_distance does not hold for them";
  return [...causes].map(
    (cause) =>
      `enable_placement: ${cause}, so such VMs are made without one${lost}. Turn it off if no other VMs need it.`,
  );
}

function buysNoFlex({ dws_flex: flex }: Nodeset): string[] {
  if (!flex?.enabled || !flex.use_bulk_insert) return [];
  return [
    "dws_flex.use_bulk_insert: Compute offers no flex-start in bulk, so these are standard VMs with a run limit, billed at the on-demand price. Remove this to queue for flex-start VMs, or see that hourly_cost is the on-demand price.",
  ];
}

function overruledByFlex({ dws_flex: flex, instance_properties: given = {} }: Nodeset): string[] {
  if (!flex?.enabled) return [];
  const scheduling = isMapping(given.scheduling) ? given.scheduling : {};
  return [
    ...SET_BY_FLEX.top.filter((field) => field in given),
    ...SET_BY_FLEX.scheduling.filter((field) => field in scheduling).map((field) => `scheduling.${field}`),
  ].map((field) => `instance_properties.${field}: dws_flex overrules this. Remove one of the two.`);
}

function unmountable(mounts: Mount[]): string[] {
  return mounts
    .filter(({ local_mount: path }) => !path.startsWith("/") || path.split("/").includes(".."))
    .map(
      ({ local_mount: path }) =>
        `network_storage: slurmburst's boot script fails on the local_mount ${quote(path)}. Write an absolute path without two dots.`,
    );
}

/** Toolkit mounts Parallelstore with a script, which it keeps in `mount_runner`. */
function daosMounts(mounts: Mount[]): string[] {
  return mounts
    .filter(({ fs_type: type }) => type === "daos")
    .map(
      ({ local_mount: path }) =>
        `network_storage: nodes do not run the scripts that mount DAOS, so their boot fails at ${quote(path)}. Remove this mount, and make its client_install_runner and mount_runner a custom script.`,
    );
}

function lacksSlurmConf({ condor }: Nodeset): string[] {
  if (condor?.munge_key_file === undefined || condor.executable !== undefined) return [];
  const isGiven =
    condor.pilot_environment?.SLURM_CONF !== undefined ||
    condor.extra_submit.some((line) => /\bSLURM_CONF=/.test(line));
  if (isGiven) return [];
  return [
    "munge_key_file: a pilot with its own munged cannot fetch slurm.conf, and fails unless the pool sets SLURM_CONF. Set SLURM_CONF in pilot_environment.",
  ];
}
