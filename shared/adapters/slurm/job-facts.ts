/** What squeue shows of why a job waits or how it ended. Any user may ask this of the jobs that Slurm lets them see. */
import type { JobFacts } from "../../core/controller/job-memory.ts";
import { ENDED_STATES } from "../../core/slurm/node-state.ts";
import { valueOrNull } from "../../core/status/values.ts";
import { type RunSlurm, saidBySlurm } from "./run.ts";
import { readTable } from "./table.ts";

/** JobArrayID would give the label in one field, but cuts it at 32 characters without a sign. */
export const FACT_FIELDS =
  "ArrayJobID ArrayTaskID HetJobID HetJobOffset Reason Partition ReqNodes Dependency Comment RestartCnt exit_code StartTime EndTime".split(
    " ",
  );
/** A Reason can list thousands of nodes, and a dependency thousands of jobs. */
const MAX_TEXT_LENGTH = 200;

/** `cells` begin with those of `FACT_FIELDS`. squeue must have run in UTC. */
export function factsIn(id: number, state: string, nodes: string, cells: string[]): JobFacts {
  const [array, task, whole, part, reason, partition, required, dependency, comment, requeues, exit = "", start, end] =
    cells.map((cell) => valueOrNull(cell) ?? undefined);
  const tasks = task && `${array}_${/^\d+$/.test(task) ? task : `[${task}]`}`;
  const label = tasks ?? (part && `${whole}+${part}`);
  const isOver = ENDED_STATES.has(state);
  // Slurm 22.05 prints the status as `wait` gives it, and later releases as `code:signal`.
  const [code = 0, signal] = exit.split(":").map(Number);
  return {
    id,
    label,
    state,
    nodes: nodes || undefined,
    comment,
    requeues: Number(requeues) || undefined,
    startMs: timeIn(start),
    ...(isOver && { endMs: timeIn(end), exitStatus: (signal === undefined ? code : code * 256 + signal) || undefined }),
    ...(state === "PENDING" && { reason: cut(reason), partition, required, dependency: cut(dependency) }),
  };
}

function timeIn(text: string | undefined): number | undefined {
  return Date.parse(`${text}Z`) || undefined;
}

function cut(text: string | undefined): string | undefined {
  return text && text.length > MAX_TEXT_LENGTH ? `${text.slice(0, MAX_TEXT_LENGTH).toWellFormed()}…` : text;
}

/** The job with this number, and all of its array or heterogeneous job. With a `label` such as `3_1`, only that task. */
export async function readJobFacts(run: RunSlurm, job: number, label = ""): Promise<JobFacts[]> {
  const which = /^\d+_\d+$/.test(label) ? ["--array", `--jobs=${label}`] : [`--jobs=${job}`];
  const fields = ["JobID", "State", "NodeList", ...FACT_FIELDS];
  const rows = await readTable(run, "squeue", ["--states=all", ...which], fields).catch((error: unknown) => {
    if (saidBySlurm(error, /Invalid job id/)) return [];
    throw error;
  });
  return rows.map(([id, state = "", nodes = "", ...cells]) => factsIn(Number(id), state, nodes, cells));
}
