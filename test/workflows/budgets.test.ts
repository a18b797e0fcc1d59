import assert from "node:assert/strict";
import { periodAround, spentBy } from "../../shared/core/cost/spend.ts";
import { OBJECTS } from "../../shared/core/deployment/resources.ts";
import { readBudgets } from "../../shared/workflows/operator/budget.ts";
import { readSpend } from "../../shared/workflows/state/spend.ts";
import { runScheduledSync } from "../../shared/workflows/steps/scheduled-sync.ts";
import { testConfig } from "../support/config.ts";
import { MINUTE, SECOND, startCluster } from "../support/virtual-cluster.ts";

/** A VM costs 1 a minute, and there are two. */
const settingsOf = (budgets, top = {}) => ({
  nodeset: { cpu: { hourly_cost: 60, node_count_dynamic_max: 2 } },
  budgets,
  ...top,
});
const ML = { account: "ml", limit: 10, period: "day" };

describe("budgets, in a virtual cluster", () => {
  let cluster, running;
  const job = (id) => cluster.slurm.job(id);
  const submit = (spec = {}, nodes = 1) => cluster.submit(nodes, { account: "ml", ...spec });
  const untilFull = () => cluster.until("it is full", () => alerts("budget-full") > 0, 30 * MINUTE);
  const alerts = (name) => cluster.alerts(name).filter(({ source }) => source === "agent").length;
  async function start(budgets = [ML]) {
    cluster = await startCluster(settingsOf(budgets));
    cluster.sync = () => cluster.functions.invoke("slurmsync", runScheduledSync);
    running = await cluster.runJob(1, { account: "ml" });
  }
  function edit(budgets, top?) {
    cluster.loaded = {
      config: testConfig(settingsOf(budgets, top)),
      version: JSON.stringify([budgets, top]),
      unused: [],
    };
    cluster.applyOnController(cluster.loaded);
    return cluster.run(30 * SECOND);
  }
  async function restartAgent() {
    cluster.controller.stopAgent();
    cluster.controller.loseSpool();
    cluster.controller.startAgent();
    await cluster.run(3 * MINUTE);
  }

  it("warns, then holds the account's waiting and new jobs, while its running job and another account's go on", async () => {
    await start();
    const waiting = submit({ comment: "mine" }, 2);
    await cluster.until("it warns", () => alerts("budget-warning") > 0, 30 * MINUTE);
    assert.equal(job(waiting).isHeld, false);
    await untilFull();
    const late = submit();
    await cluster.runJob(1, { account: "bio" });
    assert.deepEqual([job(running).state, job(waiting).isHeld, job(late).isHeld], ["RUNNING", true, true]);
    assert.match(job(waiting).comment, /account ml had spent 1[01]\.\d\d of 10\.00 for the day; .*\] mine$/);
    await restartAgent();
    assert.deepEqual([alerts("budget-warning"), alerts("budget-full"), job(late).isHeld], [1, 1, true]);
  });

  for (const [how, budgets] of Object.entries({
    "the limit is raised": [{ ...ML, limit: 99 }],
    "the budget is removed": [],
  })) {
    it(`releases only its own holds when ${how} while the agent is down`, async () => {
      await start();
      await untilFull();
      const [id, persons] = [submit({ comment: "mine" }), submit()];
      cluster.slurm.hold(persons);
      cluster.controller.stopAgent();
      await edit(budgets);
      await restartAgent();
      assert.deepEqual([job(id).state, job(id).comment, job(persons).isHeld], ["RUNNING", "mine", true]);
    });
  }

  it("releases in the next period, and alerts again in that one", async () => {
    await start();
    await untilFull();
    const id = submit();
    cluster.slurm.cancel(running);
    const nowMs = cluster.timeline.nowMs();
    await cluster.run(periodAround("day", nowMs).untilMs - nowMs - SECOND);
    assert.equal(job(id).isHeld, true);
    await cluster.untilJob(id, "RUNNING", MINUTE);
    await cluster.until("it is full again", () => alerts("budget-full") === 2, 30 * MINUTE);
  }).timeout(120_000);

  it("holds a job for as long as either of two budgets is full", async () => {
    const whole = { limit: 10, period: "week" };
    await start([ML, whole]);
    await cluster.until("both are full", () => alerts("budget-full") === 2, 30 * MINUTE);
    const id = submit();
    assert.match(job(id).comment, /the cluster had spent/);
    await edit([ML]);
    assert.deepEqual([job(id).isHeld, /account ml had spent/.test(job(id).comment)], [true, true]);
  });

  it("holds a job that is requeued from a lost VM", async () => {
    await start();
    await untilFull();
    cluster.compute.faults.preempt(cluster.vms()[0].name);
    await cluster.run(10 * MINUTE);
    assert.deepEqual([job(running).state, job(running).isHeld, cluster.vms().length], ["PENDING", true, 0]);
    await edit([]);
    await cluster.untilJob(running, "RUNNING");
  });

  it("goes on holding when Firestore is lost", async () => {
    await start();
    await untilFull();
    const id = submit();
    cluster.firestore.forget();
    await cluster.run(5 * MINUTE);
    assert.equal(job(id).isHeld, true);
  });

  it("alerts when a pass cannot write the spend", async () => {
    await start();
    cluster.around.mishapFor = ({ name, args }) =>
      name === "blobs.write" && args[0] === OBJECTS.spend ? "fail" : "none";
    await cluster.runJob(1, { account: "ml" });
    await cluster.until("it alerts", () => cluster.alerts("budget-unknown").length > 0, 3 * MINUTE);
    assert.equal(cluster.alerts("budget-unknown")[0].source, "slurmsync");
  });

  for (const [what, spoil] of Object.entries({
    unreadable: () => cluster.writeObject(OBJECTS.spend, "{"),
    missing: () => cluster.removeObject(OBJECTS.spend),
  })) {
    it(`changes nothing while the spend is ${what}, and alerts once`, async () => {
      await start();
      await untilFull();
      const id = submit();
      cluster.scheduler.stop();
      await cluster.run(10 * SECOND);
      spoil();
      await edit([{ ...ML, limit: 99 }]);
      await cluster.run(25 * MINUTE);
      assert.deepEqual([job(id).isHeld, job(submit()).isHeld, alerts("budget-unknown")], [true, true, 1]);
    });

    it(`keeps a full budget full when the spend was ${what} and is counted anew`, async () => {
      await start();
      await untilFull();
      const id = submit();
      await cluster.run(10 * SECOND);
      // The history of so young a cluster would bring the whole spend back.
      cluster.firestore.forget();
      spoil();
      await restartAgent();
      const records = await cluster.operate(({ ports }) => readSpend(ports.blobs));
      assert.ok(spentBy(records, {}, "day", cluster.timeline.nowMs()) < ML.limit);
      assert.deepEqual([job(id).state, job(id).isHeld], ["PENDING", true]);
      await edit([{ ...ML, limit: 99 }]);
      await cluster.untilJob(id, "RUNNING");
    });
  }

  it("counts a VM that was made before its nodeset had a price, from the edit on", async () => {
    cluster = await startCluster(settingsOf([], { nodeset: { cpu: { node_count_dynamic_max: 2 } } }));
    cluster.sync = () => cluster.functions.invoke("slurmsync", runScheduledSync);
    await cluster.runJob(1, { account: "ml" });
    await cluster.run(15 * MINUTE);
    await edit([ML]);
    await cluster.run(5 * MINUTE);
    const [{ spent }] = (await cluster.operate(({ ports }) => readBudgets(ports, cluster.loaded.config))).standings;
    assert.ok(spent >= 3 && spent <= 6, `${spent} is spent`);
  });

  it("releases at a higher limit when the spend was deleted while no VM ran", async () => {
    await start();
    await untilFull();
    const id = submit();
    cluster.slurm.cancel(running);
    await cluster.untilNoVm();
    await cluster.run(15 * MINUTE);
    cluster.removeObject(OBJECTS.spend);
    await edit([{ ...ML, limit: 999 }]);
    await cluster.untilJob(id, "RUNNING", 10 * MINUTE);
  });

  it("holds the first job of a new cluster at a limit of 0", async () => {
    cluster = await startCluster(settingsOf([{ limit: 0 }]));
    cluster.sync = () => cluster.functions.invoke("slurmsync", runScheduledSync);
    await untilFull();
    assert.equal(job(submit()).isHeld, true);
  });

  it("says when the figures are old", async () => {
    await start();
    await untilFull();
    const read = () => cluster.operate(({ ports }) => readBudgets(ports, cluster.loaded.config));
    assert.deepEqual((await read()).warnings, []);
    cluster.scheduler.stop();
    await cluster.run(6 * MINUTE);
    assert.match((await read()).warnings.join(), /Later spend is not counted/);
  });

  it("holds the other jobs when Slurm refuses one, alerts once, and tries it again", async () => {
    await start();
    const spec = { account: "ml", nodeCount: 2, durationMs: MINUTE, isFrozen: true };
    const [frozen, ...others] = [
      cluster.slurm.submit(spec),
      submit({}, 2),
      ...Array.from({ length: 120 }, (_, index) => submit({ comment: `own ${index}` }, 2)),
    ];
    await untilFull();
    await cluster.run(5 * MINUTE);
    assert.deepEqual(
      [job(frozen).isHeld, others.every((id) => job(id).isHeld), alerts("budget-refused")],
      [false, true, 1],
    );
    spec.isFrozen = false;
    await cluster.until("it is held", () => job(frozen).isHeld, 2 * MINUTE);
  });

  it("holds nothing in shadow mode", async () => {
    await start();
    await untilFull();
    await edit([ML], { mode: "shadow" });
    const id = submit({}, 2);
    await cluster.run(MINUTE);
    assert.equal(job(id).isHeld, false);
  });
});
