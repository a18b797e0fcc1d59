import { z } from "zod";
import { type Failure, messageOf, ProviderError } from "../../core/failure.ts";
import type { Launch } from "../../core/machine.ts";
import { knownShape } from "../../core/machine-types.ts";
import { propertiesSchema } from "./replies.ts";

const recipeSchema = z.object({
  version: z.literal(1),
  /** The template's link. */
  template: z.string().optional(),
  /** Without a template, all of the properties. With one, only those that a launch resends or must know of. */
  properties: propertiesSchema,
  /** What one machine of `properties.machineType` takes from a quota. */
  vcpus: z.number(),
  gpus: z.number(),
  tailoring: z
    .object({
      /** Laid over the instance properties of each request. */
      patch: z.record(z.string(), z.unknown()),
      needsBeta: z.boolean(),
      /** What a placement policy is made with. */
      policy: z.object({ maxDistance: z.number().optional(), gpuTopology: z.string().optional() }).optional(),
    })
    .optional(),
  flex: z.object({ maxRunSeconds: z.number(), isQueued: z.boolean() }).optional(),
});

/** What a request needs besides its launch, fixed when the nodeset is described. */
export type Recipe = z.infer<typeof recipeSchema>;

export function parseRecipe(text: string): Recipe {
  try {
    return recipeSchema.parse(JSON.parse(text));
  } catch (cause) {
    const message = `The launch's recipe cannot be read, so its nodeset must be described anew: ${messageOf(cause)}`;
    throw new ProviderError({ kind: "invalid", code: "MALFORMED_RECIPE", message }, { cause });
  }
}

/** A failure as it bears on a create. */
export function launchFailure(failure: Failure, launch?: Launch): Failure {
  if (launch?.placement !== undefined && failure.message.includes(`/resourcePolicies/${launch.placement}`)) {
    // The next launch makes the policy again.
    if (failure.kind === "gone") return { ...failure, kind: "transient" };
    // Another launch is still making it. That says nothing against the zone, so the call is repeated as it is.
    if (failure.code === "resourceNotReady") return { ...failure, kind: "unknown" };
  }
  // What a create cannot find is something that it refers to: a template, an image, a subnetwork.
  if (failure.kind === "gone") return { ...failure, kind: "invalid" };
  if (failure.quota === undefined || launch === undefined) return failure;
  const perMachine = usageOf(failure.quota.metric, parseRecipe(launch.recipe), launch.purchase.machineType);
  return perMachine ? { ...failure, quota: { ...failure.quota, perMachine } } : failure;
}

function usageOf(metric: string, recipe: Recipe, machineType: string): number | undefined {
  const isDescribed = machineType === recipe.properties.machineType;
  if (/(^|_)CPUS(_|$)/.test(metric)) return isDescribed ? recipe.vcpus : knownShape(machineType)?.vcpus;
  if (/(^|_)GPUS(_|$)/.test(metric)) {
    if (isDescribed) return recipe.gpus;
    return knownShape(machineType)?.gpu?.count ?? recipe.properties.guestAccelerators?.[0]?.acceleratorCount;
  }
  return metric === "INSTANCES" ? 1 : undefined;
}
