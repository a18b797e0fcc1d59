import { messageOf } from "../../../shared/core/machines/failure.ts";
import { watchReasonUsers } from "./checks/reason-users.ts";
import type { VirtualCluster } from "./virtual/cluster.ts";
import type { LogLine } from "./virtual/process.ts";
import { buildCluster } from "./build-cluster.ts";
import { Chance } from "./chance.ts";
import { CONTAINED_FAULTS, wireContainedFaults } from "./faults/contained-faults.ts";
import { Convergence } from "./checks/convergence.ts";
import { checkSpares } from "./checks/spares.ts";
import { wireCrowd } from "./faults/crowd.ts";
import { checkEditsApplied, EDIT_FAULTS, watchEdits } from "./faults/edits.ts";
import { CLOUD_FAULTS, CONTROLLER_FAULTS, MESSAGE_FAULTS, PROCESS_FAULTS } from "./faults/faults.ts";
import { wireFutureReservations } from "./faults/future-reservations.ts";
import { HEALTH_FAULTS, wireHealth } from "./faults/health.ts";
import { Invariants, type Violation } from "./checks/invariants.ts";
import { delayDeletes, LATE_OUTCOME_FAULTS } from "./checks/late-outcomes.ts";
import { releaseForgotten } from "./checks/lost-state.ts";
import { wireMaintenance } from "./faults/maintenance.ts";
import { noOdds, wireOdds } from "./odds.ts";
import { addBystanders, PEOPLE_FAULTS } from "./faults/people.ts";
import { wirePilots } from "./faults/pilots.ts";
import { PLACEMENT_FAULTS, watchPlacement } from "./faults/placement.ts";
import { wirePlatform } from "./faults/platform.ts";
import { wireRollouts } from "./faults/rollouts.ts";
import { scheduleSharingJobs } from "./faults/shared-nodes.ts";
import { SILENCE_FAULTS, wireSilence } from "./faults/silence.ts";
import { SITES } from "./sites.ts";
import { SLURM_FAULTS } from "./faults/slurm-faults.ts";
import { type Fault, FAULTY_MS, type Stage } from "./stage.ts";
import { wireTpus } from "./faults/tpus.ts";
import { IMAGE_FAULTS, watchStaleness } from "./checks/staleness.ts";
import { watchStories } from "./checks/stories.ts";
import { Witness } from "./checks/witness.ts";

export const FAULTS: Record<string, Fault> = {
  ...MESSAGE_FAULTS,
  ...PROCESS_FAULTS,
  ...CLOUD_FAULTS,
  ...CONTROLLER_FAULTS,
  ...PEOPLE_FAULTS,
  ...EDIT_FAULTS,
  ...IMAGE_FAULTS,
  ...SLURM_FAULTS,
  ...HEALTH_FAULTS,
  ...PLACEMENT_FAULTS,
  ...CONTAINED_FAULTS,
  ...LATE_OUTCOME_FAULTS,
  ...SILENCE_FAULTS,
};

/** What a run fixes instead of drawing it from the seed. */
export interface Recipe {
  /** A key of `SITES`. */
  site?: string;
  /** Keys of `FAULTS`. */
  faults?: string[];
  /** Adds acts and observers of its own before the run begins. */
  arrange?: (stage: Stage) => void;
}

export interface Outcome {
  violations: Violation[];
  /** The faults that found something to strike. */
  faults: Set<string>;
  logs: LogLine[];
}

/** One whole run: a workload under faults, then a healed phase. Everything follows from the seed. */
export async function simulate(seed: number, recipe: Recipe = {}): Promise<Outcome> {
  const chance = new Chance(seed);
  const siteName = recipe.site ?? chance.fork("site").ranked(Object.keys(SITES))[0] ?? "";
  const site = SITES[siteName];
  if (!site) throw new Error(`There is no site "${siteName}".`);
  const cluster = buildCluster(seed, site, chance.fork("cluster"));
  cluster.note("harness", `Site: ${siteName}`);
  const { timeline } = cluster;
  const witness = new Witness(cluster);
  watchReasonUsers(cluster, witness);
  const invariants = new Invariants(cluster, witness);
  const cures = new Set<() => void>();
  const stage: Stage = {
    cluster,
    witness,
    site,
    chance,
    aftermath: [],
    reached: new Set(),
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
  const own = (name: string): Stage => ({ ...stage, chance: chance.fork(name) });
  try {
    wireOdds(own("odds"));
    wirePlatform(own("platform"));
    if (chance.fork("has late deletes").is(0.1)) delayDeletes(own("late deletes"));
    wireMaintenance(own("maintenance"), invariants, FAULTY_MS);
    wireHealth(own("health"), invariants);
    addBystanders(own("bystanders"));
    watchPlacement(cluster, invariants);
    watchEdits(stage, invariants);
    const checkStaleness = watchStaleness(cluster, invariants);
    const checkStories = watchStories(stage, invariants);
    wireTpus(own("TPUs"), invariants, FAULTY_MS);
    wirePilots(own("pilots"), FAULTY_MS, stage.reached);
    wireCrowd(own("crowd"));
    wireSilence(own("silence"), invariants);
    wireFutureReservations(own("future reservations"), invariants);
    wireContainedFaults(own("contained faults"), invariants);
    wireRollouts(own("rollouts"), invariants);
    scheduleJobs(own("jobs"));
    scheduleSharingJobs(own("sharing jobs"));
    scheduleFaults(own("faults"), recipe.faults);
    recipe.arrange?.(own("recipe"));
    await timeline.runFor(FAULTY_MS);
    for (const end of cures) end();
    await releaseForgotten(stage, (promise, text) => invariants.fail(promise, text));
    for (const step of stage.aftermath) await step();
    cluster.note("harness", "All faults have stopped");
    const convergence = new Convergence(cluster, witness, invariants);
    if (invariants.violations.length === 0) await convergence.checkThreePasses();
    if (invariants.violations.length === 0) await checkSpares(cluster, invariants);
    // In half of the runs nobody answers the alert, so a breaker must close by itself.
    const isAttended = chance.fork("is attended").is(0.5);
    if (invariants.violations.length === 0) await convergence.checkRest(() => isAttended && releaseBreakers(cluster));
    if (invariants.violations.length === 0) await checkEditsApplied(cluster, invariants);
    if (invariants.violations.length === 0) await checkStaleness();
    if (invariants.violations.length === 0) await convergence.checkService();
    if (invariants.violations.length === 0) await checkStories();
  } catch (error) {
    invariants.fail("harness", error instanceof Error ? (error.stack ?? error.message) : messageOf(error));
  }
  const defect = cluster.logs.find(({ fields }) => fields.isDefect);
  if (defect) invariants.fail("defect", String(defect.fields.error));
  return { violations: invariants.violations, faults: stage.reached, logs: cluster.logs };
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

/**
 * Each seed uses only a few kinds of fault, so that each gets to run its course, and over many seeds to meet every
 * other.
 */
function scheduleFaults(stage: Stage, fixed: string[] | undefined): void {
  const { cluster, reached } = stage;
  for (const name of fixed ?? stage.chance.ranked(Object.keys(FAULTS)).slice(0, stage.chance.between(2, 9))) {
    const fault = FAULTS[name];
    if (!fault) throw new Error(`There is no fault "${name}".`);
    const chance = stage.chance.fork(`strikes of ${name}`);
    for (let count = chance.oneOf([1, 1, 1, 2, 2, 3, 4]); count > 0; count--) {
      cluster.timeline.after(chance.between(0, FAULTY_MS - 1), () => {
        cluster.note("fault", name);
        if (fault({ ...stage, chance }) !== false) reached.add(name);
      });
    }
  }
}

/** Runs `slurmburst release` on every nodeset, as a person would after a breaker's alert. */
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
