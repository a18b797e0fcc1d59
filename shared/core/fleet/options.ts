import { fallbackMismatch } from "../config/fallback-fit.ts";
import type { Nodeset } from "../config/types.ts";
import type { NodesetFacts, Purchase } from "../machine.ts";
import { knownShape } from "../machine-types.ts";
import { isSamePurchase } from "./shortages.ts";

/** One thing that the configuration allows to be bought for a nodeset. */
export interface Option {
  purchase: Purchase;
  afterMs: number;
  maxNodes?: number;
  hourlyCost?: number;
}

/** The nodeset's own purchase, then its fallbacks. One that would not fill the Slurm node is left out. */
export function optionsOf(nodeset: Nodeset, facts: NodesetFacts): Option[] {
  const own = { machineType: facts.shape.machineType, spot: facts.spot };
  const fallbacks = nodeset.fallbacks.map((fallback) => ({
    purchase: { machineType: fallback.machine_type ?? own.machineType, spot: fallback.spot ?? own.spot },
    afterMs: fallback.after_seconds * 1000,
    maxNodes: fallback.max_nodes,
    hourlyCost: fallback.hourly_cost ?? nodeset.hourly_cost,
  }));
  const fitting = fallbacks.filter(({ purchase }) => misfitOf(facts, purchase.machineType) === undefined);
  return [{ purchase: own, afterMs: 0, hourlyCost: nodeset.hourly_cost }, ...fitting];
}

/** The configuration's check cannot see into a template, so a template's nodeset is checked here. */
export function misfitOf({ shape }: NodesetFacts, machineType: string): string | undefined {
  const other = machineType === shape.machineType ? undefined : knownShape(machineType);
  if (other === undefined) return undefined;
  // GPUs that were attached to a plain type go along to the fallback.
  const isAttached = knownShape(shape.machineType)?.gpu === undefined;
  return fallbackMismatch(shape, { ...shape, ...other, gpu: other.gpu ?? (isAttached ? shape.gpu : undefined) });
}

/** In the order of preference. */
export function zonesOf(nodeset: Nodeset, facts: NodesetFacts): string[] {
  const allowed = nodeset.zone_policy_allow.length > 0 ? nodeset.zone_policy_allow : facts.regionZones;
  return allowed.filter((zone) => !nodeset.zone_policy_deny.includes(zone));
}

/** The price of a VM that was found and not launched. Without its template at hand, the closest match is taken. */
export function priceOf(nodeset: Nodeset, bought: Purchase): number | undefined {
  const own = { machineType: nodeset.machine_type ?? bought.machineType, spot: nodeset.spot ?? bought.spot };
  const isOwn = nodeset.machine_type !== undefined && isSamePurchase(bought, { ...own, spot: nodeset.spot ?? false });
  const fallback = nodeset.fallbacks.find((each) =>
    isSamePurchase(bought, { machineType: each.machine_type ?? own.machineType, spot: each.spot ?? own.spot }),
  );
  return (isOwn ? undefined : fallback?.hourly_cost) ?? nodeset.hourly_cost;
}
