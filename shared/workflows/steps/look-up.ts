/** Searches for VMs that the records miss. The rules are in core/fleet/intake/lookups.ts. */
import { type Lookups, shareAfter } from "../../core/fleet/intake/lookups.ts";
import type { Sighting } from "../../core/fleet/intake/sighting.ts";
import type { FleetDraft } from "../../core/fleet/records/draft.ts";
import { messageOf, ProviderError } from "../../core/machines/failure.ts";
import { type Place, regionOf } from "../../core/machines/machine.ts";
import { findNode } from "../../core/slurm/names.ts";
import { readRequested } from "./observe.ts";
import type { Run } from "./run.ts";

/** One sighting for each name. That of a name which was not read has no certain zone, and so proves nothing. */
export async function lookUp(run: Run, fleet: FleetDraft, lookups: Lookups): Promise<Sighting[]> {
  const { required, counted, listed, trusted } = lookups;
  run.ownLookups.share = shareAfter(run.ownLookups.share, lookups, run.situation.nowMs);
  const hints = Map.groupBy(await listNamed(run, listed), ({ name }) => name);
  return readRequested(run, fleet, [
    ...[...required, ...counted].map((name) => ({ name, hintedZones: [], isEverywhere: true })),
    ...[...listed, ...trusted].map((name) => ({
      name,
      hintedZones: hints.get(name)?.map(({ zone }) => zone) ?? [],
      isEverywhere: hints.has(name),
    })),
  ]);
}

/** Each name counts only in its nodeset's region, as when it is read. Another's VM elsewhere is not in the way. */
async function listNamed({ ports: { capacity, log }, situation }: Run, names: string[]): Promise<Place[]> {
  if (names.length === 0) return [];
  try {
    const places = (await capacity.listNamed?.(names)) ?? [];
    return places.filter(({ name, zone }) => regionOf(zone) === findNode(situation.config, name)?.nodeset.region);
  } catch (error) {
    if (!(error instanceof ProviderError)) throw error;
    log.warn("Could not list VMs by name; going by the records", { error: messageOf(error) });
    return [];
  }
}
