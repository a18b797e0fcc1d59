import type { Config } from "../config/types.ts";
import type { SlurmView } from "../controller/report.ts";
import type { Controls } from "../controls.ts";

/** Everything besides the records and the cloud that a decision rests on, as it was read for that decision. */
export interface Situation {
  config: Config;
  configVersion: string;
  /** The newest report, however old. */
  report: SlurmView | undefined;
  /** By the bucket's clock. */
  reportedAtMs: number | undefined;
  controls: Controls;
  held: ReadonlySet<string>;
  nowMs: number;
}

/** Two reports may go missing before the last is no longer taken for the present. */
const FRESH_REPORT_PERIODS = 3;
/** However often the agent reports, reading a large cluster and writing the object take time. */
const MIN_FRESH_SECONDS = 15;

export function reportAgeMs({ nowMs, reportedAtMs }: Situation): number | undefined {
  return reportedAtMs === undefined ? undefined : nowMs - reportedAtMs;
}

/** An old report can still veto an older message, but nothing is begun on its word. */
export function freshReport(situation: Situation): SlurmView | undefined {
  const limitSeconds = Math.max(situation.config.tuning.report_seconds * FRESH_REPORT_PERIODS, MIN_FRESH_SECONDS);
  return (reportAgeMs(situation) ?? Infinity) <= limitSeconds * 1000 ? situation.report : undefined;
}

/** The controller has been silent for so long that the site wants its VMs gone. */
export function isAbandoned(situation: Situation): boolean {
  return (reportAgeMs(situation) ?? 0) / 1000 > (situation.config.tuning.delete_when_silent_seconds ?? Infinity);
}

/** In shadow mode and during a pause, everything is decided and logged, and nothing is done. */
export function whyIdle({ config, controls }: Situation): "shadow" | "paused" | undefined {
  if (config.mode === "shadow") return "shadow";
  return controls.isPaused ? "paused" : undefined;
}
