/** Comments on jobs, holds them and ends their wait, with a listing or two of the queue however many they are. */
import { chunksOf } from "../../core/chunks.ts";
import { ENDED_STATES } from "../../core/slurm/node-state.ts";
import type { JobRefusal } from "../../ports/slurm.ts";
import { freeText } from "./free-text.ts";
import { readJobRows } from "./job-rows.ts";
import { isRefusal } from "./refusals.ts";
import type { RunSlurm, SlurmCommandError } from "./run.ts";

/** scontrol asks slurmctld once for each job, and all must fit one command's deadline. */
const JOBS_PER_CALL = 500;
/** scontrol stops reading its input at a line of 128 words. */
const MAX_NOTICE_WORDS = 120;
const HAS_ENDED = /Invalid job id|already (finished|completing)|no longer pending/i;

interface LiveJob {
  id: number;
  /**
   * The name by which scontrol changes only this job. One task of an array has the array's own number, which scontrol
   * takes to mean all its tasks, so a task is named as in `12_3`.
   */
  target: string;
}

/** Those of the jobs that have not ended. */
async function findLiveJobs(run: RunSlurm, ids: number[]): Promise<LiveJob[]> {
  const rows = await readJobRows(run, ids, ["JobArrayID", "State"]);
  return rows.flatMap(([id = "", task = "", state = ""]) =>
    ENDED_STATES.has(state) ? [] : { id: Number(id), target: /^\d+[_+]\d+$/.test(task) ? task : id },
  );
}

/**
 * scontrol goes on after a job is refused, and prints `ERROR for job 12` or `12_3: ERROR`. If it names anything else,
 * or nothing, no job of the call is known to have been changed.
 */
function refusalsIn({ stderr, message }: SlurmCommandError, jobs: LiveJob[]): JobRefusal[] {
  const ids = new Map(jobs.map(({ id, target }) => [target, id]));
  const named = [...stderr.matchAll(/^(?:.* for job (\d\S*)|(\d\S*): .*)$/gm)].map(([line, after, before]) => ({
    job: ids.get(after ?? before ?? ""),
    line,
  }));
  if (named.length === 0 || named.some(({ job }) => job === undefined))
    return jobs.map(({ id }) => ({ job: id, error: message }));
  // What job_submit.lua said is on lines of its own, which only the whole message has.
  return named.flatMap(({ job, line }) =>
    job === undefined || HAS_ENDED.test(line) ? [] : { job, error: named.length === 1 ? message : line },
  );
}

async function changeJobs(run: RunSlurm, jobs: LiveJob[], argsFor: (list: string) => string[]): Promise<JobRefusal[]> {
  const refusals: JobRefusal[] = [];
  for (const chunk of chunksOf(jobs, JOBS_PER_CALL)) {
    await run("scontrol", argsFor(chunk.map(({ target }) => target).join())).catch((error: unknown) => {
      if (!isRefusal(error)) throw error;
      refusals.push(...refusalsIn(error, chunk));
    });
  }
  return refusals;
}

export async function explainToJobs(run: RunSlurm, texts: Map<number, string>): Promise<JobRefusal[]> {
  const found = await findLiveJobs(run, [...texts.keys()]);
  const jobs = found.map((job) => ({ ...job, line: freeText(texts.get(job.id) ?? "") }));
  const refusals: JobRefusal[][] = [];
  for (const [line, alike] of Map.groupBy(jobs, (job) => job.line))
    refusals.push(await changeJobs(run, alike, (list) => ["update", `jobid=${list}`, `comment=${line}`]));
  // job_submit.lua can refuse the comment but not a notice, so every user can still be told.
  for (const chunk of chunksOf(jobs, JOBS_PER_CALL)) {
    const input = chunk.map(({ id, line }) => `notify ${id} ${noticeOf(line)}\n`).join("");
    // Only a job with a waiting srun or a running script can be told, so a refusal is usual.
    await run("scontrol", [], { input }).catch((error: unknown) => {
      if (!isRefusal(error)) throw error;
    });
  }
  return refusals.flat();
}

/**
 * `notify` takes one job, so the notices go to scontrol's standard input, a line each. That is read by readline, to
 * which anything but printable ASCII can be a key that edits or ends the line.
 */
function noticeOf(line: string): string {
  return line
    .replace(/[^ -~]/gu, "?")
    .split(/ +/)
    .slice(0, MAX_NOTICE_WORDS)
    .join(" ");
}

export async function startJobsNow(run: RunSlurm, ids: number[]): Promise<JobRefusal[]> {
  return changeJobs(run, await findLiveJobs(run, ids), (list) => ["update", `jobid=${list}`, "starttime=now"]);
}

export async function holdJobs(run: RunSlurm, ids: number[]): Promise<JobRefusal[]> {
  return changeJobs(run, await findLiveJobs(run, ids), (list) => ["uhold", list]);
}
