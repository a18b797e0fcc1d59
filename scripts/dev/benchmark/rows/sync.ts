import { readFileSync } from "node:fs";
import { join } from "node:path";
import { SYNC_PERIOD_SECONDS } from "../../../../shared/core/deployment/resources.ts";
import type { Bench, Row } from "../bench.ts";
import { type Figure, figuresOf, highest, verify } from "../figure.ts";
import { markUp, resume, runningByRecords } from "../rig/power.ts";
import { Rig } from "../rig/rig.ts";
import { type Span, startSpan, surroundingFigures } from "../rig/span.ts";
import { SIZES, USUAL_REPORT_SECONDS } from "../site.ts";

const GOAL = { nodes: 5000, cpu: { baseline: 1.71, target: 0.43 }, memory: { baseline: 127, target: 190 } };
const REPORTS_PER_PASS = SYNC_PERIOD_SECONDS / USUAL_REPORT_SECONDS;
export const WARM_UP_PASSES = 2;

interface Period extends Span<"slurmsync"> {
  passSeconds: number;
}

/** Makes a pass that must see `vms` VMs and find nothing to do, and returns its wall time in seconds. */
export async function steadyPass(rig: Rig, vms: number): Promise<number> {
  const { compute, firestore } = rig.cloud;
  const [startMs, writes] = [Date.now(), firestore.counters.writes];
  await rig.pass();
  const seconds = (Date.now() - startMs) / 1000;
  const lines = readFileSync(join(rig.layout.log, "slurmsync.log"), "utf8").split("\n");
  const line = lines.findLast((text) => text.includes('"event":"pass"')) ?? "{}";
  const { isReportFresh, coverage, decisions, idleBecause } = JSON.parse(line) as Record<string, unknown>;
  verify(isReportFresh === true && coverage === "whole" && !idleBecause, `the pass did not see everything: ${line}`);
  verify(decisions === 0 && firestore.counters.writes === writes, `the cluster is not steady: ${line}`);
  const pages = compute.calls().filter(({ at, method }) => at >= startMs && /instances\.\w*list$/i.test(method)).length;
  verify(pages * compute.limits.pageSize >= Math.max(vms, 1), `the pass listed ${pages} pages for ${vms} VMs`);
  verify(runningByRecords(rig) === vms && compute.vms().length === vms, `the pass did not find ${vms} nodes running`);
  return seconds;
}

/** Each run lasts from the end of one report to the end of the next, and holds one pass. */
async function steadyPeriods(rig: Rig, nodes: number): Promise<Period[]> {
  rig.bench.note(`Steady passes over ${nodes} nodes`);
  // New processes, so that their peaks are those of the steady state.
  await rig.functions.stop(["slurmsync"]);
  for (let pass = 0; pass < WARM_UP_PASSES; pass++) await rig.pass();
  await rig.stopAgent();
  await rig.startAgent();
  return rig.bench.repeat(async () => {
    const endSpan = await startSpan(rig, `sync-${nodes}`, ["slurmsync"]);
    const [passSeconds] = await Promise.all([steadyPass(rig, nodes), rig.nextReport()]);
    return { ...(await endSpan()), passSeconds };
  });
}

/** Measures the sync row on another row's cluster while its nodes are all up, which saves a burst. */
export async function lendToSync(rig: Rig, nodes: number): Promise<void> {
  const { bench } = rig;
  const isWanted = (bench.isAsked("sync") || bench.isAsked("scale")) && bench.sizes(SIZES).includes(nodes);
  // A failure is swallowed here, since the sync row reports it.
  if (isWanted) await Promise.allSettled([bench.once(`periods of ${nodes}`, () => steadyPeriods(rig, nodes))]);
}

function periodsOf(bench: Bench, nodes: number): Promise<Period[]> {
  return bench.once(`periods of ${nodes}`, () =>
    Rig.with(bench, { nodes }, async (rig) => {
      await resume(rig, nodes);
      await markUp(rig, nodes);
      return steadyPeriods(rig, nodes);
    }),
  );
}

function reportCpuSeconds({ product: { agent } }: Period): number {
  return agent.cpuSeconds + agent.childCpuSeconds;
}

export const syncRow: Row = async (bench) => {
  const figures: Figure[] = [];
  for (const nodes of bench.sizes(SIZES)) {
    const periods = await periodsOf(bench, nodes);
    const figure = figuresOf(periods, nodes);
    const goal = nodes === GOAL.nodes ? GOAL : undefined;
    const passWith = (reports: number) => (run: Period) =>
      run.product.slurmsync.cpuSeconds + reports * reportCpuSeconds(run);
    const memory = ({ product }: Period): number => product.slurmsync.peakMb + product.agent.peakMb;
    figures.push(
      figure("cpu", "Sync: CPU of a pass and the agent's report for it", "s", passWith(1), goal?.cpu),
      figure("cpu.slurmsync", "CPU of the pass", "s", ({ product }) => product.slurmsync.cpuSeconds),
      figure("cpu.agent", "CPU of the agent, for one report", "s", ({ product }) => product.agent.cpuSeconds),
      figure(
        "cpu.commands",
        "CPU of that report's Slurm commands",
        "s",
        ({ product }) => product.agent.childCpuSeconds,
      ),
      figure("cpu.minute", `CPU of a minute, which has ${REPORTS_PER_PASS} reports`, "s", passWith(REPORTS_PER_PASS)),
      figure("time.pass", "wall time of the pass", "s", (run) => run.passSeconds),
      ...surroundingFigures(periods, nodes),
      highest(figure("memory", "Sync: peak memory, function plus agent", "MB", memory, goal?.memory)),
      highest(figure("memory.slurmsync", "slurmsync", "MB", ({ product }) => product.slurmsync.peakMb)),
      highest(figure("memory.agent", "agent", "MB", ({ product }) => product.agent.peakMb)),
    );
  }
  return figures;
};
