import type { Standing } from "../../core/budgets/standing.ts";
import type { Config } from "../../core/config/types.ts";
import { OBJECTS, SYNC_PERIOD_SECONDS } from "../../core/deployment/resources.ts";
import { readStandings } from "../state/budgets.ts";
import type { ControlPorts } from "./controls.ts";

/** One pass may be missed by chance, but not five in a row. */
const STALE_MS = 5 * SYNC_PERIOD_SECONDS * 1000;

/** The budgets, and why the figures may be too low or have no effect. It needs only the bucket. */
export async function readBudgets(
  { blobs, clock }: ControlPorts,
  config: Config,
): Promise<{ standings: Standing[]; warnings: string[] }> {
  const standings = await readStandings(blobs, config, clock.nowMs());
  const warnings = (config.faults ?? []).map(({ text }) => text).filter((text) => /: budgets\b/.test(text));
  if (standings.length === 0) return { standings, warnings };
  if (config.mode === "shadow") warnings.push("The cluster is in shadow mode, so no job is held or released.");
  const passAtMs = (await blobs.read(OBJECTS.lastPass))?.writtenAtMs;
  if (passAtMs !== undefined && clock.nowMs() - passAtMs > STALE_MS)
    warnings.push(`The last sync pass was at ${new Date(passAtMs).toISOString()}. Later spend is not counted.`);
  return { standings, warnings };
}
