import * as gcp from "@pulumi/gcp";
import { subnetworkLink } from "../shared/adapters/compute/launch/interfaces.ts";
import { shieldedProperties } from "../shared/adapters/compute/launch/properties.ts";
import { loginFaults, loginNames } from "../shared/core/config/login.ts";
import { configError } from "../shared/core/config/reading/findings.ts";
import { accountEmail } from "../shared/core/deployment/identities.ts";
import { LABELS } from "../shared/core/deployment/resources.ts";
import { defaultNodeImage, slurmReleaseIn } from "../shared/core/machines/images.ts";
import { regionOf } from "../shared/core/machines/machine.ts";
import { controllerDiskType } from "../shared/core/machines/machine-series.ts";
import { loginNodeMetadata } from "./login-metadata.ts";
import type { Scope } from "./scope.ts";
import type { Site } from "./site.ts";

/** A key with a fault is left out, and its default would delete or replace VMs that users work on. */
export function checkLogin({ config }: Site): void {
  const faults = loginFaults(config);
  if (faults.length > 0) throw configError(faults);
}

/** Slurm's commands may not be newer than slurmctld, so the default image follows the controller's, as the nodes' does. */
export function addLoginNodes(scope: Scope, controllerDisk?: gcp.compute.Disk): void {
  const { project, cluster, config } = scope.site;
  const { login } = config;
  if (login?.zone === undefined || login.subnetwork === undefined) return;
  const diskFor = (release?: string): gcp.types.input.compute.InstanceBootDiskInitializeParams => {
    const usual = defaultNodeImage(login, login.image === undefined ? release : undefined);
    const type = controllerDiskType(login.machine_type);
    return { image: login.image ?? usual.link, size: login.disk_size_gb ?? usual.diskGb, type };
  };
  const initializeParams = controllerDisk?.image.apply((image) => diskFor(slurmReleaseIn(image ?? ""))) ?? diskFor();
  // The provider compares a family with the name of the VM's image. Unless that holds the family's name, each deployment
  // would replace the VM.
  const isOneImage = /(^|\/)images\/[^/]+$/.test(login.image ?? "");
  for (const [index, name] of loginNames(config).entries()) {
    scope.add(
      gcp.compute.Instance,
      `login-${index}`,
      {
        project,
        zone: login.zone,
        name,
        machineType: login.machine_type,
        allowStoppingForUpdate: true,
        // The functions and `purge` take only VMs of the role `compute`.
        labels: { ...login.labels, [LABELS.cluster]: cluster, [LABELS.role]: "login" },
        tags: [...new Set([cluster, ...(login.tags ?? [])])],
        ...shieldedProperties(login),
        bootDisk: { initializeParams },
        networkInterfaces: [{ subnetwork: subnetworkLink(project, regionOf(login.zone), login.subnetwork) }],
        serviceAccount: { email: accountEmail(project, cluster, "login"), scopes: ["cloud-platform"] },
        metadata: loginNodeMetadata(config),
      },
      { deleteBeforeReplace: true, ignoreChanges: isOneImage ? [] : ["bootDisk.initializeParams.image"] },
    );
  }
}
