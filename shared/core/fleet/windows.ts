/** Capacity that is there only for a time. Outside its window a nodeset rests, as in a cool-down that a pass ends. */
import type { Config, Nodeset } from "../config/types.ts";
import type { CapacityWindow } from "../machine.ts";
import { nodesetNameOf } from "../names.ts";
import { entryOf, type Fleet } from "./fleet.ts";
import type { FactsByNodeset } from "./plan.ts";
import type { Cause } from "./records.ts";
import type { Situation } from "./situation.ts";
import { failLostNode } from "./verdicts.ts";
import { workingVms } from "./vms.ts";

const CODE = "reservation-closed";

/** The nodesets whose facts a pass needs. */
export function windowedNodesets(config: Config): Nodeset[] {
  return Object.values(config.nodeset).filter(({ future_reservation }) => future_reservation !== undefined);
}

/** Rests the nodeset if its window is closed, and returns why. */
export function restIfClosed(
  fleet: Fleet,
  nodeset: string,
  window: CapacityWindow | undefined,
  { nowMs }: Situation,
): Cause | undefined {
  const text = window && whyClosed(window, nowMs);
  if (text === undefined) return undefined;
  if (entryOf(fleet.head.cooldowns, nodeset)?.text !== text)
    fleet.put("cooldowns", nodeset, { code: CODE, text, untilMs: Number.MAX_SAFE_INTEGER });
  return { code: CODE, text };
}

function whyClosed({ name, startMs, endMs, isPending }: CapacityWindow, nowMs: number): string | undefined {
  if (nowMs >= endMs) return `The future reservation ${name} ended at ${new Date(endMs).toISOString()}`;
  if (nowMs >= startMs && !isPending) return undefined;
  return `The future reservation ${name} is due at ${new Date(startMs).toISOString()}, and has not begun`;
}

export function heedWindows(fleet: Fleet, facts: FactsByNodeset, situation: Situation): void {
  const resting = Object.entries(fleet.head.cooldowns).flatMap(([name, { code }]) => (code === CODE ? name : []));
  for (const nodeset of new Set([...facts.keys(), ...resting])) {
    const known = facts.get(nodeset);
    if (known && "failure" in known) continue;
    const cause = restIfClosed(fleet, nodeset, known?.window, situation);
    if (!cause && resting.includes(nodeset)) fleet.put("cooldowns", nodeset, undefined);
    if (cause && situation.nowMs >= (known?.window?.endMs ?? Infinity)) evict(fleet, nodeset, cause, situation);
  }
}

/** A VM that outlives its reservation runs on at the on-demand price, which nobody configured. */
function evict(fleet: Fleet, nodeset: string, cause: Cause, { config, held }: Situation): void {
  for (const [name, record] of fleet.records()) {
    const isWanted = record.wish.want === "up" || record.wish.want === "boot";
    if (!isWanted || held.has(name) || nodesetNameOf(config, name) !== nodeset) continue;
    for (const vm of workingVms(record)) {
      fleet.updateVm(name, vm.id, { doom: "lost" });
      failLostNode(fleet, name, cause);
    }
  }
}
