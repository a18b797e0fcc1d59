import { SYNC_PERIOD_SECONDS } from "../../../../shared/core/deployment/resources.ts";
import { PASSES_PER_WARM_UP, WARM_UP } from "../../../../shared/workflows/steps/warm-up.ts";
import type { Bench, Row } from "../bench.ts";
import { type Figure, figuresOf, verify } from "../figure.ts";
import { Rig } from "../rig/rig.ts";
import { VirtualSite } from "../virtual-site.ts";
import { steadyPass, WARM_UP_PASSES } from "./sync.ts";

const NODES = 50_000;
/** The longest period of anything that recurs: the nodesets' facts are read anew each hour. */
const SPAN_SECONDS = 3600;
const DAY_SECONDS = 86_400;
const PASSES_PER_DAY = DAY_SECONDS / SYNC_PERIOD_SECONDS;
const WARM_UPS_PER_DAY = PASSES_PER_DAY / PASSES_PER_WARM_UP;
const FIRESTORE_FREE_PER_DAY = { reads: 50_000, writes: 20_000, deletes: 20_000 };
/** The functions' tier is monthly, and is spread over the longest month. */
const FUNCTIONS_FREE_PER_DAY = { vcpuSeconds: 180_000 / 31, gibSeconds: 360_000 / 31, requests: 2_000_000 / 31 };
/** As deployed. A request is billed by its wall time, rounded up to a step. */
const INSTANCE = { vcpus: 1, gib: 2, stepsPerSecond: 10 };

interface IdleSeconds {
  pass: number;
  warmUp: number;
}

/** Each pass finds a new report, as it does in production, and so does each warm-up. */
function idleSecondsOf(bench: Bench, nodes: number): Promise<IdleSeconds[]> {
  return Rig.with(bench, { nodes, reportSeconds: 1 }, async (rig) => {
    for (let pass = 0; pass < WARM_UP_PASSES; pass++) await rig.pass();
    await warmUpSeconds(rig);
    return bench.repeat(async () => {
      await rig.untilQuiet();
      await rig.nextReport();
      const warmUp = await warmUpSeconds(rig);
      return { warmUp, pass: await steadyPass(rig, 0) };
    });
  });
}

async function warmUpSeconds(rig: Rig): Promise<number> {
  const { url } = await rig.functions.get("create");
  const body = JSON.stringify({ message: { data: Buffer.from(WARM_UP).toString("base64") } });
  const startMs = performance.now();
  const response = await fetch(url, { method: "POST", headers: { "content-type": "application/json" }, body });
  verify(response.ok, `a warm-up answered ${response.status}`);
  return (performance.now() - startMs) / 1000;
}

async function documentFigures(nodes: number): Promise<Figure[]> {
  const site = await VirtualSite.start(nodes, 1);
  const [documents, passesBefore] = [site.countDocuments(), site.passes];
  let messages = 0;
  site.pubsub.onPublish(() => messages++);
  await site.timeline.runFor(SPAN_SECONDS * 1000);
  site.verifyNoError();
  const passes = site.passes - passesBefore;
  verify(passes === SPAN_SECONDS / SYNC_PERIOD_SECONDS, `an idle hour had ${passes} passes`);
  verify(messages === passes / PASSES_PER_WARM_UP, `an idle hour had ${messages} messages, and not only its warm-ups`);
  const figure = figuresOf([documents()], nodes);
  return (["reads", "writes", "deletes"] as const).map((kind) =>
    figure(kind, `Idle day: Firestore ${kind}`, "", (counts) => (counts[kind] * DAY_SECONDS) / SPAN_SECONDS, {
      target: FIRESTORE_FREE_PER_DAY[kind],
    }),
  );
}

export const idleRow: Row = async (bench) => {
  const figures: Figure[] = [];
  for (const nodes of bench.sizes([NODES])) {
    const figure = figuresOf(await idleSecondsOf(bench, nodes), nodes);
    const { vcpus, gib, stepsPerSecond } = INSTANCE;
    const rounded = (seconds: number): number => Math.ceil(seconds * stepsPerSecond) / stepsPerSecond;
    const billed = ({ pass, warmUp }: IdleSeconds): number =>
      PASSES_PER_DAY * rounded(pass) + WARM_UPS_PER_DAY * rounded(warmUp);
    const free = (kind: keyof typeof FUNCTIONS_FREE_PER_DAY) => ({ target: FUNCTIONS_FREE_PER_DAY[kind] });
    figures.push(
      ...(await documentFigures(nodes)),
      figure("requests", "Idle day: function requests", "", () => PASSES_PER_DAY + WARM_UPS_PER_DAY, free("requests")),
      figure("vcpu", "Idle day: vCPU-seconds", "", (seconds) => billed(seconds) * vcpus, free("vcpuSeconds")),
      figure("gib", "Idle day: GiB-seconds", "", (seconds) => billed(seconds) * gib, free("gibSeconds")),
      figure("time.pass", "wall time of an idle pass", "s", ({ pass }) => pass),
      figure("time.warm-up", "wall time of a warm-up", "s", ({ warmUp }) => warmUp),
    );
  }
  return figures;
};
