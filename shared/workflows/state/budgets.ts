import { z } from "zod";
import { keptFull, type Standing, standingsOf } from "../../core/budgets/standing.ts";
import type { Config } from "../../core/config/types.ts";
import { OBJECTS } from "../../core/deployment/resources.ts";
import { decodeOr, defineFormat } from "../../core/formats/all-formats.ts";
import type { Blobs } from "../../ports/blobs.ts";
import { readSpend } from "./spend.ts";

const RAISED = defineFormat("list of budget alerts", 1, z.object({ raised: z.array(z.string()) }));

/** It throws if the spend is unknown, which is not the same as none. Without budgets it reads nothing. */
export async function readStandings(blobs: Blobs, { budgets }: Config, nowMs: number): Promise<Standing[]> {
  if (!budgets) return [];
  const records = await readSpend(blobs);
  if (records.length === 0)
    throw new Error("The bucket has no record of spending yet. A scheduled sync pass writes it.");
  const standings = standingsOf(budgets, records, nowMs);
  // A record that was lost or damaged begins again at 0, which is no evidence that a full budget has room.
  const isPartial = ({ sinceMs }: Standing): boolean => records.some(({ begunAtMs }) => begunAtMs > sinceMs);
  if (!standings.some(isPartial)) return standings;
  const raised = new Set(await readRaised(blobs));
  return standings.map((standing) => (isPartial(standing) ? keptFull(standing, raised) : standing));
}

/** The keys of the budgets' alerts that have been raised. */
export async function readRaised(blobs: Blobs): Promise<string[]> {
  const blob = await blobs.read(OBJECTS.budgetAlerts);
  return (blob && decodeOr(RAISED, blob.text, () => undefined)?.raised) ?? [];
}

export function saveRaised(blobs: Blobs, raised: string[]): Promise<boolean> {
  return blobs.write(OBJECTS.budgetAlerts, RAISED.encode({ raised }));
}
