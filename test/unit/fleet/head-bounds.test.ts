import assert from "node:assert/strict";
import { hash } from "node:crypto";
import { directStateStore } from "../../../emulator/firestore/direct.ts";
import { FirestoreModel } from "../../../emulator/firestore/model.ts";
import { VirtualTimeline } from "../../../emulator/virtual-timeline.ts";
import { uuidOf } from "../../../shared/core/deployment/resources.ts";
import { openBreaker } from "../../../shared/core/fleet/failure/breaker.ts";
import { beginCooldown } from "../../../shared/core/fleet/failure/cooldown.ts";
import { failBoot } from "../../../shared/core/fleet/failure/verdicts.ts";
import { applyWish } from "../../../shared/core/fleet/intake/apply-wish.ts";
import { MAX_MACHINES } from "../../../shared/core/fleet/launch/choose.ts";
import { adoptPlacements } from "../../../shared/core/fleet/launch/placements.ts";
import { planLaunches } from "../../../shared/core/fleet/launch/plan.ts";
import { updateAttempts } from "../../../shared/core/fleet/launch/units.ts";
import { hasRoomToQueue, keptText, MAX_ENTRIES, trimmed } from "../../../shared/core/fleet/records/head-bounds.ts";
import { headSchema, newHead } from "../../../shared/core/fleet/records/head-schema.ts";
import { DAY_MS, HOUR_MS } from "../../../shared/core/fleet/records/history.ts";
import { decideSyncPass } from "../../../shared/core/fleet/sync-pass.ts";
import { FleetStore } from "../../../shared/workflows/state/fleet-store.ts";
import { testConfig } from "../../support/config.ts";
import { BOOT, eventsOf, fleetOf, NODE, NOW_MS, situationOf, ZONE } from "./draft.ts";

const timeline = new VirtualTimeline();
const below = (limit) => Math.floor(timeline.random() * limit);
const listOf = (count, make) => Array.from({ length: count }, (_, index) => make(index));
const tableOf = (count, make) => Object.fromEntries(listOf(count, make));
/** Text that packs no better than a certificate does. */
const noise = (chars) => listOf(Math.ceil(chars / 43), () => hash("sha256", String(below(1e15)), "base64url")).join("");
const WORDS = listOf(200, () => noise(1).slice(0, 3 + below(6)));
const message = () => keptText(listOf(400, () => WORDS[below(WORDS.length)]).join(" "));
const time = () => timeline.nowMs() - below(HOUR_MS);

/** Queued launches, for as long as there is room for them. */
function queuedLaunches(recipeOf) {
  const launches = [];
  while (hasRoomToQueue(launches)) launches.push(launchOf(recipeOf(launches.length), `lab-n1-${below(1e5)}`));
  return launches;
}

function launchOf(recipe, nodes) {
  const purchase = { machineType: "a3-megagpu-8g", spot: false };
  const rest = { count: 1, minCount: 1, zones: [ZONE], spread: "ANY", generation: below(1e12), jobId: below(6e7) };
  return { id: uuidOf(noise(1)), nodeset: "n1", nodes, purchase, runSeconds: below(6e5), recipe, ...rest };
}

function operationsOf(launches) {
  const waitsFor = { code: "QUOTA_EXCEEDED", message: message() };
  return Object.fromEntries(
    launches.map((launch) => {
      const handle = `projects/demo/zones/${ZONE}/instanceGroupManagers/lab-${launch.id}/resizeRequests/${launch.id}`;
      return [launch.id, { launch, handle, isQueued: true, waitsFor, claimedAtMs: time(), leaseUntilMs: time() }];
    }),
  );
}

describe("the fullest head", () => {
  const NODESETS = 100;
  const byNodeset = (make) => tableOf(NODESETS, (at) => [`nodeset${at}`, make(at)]);
  /** Nodes of which no two are neighbours, so that the hostlist has no range. */
  const scattered = (count) => `lab-nodeset-[${listOf(count, (at) => 2 * at).join()}]`;
  const halfOfNodeset = () => scattered(MAX_MACHINES / NODESETS / 2);
  const probe = () => ({ atMs: time(), waitMs: 300_000 });
  const breaker = () => ({ failures: 3, goodAtMs: time(), open: { text: message(), releases: 1, probe: probe() } });
  const offer = (at) => `${ZONE}/n${at % 9}-standard-${at}/spot`;

  /** For each table of the head, its most. */
  const FULLEST = {
    shards: () => tableOf(MAX_MACHINES / 500 + NODESETS, (at) => [`lab-nodeset${at}-0`, noise(1).slice(0, 12)]),
    // The last plan that found room may have added ten, and ten more are running.
    operations: (recipeOf) =>
      operationsOf([...queuedLaunches(recipeOf), ...listOf(20, () => launchOf(noise(20_000), scattered(800)))]),
    inherited: () => listOf(1100, () => ({ id: uuidOf(noise(1)), handle: `zones/${ZONE}/operations/${below(1e15)}` })),
    queueRegions: () => listOf(NODESETS, (at) => `region${at}`),
    shortages: () => tableOf(MAX_ENTRIES.shortages, (at) => [offer(at), { untilMs: time(), size: below(999) }]),
    preemptions: () => tableOf(MAX_ENTRIES.preemptions, (at) => [offer(at), { sinceMs: time(), count: below(99) }]),
    cooldowns: () => byNodeset(() => ({ code: "no-capacity", text: message(), untilMs: time() })),
    breakers: () => tableOf(3 * NODESETS, (at) => [`nodeset${at}`, breaker()]),
    rollouts: () =>
      byNodeset(() => {
        const text = message();
        const failure = { text, releases: 0 };
        return {
          key: noise(1),
          sinceMs: time(),
          stamp: 1,
          failure,
          renewing: halfOfNodeset(),
          state: "",
          left: 9,
          text,
        };
      }),
    jobFailures: () => tableOf(MAX_ENTRIES.jobFailures, () => [below(6e7), { count: below(9), atMs: time() }]),
    vmEnds: () =>
      tableOf(MAX_ENTRIES.vmEnds, () => [
        `${below(1e10)}${below(1e9)}`,
        { atMs: time(), cause: { code: "preempted", text: `The VM was preempted at ${time()}` } },
      ]),
    vmFaults: () => byNodeset(() => ({ count: 2, atMs: time() })),
    unhealthy: () => byNodeset(() => ({ nodes: halfOfNodeset(), stop: { text: "Repairs are stopped", releases: 0 } })),
    unnamedJobs: () => tableOf(MAX_ENTRIES.unnamedJobs, () => [below(6e7), time()]),
    blueprints: () => byNodeset(() => ({ settings: noise(1), image: String(below(1e15)), sinceMs: time() })),
    placements: () =>
      tableOf(MAX_ENTRIES.placements, () => [`lab-n${below(NODESETS)}-${below(6e7)}-0`, { region: "r", size: 150 }]),
  };

  it("has every table and list of the schema, so that a new one must be given a bound here", () => {
    const pathsOfTables = (schema, path) => {
      if (schema.type === "record" || schema.type === "array") return [path.join(".")];
      if (schema.shape) return Object.entries(schema.shape).flatMap(([key, one]) => pathsOfTables(one, [...path, key]));
      return schema.unwrap ? pathsOfTables(schema.unwrap(), path) : [];
    };
    assert.deepEqual(new Set(pathsOfTables(headSchema, [])), new Set(Object.keys(FULLEST)));
  });

  const [usual, large] = [noise(3000), noise(20_000)];
  for (const [what, recipeOf] of Object.entries({
    "of one nodeset": () => usual,
    "of one nodeset with the most metadata": () => large,
    "that each differ": () => noise(3000),
  })) {
    it(`fits a Firestore document, with queued launches ${what}`, async function () {
      this.timeout(30_000);
      const tables = Object.fromEntries(Object.entries(FULLEST).map(([name, make]) => [name, make(recipeOf)]));
      const body = JSON.stringify(headSchema.parse({ ...newHead("id"), ...tables }));
      const store = directStateStore(new FirestoreModel(timeline));
      assert.equal(await store.commit([{ path: "fleet/head", body }]), true);
    });
  }
});

describe("the head at its bounds", () => {
  const failing = { code: "no-capacity", text: "None", retry: "counted" };

  it("is stored with no more counts and hints than they allow", async () => {
    const store = directStateStore(new FirestoreModel(timeline));
    const records = new FleetStore(store, timeline);
    await records.initialize([]);
    await records.transact((fleet) => {
      for (let at = 0; at < 6000; at++) {
        failBoot(fleet, [], at, failing, situationOf());
        fleet.put("shortages", `zone${at}`, { untilMs: at, size: 1 });
        fleet.put("preemptions", `zone${at}`, { sinceMs: at, count: 1 });
      }
    });
    const { head } = await new FleetStore(store, timeline).read();
    for (const table of ["jobFailures", "shortages", "preemptions"])
      assert.equal(Object.keys(head[table]).length, MAX_ENTRIES[table], table);
    assert.ok(head.shortages.zone5999 && head.preemptions.zone5999);
  });

  for (const [what, dropped] of Object.entries({
    "a job that was held": { count: 0, atMs: NOW_MS - 9000 },
    "a job that has not failed for an hour": { count: 4, atMs: NOW_MS - HOUR_MS - 1 },
    "the newest of the jobs with the fewest tries": { count: 1, atMs: NOW_MS },
  })) {
    it(`drops the count of ${what}`, () => {
      const others = tableOf(MAX_ENTRIES.jobFailures - 1, (at) => [at + 2, { count: 1, atMs: NOW_MS - 1000 }]);
      const kept = { 1: { count: 2, atMs: NOW_MS }, ...others };
      assert.deepEqual(trimmed({ ...newHead("id"), jobFailures: { 0: dropped, ...kept } }, NOW_MS).jobFailures, kept);
    });
  }

  function plan(head, facts, situation = situationOf()) {
    const fleet = fleetOf({}, head);
    applyWish(fleet, NODE, BOOT, situation);
    updateAttempts(fleet, [NODE], () => ({ check: "done" }));
    const known = { shape: { machineType: "n2-standard-4" }, spot: false, regionZones: [ZONE], recipe: "", ...facts };
    const { claimed } = planLaunches(fleet, new Map([["cpu", known]]), situation, () => "id");
    return { fleet, outcome: claimed.length === 1 ? "launched" : eventsOf(fleet, "waiting")[0]?.text };
  }

  it("has a queued launch wait, keeps the others, and lets one that is not queued pass", () => {
    const launches = queuedLaunches(() => "recipe");
    const operations = operationsOf(launches);
    const { fleet, outcome } = plan({ operations }, { isQueued: true });
    assert.match(outcome, /fewer queued requests/);
    assert.deepEqual([fleet.head.operations, fleet.get(NODE).attempt.notBeforeMs], [operations, NOW_MS + 60_000]);
    assert.equal(plan({ operations }, {}).outcome, "launched");
    assert.equal(plan({ operations: operationsOf(launches.slice(1)) }, { isQueued: true }).outcome, "launched");
  });

  it("has a launch wait for room for its placement policy, and adopts no more than fit", () => {
    const cpu = { machine_type: "n2-standard-4", node_count_dynamic_max: 4, enable_placement: true };
    const situation = situationOf({ config: testConfig({ nodeset: { cpu } }) });
    const policies = (count) => tableOf(count, (at) => [`policy${at}`, { region: "r" }]);
    const planWith = (placements) => plan({ placements }, { placementSize: 150 }, situation);
    assert.match(planWith(policies(MAX_ENTRIES.placements)).outcome, /fewer placement policies/);
    const { fleet, outcome } = planWith(policies(MAX_ENTRIES.placements - 1));
    assert.equal(outcome, "launched");
    assert.equal(planWith(fleet.head.placements).outcome, "launched");

    const nearlyFull = fleetOf({}, { placements: policies(MAX_ENTRIES.placements - 1) });
    adoptPlacements(
      nearlyFull,
      ["policy0", "a", "b"].map((name) => ({ name, region: "r" })),
    );
    assert.deepEqual(Object.keys(nearlyFull.head.placements).slice(-2), [`policy${MAX_ENTRIES.placements - 2}`, "a"]);
  });

  it("keeps only the start of a provider's long message", () => {
    const [fleet, text] = [fleetOf({}), "x".repeat(100_000)];
    openBreaker(fleet, "cpu", text, situationOf());
    beginCooldown(fleet, "cpu", { code: "quota", text }, situationOf());
    assert.deepEqual([fleet.head.breakers.cpu.open.text.length, fleet.head.cooldowns.cpu.text.length], [800, 800]);
  });

  it("loses the entries of removed nodesets and long unused fallbacks in a sync pass", () => {
    const open = (atMs) => ({ failures: 0, goodAtMs: 0, open: { text: "", releases: 0, probe: { atMs, waitMs: 1 } } });
    const kept = { cpu: open(NOW_MS - DAY_MS), "cpu n2-standard-8": open(NOW_MS - DAY_MS + 1) };
    const gone = { old: open(NOW_MS), "old n2-standard-8": open(NOW_MS), "cpu Spot e2-small": open(NOW_MS - DAY_MS) };
    const streak = { count: 1, atMs: NOW_MS };
    const fleet = fleetOf({}, { breakers: { ...kept, ...gone }, vmFaults: { cpu: streak, old: streak } });
    decideSyncPass(fleet, { sightings: [], coverage: "none" }, situationOf());
    assert.deepEqual([fleet.head.breakers, fleet.head.vmFaults], [kept, { cpu: streak }]);
  });
});
