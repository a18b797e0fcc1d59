/** Instance properties that follow from the configuration alone. */
import type { Config, Nodeset } from "../../core/config/types.ts";
import { fingerprint, LABELS } from "../../core/deployment.ts";
import { accountEmail } from "../../core/identities.ts";
import type { Purchase } from "../../core/machine.ts";
import { bootMetadata } from "./boot-metadata.ts";
import type { Disk, InstanceProperties, Scheduling } from "./replies.ts";

export const COMPUTE_ROLE = "compute";

/** The public image family that slurm-gcp boots by default. It has Slurm and munge installed, and is x86 only. */
export const DEFAULT_IMAGE = "projects/schedmd-slurm-public/global/images/family/slurm-gcp-6-11-hpc-rocky-linux-8";
/** slurm-gcp's default, which its images fit. */
const DEFAULT_BOOT_DISK_GB = 50;

/** The account's roles limit a VM, so its scopes need not. */
const ALL_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"];
/** Compute's longest name, less a hyphen and a fingerprint. */
const MAX_TEMPLATE_STEM_LENGTH = 63 - 9;

/** Series whose GPUs come with the machine type. */
export const GPU_SERIES = /^[ag]\d/;
/** Other types that cannot migrate live: the HPC series, TPUs and bare metal. */
const IMMOVABLE_TYPES = /^(h|ct)\d|-metal$/;

export function ownerLabels(cluster: string): Record<string, string> {
  return { [LABELS.cluster]: cluster, [LABELS.role]: COMPUTE_ROLE };
}

export function isSpot(scheduling?: Scheduling): boolean {
  return scheduling?.provisioningModel === "SPOT" || scheduling?.preemptible === true;
}

export function nodeAccount(project: string, cluster: string): { email: string; scopes: string[] } {
  return { email: accountEmail(project, cluster, "node"), scopes: ALL_SCOPES };
}

/** The global template that a deployment makes of `inlineInstanceProperties`. Other properties give another name. */
export function inlineTemplateName(project: string, config: Config, nodeset: Nodeset): string {
  const stem = `slurmburst-${config.slurm_cluster_name}-${nodeset.nodeset_name}`;
  const properties = JSON.stringify(inlineInstanceProperties(project, config, nodeset));
  return `${stem.slice(0, MAX_TEMPLATE_STEM_LENGTH)}-${fingerprint(properties)}`;
}

/**
 * All that Compute needs to make a VM of a nodeset that has no template. It gets no external address. `bucket_path`
 * must be filled in where the file leaves it out.
 */
export function inlineInstanceProperties(project: string, config: Config, nodeset: Nodeset): InstanceProperties {
  const cluster = config.slurm_cluster_name;
  const { machine_type: machineType, gpu, threads_per_core: threadsPerCore, service_account: account } = nodeset;
  if (machineType === undefined) throw new Error(`Nodeset ${nodeset.nodeset_name} has no machine_type`);
  const subnetwork = subnetworkLink(nodeset);
  const owner = Object.entries(ownerLabels(cluster)).map(([key, value]) => ({ key, value }));
  return {
    machineType,
    labels: { ...nodeset.labels, ...ownerLabels(cluster), [LABELS.nodeset]: nodeset.nodeset_name },
    tags: { items: [cluster] },
    metadata: { items: [...owner, ...bootMetadata(config, nodeset)] },
    disks: [bootDisk(nodeset), ...nodeset.additional_disks.map((disk) => dataDisk(disk.disk_type, disk.disk_size_gb))],
    networkInterfaces: [subnetwork === undefined ? { network: "global/networks/default" } : { subnetwork }],
    scheduling: schedulingFor({ machineType, spot: nodeset.spot ?? false }, {}, gpu !== undefined),
    ...(gpu && { guestAccelerators: [{ acceleratorType: gpu.type, acceleratorCount: gpu.count }] }),
    ...(threadsPerCore !== undefined && { advancedMachineFeatures: { threadsPerCore } }),
    serviceAccounts: [account ? { email: account.email, scopes: account.scopes } : nodeAccount(project, cluster)],
  };
}

export function subnetworkLink({ subnetwork, region }: Nodeset): string | undefined {
  if (subnetwork === undefined || subnetwork.includes("/")) return subnetwork;
  return `regions/${region}/subnetworks/${subnetwork}`;
}

/** The scheduling that makes a VM Spot or on-demand when it is merged over a template's, `base`. */
export function schedulingFor(
  purchase: Purchase,
  base: Scheduling,
  hasGpus: boolean,
): Record<string, string | boolean> {
  const { machineType, spot } = purchase;
  if (spot) {
    return {
      provisioningModel: "SPOT",
      // An on-demand template may say `false`, which would outlast the merge and contradict SPOT.
      preemptible: true,
      // Compute's default, STOP, would leave a stopped VM holding its name and paying for its disk.
      instanceTerminationAction: base.instanceTerminationAction ?? "DELETE",
      automaticRestart: false,
      onHostMaintenance: "TERMINATE",
    };
  }
  const mustTerminate = hasGpus || GPU_SERIES.test(machineType) || IMMOVABLE_TYPES.test(machineType);
  return {
    // Flex-start and reservation-bound templates stay what they are.
    provisioningModel: isSpot(base) ? "STANDARD" : (base.provisioningModel ?? "STANDARD"),
    preemptible: false,
    ...(mustTerminate && { onHostMaintenance: "TERMINATE" }),
    // An on-demand E2 refuses the TERMINATE that every Spot template has.
    ...(machineType.startsWith("e2-") && { onHostMaintenance: "MIGRATE" }),
  };
}

/** Without a type, Compute picks one that suits the machine series, also that of a fallback. */
function bootDisk(nodeset: Nodeset): Disk {
  return {
    boot: true,
    autoDelete: true,
    type: "PERSISTENT",
    initializeParams: {
      sourceImage: nodeset.image ?? DEFAULT_IMAGE,
      diskSizeGb: String(nodeset.disk_size_gb ?? DEFAULT_BOOT_DISK_GB),
      ...(nodeset.disk_type !== undefined && { diskType: nodeset.disk_type }),
    },
  };
}

function dataDisk(diskType: string, sizeGb: number): Disk {
  const kind = diskType === "local-ssd" ? { type: "SCRATCH", interface: "NVME" } : { type: "PERSISTENT" };
  return { ...kind, autoDelete: true, initializeParams: { diskType, diskSizeGb: String(sizeGb) } };
}
