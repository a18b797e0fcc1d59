import { append } from "../multimap.ts";
import { compressHostlist, expandHostlist } from "../slurm/hostlist.ts";
import { isAllocated, isDown, isOut, isPowerDownPending, type NodeGroup, powerPhase } from "../slurm/node-state.ts";
import { codeOf, faultOf, jobsLeftBy } from "../slurm/reasons.ts";

/** Those of the nodes that a job `had` which may have cost it its run, by Reason, the likeliest first. */
export type Blame = (job: number, had: string, wasBooting: boolean) => { nodes: string; reason: string }[];

/** Slurm does not say which node ended a job, so several can be named. More would bury the answer. */
export const MAX_CULPRITS = 3;
/** Slurm 22.05 leaves a node DOWN with no Reason when its slurmd registers after the power-up was given up. */
const ERASED_REASON = "its late boot erased the Reason, which is most often ResumeTimeout reached";

/** The nodes are indexed at the first question, since most reports have none and a wave of preemptions has thousands. */
export function blameAmong(nodes: NodeGroup[]): Blame {
  let index: ReturnType<typeof indexOf> | undefined;
  return (job, had, wasBooting) => {
    const { byName, byJob } = (index ??= indexOf(nodes.filter((group) => isOut(group) || group.reason !== undefined)));
    const names = had === "" ? (byJob.get(job) ?? []) : expandHostlist(had);
    const culprits = [...Map.groupBy(names, (name) => byName.get(name))].flatMap(([state, own]) => {
      const reason = state && reasonToBlame(state, wasBooting);
      if (!state || reason === undefined) return [];
      // In quotes, a person's Reason of our form is not read as our account of a failure, and so is never corrected.
      const isLookalike = state.setBy === "person" && codeOf(state) !== undefined;
      return [{ own, reason: isLookalike ? `"${reason}"` : reason, rank: Number(!isDown(state)) }];
    });
    const likeliest = culprits.sort((a, b) => a.rank - b.rank).slice(0, MAX_CULPRITS);
    return likeliest.map(({ own, reason }) => ({ nodes: compressHostlist(own), reason }));
  };
}

function reasonToBlame(state: NodeGroup, wasBooting: boolean): string | undefined {
  if (isDown(state)) return state.reason ?? (wasBooting ? ERASED_REASON : undefined);
  // A power-down clears the DRAIN and leaves its Reason.
  const isLeaving = powerPhase(state) === "poweringDown" || powerPhase(state) === "poweredDown";
  if (!isOut(state)) return isLeaving ? state.reason : undefined;
  // A plain drain ends only a job that still waits for the node's boot.
  const isCulprit = wasBooting || faultOf(state) !== undefined || powerPhase(state) !== "up";
  return isCulprit || (isPowerDownPending(state) && !isAllocated(state)) ? state.reason : undefined;
}

function indexOf(out: NodeGroup[]): { byName: Map<string, NodeGroup>; byJob: Map<number, string[]> } {
  const byName = new Map<string, NodeGroup>();
  const byJob = new Map<number, string[]>();
  for (const group of out) {
    const jobs = jobsLeftBy(group);
    for (const name of expandHostlist(group.nodes)) {
      byName.set(name, group);
      for (const job of jobs) append(byJob, job, name);
    }
  }
  return { byName, byJob };
}
