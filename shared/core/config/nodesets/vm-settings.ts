/** The checks of an inline nodeset's metadata, tags, network interfaces and Shielded VM settings. */
import { LABELS } from "../../deployment/resources.ts";
import type { Findings, KeyPath } from "../reading/findings.ts";
import type { Nodeset } from "../types.ts";
import type { ShieldedVm, VmSettings } from "../schema/vm-schema.ts";

type Refuse = (key: KeyPath, causeAndCure: string) => void;

/**
 * The most metadata that a nodeset may have. Every running launch is recorded with its metadata, and all share one
 * Firestore document of 1 MB.
 */
export const MAX_METADATA_BYTES = 16 * 1024;
/** Compute takes 64, and one is the cluster's name. */
const MAX_TAGS = 63;

/** The first interface's type under each `bandwidth_tier`. */
export const NIC_TYPES = {
  platform_default: undefined,
  virtio_enabled: "VIRTIO_NET",
  gvnic_enabled: "GVNIC",
  tier_1_enabled: "GVNIC",
} as const;

/** Without `enable_shielded_vm`, its details are listed as not used and left out. Terraform writes them regardless. */
export function resolveShieldedVm<Vm extends ShieldedVm>(written: Vm, path: KeyPath, findings: Findings): Vm {
  const { enable_shielded_vm: isOn, shielded_instance_config: details } = written;
  const at = [...path, "shielded_instance_config"];
  if (isOn && details?.enable_vtpm === false && details.enable_integrity_monitoring !== false) {
    findings.problem(at, "integrity monitoring needs the vTPM. Turn off both, or neither.");
  }
  if (isOn || details === undefined) return written;
  findings.notUsed(at);
  const resolved = { ...written };
  delete resolved.shielded_instance_config;
  return resolved;
}

export function checkVmSettings(nodeset: Nodeset, path: KeyPath, findings: Findings): void {
  checkMetadataAndTags(nodeset, path, findings);
  checkNetworks(nodeset, (key, causeAndCure) => findings.problem([...path, ...key], causeAndCure));
}

export function checkMetadataAndTags(vm: VmSettings, path: KeyPath, findings: Findings): void {
  const refuse: Refuse = (key, causeAndCure) => findings.problem([...path, ...key], causeAndCure);
  checkMetadata(vm, refuse);
  if (new Set(vm.tags).size > MAX_TAGS) {
    refuse(["tags"], `a VM takes ${MAX_TAGS} tags besides the cluster's name. Remove some.`);
  }
}

function checkMetadata({ metadata = {} }: VmSettings, refuse: Refuse): void {
  for (const key of Object.keys(metadata)) {
    if (key === "startup-script" || key === "startup-script-url") {
      refuse(["metadata", key], "it would replace the script that boots the VM into Slurm. Use a custom script.");
    } else if (key.startsWith("slurmburst-") || key === LABELS.cluster || key === LABELS.role) {
      refuse(["metadata", key], "slurmburst sets this item itself. Remove it.");
    }
  }
  if (new TextEncoder().encode(JSON.stringify(metadata)).length > MAX_METADATA_BYTES) {
    const cure = "Move the large items to the project's metadata, or use instance_template.";
    refuse(["metadata"], `it holds over ${MAX_METADATA_BYTES / 1024} KB. ${cure}`);
  }
}

function checkNetworks({ additional_networks: networks = [], subnetwork, region }: Nodeset, refuse: Refuse): void {
  const used = new Set(subnetwork === undefined ? [] : [subnetworkKey(subnetwork)]);
  for (const [index, nic] of networks.entries()) {
    const at = ["additional_networks", index];
    const isFixed = "every VM of the nodeset would ask for this one address. Remove it.";
    if (nic.network_ip !== undefined) refuse([...at, "network_ip"], isFixed);
    if (nic.access_config?.some(({ nat_ip }) => nat_ip)) refuse([...at, "access_config", 0, "nat_ip"], isFixed);
    for (const key of ["access_config", "ipv6_access_config"] as const) {
      if ((nic[key]?.length ?? 0) > 1) refuse([...at, key], "an interface takes only one. Remove the others.");
    }
    const home = /(?:^|\/)regions\/([^/]+)\//.exec(nic.subnetwork)?.[1] ?? region;
    if (home !== region) refuse([...at, "subnetwork"], `it is in ${home}. Use one in the nodeset's region, ${region}.`);
    const project = projectIn(nic.subnetwork);
    if (project !== undefined && project !== (nic.subnetwork_project ?? project)) {
      refuse([...at, "subnetwork_project"], `subnetwork names the project ${project}. Remove this setting.`);
    }
    const key = subnetworkKey(nic.subnetwork, nic.subnetwork_project);
    // The RDMA interfaces of a bare-metal machine share one subnetwork.
    if (used.has(key) && nic.nic_type !== "MRDMA") {
      refuse([...at, "subnetwork"], "another interface is in this subnetwork. Give each its own.");
    }
    used.add(key);
  }
}

function projectIn(link: string): string | undefined {
  return /(?:^|\/)projects\/([^/]+)\//.exec(link)?.[1];
}

function subnetworkKey(link: string, project = ""): string {
  return `${projectIn(link) ?? project}/${link.split("/").at(-1)}`;
}
