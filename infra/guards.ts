import { relative } from "node:path";
import * as pulumi from "@pulumi/pulumi";
import { ownFile } from "../shared/adapters/own-files.ts";
import type { Site } from "./site.ts";

// Pulumi keeps the source of these providers in the stack's state, and runs it on a destroy, when the program does not
// run. So they refer to nothing outside themselves.

type Anchored = Record<string, string | undefined>;

const anchorProvider: pulumi.dynamic.ResourceProvider<Anchored> = {
  create: async (inputs) => ({ id: "anchor", outs: inputs }),
  check: async (olds, news) => ({
    inputs: news,
    failures: Object.keys(olds)
      .filter((key) => !key.startsWith("__") && olds[key] !== news[key])
      .map((key) => ({
        property: key,
        reason: `${key} cannot change from ${olds[key]} while the cluster is deployed. Put it back, or destroy the stack first.`,
      })),
  }),
  update: async (_id, _olds, news) => ({ outs: news }),
};

/** Made first. It refuses the changes that would replace a cluster under its VMs, and so get round the VmGuard. */
export class Anchor extends pulumi.dynamic.Resource {
  constructor(
    name: string,
    { cluster, project, region, configLocation, config }: Site,
    options?: pulumi.CustomResourceOptions,
  ) {
    const place = { slurm_cluster_name: cluster, project, region, bucket_path: configLocation.replace(/\/[^/]+$/, "") };
    super(
      anchorProvider,
      name,
      { ...place, "controller zone": config.controller?.zone },
      options,
      "slurmburst",
      "Anchor",
    );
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

/** Made last, and so deleted first. Its delete fails while the cluster may have a VM, and that ends the destroy. */
export class VmGuard extends pulumi.dynamic.Resource {
  constructor(name: string, { configLocation, project, config }: Site, options?: pulumi.CustomResourceOptions) {
    const guarded: Guarded = {
      // From the Pulumi project's folder, so that a destroy works in another checkout.
      program: relative(process.cwd(), ownFile("infra/vacate.ts")),
      configLocation,
      env: { SLURMBURST_PROJECT: project, SLURMBURST_UNIVERSE_DOMAIN: config.universe_domain },
    };
    super(guardProvider, name, guarded, options, "slurmburst", "VmGuard");
  }
}
