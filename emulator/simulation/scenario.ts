import { messageOf } from "../../shared/core/failure.ts";
import { NODE_MEMORY_MB, VirtualCluster } from "../virtual/cluster.ts";
import type { LogLine, Mishap } from "../virtual/process.ts";
import { VirtualTimeline } from "../virtual-timeline.ts";
import { Chance } from "./chance.ts";
import { Convergence } from "./convergence.ts";
import { CLOUD_FAULTS, CONTROLLER_FAULTS, MESSAGE_FAULTS, PROCESS_FAULTS } from "./faults.ts";
import { Invariants, type Violation } from "./invariants.ts";
import { wireMaintenance } from "./maintenance.ts";
import { addBystanders, OTHER_NODES, PEOPLE_FAULTS } from "./people.ts";
import { wirePilots } from "./pilots.ts";
import { PLACEMENT_FAULTS, watchPlacement } from "./placement.ts";
import { SITES, type Site, TIMERS, ZONES } from "./sites.ts";
import type { Fault, Odds, Stage } from "./stage.ts";
import { wireTpus } from "./tpus.ts";
import { Witness } from "./witness.ts";

export const FAULTS: Record<string, Fault> = {
  ...MESSAGE_FAULTS,
  ...PROCESS_FAULTS,
  ...CLOUD_FAULTS,
  ...CONTROLLER_FAULTS,
  ...PEOPLE_FAULTS,
  ...PLACEMENT_FAULTS,
};

const FAULTY_MS = 300_000;
const MISHAPS = ["crashBefore", "crashAfter", "fail", "loseReply", "stall"] as const;

export interface Outcome {
  violations: Violation[];
  /** The faults that found something to strike. */
  faults: Set<string>;
  logs: LogLine[];
}

/** One whole run: a workload under faults, then a healed phase. Everything follows from the seed. */
export async function simulate(seed: number): Promise<Outcome> {
  const { cluster, site, hasLateDeletes } = buildCluster(seed);
  const { timeline } = cluster;
  const witness = new Witness(cluster);
  const invariants = new Invariants(cluster, witness);
  const cures = new Set<() => void>();
  const stage: Stage = {
    cluster,
    witness,
    site,
    chance: new Chance(timeline),
    odds: noOdds(),
    skewsMs: { controller: 0, functions: 0 },
    lasting(durationMs, cure) {
      const end = (): void => {
        if (cures.delete(end)) cure();
      };
      cures.add(end);
      timeline.after(durationMs, end);
    },
  };
  const faults = new Set<string>();
  try {
    wireOdds(stage);
    if (hasLateDeletes) delayDeletes(stage, faults);
    wireMaintenance(stage, invariants, FAULTY_MS);
    addBystanders(stage);
    watchPlacement(cluster, invariants);
    wireTpus(stage, invariants, FAULTY_MS);
    wirePilots(stage, FAULTY_MS, faults);
    scheduleJobs(stage);
    scheduleFaults(stage, faults);
    await timeline.runFor(FAULTY_MS);
    for (const end of cures) end();
    cluster.note("harness", "All faults have stopped");
    const convergence = new Convergence(cluster, witness, invariants);
    if (invariants.violations.length === 0) await convergence.checkThreePasses();
    if (invariants.violations.length === 0) await convergence.checkRest(() => releaseBreakers(cluster));
    if (invariants.violations.length === 0) await convergence.checkService();
  } catch (error) {
    invariants.fail("harness", error instanceof Error ? (error.stack ?? error.message) : messageOf(error));
  }
  const defect = cluster.logs.find(({ fields }) => fields.isDefect);
  if (defect) invariants.fail("defect", String(defect.fields.error));
  return { violations: invariants.violations, faults, logs: cluster.logs };
}

function buildCluster(seed: number): { cluster: VirtualCluster; site: Site; hasLateDeletes: boolean } {
  const chance = new Chance(new VirtualTimeline(~seed));
  const site = chance.oneOf(SITES);
  const cluster = new VirtualCluster({
    seed,
    loaded: site[0],
    version: chance.oneOf(["22.05.8", "24.11.5"] as const),
    timers: TIMERS,
    otherNodes: OTHER_NODES,
    compute: {
      regions: { "us-central1": ZONES.map((zone) => zone.slice(-1)).join("") },
      timings: {
        provisioningMs: chance.seconds(1, 8),
        stagingMs: chance.seconds(1, 8),
        stoppingMs: chance.seconds(2, 30),
        repairMs: 60_000,
      },
      quirks: {
        refusesStockoutAtOnce: chance.is(0.3),
        hidesShortfallCause: chance.is(0.2),
        conflictFailsWholeBulk: chance.is(0.3),
        refusesEarlyDeletes: chance.is(0.3),
        waitReturnsAtOnce: chance.is(0.1),
      },
    },
  });
  return { cluster, site, hasLateDeletes: chance.is(0.1) };
}

function noOdds(): Odds {
  const calls = { crashBefore: 0, crashAfter: 0, fail: 0, loseReply: 0, stall: 0 };
  return { ...calls, lose: 0, repeat: 0, delay: 0, slowHook: 0, lostHook: 0, noBoot: 0, lowMemory: 0 };
}

function wireOdds({ cluster, chance, odds, skewsMs, witness }: Stage): void {
  const strikes = (name: keyof Odds): boolean => odds[name] > 0 && chance.is(odds[name]);
  cluster.around.mishapFor = (): Mishap => MISHAPS.find(strikes) ?? "none";
  cluster.around.skewMs = (kind) => (kind === "agent" || kind === "hook" ? skewsMs.controller : skewsMs.functions);
  cluster.pubsub.intercept(() => {
    if (strikes("lose")) return [];
    const delayMs = (): number => (strikes("delay") ? chance.seconds(1, 120) : chance.between(0, 300));
    return strikes("repeat") ? [delayMs(), delayMs(), chance.seconds(0, 120)] : [delayMs()];
  });
  cluster.controller.hookDelayMs = () =>
    strikes("lostHook") ? Infinity : strikes("slowHook") ? chance.seconds(1, 20) : chance.between(50, 300);
  cluster.bootOf = (vm) => {
    const story = witness.storyOf(vm);
    const [isDead, isSmall] = [strikes("noBoot"), strikes("lowMemory")];
    if (story && (isDead || isSmall)) story.isHarmed = true;
    if (isDead || vm.labels.slurm_nodeset === undefined) return undefined;
    return { afterMs: chance.seconds(1, 20), memoryMb: isSmall ? NODE_MEMORY_MB / 2 : undefined };
  };
}

/** For the whole faulty phase, since it shows only once a node has been through another life. */
function delayDeletes({ cluster, chance, lasting }: Stage, reached: Set<string>): void {
  const usual = cluster.around.mishapFor;
  let isOn = true;
  lasting(FAULTY_MS, () => (isOn = false));
  cluster.around.mishapFor = (call) => {
    const isDelete = call.name.startsWith("compute.") && JSON.stringify(call.args[0]).includes('"instances.delete"');
    if (!isOn || !isDelete || !chance.is(0.5)) return usual(call);
    reached.add("deletes arrive minutes late");
    return "hang";
  };
}

function scheduleJobs({ cluster, chance }: Stage): void {
  for (let count = chance.between(3, 8); count > 0; count--) {
    const job = {
      nodeCount: chance.oneOf([1, 1, 1, 2, 2, 3, 4]),
      durationMs: chance.is(0.2) ? 10 * FAULTY_MS : chance.seconds(1, 60),
      canRequeue: chance.is(0.8),
    };
    const atMs = chance.is(0.3) ? 2000 : chance.between(0, FAULTY_MS - 20_000);
    cluster.timeline.after(
      atMs,
      () => cluster.slurm.isRunning && cluster.slurm.submit({ ...job, limitSeconds: job.durationMs / 1000 }),
    );
  }
}

/** Each seed draws on only a few kinds of fault, so that each kind gets to run its course and to meet each other. */
function scheduleFaults(stage: Stage, reached: Set<string>): void {
  const { cluster, chance } = stage;
  const kinds = Array.from({ length: chance.between(2, 9) }, () => chance.oneOf(Object.keys(FAULTS)));
  for (let count = kinds.length + chance.between(0, 9); count > 0; count--) {
    const name = kinds[count % kinds.length] ?? "";
    cluster.timeline.after(chance.between(0, FAULTY_MS - 1), () => {
      cluster.note("fault", name);
      if (FAULTS[name]?.(stage) !== false) reached.add(name);
    });
  }
}

/** What a person does on the alert. */
function releaseBreakers(cluster: VirtualCluster): void {
  if (
    !cluster.logs.some(
      ({ fields }) =>
        fields.code === "breaker-open" ||
        fields.alert === "breaker-open" ||
        String(fields.reason).includes("breaker-open"),
    )
  )
    return;
  const count = (cluster.controls.releases.cpu ?? 0) + 1;
  cluster.setControls({ releases: { cpu: count, "cpu-b": count, pod: count, kept: count, pool: count, ce: count } });
}
