import { type Standing, standingsOf } from "../../core/budgets/standing.ts";
import type { Config } from "../../core/config/types.ts";
import type { Blobs } from "../../ports/blobs.ts";
import { readSpend } from "./spend.ts";

/** It throws if the spend is unknown, which is not the same as none. Without budgets it reads nothing. */
export async function readStandings(blobs: Blobs, { budgets }: Config, nowMs: number): Promise<Standing[]> {
  if (!budgets) return [];
  const records = await readSpend(blobs);
  if (records.length === 0)
    throw new Error("The bucket has no record of spending yet. A scheduled sync pass writes it.");
  return standingsOf(budgets, records, nowMs);
}
