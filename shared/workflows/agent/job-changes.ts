/** Changes many jobs at once. A job that Slurm refuses is logged, and holds up no other. */
import type { JobRefusal } from "../../ports/slurm.ts";
import { attempt } from "./attempt.ts";
import type { AgentPorts } from "./ports.ts";

type Ports = Pick<AgentPorts, "slurm" | "log">;

/** Returns the jobs that were not refused. It throws only if slurmctld cannot be reached. */
async function changeJobs(
  ports: Ports,
  what: string,
  ids: number[],
  change: () => Promise<JobRefusal[]>,
): Promise<number[]> {
  if (ids.length === 0) return [];
  const changed = new Set(ids);
  const isSent = await attempt(ports, what, { jobs: ids.length }, async () => {
    for (const { job, error } of await change()) {
      ports.log.warn(`Slurm refused to ${what}; going on without`, { job, error });
      changed.delete(job);
    }
  });
  return isSent ? [...changed] : [];
}

export function commentOnJobs(ports: Ports, texts: Map<number, string>): Promise<number[]> {
  return changeJobs(ports, "comment on a job", [...texts.keys()], () => ports.slurm.explainToJobs(texts));
}

export function holdJobs(ports: Ports, ids: number[]): Promise<number[]> {
  return changeJobs(ports, "hold a job", ids, () => ports.slurm.holdJobs(ids));
}

export function startJobsNow(ports: Ports, ids: number[]): Promise<number[]> {
  return changeJobs(ports, "end a requeued job's wait", ids, () => ports.slurm.startJobsNow(ids));
}
