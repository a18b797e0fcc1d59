/** Reads what a person asks about, in the forms that Slurm prints and that people type. */
import type { JobFacts } from "../controller/job-memory.ts";
import { InputError } from "../machines/failure.ts";
import { shareTasks } from "../slurm/array-tasks.ts";
import { compressHostlist, expandHostlist } from "../slurm/hostlist.ts";

/** The longest part of a wrong name that an error repeats. */
export const MAX_ECHO_LENGTH = 80;

/** `label` names tasks of the array `job`, as in `3_1` and `3_[1-4]`, or a part of it, as in `5+0`. */
export type Question = { job: number; label?: string } | { node: string };

/** Neither the configuration, Slurm nor the events know the node or job. */
export class UnknownSubjectError extends InputError {}

const JOB = /^(?:job(?: ?id)?\s*[=:]?\s*)?#?\s*(\d{1,10})(?:([_+])(\d{1,10})|_(\[[\d,:%-]+\])|_\*)?(?:\.\w+)?$/i;
const NODES = /^(?:node(?:s|list|name)?(?:\s*[=:]\s*|\s+))?([a-z][\w.,[\]-]*)$/i;

export function questionOf(text: string): Question {
  const typed = text.trim();
  const [, id, sign, index, tasks] = JOB.exec(typed) ?? [];
  if (id !== undefined) {
    const job = Number(id);
    if (sign) return { job, label: `${job}${sign}${Number(index)}` };
    return tasks ? { job, label: `${job}_${tasks}` } : { job };
  }
  const hostlist = NODES.exec(typed.replace(/, +/g, ","))?.[1];
  const names = hostlist === undefined ? [] : expandHostlist(hostlist).map((name) => name.replace(/\..*/, ""));
  if (names.length > 0) return { node: compressHostlist(new Set(names)) };
  const shown = JSON.stringify(text.slice(0, MAX_ECHO_LENGTH));
  throw new InputError(`${shown} is neither a job, such as 4, 3_1 or 5+0, nor a node's name or a hostlist.`);
}

/** The jobs that a question means. An array's or a heterogeneous job's own number means all of it, as it does to Slurm. */
export function jobsMeantBy({ job, label }: { job: number; label?: string }, jobs: JobFacts[]): JobFacts[] {
  if (label === undefined)
    return jobs.filter((each) => each.id === job || Number.parseInt(each.label ?? "", 10) === job);
  const same = jobs.filter((each) => each.label === label);
  if (same.length > 0 || label.includes("+")) return same;
  return jobs.filter((each) => shareTasks(label, each.label));
}
