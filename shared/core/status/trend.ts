/** The number of VMs and their cost over the last day, for the status page's plot. */
import { z } from "zod";
import { DAY_MS } from "../fleet/records/history.ts";

export const trendSchema = z.array(z.object({ atMs: z.number(), vms: z.int(), hourlyCost: z.number().optional() }));

/** Oldest first. A point holds until the next, so a cluster that does not change adds none. */
export type Trend = z.infer<typeof trendSchema>;
type Point = Trend[number];

/** About 30 kB. Thinning leaves at most three points in each of a day's 145 slots, which is well below this. */
export const MAX_POINTS = 600;
const SLOT_MS = 600_000;

export function extendTrend(trend: Trend, point: Point): Trend {
  const last = trend.at(-1);
  if (last?.vms === point.vms && last.hourlyCost === point.hourlyCost) return trend;
  // Points that are not in the past were made by a clock that was ahead.
  const past = trend.filter(({ atMs }) => atMs < point.atMs);
  const atDaysStart = past.findLastIndex(({ atMs }) => atMs <= point.atMs - DAY_MS);
  const points = [...past.slice(Math.max(0, atDaysStart)), point];
  return points.length > MAX_POINTS ? thinned(points) : points;
}

/** Keeps each slot's peaks, so that a short burst still shows, and its last point, which holds after the slot. */
function thinned(points: Trend): Trend {
  return [...Map.groupBy(points, ({ atMs }) => Math.floor(atMs / SLOT_MS)).values()].flatMap((slot) => {
    const peakOf = (key: "vms" | "hourlyCost"): Point =>
      slot.reduce((peak, point) => ((point[key] ?? 0) > (peak[key] ?? 0) ? point : peak));
    const kept = [peakOf("vms"), peakOf("hourlyCost"), slot.at(-1)];
    return slot.filter((point) => kept.includes(point));
  });
}

/** Adds the pilots to the VMs. The cost is that of the VMs, as in `joinFleets`. */
export function joinTrends(cloud: Trend, pilots: Trend): Trend {
  const times = [...new Set([...cloud, ...pilots].map(({ atMs }) => atMs))].sort((a, b) => a - b);
  return times.flatMap((atMs) => {
    const [own, other] = [cloud, pilots].map((trend) => trend.findLast((point) => point.atMs <= atMs));
    return own ? { ...own, atMs, vms: own.vms + (other?.vms ?? 0) } : [];
  });
}
