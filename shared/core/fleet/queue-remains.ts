import { isFlexQueued } from "../config/flex.ts";
import type { Config, Nodeset } from "../config/types.ts";
import type { Fleet } from "./fleet.ts";

/** Where queued launches may have left something: also where a nodeset queued until a change of configuration. */
export function queueRegions(config: Config, fleet?: Fleet): string[] {
  const configured = Object.values(config.nodeset).filter(isFlexQueued);
  return [...new Set([...configured.map(({ region }) => region), ...(fleet?.head.queueRegions ?? [])])].sort();
}

/** Noted with the claim, as the nodeset may be changed before the next pass. */
export function noteQueueRegion(fleet: Fleet, nodeset: Nodeset): void {
  const { queueRegions: known = [] } = fleet.head;
  if (isFlexQueued(nodeset) && !known.includes(nodeset.region))
    fleet.updateHead({ queueRegions: [...known, nodeset.region].sort() });
}

/**
 * Those of `listed` that no claim and no VM needs. A claim is recorded before its call, so this holds as long as the
 * records were read after the listing. A wait whose claim was lost is among them: it holds up every launch.
 */
export function spentQueues<Queue extends { id: string }>(fleet: Fleet, listed: Queue[], config: Config): Queue[] {
  const { operations } = fleet.head;
  const isClear = listed.length === 0 && !Object.values(operations).some(({ isQueued }) => isQueued);
  const regions = queueRegions(config, isClear ? undefined : fleet);
  if (String(regions) !== String(fleet.head.queueRegions ?? [])) fleet.updateHead({ queueRegions: regions });
  const inUse = new Set(fleet.records().flatMap(([, { vms }]) => vms.map(({ launch }) => launch)));
  return listed.filter(({ id }) => !Object.hasOwn(operations, id) && !inUse.has(id));
}
