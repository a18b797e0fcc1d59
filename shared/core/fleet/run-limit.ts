import { bootSeconds, FLEX_RUN_SECONDS, isFlexQueued } from "../config/flex.ts";
import type { SlurmJob } from "../slurm-state.ts";
import type { Situation } from "./situation.ts";
import type { Unit } from "./units.ts";

/** A report that was asked for comes within seconds. After this, the launch does without. */
const REPORT_PATIENCE_MS = 60_000;
export const REPORT_RETRY_MS = 2000;

function reportedJob({ job, lacking }: Unit, { report }: Situation): SlurmJob | undefined {
  return lacking.flatMap(([name]) => report?.jobs.get(name) ?? []).find(({ id }) => id === job);
}

/** A resume call never has the job's time limit, and before Slurm 23.02 not even the job, for which a queue is asked. */
export function awaitsReport(unit: Unit, situation: Situation): boolean {
  const { nodeset, lacking, attempt } = unit;
  const needsLimit = nodeset.dws_flex?.enabled === true && nodeset.dws_flex.use_job_duration;
  const needsJob = isFlexQueued(nodeset) && unit.job === undefined;
  if (!(needsLimit || needsJob) || situation.nowMs - attempt.sinceMs > REPORT_PATIENCE_MS) return false;
  const stamp = situation.report?.stamp ?? 0;
  return reportedJob(unit, situation) === undefined && lacking.some(([, { wish }]) => wish.stamp > stamp);
}

/** How long the unit's VMs are to run, where its job decides that. */
export function runSecondsOf(unit: Unit, situation: Situation): number | undefined {
  const flex = unit.nodeset.dws_flex;
  if (!flex?.enabled || !flex.use_job_duration) return undefined;
  const limit = reportedJob(unit, situation)?.limitSeconds;
  if (limit === undefined) return undefined;
  const needed = Math.ceil(limit + bootSeconds(situation.config, flex.max_run_duration));
  return Math.min(Math.max(needed, FLEX_RUN_SECONDS.least), flex.max_run_duration);
}
