import assert from "node:assert/strict";
import { periodAround, SPEND, spentBy } from "../../shared/core/cost/spend.ts";
import { DAMAGED_SPEND, monthObject, OBJECTS } from "../../shared/core/deployment/resources.ts";
import { DAY_MS, HOUR_MS } from "../../shared/core/fleet/records/history.ts";
import { Cloud } from "../../shared/workflows/cloud.ts";
import { readCosts, readMonthlyCosts } from "../../shared/workflows/operator/cost.ts";
import { readSpend } from "../../shared/workflows/state/spend.ts";
import { runScheduledSync } from "../../shared/workflows/steps/scheduled-sync.ts";
import { MINUTE, SECOND, startCluster } from "../support/virtual-cluster.ts";

/** At this price, money reads as node-minutes. */
const PRICED = { nodeset: { cpu: { hourly_cost: 60, machine_type: "n2-standard-16" } } };
const ON_ONE_NODE = { nodes: ["lab-cpu-0"] };

let cluster;
let startMs;
const now = () => cluster.timeline.nowMs();
const pass = () => cluster.functions.invoke("slurmsync", (cloud) => runScheduledSync(cloud));

async function start(timers = {}) {
  cluster = await startCluster(PRICED, { timers: { scanIntervalMs: SECOND, suspendTimeMs: MINUTE, ...timers } });
  cluster.sync = pass;
  startMs = now();
}

async function passNow() {
  let isOver = false;
  void pass().then(() => (isOver = true));
  await cluster.until("the pass ends", () => isOver);
}

const costs = () => cluster.operate((cloud) => readCosts(cloud, { sinceMs: startMs, untilMs: now() }));
const monthly = () => cluster.operate(({ ports }) => readMonthlyCosts(ports.blobs));
const spent = async (scope = {}) =>
  spentBy(await cluster.operate(({ ports }) => readSpend(ports.blobs)), scope, "month", now());
const spentByAccount = (name) => spent({ by: "account", name });

function assertNear(found, expected, slack) {
  assert.ok(Math.abs(found - expected) <= slack, `${found} is not within ${slack} of ${expected}`);
}

describe("jobs that share a node", () => {
  it("pay by their CPUs, and every table of the history and of the month has the same total", async () => {
    await start();
    cluster.submit(1, { ...ON_ONE_NODE, cpus: 6, user: "ada", account: "ml" });
    cluster.submit(1, { ...ON_ONE_NODE, cpus: 2, user: "bob", account: "__proto__" });
    for (let count = 0; count < 4; count++) cluster.submit(1, { ...ON_ONE_NODE, cpus: 1, user: "eve" });
    for (let count = 0; count < 20; count++) {
      cluster.submit(1, { ...ON_ONE_NODE, cpus: 1, user: "eve", durationMs: 3 * MINUTE });
      await cluster.run(4 * MINUTE);
    }
    await passNow();
    const found = await costs();
    const costOf = (name) => found.accounts.find(({ account }) => account === name).cost;
    assertNear(costOf("ml") / costOf("__proto__"), 3, 0.05);
    assertNear(found.total.cost, (now() - cluster.vms()[0].createdAtMs) / MINUTE, 0.05);
    assert.deepEqual(
      found.partitions.map(({ partition }) => partition),
      ["batch"],
    );
    const [month] = (await monthly()).months;
    const { nodesets, jobs, users, accounts, partitions } = found;
    for (const table of [nodesets, jobs, users, accounts, partitions])
      assertNear(
        table.reduce((sum, { cost }) => sum + cost, 0),
        found.total.cost,
        1e-9,
      );
    for (const table of [month.nodesets, month.users, month.accounts, month.partitions])
      assertNear(
        table.reduce((sum, { cost }) => sum + cost, 0),
        month.total.cost,
        1e-9,
      );
    assertNear(month.total.cost, found.total.cost, 0.05);
    assertNear(await spentByAccount("ml"), costOf("ml"), 0.05);
    assertNear(await spent({ by: "user", name: "bob" }), costOf("__proto__"), 0.05);
  });

  it("pay once for their seconds if they are short, seen by a pass or not, also across a restart of the agent", async () => {
    await start({ suspendTimeMs: HOUR_MS, minJobAgeMs: HOUR_MS });
    await cluster.runJob(1, { ...ON_ONE_NODE, durationMs: MINUTE });
    await cluster.run(5 * MINUTE);
    // They begin at each tenth second of the scheduler's minute.
    for (let count = 0; count < 6; count++) {
      cluster.submit(1, { ...ON_ONE_NODE, account: "ml", durationMs: 12 * SECOND });
      await cluster.run(130 * SECOND);
    }
    await cluster.run(10 * MINUTE);
    assertNear(await spentByAccount("ml"), 1.2, 0.001);
    cluster.controller.stopAgent();
    cluster.controller.startAgent();
    await cluster.run(3 * MINUTE);
    assertNear((await costs()).accounts.find(({ account }) => account === "ml").cost, 1.2, 0.001);
  });
});

describe("the record of spending", () => {
  async function runFor(minutes) {
    await start();
    const id = await cluster.runJob(2, { account: "ml" });
    await cluster.run(minutes * MINUTE);
    return id;
  }
  const trueMinutes = () => cluster.vms().reduce((sum, vm) => sum + (now() - vm.createdAtMs) / MINUTE, 0);
  async function assertCounted(lostMinutes = 0) {
    await passNow();
    const missing = trueMinutes() - (await spentByAccount("ml"));
    assert.ok(missing >= 0 && missing <= lostMinutes + 0.1, `${missing} node-minutes are missing`);
  }

  it("holds running VMs, before and after the history has their time", async () => {
    await runFor(30);
    await assertCounted();
    await cluster.run(HOUR_MS);
    await assertCounted();
  });

  it("outlives Firestore", async () => {
    await runFor(30);
    cluster.firestore.forget();
    await cluster.run(70 * MINUTE);
    await assertCounted(2.2);
  });

  it("counts nothing twice when damaged records are mended, and the VMs keep their unbilled time", async () => {
    await runFor(30);
    await cluster.operate(async ({ ports: { store } }) => {
      const [{ body }] = await store.read(["fleet/head"]);
      await store.commit([
        { path: "fleet/head", body: JSON.stringify({ ...JSON.parse(body), id: "mended", commits: 0 }) },
      ]);
    });
    await cluster.run(70 * MINUTE);
    await assertCounted();
  });

  it("keeps the time of a history page that is lost before it is read", async () => {
    const id = await runFor(30);
    const before = await spentByAccount("ml");
    cluster.scheduler.stop();
    cluster.slurm.cancel(id);
    await cluster.untilNoVm();
    await cluster.operate(async ({ ports: { store } }) => {
      const pages = await store.list(`history/${new Date(now()).toISOString().slice(0, 10)}/pages`);
      await store.commit(pages.map(({ path }) => ({ path, body: null })));
    });
    await passNow();
    assertNear(await spentByAccount("ml"), before, 1e-9);
  });

  it("counts nothing twice when passes overlap, or one dies with its write made or not", async () => {
    await runFor(1);
    let count = 0;
    cluster.sync = () =>
      cluster.functions.invoke("slurmsync", ({ ports }) => {
        const write = async (name, ...rest) => {
          const fate = name === OBJECTS.spend ? count++ % 4 : 0;
          if (fate === 1) await ports.clock.sleep(90 * SECOND);
          const isWritten = fate !== 2 && (await ports.blobs.write(name, ...rest));
          if (fate >= 2) throw new Error("The connection was lost");
          return isWritten;
        };
        const blobs = {
          read: (...args) => ports.blobs.read(...args),
          list: (prefix) => ports.blobs.list(prefix),
          write,
        };
        return runScheduledSync(new Cloud({ ...ports, blobs }));
      });
    for (let minute = 0; minute < 70; minute++) {
      void cluster.sync();
      await cluster.run(MINUTE);
    }
    cluster.sync = pass;
    await cluster.run(3 * MINUTE);
    await assertCounted();
  });

  it("keeps a job's account when the job ends in a pause, and the reports forget it", async () => {
    const id = await runFor(10);
    const before = await spentByAccount("ml");
    cluster.setControls({ isPaused: true });
    cluster.slurm.cancel(id);
    await cluster.run(20 * MINUTE);
    cluster.setControls({ isPaused: false });
    await cluster.run(20 * MINUTE);
    assertNear((await spentByAccount("ml")) - before, 42, 3);
  });

  it("is neither read nor written on an idle cluster", async () => {
    const id = await runFor(2);
    cluster.slurm.cancel(id);
    await cluster.run(15 * MINUTE);
    const calls: string[] = [];
    cluster.around.observers.push(({ name, args }) => args[0] === OBJECTS.spend && calls.push(name));
    await cluster.run(30 * MINUTE);
    assert.deepEqual(calls, []);
  });

  it("sets a damaged record aside with an alert, and leaves a newer release's alone", async () => {
    await runFor(5);
    cluster.writeObject(OBJECTS.spend, '{"format":2}');
    await passNow();
    assert.equal(cluster.readObject(OBJECTS.spend), '{"format":2}');
    cluster.writeObject(OBJECTS.spend, "{");
    await assert.rejects(spent(), /not JSON/);
    await assertCounted();
    assert.equal(cluster.readObject(DAMAGED_SPEND), "{");
    assert.equal(cluster.alerts("damaged-records").length, 1);
  });

  it("moves a month that is over to an object of its own, which outlasts the history", async () => {
    const id = await runFor(5);
    cluster.slurm.cancel(id);
    await cluster.run(15 * MINUTE);
    const record = SPEND.decode(cluster.readObject(OBJECTS.spend));
    const oldDay = new Date(periodAround("month", now() - 200 * DAY_MS).sinceMs).toISOString().slice(0, 10);
    const old = record.billed.map(([, ...rest]) => [oldDay, ...rest]);
    cluster.writeObject(OBJECTS.spend, SPEND.encode({ ...record, billed: [...old, ...record.billed] }));
    const before = (await monthly()).months;
    assert.deepEqual(
      before.map(({ total }) => total),
      Array(2).fill(before[1].total),
    );
    await cluster.operate((cloud) => runScheduledSync(new Cloud(cloud.ports)));
    assert.ok(cluster.readObject(monthObject(oldDay.slice(0, 7))));
    assert.deepEqual(SPEND.decode(cluster.readObject(OBJECTS.spend)).billed, record.billed);
    assert.deepEqual((await monthly()).months, before);
    // As after a pass that died between its two writes.
    cluster.writeObject(OBJECTS.spend, SPEND.encode({ ...record, billed: [...old, ...record.billed] }));
    assert.deepEqual((await monthly()).months, before);
  });
});
