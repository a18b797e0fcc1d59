import type { Config, Nodeset } from "../../core/config/types.ts";
import { type Failure, ProviderError } from "../../core/failure.ts";
import type { MachineShape, NodesetFacts } from "../../core/machine.ts";
import { knownShape } from "../../core/machine-types.ts";
import type { ComputeCall } from "./api.ts";
import { bootMetadata, hasStartupScript } from "./boot-metadata.ts";
import { unwrap } from "./caller.ts";
import type { Context } from "./context.ts";
import { inlineInstanceProperties, inlineTemplateName, isSpot, nodeAccount, subnetworkLink } from "./properties.ts";
import type { Recipe } from "./recipe.ts";
import { type InstanceProperties, machineTypeSchema, nameIn, regionSchema, templateSchema } from "./replies.ts";
import { flexRecipe } from "./flex.ts";

const TEMPLATE_LINK = /(?:^|(?:^|\/)projects\/([^/]+)\/)(?:global|regions\/([^/]+))\/instanceTemplates\/([^/]+)$/;

/** Every running launch is recorded with the metadata that it resends, and all share one document of 1 MB. */
const MAX_RESENT_METADATA_BYTES = 16 * 1024;

interface Source {
  template?: string;
  properties: InstanceProperties;
}

export async function describeNodeset(context: Context, nodeset: Nodeset, given: Config): Promise<NodesetFacts> {
  const config = { ...given, bucket_path: context.bucketPath ?? given.bucket_path };
  const source: Source =
    nodeset.instance_template === undefined
      ? await inlineSource(context, config, nodeset)
      : await readTemplate(context, nodeset, nodeset.instance_template);
  const { template, properties } = source;
  const regionZones = await zonesOf(context, nodeset.region);
  const shape = shapeOf(await readMachineType(context, nodeset, properties.machineType, regionZones), properties);
  const recipe: Recipe = {
    version: 1,
    template,
    properties:
      template === undefined
        ? properties
        : { ...keptOfTemplate(properties, nodeset), ...bootPatch(context, config, nodeset, properties) },
    vcpus: shape.vcpus,
    ...flexRecipe(nodeset),
    gpus: shape.gpu?.count ?? 0,
  };
  return {
    shape,
    spot: nodeset.spot ?? isSpot(properties.scheduling),
    regionZones,
    ...(recipe.flex && { spot: false, isQueued: recipe.flex.isQueued }),
    recipe: JSON.stringify(recipe),
  };
}

export async function zonesOf({ caller, project }: Context, region: string): Promise<string[]> {
  const outcome = await caller.read({ method: "regions.get", params: { region } }, regionSchema);
  if (outcome.failure?.kind === "gone") {
    throw misconfigured("REGION_NOT_FOUND", `Project ${project} has no region ${region}. Check both names.`);
  }
  return unwrap(outcome).zones.map(nameIn).sort();
}

/** The deployment's template if it made one of these very properties. So a changed nodeset needs no deployment. */
async function inlineSource({ caller, project }: Context, config: Config, nodeset: Nodeset): Promise<Source> {
  const properties = inlineInstanceProperties(project, config, nodeset);
  const instanceTemplate = inlineTemplateName(project, config, nodeset);
  const call: ComputeCall = { method: "instanceTemplates.get", params: { project, instanceTemplate } };
  const outcome = await caller.read(call, templateSchema);
  // Whatever kept the template from being read, the same VM can be made without it.
  if (outcome.failure !== undefined) return { properties };
  return { template: `projects/${project}/global/instanceTemplates/${instanceTemplate}`, properties };
}

/** What a template without a startup script lacks. Metadata is replaced whole, so its own items go along. */
function bootPatch(
  { project, cluster }: Context,
  config: Config,
  nodeset: Nodeset,
  template: InstanceProperties,
): Partial<InstanceProperties> {
  const theirs = template.metadata?.items ?? [];
  const ours = bootMetadata(config, nodeset);
  if (hasStartupScript(theirs) || ours.length === 0) return {};
  const kept = theirs.filter(({ key }) => !ours.some((item) => item.key === key));
  if (Buffer.byteLength(JSON.stringify(kept)) > MAX_RESENT_METADATA_BYTES) {
    const cause = `has no startup script, and over ${MAX_RESENT_METADATA_BYTES / 1024} KB of metadata`;
    const cure = "Move that to the project's metadata, or give the template a startup script.";
    throw misconfigured("METADATA_TOO_LARGE", `The instance template ${nodeset.instance_template} ${cause}. ${cure}`);
  }
  return {
    metadata: { items: [...kept, ...ours] },
    ...(!template.serviceAccounts?.length && { serviceAccounts: [nodeAccount(project, cluster)] }),
  };
}

/** A bare name is looked for among the global templates, then among those of the nodeset's region. */
async function readTemplate(context: Context, nodeset: Nodeset, reference: string): Promise<Source> {
  const link = TEMPLATE_LINK.exec(reference);
  if (link === null && reference.includes("/")) {
    const message = `${reference} is not a link to an instance template. Give its name or its self link.`;
    throw misconfigured("TEMPLATE_NOT_FOUND", message);
  }
  const project = link?.[1] ?? context.project;
  const instanceTemplate = link?.[3] ?? reference;
  for (const region of link === null ? [undefined, nodeset.region] : [link[2]]) {
    const call: ComputeCall =
      region === undefined
        ? { method: "instanceTemplates.get", params: { project, instanceTemplate } }
        : { method: "regionInstanceTemplates.get", params: { project, region, instanceTemplate } };
    const outcome = await context.caller.read(call, templateSchema);
    if (outcome.failure?.kind === "gone") continue;
    const { properties } = unwrap(outcome);
    const scope = region === undefined ? "global" : `regions/${region}`;
    return {
      template: `projects/${project}/${scope}/instanceTemplates/${instanceTemplate}`,
      properties: { ...properties, machineType: nameIn(properties.machineType) },
    };
  }
  const cure = `Create it, or change instance_template of nodeset ${nodeset.nodeset_name}.`;
  throw misconfigured("TEMPLATE_NOT_FOUND", `The instance template ${reference} was not found. ${cure}`);
}

/** Not every zone has every type. The shape is the same in all that do, so zones outside the policy come last. */
async function readMachineType(
  { caller }: Context,
  nodeset: Nodeset,
  machineType: string,
  regionZones: string[],
): Promise<MachineShape> {
  const custom = /(^|-)custom-/.test(machineType) ? knownShape(machineType) : undefined;
  if (custom !== undefined) return custom;
  const permitted = regionZones.filter((zone) => !nodeset.zone_policy_deny.includes(zone));
  let doubt: Failure | undefined;
  for (const zone of new Set([...nodeset.zone_policy_allow, ...permitted, ...regionZones])) {
    const outcome = await caller.read({ method: "machineTypes.get", params: { zone, machineType } }, machineTypeSchema);
    if (outcome.failure?.kind === "gone" || outcome.failure?.kind === "capacity") continue;
    // One zone that cannot be reached must not keep the nodeset from the others.
    if (outcome.failure?.kind === "transient") {
      doubt = outcome.failure;
      continue;
    }
    const { guestCpus, memoryMb, accelerators } = unwrap(outcome);
    const own = accelerators?.[0];
    const gpu = own && { type: own.guestAcceleratorType, count: own.guestAcceleratorCount };
    return { machineType, vcpus: guestCpus, memoryMb, ...(gpu && { gpu }) };
  }
  if (doubt !== undefined) throw new ProviderError(doubt);
  const cure = `Give nodeset ${nodeset.nodeset_name} another machine type or region.`;
  throw misconfigured("MACHINE_TYPE_NOT_FOUND", `No zone of ${nodeset.region} offers ${machineType}. ${cure}`);
}

function shapeOf(type: MachineShape, properties: InstanceProperties): MachineShape {
  const { threadsPerCore, visibleCoreCount } = properties.advancedMachineFeatures ?? {};
  const attached = properties.guestAccelerators?.find(({ acceleratorCount }) => acceleratorCount > 0);
  const gpu = type.gpu ?? (attached && { type: nameIn(attached.acceleratorType), count: attached.acceleratorCount });
  return {
    ...type,
    ...(threadsPerCore ? { threadsPerCore } : {}),
    ...(visibleCoreCount ? { visibleCoreCount } : {}),
    ...(gpu && { gpu }),
  };
}

/** Metadata, which can hold half a megabyte of scripts, stays in the template. */
function keptOfTemplate(properties: InstanceProperties, nodeset: Nodeset): InstanceProperties {
  const { machineType, disks, scheduling, guestAccelerators, minCpuPlatform } = properties;
  const labels = { ...properties.labels, ...nodeset.labels };
  const kept = { machineType, labels, disks, scheduling, guestAccelerators, minCpuPlatform };
  const subnetwork = subnetworkLink(nodeset);
  if (subnetwork === undefined) return kept;
  // The list is replaced whole. The subnetwork implies its network, which need not be the template's.
  const [first, ...others] = properties.networkInterfaces ?? [];
  return { ...kept, networkInterfaces: [{ ...first, network: undefined, subnetwork }, ...others] };
}

function misconfigured(code: string, message: string): ProviderError {
  return new ProviderError({ kind: "invalid", code, message });
}
