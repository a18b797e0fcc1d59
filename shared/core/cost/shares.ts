/** Divides a VM's time among the jobs on its node. The whole VM is paid for, however little of it they use. */
import type { MachineShape } from "../machines/machine.ts";
import { processorsOf } from "../slurm-conf/hardware.ts";
import type { JobRun, JobSize } from "../slurm/node-state.ts";

export interface Tenant {
  id: number;
  size?: JobSize;
  ran?: JobRun;
}

/**
 * The milliseconds of each job, which add up to `nodeMs`. `present` are the jobs that the records have on the node, and
 * `brief` those that pay only for the seconds that they ran. The time that is left on a node without `present` jobs has no id.
 */
export function shareOut(
  nodeMs: number,
  present: Tenant[],
  brief: Tenant[],
  shape: MachineShape | undefined,
): Map<number | undefined, number> {
  const weigh = weigher(present, shape);
  const parts: [number | undefined, number][] = [...briefTimes(present, brief, weigh)];
  const briefMs = sumOf(parts.map(([, ms]) => ms));
  const [leftMs, weights] = [Math.max(nodeMs - briefMs, 0), sumOf(present.map(weigh))];
  for (const job of present) parts.push([job.id, (leftMs * weigh(job)) / weights]);
  if (present.length === 0) parts.push([undefined, leftMs]);
  // Running sums are rounded, and not each part, so that no time is lost.
  const scale = nodeMs / (briefMs + leftMs);
  let [exactMs, givenMs] = [0, 0];
  return new Map(
    parts.map(([id, ms], at) => {
      const beforeMs = givenMs;
      exactMs += ms * scale;
      givenMs = at === parts.length - 1 ? nodeMs : Math.min(Math.round(exactMs), nodeMs);
      return [id, givenMs - beforeMs];
    }),
  );
}

/**
 * A job weighs its largest part of the node's CPUs, memory or GPUs, counted in CPUs. One of unknown size weighs the mean
 * of the others.
 */
function weigher(present: Tenant[], shape: MachineShape | undefined): (job: Tenant) => number {
  const sizes = present.flatMap(({ size }) => size ?? []);
  const nodeCpus = shape ? processorsOf(shape).cpus : 0;
  // Where Slurm does not hand out memory, it shows each job with all of the node's.
  const isMemoryShared = shape && sumOf(sizes.map(({ memoryMb = 0 }) => memoryMb)) <= shape.memoryMb;
  const weightOf = ({ cpus, memoryMb = 0, gpus = 0 }: JobSize): number =>
    Math.max(
      cpus || 1,
      isMemoryShared ? (nodeCpus * memoryMb) / shape.memoryMb : 0,
      shape?.gpu?.count ? (nodeCpus * gpus) / shape.gpu.count : 0,
    );
  const mean = sizes.length === 0 ? 1 : sumOf(sizes.map(weightOf)) / sizes.length;
  return ({ size }) => (size ? weightOf(size) : mean);
}

/** What each brief job had of the node while it ran, beside the jobs that were there at that time. */
function briefTimes(present: Tenant[], brief: Tenant[], weigh: (job: Tenant) => number): Map<number, number> {
  if (brief.length === 0) return new Map();
  const changes = [...present, ...brief].flatMap((job) => {
    const { sinceMs = -Infinity, untilMs = Infinity } = job.ran ?? {};
    return [
      { atMs: sinceMs, weight: weigh(job) },
      { atMs: untilMs, weight: -weigh(job) },
    ];
  });
  /** By moment: how much of the node's time one unit of weight has had until then. */
  const readings = new Map<number, number>();
  let [lastMs, weights, count, reading] = [-Infinity, 0, 0, 0];
  for (const { atMs, weight } of changes.sort((a, b) => (a.atMs === b.atMs ? 0 : a.atMs - b.atMs))) {
    if (count > 0 && Number.isFinite(atMs - lastMs)) reading += (atMs - lastMs) / weights;
    readings.set(atMs, reading);
    [lastMs, weights, count] = [atMs, weights + weight, count + Math.sign(weight)];
  }
  const readingAt = (atMs = 0): number => readings.get(atMs) ?? 0;
  return new Map(
    brief.map((job) => [job.id, weigh(job) * (readingAt(job.ran?.untilMs) - readingAt(job.ran?.sinceMs))]),
  );
}

function sumOf(values: number[]): number {
  return values.reduce((sum, value) => sum + value, 0);
}
