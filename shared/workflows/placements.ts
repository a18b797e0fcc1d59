import { describeFailure, messageOf, ProviderError } from "../core/failure.ts";
import type { Fleet } from "../core/fleet/fleet.ts";
import { type PlacementRef, placementRegions } from "../core/placement.ts";
import type { Cloud } from "./cloud.ts";
import type { Run } from "./run.ts";

/** A policy may be in use for a moment after its last VM was seen to go. */
const PURGE_ROUNDS = 5;
const PURGE_RETRY_MS = 3000;

/** For a sync pass, which finds the policies that the records have lost. */
export async function surveyPlacements({ ports, situation }: Run, { head }: Fleet): Promise<PlacementRef[]> {
  try {
    return await ports.capacity.listPlacements(placementRegions(situation.config, head.placements));
  } catch (error) {
    if (!(error instanceof ProviderError)) throw error;
    ports.log.warn("Could not list the placement policies", { error: messageOf(error) });
    return [];
  }
}

/** For a purge, once the VMs are gone. Returns what stands in the way of calling it complete. */
export async function purgePlacements(cloud: Cloud): Promise<string[]> {
  for (let round = 1; ; round++) {
    const problems = await removeEveryPlacement(cloud).catch((error: unknown) => [
      `The placement policies cannot be listed (${messageOf(error)})`,
    ]);
    if (problems.length === 0 || round === PURGE_ROUNDS) return problems;
    await cloud.ports.clock.sleep(PURGE_RETRY_MS);
  }
}

async function removeEveryPlacement(cloud: Cloud): Promise<string[]> {
  const { capacity } = cloud.ports;
  const { config } = await cloud.readSituation();
  // The purge reports records that it cannot read.
  const recorded = (await cloud.records.read().catch(() => undefined))?.head.placements ?? {};
  const listed = await capacity.listPlacements(placementRegions(config, recorded));
  const policies = new Map([...Object.entries(recorded), ...listed.map((each) => [each.name, each] as const)]);
  const problems: string[] = [];
  for (const [name, { region }] of policies) {
    const removal = await capacity.removePlacement({ name, region });
    if (removal.kind === "refused") problems.push(`${name}: ${describeFailure(removal.failure)}`);
  }
  return problems;
}
