/** The first new VM of a rollout is its canary. Until one has joined, a VM that fails to join stops the rollout. */
import { releasesOf } from "../../formats/controls.ts";
import { entryOf, type FleetDraft } from "../records/draft.ts";
import type { Rollout } from "../records/head-schema.ts";
import type { Situation } from "../situation.ts";

export function rolloutOf({ head }: FleetDraft, nodeset: string): Rollout | undefined {
  return entryOf(head.rollouts ?? {}, nodeset);
}

export function putRollout(fleet: FleetDraft, nodeset: string, rollout: Rollout | undefined): void {
  if (JSON.stringify(rolloutOf(fleet, nodeset)) === JSON.stringify(rollout)) return;
  const others = Object.entries(fleet.head.rollouts ?? {}).filter(([name]) => name !== nodeset);
  fleet.updateHead({ rollouts: Object.fromEntries(rollout ? [...others, [nodeset, rollout]] : others) });
}

/** For a VM that ran and did not join. One from before the rollout says nothing about what is made now. */
export function recordFailedCanary(
  fleet: FleetDraft,
  nodeset: string,
  { createdAtMs, text }: { createdAtMs: number; text: string },
  { controls }: Situation,
): void {
  const rollout = rolloutOf(fleet, nodeset);
  if (rollout && !rollout.isProven && !rollout.failure && createdAtMs >= rollout.sinceMs)
    putRollout(fleet, nodeset, { ...rollout, failure: { text, releases: releasesOf(controls, nodeset) } });
}
