import * as gcp from "@pulumi/gcp";
import * as pulumi from "@pulumi/pulumi";
import { settingsOf } from "../../shared/core/config/controller.ts";
import type { Controller } from "../../shared/core/config/types.ts";
import { regionOf } from "../../shared/core/machines/machine.ts";
import { controllerDiskType } from "../../shared/core/machines/machine-series.ts";
import type { Scope } from "../scope.ts";

interface StateDisk {
  size_gb: number;
  snapshot_days: number;
  delete_at_destroy: boolean;
  existing?: string;
}

const DEFAULTS: StateDisk = { size_gb: 100, snapshot_days: 14, delete_at_destroy: false };
/** In UTC. Compute takes each snapshot within four hours of it. */
const SNAPSHOT_TIME = "04:00";

export function stateDiskOf(controller: Controller): StateDisk | undefined {
  const written = settingsOf(controller.state_disk);
  return written && { ...DEFAULTS, ...written };
}

/** The disk for all that must outlive the controller, and its snapshots. Returns the disk's path. */
export function addStateDisk(scope: Scope, controller: Controller): pulumi.Input<string> | undefined {
  const settings = stateDiskOf(controller);
  if (settings === undefined) return undefined;
  const { project, cluster } = scope.site;
  const { zone } = controller;
  const disk =
    settings.existing ??
    scope.add(
      gcp.compute.Disk,
      "state-disk",
      {
        project,
        zone,
        name: `${cluster}-state`,
        type: controllerDiskType(controller.machine_type),
        size: settings.size_gb,
      },
      // A change of type would replace the disk.
      { ignoreChanges: ["type"], retainOnDelete: !settings.delete_at_destroy },
    ).name;
  if (settings.snapshot_days > 0) {
    const schedule = scope.add(gcp.compute.ResourcePolicy, "state-snapshots", {
      project,
      region: regionOf(zone),
      // A schedule that is in use cannot be replaced under its own name.
      name: scope.nameOf(`state-${settings.snapshot_days}d`),
      snapshotSchedulePolicy: {
        schedule: { dailySchedule: { daysInCycle: 1, startTime: SNAPSHOT_TIME } },
        retentionPolicy: { maxRetentionDays: settings.snapshot_days, onSourceDiskDelete: "KEEP_AUTO_SNAPSHOTS" },
        snapshotProperties: { storageLocations: regionOf(zone) },
      },
    });
    const attachment = { project, zone, disk, name: schedule.name };
    scope.add(gcp.compute.DiskResourcePolicyAttachment, "state-disk-snapshots", attachment, {
      deleteBeforeReplace: true,
    });
  }
  return pulumi.interpolate`projects/${project}/zones/${zone}/disks/${disk}`;
}
