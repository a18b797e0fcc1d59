/** A resume of one node, which finds `create` with no instance, with a warm one, or as an idle hour has left it. */
import { SYNC_PERIOD_SECONDS } from "../../../../shared/core/deployment/resources.ts";
import type { Bench, Row } from "../bench.ts";
import { type Figure, figuresOf, verify } from "../figure.ts";
import { cpuOf, peakMbOf } from "../rig/meter.ts";
import { setState } from "../rig/power.ts";
import { Rig } from "../rig/rig.ts";
import { hookRuns } from "../rig/timed-hooks.ts";
import { nodeOf } from "../site.ts";

const SIZES = [500, 50_000];
/** The target after an idle hour is the same as when warm. The baseline has no process that could be warm. */
const GOAL = {
  cold: { baseline: 0.58, target: 1.1 },
  idle: { baseline: 0.58, target: 0.24 },
  warm: { baseline: 0.71, target: 0.24 },
  start: { target: 2 },
  memory: { target: 300 },
};
const IDLE_PASSES = 3600 / SYNC_PERIOD_SECONDS;
/** Cloud Run stops an instance that has had no request for 15 minutes, if not sooner. */
const IDLE_LIFE_PASSES = 900 / SYNC_PERIOD_SECONDS;

interface Resume {
  /** From the hook's start to the arrival of the create call. */
  seconds: number;
  hookCpuSeconds: number;
  createdAtMs: number;
}

interface ColdResume extends Resume {
  firstCallSeconds: number;
  createCallSeconds: number;
  cpuSeconds: number;
  peakMb: number;
}

function callsOfCreate(rig: Rig, sinceMs: number) {
  return rig.cloud.compute.calls().filter(({ at, principal }) => at >= sinceMs && principal.includes("create@"));
}

/** Resumes the first node that has no VM. */
async function resumeOne(rig: Rig): Promise<Resume> {
  const { compute } = rig.cloud;
  const node = nodeOf(compute.vms().length);
  const earlier = hookRuns(rig.layout.run, "resume").length;
  await setState(rig, node, "power_up");
  await rig.until(`a VM for ${node}`, () => compute.vms(node).length > 0);
  await rig.until("the hook to end", () => hookRuns(rig.layout.run, "resume").length > earlier);
  await rig.untilQuiet();
  const hook = hookRuns(rig.layout.run, "resume")[earlier];
  verify(hook !== undefined, `no hook ran for ${node}`);
  const created = callsOfCreate(rig, hook.startedAtMs).find(
    ({ method, status }) => method.endsWith("bulkInsert") && status === 200,
  );
  verify(created !== undefined, `no create call followed the hook for ${node}`);
  return { seconds: (created.at - hook.startedAtMs) / 1000, hookCpuSeconds: hook.cpuSeconds, createdAtMs: created.at };
}

async function resumeCold(rig: Rig): Promise<ColdResume> {
  await rig.functions.stop(["create"]);
  const resume = await resumeOne(rig);
  const { child, startedAtMs } = await rig.functions.get("create");
  const [first] = callsOfCreate(rig, startedAtMs);
  verify(first !== undefined && startedAtMs < resume.createdAtMs, "the new instance did not make the VM");
  return {
    ...resume,
    firstCallSeconds: (first.at - startedAtMs) / 1000,
    createCallSeconds: (resume.createdAtMs - startedAtMs) / 1000,
    cpuSeconds: cpuOf(child.process.pid).cpuSeconds,
    peakMb: peakMbOf(child.process.pid),
  };
}

/**
 * The hour is its scheduled passes, one after the other. It begins with no instance of `create`, so the resume finds
 * one only if the passes have started it and kept it.
 */
async function resumeAfterIdleHour(rig: Rig): Promise<Resume> {
  await rig.functions.stop(["create"]);
  for (let pass = 0, idlePasses = 0; pass < IDLE_PASSES; pass++) {
    await rig.pass();
    await rig.untilQuiet();
    idlePasses = rig.functions.takeCalled("create") ? 0 : idlePasses + 1;
    if (idlePasses >= IDLE_LIFE_PASSES) await rig.functions.stop(["create"]);
  }
  return resumeOne(rig);
}

async function figuresAt(bench: Bench, size: number): Promise<Figure[]> {
  const [runs, idleRuns] = [bench.runs(size), bench.runs()];
  const nodes = Math.max(size, 1 + 2 * runs + idleRuns);
  const { cold, warm, idle } = await Rig.with(bench, { nodes }, async (rig) => {
    // This one starts `register`, and fills the hook's compile cache.
    await resumeOne(rig);
    return {
      cold: await bench.repeat(() => resumeCold(rig), runs),
      warm: await bench.repeat(() => resumeOne(rig), runs),
      idle: await bench.repeat(() => resumeAfterIdleHour(rig), idleRuns),
    };
  });
  const [ofCold, ofIdle, ofWarm] = [figuresOf(cold, nodes), figuresOf(idle, nodes), figuresOf(warm, nodes)];
  return [
    ofCold("cold", "Resume of 1 node, create cold", "s", (run) => run.seconds, GOAL.cold),
    ofIdle("idle", "Resume of 1 node, after an idle hour", "s", (run) => run.seconds, GOAL.idle),
    ofWarm("warm", "Resume of 1 node, warm", "s", (run) => run.seconds, GOAL.warm),
    ofWarm("cpu.hook", "CPU of the hook", "s", (run) => run.hookCpuSeconds),
    ofCold("time", "Cold create: process start to first Compute call", "s", (run) => run.firstCallSeconds, GOAL.start),
    ofCold("time.create", "to the create call", "s", (run) => run.createCallSeconds),
    ofCold("cpu.create", "CPU, until the request has ended", "s", (run) => run.cpuSeconds),
    ofCold("memory", "Cold create: peak memory", "MB", (run) => run.peakMb, GOAL.memory),
  ];
}

export const coldRow: Row = async (bench) => {
  const figures: Figure[] = [];
  for (const size of bench.sizes(SIZES)) figures.push(...(await figuresAt(bench, size)));
  return figures;
};
