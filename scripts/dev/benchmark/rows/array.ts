import { parseConfig } from "../../../../shared/core/config/reading/parse.ts";
import { ENTRY } from "../../../../shared/core/controller/journal.ts";
import { HOUR_MS } from "../../../../shared/core/fleet/records/history.ts";
import { HEAD } from "../../../../shared/core/fleet/records/head-schema.ts";
import { expandHostlist } from "../../../../shared/core/slurm/hostlist.ts";
import type { Bench, Row } from "../bench.ts";
import { type Figure, figuresOf, median, verify } from "../figure.ts";
import { hostlistOf, siteFiles } from "../site.ts";
import { VirtualSite } from "../virtual-site.ts";

const NODES = 2000;
const TASKS_PER_NODE = 10;
/** The work is compared with that of a cluster this many times smaller, and may grow by a quarter more than that. */
const GROWTH = { size: 4, target: 5 } as const;
const TASK_MS = 10 * HOUR_MS;
/** Fewer than by default, so that the stockout holds tasks within minutes. */
const MAX_JOB_RETRIES = 2;
/** The head keeps a job's count of failed tries for a day. */
const FORGET_MS = 25 * HOUR_MS;
const LOOK_MS = 10_000;
/** A look at every task is costly, and its CPU is counted. */
const HELD_LOOK_MS = 60_000;
/** The head's tables that hold one entry for a nodeset, and stay. */
const LASTING_TABLES = new Set(["breakers", "blueprints"]);

const MEASURES = {
  cpu: ["CPU, with the models'", "s"],
  slurm: ["calls to Slurm", ""],
  compute: ["calls to Compute", ""],
  firestore: ["Firestore operations", ""],
  messages: ["messages", ""],
} as const;
type Work = Record<keyof typeof MEASURES, number>;

/** Returns what gives the work that was done since now. */
function countWork(site: VirtualSite): () => Work {
  const [before, documents] = [process.cpuUsage(), site.countDocuments()];
  const calls = { slurm: 0, compute: 0, messages: 0 };
  site.pubsub.onPublish(() => calls.messages++);
  site.around.observers.push(({ name }) => {
    for (const port of ["slurm", "compute"] as const) if (name.startsWith(`${port}.`)) calls[port]++;
  });
  return () => {
    const [{ user, system }, { reads, writes, deletes }] = [process.cpuUsage(before), documents()];
    return { cpu: (user + system) / 1e6, firestore: reads + writes + deletes, ...calls };
  };
}

function headEntriesOf(site: VirtualSite): string[] {
  const body = site.firestore.list("fleet").find(({ path }) => path === "fleet/head")?.fields.body;
  verify(typeof body === "string", "the head is missing");
  const { brake: _brake, throttle: _throttle, labelQuota: _labels, ...tables } = HEAD.decode(body);
  return Object.entries(tables).flatMap(([name, table]) =>
    typeof table === "object" && !LASTING_TABLES.has(name) && Object.keys(table).length > 0 ? name : [],
  );
}

/** What remains of the array, apart from the head. */
async function leftOf(site: VirtualSite): Promise<string[]> {
  const { slurm, compute, firestore, pubsub, controller } = site;
  const { items } = await controller.spool.read();
  const counts = {
    VMs: compute.vms().length,
    "node documents": firestore.list("nodes").length,
    "jobs, held or not": slurm.queued().length,
    "nodes that are on or out of service": slurm
      .nodes()
      .filter(({ name, flags }) => !flags.includes("POWERED_DOWN") || !slurm.isSchedulable(name)).length,
    reservations: slurm.reservations().length,
    "subscriptions with messages": Number(pubsub.hasOutstanding()),
    "hook calls in the spool": items.filter(({ body }) => ENTRY.decode(body).kind !== "mark").length,
  };
  return Object.entries(counts).flatMap(([what, count]) => (count > 0 ? `${count} ${what}` : []));
}

async function runArray(bench: Bench, nodes: number, seed: number): Promise<Work> {
  const site = await VirtualSite.start(nodes, seed, {
    loaded: parseConfig(siteFiles({ nodes, maxJobRetries: MAX_JOB_RETRIES })),
  });
  const { slurm, compute, timeline } = site;
  const workSoFar = countWork(site);
  const note = (stage: string): void => bench.note(`${nodes} nodes: ${stage}, ${workSoFar().cpu.toFixed(1)} s of CPU`);
  const running = new Set<number>();
  site.jobListeners.push(({ kind, job }) => (kind === "start" ? running.add(job) : running.delete(job)));
  const tasks = slurm.submitArray({ durationMs: TASK_MS }, nodes * TASKS_PER_NODE);
  await site.until("a task to run on every node", () => running.size === nodes, LOOK_MS);
  note("started");

  compute.faults.stockout();
  // Tasks would reuse the VMs that run, and never meet the stockout.
  slurm.administer(expandHostlist(hostlistOf(nodes)), { state: "power_down_force" });
  const held = (): number =>
    slurm.jobs().filter(({ isHeld, comment }) => isHeld && comment?.includes("no-capacity")).length;
  await site.until("as many held tasks as there are nodes", () => held() >= nodes, HELD_LOOK_MS);
  verify(running.size === 0, `${running.size} tasks still ran in the stockout`);
  note("after the stockout");

  slurm.cancelArray(tasks);
  const deadlineMs = timeline.nowMs() + HOUR_MS;
  for (let left = await leftOf(site); left.length > 0; left = await leftOf(site)) {
    verify(timeline.nowMs() < deadlineMs, `an hour after the cancel, there were ${left.join(", ")}`);
    await timeline.runFor(LOOK_MS);
  }
  const work = workSoFar();
  note("cancelled");
  site.verifyNoError();
  await verifyHeadEmpties(site);
  return work;
}

/** The idle day is skipped, with the agent and the scheduler stopped. */
async function verifyHeadEmpties(site: VirtualSite): Promise<void> {
  site.scheduler.stop();
  site.controller.stopAgent();
  await site.timeline.runFor(FORGET_MS);
  site.controller.startAgent();
  await site.timeline.runFor(LOOK_MS);
  void site.sync();
  await site.timeline.runFor(LOOK_MS);
  const left = [...headEntriesOf(site), ...(await leftOf(site))];
  verify(left.length === 0, `a day after the cancel, there were ${left.join(", ")}`);
}

export const arrayRow: Row = async (bench) => {
  const figures: Figure[] = [];
  for (const nodes of bench.sizes([NODES])) {
    const small = await bench.repeat((index) => runArray(bench, Math.ceil(nodes / GROWTH.size), index + 1));
    const figure = figuresOf(await bench.repeat((index) => runArray(bench, nodes, index + 1)), nodes);
    const goal = nodes === NODES ? { target: GROWTH.target } : undefined;
    for (const key of Object.keys(MEASURES) as (keyof Work)[]) {
      const [label, unit] = MEASURES[key];
      const base = median(small.map((work) => work[key]));
      figures.push(
        figure(key, `Array of ${nodes * TASKS_PER_NODE} tasks: ${label}`, unit, (work) => work[key]),
        figure(`${key}.growth`, "against a quarter of the size", "×", (work) => work[key] / base, goal),
      );
    }
  }
  return figures;
};
