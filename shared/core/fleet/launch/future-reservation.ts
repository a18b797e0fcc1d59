/**
 * A future reservation gives capacity between two times. Outside them its nodeset cools down, and at its end the VMs
 * are evicted.
 */
import type { Config, Nodeset } from "../../config/types.ts";
import type { CapacityWindow } from "../../machines/machine.ts";
import { nodesetNameOf } from "../../slurm/names.ts";
import { NO_END_MS } from "../failure/cooldown.ts";
import { entryOf, type FleetDraft } from "../records/draft.ts";
import type { Hosted } from "../maintenance/hosts.ts";
import type { Cause } from "../records/schema.ts";
import { markForRemoval } from "../removal/removal-gate.ts";
import type { FactsByNodeset, Situation } from "../situation.ts";
import { failLostNode } from "../failure/verdicts.ts";
import { workingVms } from "../records/vm-state.ts";

const CODE = "reservation-closed";

/** A sync pass reads these nodesets' facts, which hold the reservation's times. */
export function futureReservationNodesets(config: Config): Nodeset[] {
  return Object.values(config.nodeset).filter(({ future_reservation }) => future_reservation !== undefined);
}

/** If the reservation is not open, begins a cool-down with no end, and returns its cause. */
export function coolDownIfClosed(
  fleet: FleetDraft,
  nodeset: string,
  window: CapacityWindow | undefined,
  { nowMs }: Situation,
): Cause | undefined {
  const text = window && whyClosed(window, nowMs);
  if (text === undefined) return undefined;
  if (entryOf(fleet.head.cooldowns, nodeset)?.text !== text)
    fleet.put("cooldowns", nodeset, { code: CODE, text, untilMs: NO_END_MS });
  return { code: CODE, text };
}

function endText({ name, endMs }: CapacityWindow): string {
  return `The future reservation ${name} ended at ${new Date(endMs).toISOString()}`;
}

function whyClosed(window: CapacityWindow, nowMs: number): string | undefined {
  const { name, startMs, endMs, isPending } = window;
  if (nowMs >= endMs) return endText(window);
  if (nowMs >= startMs && !isPending) return undefined;
  return `The future reservation ${name} is due at ${new Date(startMs).toISOString()}, and has not begun`;
}

/**
 * Begins the cool-down of each nodeset whose reservation is not open, and ends that of each whose reservation is open
 * or no longer configured.
 */
export function updateReservationCooldowns(fleet: FleetDraft, facts: FactsByNodeset, situation: Situation): void {
  const coolingDown = Object.entries(fleet.head.cooldowns)
    .filter(([, { code }]) => code === CODE)
    .map(([name]) => name);
  for (const nodeset of new Set([...facts.keys(), ...coolingDown])) {
    const known = facts.get(nodeset);
    if (known && "failure" in known) continue;
    const cause = coolDownIfClosed(fleet, nodeset, known?.window, situation);
    if (!cause && coolingDown.includes(nodeset)) fleet.put("cooldowns", nodeset, undefined);
  }
}

/**
 * A VM that outlives its reservation runs on at the on-demand price, which nobody configured. It goes only if the
 * provider has said since the end that the reservation is over, and this pass's listing shows that the VM was made in
 * it.
 */
export function evictExpired(
  fleet: FleetDraft,
  facts: FactsByNodeset,
  hosted: Hosted | undefined,
  situation: Situation,
): void {
  for (const [nodeset, known] of facts) {
    const window = "window" in known ? known.window : undefined;
    if (!window?.ended) continue;
    const text = endText(window);
    let waiting = 0;
    for (const [name, record] of fleet.records()) {
      const isWanted = record.wish.want === "up" || record.wish.want === "boot";
      if (!isWanted || nodesetNameOf(situation.config, name) !== nodeset) continue;
      for (const vm of workingVms(record)) {
        if (!window.ended.some((each) => each === hosted?.get(vm.id)?.host?.reservation)) continue;
        if (markForRemoval(fleet, name, vm, "expired", situation))
          failLostNode(fleet, name, { code: CODE, text }, situation);
        else if (!situation.held.has(name)) waiting++;
      }
    }
    const alert = `${text}. The brake holds back ${waiting} of its VMs. To keep them, run: slurmburst pause`;
    if (waiting > 0) fleet.note([], { kind: "alert", code: "brake", text: alert });
  }
}
