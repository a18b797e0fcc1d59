import { z } from "zod";
import { LABELS } from "../../core/deployment.ts";
import { messageOf, ProviderError } from "../../core/failure.ts";
import type { Launch } from "../../core/machine.ts";
import { ownerLabels } from "../compute/properties.ts";
import type { TpuCall } from "./api.ts";
import type { TpuContext } from "./context.ts";
import { slurmNames } from "./metadata.ts";
import { TYPE_LABEL } from "./slice.ts";

const RECIPE_START = '{"tpu":';

const recipeSchema = z.object({
  /** The node of a request, less what differs between launches. */
  tpu: z.looseObject({ metadata: z.record(z.string(), z.string()) }),
  tier: z.enum(["on-demand", "spot", "preemptible", "reserved"]),
  isQueued: z.boolean(),
});
type Recipe = z.infer<typeof recipeSchema>;

/** A queued resource states its tier itself, and not in its node. */
const QUEUED_TIERS: Partial<Record<Recipe["tier"], object>> = { spot: { spot: {} }, reserved: { guaranteed: {} } };

export function encodeRecipe({ tpu, ...rest }: Recipe): string {
  return JSON.stringify({ tpu, ...rest });
}

export function isTpuRecipe(recipe: string): boolean {
  return recipe.startsWith(RECIPE_START);
}

function parseRecipe(text: string): Recipe {
  try {
    return recipeSchema.parse(JSON.parse(text));
  } catch (cause) {
    const message = `The launch's recipe cannot be read, so its nodeset must be described anew: ${messageOf(cause)}`;
    throw new ProviderError({ kind: "invalid", code: "MALFORMED_RECIPE", message }, { cause });
  }
}

/** The call that makes a launch's slice, and the node in it. It depends on nothing else, so a repeat is the same. */
export function requestOf(
  { caller, cluster }: TpuContext,
  launch: Launch,
  zone: string,
  name: string,
): { call: TpuCall; node: object } {
  const { tpu, tier, isQueued } = parseRecipe(launch.recipe);
  const labels = {
    ...ownerLabels(cluster),
    [LABELS.nodeset]: launch.nodeset,
    [LABELS.generation]: String(launch.generation),
    [LABELS.launch]: launch.id,
    [TYPE_LABEL]: launch.purchase.machineType,
    ...(launch.jobId !== undefined && { [LABELS.job]: String(launch.jobId) }),
  };
  const node = { ...tpu, labels, metadata: { ...tpu.metadata, slurm_names: slurmNames(launch.names) } };
  const parent = caller.pathOf(zone);
  if (isQueued) {
    const queuedResource = { tpu: { nodeSpec: [{ parent, nodeId: name, node }] }, ...QUEUED_TIERS[tier] };
    const request = { parent, queuedResourceId: name, queuedResource, requestId: launch.id };
    return { call: { method: "createQueuedResource", request }, node };
  }
  const scheduled = { ...node, ...(tier !== "on-demand" && { schedulingConfig: { [tier]: true } }) };
  return { call: { method: "createNode", request: { parent, nodeId: name, node: scheduled } }, node };
}
