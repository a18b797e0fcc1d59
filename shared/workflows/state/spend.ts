/** Reads from the bucket what has been spent. It needs no Firestore, so the agent can use it. */
import { SPEND, type SpendRecord } from "../../core/cost/spend.ts";
import { OBJECTS } from "../../core/deployment/resources.ts";
import type { Blobs } from "../../ports/blobs.ts";
import { pilotObjects } from "../pilots/objects.ts";

/**
 * The record of the VMs and that of the pilots, as far as they exist. It throws if one cannot be fetched or decoded,
 * since that does not mean that nothing was spent.
 */
export async function readSpend(blobs: Blobs): Promise<SpendRecord[]> {
  const found = await Promise.all([blobs, pilotObjects(blobs)].map((side) => side.read(OBJECTS.spend)));
  return found.flatMap((blob) => (blob ? SPEND.decode(blob.text) : []));
}
