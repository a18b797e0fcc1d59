import { readFileSync } from "node:fs";
import * as gcp from "@pulumi/gcp";
import { DEFAULT_IMAGE } from "../shared/adapters/compute/properties.ts";
import { regionOf } from "../shared/adapters/compute/scope.ts";
import { ownFile } from "../shared/adapters/own-files.ts";
import type { Controller } from "../shared/core/config/types.ts";
import { LABELS, networkName } from "../shared/core/deployment.ts";
import { accountEmail } from "../shared/core/identities.ts";
import { shellWord } from "../shared/core/shell-word.ts";
import { mungeSecretOf } from "./munge.ts";
import type { Scope } from "./scope.ts";
import type { Site } from "./site.ts";

export function addController(scope: Scope, controller: Controller): void {
  const { project, cluster, config } = scope.site;
  const { zone } = controller;
  const name = config.slurm_control_host;
  // It holds /home and Slurm's state. As a resource of its own it can grow, and outlasts a change of the VM.
  const disk = scope.add(
    gcp.compute.Disk,
    "controller-disk",
    // By default the nodes' image, so that Slurm's release and the ids of its users agree.
    {
      project,
      zone,
      name,
      type: "pd-balanced",
      size: controller.disk_size_gb,
      image: controller.image ?? DEFAULT_IMAGE,
    },
    { ignoreChanges: ["image"] },
  );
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
      bootDisk: { source: disk.selfLink, autoDelete: false },
      networkInterfaces: [
        {
          subnetwork: `projects/${project}/regions/${regionOf(zone)}/subnetworks/${networkName(cluster)}`,
          networkIp: config.slurm_control_addr,
        },
      ],
      serviceAccount: { email: accountEmail(project, cluster, "controller"), scopes: ["cloud-platform"] },
      // Not `metadataStartupScript`, a change of which replaces the VM.
      metadata: { "startup-script": startupScript(scope.site, controller), "enable-oslogin": "TRUE" },
    },
    { deleteBeforeReplace: true },
  );
}

function startupScript(site: Site, { subnets }: Controller): string {
  const { config, bucket, prefix, tarball } = site;
  const secret = mungeSecretOf(site);
  if (tarball === undefined || secret === undefined)
    throw new Error("A controller needs a tarball and a munge secret.");
  const domain = config.universe_domain;
  const settings = {
    CLUSTER: site.cluster,
    PROJECT: site.project,
    UNIVERSE_DOMAIN: domain,
    CONFIG_LOCATION: site.configLocation,
    TARBALL_URL: `https://storage.${domain}/storage/v1/b/${bucket}/o/${encodeURIComponent(prefix + tarball.name)}?alt=media`,
    MUNGE_KEY_URL: `https://secretmanager.${domain}/v1/${secret.path}/versions/${secret.version}:access`,
    CONTROL_HOST: `${config.slurm_control_host}(${config.slurm_control_addr})`,
    CONTROL_PORT: config.slurm_control_host_port,
    LOG_DIR: config.slurm_log_dir,
    NODE_RANGES: Object.values(subnets).join(" "),
  };
  const lines = Object.entries(settings).map(([name, value]) => `${name}=${shellWord(value)}`);
  const [shebang, ...body] = readFileSync(ownFile("infra/controller-startup.sh"), "utf8").split("\n");
  return [shebang, ...lines, ...body].join("\n");
}
