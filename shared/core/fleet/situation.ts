/** What every decision is given besides the records: the configuration, the report, the controls and the time. */
import type { Config } from "../config/types.ts";
import type { SlurmView } from "../controller/report.ts";
import type { Controls } from "../formats/controls.ts";
import type { Failure } from "../machines/failure.ts";
import type { NodesetFacts } from "../machines/machine.ts";
import { hasStarted } from "../slurm/node-state.ts";
import type { Wish } from "./records/schema.ts";

/** Read anew for each invocation. Decisions take the time from here, and never from a clock. */
export interface Situation {
  config: Config;
  configVersion: string;
  /** The newest report, however old. */
  report: SlurmView | undefined;
  /** When the bucket stored the report, by the bucket's clock. */
  reportedAtMs: number | undefined;
  controls: Controls;
  /** Why the controls object cannot be read. It may hold a pause or holds, so the cluster then counts as paused. */
  controlsFault?: string;
  /** The nodes that an administrator has put on hold. */
  held: ReadonlySet<string>;
  nowMs: number;
}

/** A report is fresh for this many report periods, so that two in a row may go missing. */
const FRESH_REPORT_PERIODS = 3;
/** However often the agent reports, reading a large cluster and writing the object take time. */
const MIN_FRESH_SECONDS = 15;

export function reportAgeMs({ nowMs, reportedAtMs }: Situation): number | undefined {
  return reportedAtMs === undefined ? undefined : nowMs - reportedAtMs;
}

export function isFreshReportAge(ageMs: number, { tuning }: Config): boolean {
  return ageMs <= Math.max(tuning.report_seconds * FRESH_REPORT_PERIODS, MIN_FRESH_SECONDS) * 1000;
}

/** The report, if it is fresh. An old report still overrules an older message, but is no reason to begin anything. */
export function freshReport(situation: Situation): SlurmView | undefined {
  return isFreshReportAge(reportAgeMs(situation) ?? Infinity, situation.config) ? situation.report : undefined;
}

/** Whether the controller has not reported for `delete_when_silent_seconds`, after which its VMs are deleted. */
export function isSilentTooLong(situation: Situation): boolean {
  return (reportAgeMs(situation) ?? 0) / 1000 > (situation.config.tuning.delete_when_silent_seconds ?? Infinity);
}

/** Whether the newest report, however old, shows a job that has started in the node's present life. */
export function hasRunningJob({ report }: Situation, name: string, wish: Wish): boolean {
  if (!report || report.stamp < wish.stamp || !(wish.want === "up" || wish.wasUp)) return false;
  return report.jobs.get(name)?.some(hasStarted) === true;
}

/** In shadow mode and during a pause, everything is decided and logged, and nothing is done. */
export function whyIdle({ config, controls }: Situation): "shadow" | "paused" | undefined {
  if (config.mode === "shadow") return "shadow";
  return controls.isPaused ? "paused" : undefined;
}

/** For a person who waits for something that a pause or shadow mode holds up. */
export function idleText(situation: Situation): string | undefined {
  const idle = whyIdle(situation);
  return idle && `Nothing is done while the cluster is ${idle === "paused" ? idle : "in shadow mode"}`;
}

/** By nodeset: its facts, or why they could not be had. */
export type FactsByNodeset = ReadonlyMap<string, NodesetFacts | { failure: Failure }>;
