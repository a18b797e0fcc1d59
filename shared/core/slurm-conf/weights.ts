/** Slurm gives a job the lightest nodes that fit it. A node without a `Weight` has 1. */
import type { Config, Nodeset } from "../config/types.ts";

/** Before this release Slurm gives all powered-down nodes the same weight. */
export const WEIGHTS_COUNT_FROM = "23.02";
const PILOT_WEIGHT = 0;
/** The distance between two prices' weights, which leaves room for a site's own. */
const WEIGHT_STEP = 10;

/**
 * The weight of a nodeset's nodes, unless its `node_conf` has one. Under `weight_by_cost` it follows the rank of the
 * price and not its size: prices are in any currency, and Slurm's scheduler keeps only 24 bits of a weight. A nodeset
 * without a price may be the dearest, so it comes last.
 */
export function weightFor(config: Config, { condor, hourly_cost: own = Infinity }: Nodeset): number | undefined {
  if (condor) return PILOT_WEIGHT;
  if (!config.weight_by_cost) return undefined;
  const prices = Object.values(config.nodeset).flatMap((other) => (other.condor ? [] : (other.hourly_cost ?? [])));
  return WEIGHT_STEP * (1 + new Set(prices.filter((price) => price < own)).size);
}
