import { PILOT, type Purchase } from "../machine.ts";
import type { Fleet } from "./fleet.ts";
import type { Situation } from "./situation.ts";

/** One preemption is chance. This many within the time that a shortage is remembered mean that the zone is tight. */
const PREEMPTIONS_IN_A_WAVE = 3;

export function purchaseText({ machineType, spot }: Purchase): string {
  if (machineType === PILOT) return "a pilot";
  return `${spot ? "Spot" : "on-demand"} ${machineType}`;
}

export function isSamePurchase(a: Purchase, b: Purchase): boolean {
  return a.machineType === b.machineType && a.spot === b.spot;
}

function keyOf(zone: string, { machineType, spot }: Purchase): string {
  return `${zone}/${machineType}/${spot ? "spot" : "standard"}`;
}

/** A zone that refused 64 VMs may still have two. */
export function isShort({ head }: Fleet, zone: string, purchase: Purchase, size: number, nowMs: number): boolean {
  const shortage = head.shortages[keyOf(zone, purchase)];
  return shortage !== undefined && shortage.untilMs > nowMs && size >= shortage.size;
}

export function noteShortage(fleet: Fleet, zone: string, purchase: Purchase, size: number, situation: Situation): void {
  const key = keyOf(zone, purchase);
  const known = fleet.head.shortages[key];
  const least = known && known.untilMs > situation.nowMs ? Math.min(known.size, size) : size;
  fleet.put("shortages", key, {
    untilMs: situation.nowMs + situation.config.tuning.shortage_seconds * 1000,
    size: least,
  });
}

export function noteSupply(fleet: Fleet, zone: string, purchase: Purchase, size: number): void {
  const key = keyOf(zone, purchase);
  if ((fleet.head.shortages[key]?.size ?? Infinity) <= size) fleet.put("shortages", key, undefined);
}

export function notePreemption(fleet: Fleet, zone: string, purchase: Purchase, situation: Situation): void {
  const key = keyOf(zone, purchase);
  const { nowMs, config } = situation;
  const known = fleet.head.preemptions[key];
  const wave =
    known && nowMs - known.sinceMs < config.tuning.shortage_seconds * 1000 ? known : { sinceMs: nowMs, count: 0 };
  fleet.put("preemptions", key, { ...wave, count: wave.count + 1 });
  if (wave.count + 1 >= PREEMPTIONS_IN_A_WAVE) noteShortage(fleet, zone, purchase, 1, situation);
}
