import { relative } from "node:path";
import * as pulumi from "@pulumi/pulumi";
import { ownFile } from "../shared/adapters/own-files.ts";
import { stateDiskOf } from "./controller/state-disk.ts";
import type { Site } from "./site.ts";

// Pulumi keeps the source of these dynamic providers in the stack's state, and runs it on a destroy without running the
// program. So they must refer to nothing outside themselves.

type Anchored = Record<string, string | undefined>;

const anchorProvider: pulumi.dynamic.ResourceProvider<Anchored> = {
  create: async (inputs) => ({ id: "anchor", outs: inputs }),
  check: async (stored, news) => {
    // A controller that was deployed before `enable_slurm_auth` was checked here runs munge, whatever its configuration
    // said.
    const olds: Anchored = { ...(stored["controller zone"] && { enable_slurm_auth: "false" }), ...stored };
    const failures = Object.keys(olds)
      .filter((key) => !key.startsWith("__") && olds[key] !== news[key])
      .filter((key) => !(key.endsWith("size_gb") && Number(news[key]) > Number(olds[key])))
      // The stack lets go of its own state disk for an existing one, unless that would delete it.
      .filter((key) => !(key === "state_disk size_gb" && news[key] === undefined && !olds.delete_at_destroy))
      .filter((key) => !(key === "delete_at_destroy" && news["state_disk size_gb"] !== undefined))
      .filter((key) => !(key === "state_disk existing" && news[key] !== undefined))
      .map((key) => {
        const cure = olds[key] === "false" ? "Remove it" : "Put it back";
        const verb = key.endsWith("size_gb") && news[key] ? "shrink" : "change";
        const reason = `${key} cannot ${verb} from ${olds[key]} while the cluster is deployed. ${cure}, or destroy the stack first.`;
        return { property: key, reason };
      });
    return { inputs: news, failures };
  },
  update: async (_id, _olds, news) => ({ outs: news }),
};

/**
 * The stack's first resource. It refuses changes that would replace the cluster while its VMs run, which would bypass
 * the VmGuard.
 */
export class Anchor extends pulumi.dynamic.Resource {
  constructor(
    name: string,
    { cluster, project, region, configLocation, config }: Site,
    options?: pulumi.CustomResourceOptions,
  ) {
    const place = { slurm_cluster_name: cluster, project, region, bucket_path: configLocation.replace(/\/[^/]+$/, "") };
    const controller = config.controller && {
      "controller zone": config.controller.zone,
      // Another name or a smaller size would replace the disk that holds /home and Slurm's state.
      slurm_control_host: config.slurm_control_host,
      "controller disk_size_gb": String(config.controller.disk_size_gb),
      // The controller's slurm.conf is written once, and no node can speak both kinds of authentication.
      enable_slurm_auth: String(config.enable_slurm_auth ?? false),
    };
    const disk = config.controller && stateDiskOf(config.controller);
    // Without its state disk, the controller would go back to the old copy on its boot disk.
    const stateDisk = disk && {
      "controller state_disk": "true",
      // Without `existing`, the stack would swap the mounted disk for a blank one.
      ...(disk.existing === undefined
        ? { "state_disk size_gb": String(disk.size_gb) }
        : { "state_disk existing": disk.existing }),
      ...(disk.delete_at_destroy && { delete_at_destroy: "true" }),
    };
    super(anchorProvider, name, { ...place, ...controller, ...stateDisk }, options, "slurmburst", "Anchor");
  }
}

const waitProvider: pulumi.dynamic.ResourceProvider<{ seconds: number }> = {
  create: (inputs) =>
    new Promise((resolve) => setTimeout(() => resolve({ id: "wait", outs: inputs }), inputs.seconds * 1000)),
  update: async (_id, _olds, news) => ({ outs: news }),
};

/** Takes this long to make, and so holds up the next stage of a first deployment. Later ones do not wait. */
export class FirstWait extends pulumi.dynamic.Resource {
  constructor(name: string, seconds: number, options?: pulumi.CustomResourceOptions) {
    super(waitProvider, name, { seconds }, options, "slurmburst", "FirstWait");
  }
}

interface Guarded {
  program: string;
  configLocation: string;
  env: Record<string, string>;
}

const guardProvider: pulumi.dynamic.ResourceProvider<Guarded, Guarded> = {
  create: async (inputs) => ({ id: "guard", outs: inputs }),
  update: async (_id, _olds, news) => ({ outs: news }),
  delete: (_id, { program, configLocation, env }) =>
    new Promise((resolve, reject) => {
      const options = { env: { ...process.env, ...env } };
      process
        .getBuiltinModule("node:child_process")
        .execFile(process.execPath, [program, configLocation], options, (error, _stdout, stderr) =>
          error ? reject(new Error(stderr.trim() || error.message)) : resolve(),
        );
    }),
};

/**
 * A destroy deletes this guard before everything that it depends on. The delete fails while the cluster may have a VM,
 * which stops the destroy.
 */
export class VmGuard extends pulumi.dynamic.Resource {
  constructor(name: string, { configLocation, project, config }: Site, options?: pulumi.CustomResourceOptions) {
    const guarded: Guarded = {
      // Relative to the Pulumi project's folder, so that a destroy also works from another checkout.
      program: relative(process.cwd(), ownFile("infra/vacate.ts")),
      configLocation,
      env: { SLURMBURST_PROJECT: project, SLURMBURST_UNIVERSE_DOMAIN: config.universe_domain },
    };
    super(guardProvider, name, guarded, options, "slurmburst", "VmGuard");
  }
}
