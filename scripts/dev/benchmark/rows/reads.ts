import type { Row } from "../bench.ts";
import { type Figure, figuresOf, verify } from "../figure.ts";
import { VirtualSite } from "../virtual-site.ts";

const GOAL = { nodes: 600, jobsPerSecond: 40 };
const JOB = { nodeCount: 1, durationMs: 60_000 };
const REGIONS = { "us-central1": "abcf" };
const LOOK_MS = 250;
const END_LOOK_MS = 5000;

interface Stream {
  reads: number;
  refused: number;
  /** The longest time from a VM's start until Slurm had its address. */
  addressSeconds: number;
}

/** From the first submit until the last VM is gone. */
async function stream(nodes: number, seed: number): Promise<Stream> {
  const site = await VirtualSite.start(nodes, seed, { compute: { regions: REGIONS } });
  const { timeline, slurm, compute } = site;
  const startMs = timeline.nowMs();
  const unaddressed = new Map<string, { address?: string; sinceMs: number }>();
  let [made, longestMs] = [0, 0];
  site.onVmChange(({ vm, to }) => {
    if (to !== "RUNNING") return;
    made++;
    unaddressed.set(vm.name, { address: vm.address, sinceMs: timeline.nowMs() });
  });
  const look = (): void => {
    for (const [name, { address, sinceMs }] of unaddressed) {
      longestMs = Math.max(longestMs, timeline.nowMs() - sinceMs);
      if (slurm.node(name)?.address === address) unaddressed.delete(name);
    }
    if (made < nodes || unaddressed.size > 0) timeline.after(LOOK_MS, look);
  };
  look();
  const jobs: number[] = [];
  while (jobs.length < nodes) {
    jobs.push(slurm.submit(JOB));
    await timeline.runFor(1000 / GOAL.jobsPerSecond);
  }
  await site.until("the jobs to complete", () => jobs.every((id) => slurm.job(id)?.state === "COMPLETED"), END_LOOK_MS);
  await site.until("every VM to go", () => compute.vms().length === 0, END_LOOK_MS);
  verify(made > 0 && made <= nodes && unaddressed.size === 0, `${made} VMs were made for ${nodes} jobs`);
  site.verifyNoError();
  const reads = compute.calls().filter(({ at, method }) => at >= startMs && /\.(get|wait|\w*list)$/i.test(method));
  const refused = reads.filter(({ status }) => status === 403).length;
  return { reads: reads.length, refused, addressSeconds: longestMs / 1000 };
}

export const readsRow: Row = async (bench) => {
  const figures: Figure[] = [];
  for (const nodes of bench.sizes([GOAL.nodes])) {
    const figure = figuresOf(await bench.repeat((index) => stream(nodes, index + 1)), nodes);
    figures.push(
      figure("all", `Reads of Compute for one-node jobs at ${GOAL.jobsPerSecond} a second`, "", (run) => run.reads),
      figure("all.refused", "refused by the quota", "", (run) => run.refused, { target: 0 }),
      figure("all.address", "longest wait of a running VM for its address", "s", (run) => run.addressSeconds),
    );
  }
  return figures;
};
