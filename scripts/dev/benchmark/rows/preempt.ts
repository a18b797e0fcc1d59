import { readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { COMMANDS } from "../../../../shared/core/controller/commands.ts";
import { expandHostlist } from "../../../../shared/core/slurm/hostlist.ts";
import type { Row } from "../bench.ts";
import { type Figure, figuresOf, sum, verify } from "../figure.ts";
import { setState } from "../rig/power.ts";
import { Rig } from "../rig/rig.ts";
import { type Span, startSpan, surroundingFigures } from "../rig/span.ts";
import { CLUSTER, nodeOf } from "../site.ts";
import { USUAL_TIMERS } from "./sbatch.ts";

const GOAL = { jobs: 1000, requeue: { target: 30 }, address: { target: 2 } };
/** A quarter of the goal's size shows how the listings grow. */
const SIZES = [GOAL.jobs / 4, GOAL.jobs];
/** While the jobs are requeued, one more node is powered up this often, up to this many. */
const HEALTHY = { everyMs: 1000, most: 30 } as const;
const LOOK_MS = 250;

interface Wave extends Span<"interrupt"> {
  seconds: number;
  addressSeconds: number;
  listings: Listings;
}

interface Listings {
  nodes: number;
  queue: number;
}

/** As slurmctld counts them, so the reports' are included. The benchmark itself lists nothing while it measures. */
async function listingsSoFar(rig: Rig): Promise<Listings> {
  const text = await rig.slurm.run("sdiag", []);
  const count = (request: string): number => {
    const rows = text.matchAll(new RegExp(`^\\s*REQUEST_${request}_INFO\\w* .* count:(\\d+)`, "gm"));
    return sum(Array.from(rows, ([, digits]) => Number(digits)));
  };
  return { nodes: count("NODE"), queue: count("JOB") };
}

/** When the agent first logged this message of each job or node. */
function logged(rig: Rig, message: string): Map<number | string, number> {
  const lines = readFileSync(join(rig.layout.log, "agent.log"), "utf8").split("\n").slice(0, -1);
  const entries = lines.flatMap((line) =>
    line.includes(`"${message}"`) ? (JSON.parse(line) as { time: string; job?: number; nodes?: string }) : [],
  );
  const times = entries.flatMap(({ time, job, nodes = "" }) =>
    (job === undefined ? expandHostlist(nodes) : [job]).map((key) => [key, Date.parse(time)] as const),
  );
  return new Map(times.toReversed());
}

async function untilLogged(rig: Rig, message: string, count: number): Promise<void> {
  let lookedAtMs = 0;
  await rig.until(`"${message}" for ${count}`, () => {
    if (Date.now() - lookedAtMs < LOOK_MS) return false;
    lookedAtMs = Date.now();
    return logged(rig, message).size >= count;
  });
}

/** Returns the longest wait of an address, from its command's publication until Slurm had it. */
async function powerUpHealthy(rig: Rig, first: number, isOver: () => boolean): Promise<number> {
  const sentAtMs = new Map<string, number>();
  const stopListening = rig.cloud.pubsub.onPublish(({ topic, body }) => {
    for (const command of topic.endsWith("commands") ? COMMANDS.decode(body).commands : [])
      for (const { node } of command.kind === "address" ? command.addresses : [])
        if (!sentAtMs.has(node)) sentAtMs.set(node, Date.now());
  });
  const names: string[] = [];
  do {
    names.push(nodeOf(first + names.length));
    await setState(rig, names.at(-1) ?? "", "power_up");
    await sleep(HEALTHY.everyMs);
  } while (names.length < HEALTHY.most && !isOver());
  await untilLogged(rig, "Gave Slurm the addresses", first + names.length);
  stopListening();
  const givenAtMs = logged(rig, "Gave Slurm the addresses");
  return Math.max(...names.map((name) => (givenAtMs.get(name) ?? NaN) - (sentAtMs.get(name) ?? NaN))) / 1000;
}

async function preemptAll(rig: Rig, jobs: number): Promise<Wave> {
  const { slurm, cloud } = rig;
  const healthy = `${CLUSTER}-cpu-[${jobs}-${jobs + HEALTHY.most - 1}]`;
  await slurm.run("sbatch", [`--array=1-${jobs}`, "--exclusive", "-x", healthy, "-o/dev/null", "--wrap=true"]);
  await untilLogged(rig, "Gave Slurm the addresses", jobs);
  await rig.untilQuiet();

  const before = await listingsSoFar(rig);
  const endSpan = await startSpan(rig, `preempt-${jobs}`, ["interrupt"]);
  const startMs = Date.now();
  for (const vm of cloud.compute.vms()) cloud.compute.faults.preempt(vm.id);
  let isOver = false;
  const requeued = untilLogged(rig, "Requeued a job", jobs).finally(() => (isOver = true));
  const [addressSeconds, after] = await Promise.all([
    powerUpHealthy(rig, jobs, () => isOver),
    requeued.then(() => listingsSoFar(rig)),
  ]);
  const span = await endSpan();

  const rows = (await slurm.run("squeue", ["-h", "--array", "-O", "RestartCnt:4,Comment:30"])).split("\n");
  const told = rows.filter((row) => /^1 +slurmburst:(preempted|vm-stopped)/.test(row)).length;
  verify(told === jobs, `${told} of ${jobs} jobs were requeued once, with the cause in their comment`);
  const eligible = (await slurm.run("squeue", ["-h", "--array", "-O", "EligibleTime"])).trim().split(/\s+/);
  const delayed = eligible.filter((time) => !(Date.parse(time) <= Date.now())).length;
  verify(delayed === 0, `${delayed} of ${jobs} jobs still have Slurm's requeue delay`);
  verify(Number.isFinite(addressSeconds), "a healthy node got no address");
  const seconds = (Math.max(...logged(rig, "Requeued a job").values()) - startMs) / 1000;
  const listings = { nodes: after.nodes - before.nodes, queue: after.queue - before.queue };
  return { ...span, seconds, addressSeconds, listings };
}

export const preemptRow: Row = async (bench) => {
  const figures: Figure[] = [];
  for (const jobs of bench.sizes(SIZES)) {
    const site = { nodes: jobs + HEALTHY.most };
    const lines = `${USUAL_TIMERS}\nMaxArraySize=${jobs + 1}`;
    const waves = await bench.repeat(() => Rig.with(bench, site, (rig) => preemptAll(rig, jobs), lines));
    const [figure, goal] = [figuresOf(waves, jobs), jobs === GOAL.jobs ? GOAL : undefined];
    figures.push(
      figure("time", "Mass preemption: until every job is requeued", "s", (wave) => wave.seconds, goal?.requeue),
      figure(
        "address",
        "A healthy node's longest wait for its address",
        "s",
        (wave) => wave.addressSeconds,
        goal?.address,
      ),
      figure("nodes", "Listings of Slurm's nodes meanwhile", "", ({ listings }) => listings.nodes),
      figure("queue", "Listings of its queue", "", ({ listings }) => listings.queue),
      figure("cpu.agent", "CPU of the agent", "s", ({ product }) => product.agent.cpuSeconds),
      figure("cpu.commands", "CPU of its Slurm commands", "s", ({ product }) => product.agent.childCpuSeconds),
      figure("cpu.interrupt", "CPU of interrupt", "s", ({ product }) => product.interrupt.cpuSeconds),
      ...surroundingFigures(waves, jobs),
    );
  }
  return figures;
};
