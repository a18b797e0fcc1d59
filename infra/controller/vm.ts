import * as gcp from "@pulumi/gcp";
import type * as pulumi from "@pulumi/pulumi";
import { shieldedProperties } from "../../shared/adapters/compute/launch/properties.ts";
import { loginMetadata } from "../../shared/adapters/compute/launch/boot-metadata.ts";
import { regionOf } from "../../shared/adapters/compute/transport/scope.ts";
import type { Controller } from "../../shared/core/config/types.ts";
import { LABELS, networkName } from "../../shared/core/deployment/resources.ts";
import { accountEmail } from "../../shared/core/deployment/identities.ts";
import { controllerImage } from "../../shared/core/machines/images.ts";
import { controllerDiskType } from "../../shared/core/machines/machine-series.ts";
import { STATE_DEVICE_NAME, startupScript } from "./startup.ts";
import type { Scope } from "../scope.ts";

/**
 * The boot disk, which holds /home and Slurm's state unless there is a state disk. As a resource of its own it can grow,
 * and it outlasts a replacement of the VM.
 */
export function addControllerDisk(scope: Scope, controller: Controller): gcp.compute.Disk {
  const { project, config } = scope.site;
  return scope.add(
    gcp.compute.Disk,
    "controller-disk",
    {
      project,
      zone: controller.zone,
      name: config.slurm_control_host,
      type: controllerDiskType(controller.machine_type),
      size: controller.disk_size_gb,
      image: controllerImage(controller),
    },
    // A change of either would replace the disk.
    { ignoreChanges: ["image", "type"] },
  );
}

export function addController(
  scope: Scope,
  controller: Controller,
  disk: gcp.compute.Disk,
  stateDisk: pulumi.Input<string> | undefined,
): void {
  const { project, cluster, config } = scope.site;
  const { zone } = controller;
  const name = config.slurm_control_host;
  scope.add(
    gcp.compute.Instance,
    "controller",
    {
      project,
      zone,
      name,
      machineType: controller.machine_type,
      allowStoppingForUpdate: true,
      labels: { [LABELS.cluster]: cluster, [LABELS.role]: "controller" },
      tags: [cluster],
      ...shieldedProperties(controller),
      bootDisk: { source: disk.selfLink, autoDelete: false },
      attachedDisks: stateDisk === undefined ? undefined : [{ source: stateDisk, deviceName: STATE_DEVICE_NAME }],
      networkInterfaces: [
        {
          subnetwork: `projects/${project}/regions/${regionOf(zone)}/subnetworks/${networkName(cluster)}`,
          networkIp: config.slurm_control_addr,
        },
      ],
      serviceAccount: { email: accountEmail(project, cluster, "controller"), scopes: ["cloud-platform"] },
      // Not `metadataStartupScript`, a change of which replaces the VM.
      metadata: { "startup-script": startupScript(scope.site, controller), ...loginMetadata(config) },
    },
    { deleteBeforeReplace: true },
  );
}
