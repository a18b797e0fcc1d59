import { cloudPace } from "../../../../emulator/store-pace.ts";
import { VirtualTimeline } from "../../../../emulator/virtual-timeline.ts";
import { MAIN_FILE } from "../../../../shared/core/config/reading/files.ts";
import { parseConfig } from "../../../../shared/core/config/reading/parse.ts";
import type { Row } from "../bench.ts";
import { figuresOf, median, verify } from "../figure.ts";
import { CLUSTER } from "../site.ts";
import { VirtualSite } from "../virtual-site.ts";

const NODESETS = 20;
const JOBS_PER_SECOND = 5;
const GOAL = { jobs: 1500, slowdown: 1.25 };
const JOB_MS = 60_000;
/** Nodes go soon after their job, so that deletes compete with the launches. */
const SUSPEND_TIME_MS = 10_000;

interface Stream {
  /** From each job's submission to its start. */
  startSeconds: number[];
  /** Until the last job has started. Those that lost a race count too. */
  commits: number;
}

function startSite(jobs: number, seed: number): Promise<VirtualSite> {
  const names = Array.from({ length: NODESETS }, (_, index) => `n${index}`);
  const nodeset = { machine_type: "n2-standard-4", node_count_dynamic_max: Math.ceil(jobs / NODESETS) };
  const config = {
    slurm_cluster_name: CLUSTER,
    project: "demo",
    region: "us-central1",
    nodeset: Object.fromEntries(names.map((name) => [name, nodeset])),
    partitions: Object.fromEntries(names.map((name) => [name, { partition_nodeset: [name] }])),
  };
  const loaded = parseConfig([{ name: MAIN_FILE, text: JSON.stringify(config) }]);
  return VirtualSite.start(jobs, seed, { loaded, timers: { suspendTimeMs: SUSPEND_TIME_MS } });
}

/** One-node jobs arrive at a steady rate, for each nodeset in turn, and each on a node of its own. */
export async function streamJobs(jobs: number, seed: number, hasSlowStores: boolean): Promise<Stream> {
  const site = await startSite(jobs, seed);
  const { timeline, slurm } = site;
  if (hasSlowStores) site.setStorePace(cloudPace(new VirtualTimeline(seed)));
  const submittedAtMs = new Map<number, number>();
  const stream: Stream = { startSeconds: [], commits: 0 };
  let made = 0;
  site.around.observers.push(({ name }) => (stream.commits += Number(name === "store.commit")));
  site.onVmChange(({ to }) => (made += Number(to === "RUNNING")));
  site.jobListeners.push(({ kind, job, atMs, cause }) => {
    verify(kind !== "requeue", `job ${job} was requeued for ${cause?.kind}`);
    if (kind === "start") stream.startSeconds.push((atMs - (submittedAtMs.get(job) ?? NaN)) / 1000);
  });
  for (let index = 0; index < jobs; index++) {
    const partition = `n${index % NODESETS}`;
    const nodes = [`${CLUSTER}-${partition}-${Math.floor(index / NODESETS)}`];
    submittedAtMs.set(slurm.submit({ partition, nodes, nodeCount: 1, durationMs: JOB_MS }), timeline.nowMs());
    await timeline.runFor(1000 / JOBS_PER_SECOND);
  }
  await site.until("the jobs to start", () => stream.startSeconds.length === jobs);
  const { commits } = stream;
  await site.until("every VM to go", () => site.vms().length === 0);
  verify(made === jobs, `${made} VMs were made for ${jobs} jobs`);
  site.verifyNoError();
  return { ...stream, commits };
}

export const streamRow: Row = async (bench) => {
  const figures = [];
  for (const jobs of bench.sizes([GOAL.jobs])) {
    const runs = await bench.repeat(async (index) => ({
      slow: await streamJobs(jobs, index + 1, true),
      free: await streamJobs(jobs, index + 1, false),
    }));
    const figure = figuresOf(runs, jobs);
    const label = `${JOBS_PER_SECOND} jobs a second on ${NODESETS} nodesets, one write a second to a document`;
    figures.push(
      figure("start", `${label}: median start, virtual time`, "s", ({ slow }) => median(slow.startSeconds)),
      figure("start.free", "with stores that answer at once", "s", ({ free }) => median(free.startSeconds)),
      figure(
        "start.ratio",
        "the first over the second",
        "×",
        ({ slow, free }) => median(slow.startSeconds) / median(free.startSeconds),
        jobs === GOAL.jobs ? { target: GOAL.slowdown } : undefined,
      ),
      figure("start.slowest", "slowest start", "s", ({ slow }) => Math.max(...slow.startSeconds)),
      figure("start.commits", "commits, lost races included", "", ({ slow }) => slow.commits),
    );
  }
  return figures;
};
