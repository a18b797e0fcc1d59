import { append } from "../multimap.ts";
import { compressHostlist, expandHostlist } from "../slurm/hostlist.ts";
import { isDown, isOut, type NodeGroup, powerPhase } from "../slurm/node-state.ts";
import { faultOf, jobsLeftBy } from "../slurm/reasons.ts";

/** Those of the nodes that a job `had` which may have cost it its run, by Reason, the likeliest first. */
export type Blame = (job: number, had: string, wasBooting: boolean) => { nodes: string; reason: string }[];

/** Slurm does not say which node ended a job, so several can be named. More would bury the answer. */
const MAX_CULPRITS = 3;

/** The nodes are indexed at the first question, since most reports have none and a wave of preemptions has thousands. */
export function blameAmong(nodes: NodeGroup[]): Blame {
  let index: ReturnType<typeof indexOf> | undefined;
  return (job, had, wasBooting) => {
    const { byName, byJob } = (index ??= indexOf(nodes.filter(isOut)));
    const names = had === "" ? (byJob.get(job) ?? []) : expandHostlist(had);
    const culprits = [...Map.groupBy(names, (name) => byName.get(name))].flatMap(([state, own]) => {
      if (state?.reason === undefined) return [];
      // A plain drain ends only a job that still waits for the node's boot.
      const isCulprit = isDown(state) || wasBooting || faultOf(state) !== undefined || powerPhase(state) !== "up";
      return isCulprit ? [{ own, reason: state.reason, rank: Number(!isDown(state)) }] : [];
    });
    const likeliest = culprits.sort((a, b) => a.rank - b.rank).slice(0, MAX_CULPRITS);
    return likeliest.map(({ own, reason }) => ({ nodes: compressHostlist(own), reason }));
  };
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
