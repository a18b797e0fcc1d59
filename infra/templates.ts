import * as gcp from "@pulumi/gcp";
import { z } from "zod";
import { inlineInstanceProperties, inlineTemplateName } from "../shared/adapters/compute/properties.ts";
import type { Scope } from "./scope.ts";

const text = z.string();

/**
 * Compute's names for a template's properties, turned into the provider's. It is strict because a template's name
 * vouches for all of them: one that were dropped here would silently be missing from every VM.
 */
const templateArgs = z
  .strictObject({
    machineType: text,
    labels: z.record(text, text),
    tags: z.strictObject({ items: z.array(text) }),
    metadata: z.strictObject({ items: z.array(z.strictObject({ key: text, value: text })) }),
    disks: z.array(
      z.strictObject({
        boot: z.boolean().default(false),
        autoDelete: z.boolean(),
        type: text,
        interface: text.optional(),
        initializeParams: z.strictObject({ sourceImage: text.optional(), diskSizeGb: text, diskType: text.optional() }),
      }),
    ),
    networkInterfaces: z.array(z.strictObject({ network: text.optional(), subnetwork: text.optional() })),
    scheduling: z.strictObject({
      provisioningModel: text,
      preemptible: z.boolean(),
      instanceTerminationAction: text.optional(),
      automaticRestart: z.boolean().optional(),
      onHostMaintenance: text.optional(),
    }),
    guestAccelerators: z.array(z.strictObject({ acceleratorType: text, acceleratorCount: z.number() })).optional(),
    advancedMachineFeatures: z.strictObject({ threadsPerCore: z.number() }).optional(),
    serviceAccounts: z.tuple([z.strictObject({ email: text, scopes: z.array(text) })]),
  })
  .transform(
    ({ tags, metadata, disks, guestAccelerators, serviceAccounts, ...alike }): gcp.compute.InstanceTemplateArgs => ({
      ...alike,
      tags: tags.items,
      metadata: Object.fromEntries(metadata.items.map(({ key, value }) => [key, value])),
      disks: disks.map(({ initializeParams: params, ...disk }) => ({
        ...disk,
        ...params,
        diskSizeGb: Number(params.diskSizeGb),
      })),
      guestAccelerators: guestAccelerators?.map((gpu) => ({ type: gpu.acceleratorType, count: gpu.acceleratorCount })),
      serviceAccount: serviceAccounts[0],
    }),
  );

export function addTemplates(scope: Scope): void {
  const { project, config } = scope.site;
  for (const nodeset of Object.values(config.nodeset)) {
    if (nodeset.instance_template !== undefined || nodeset.tpu) continue;
    const name = inlineTemplateName(project, config, nodeset);
    const args = templateArgs.parse(inlineInstanceProperties(project, config, nodeset));
    // A changed template is another resource, so the old one stays until the new configuration is in the bucket.
    scope.add(gcp.compute.InstanceTemplate, `template-${name}`, { ...args, project, name, region: nodeset.region });
  }
}
