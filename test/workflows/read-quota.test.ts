import assert from "node:assert/strict";
import { cloudPace } from "../../emulator/store-pace.ts";
import { Cloud } from "../../shared/workflows/cloud.ts";
import { workflowFor } from "../../shared/workflows/deliver.ts";
import { runSync } from "../../shared/workflows/functions/slurmsync.ts";
import { MINUTE, SECOND, startCluster, type TestCluster } from "../support/virtual-cluster.ts";

const NODE = "lab-cpu-0";
const SIX_ZONES = { "us-central1": "abcdef" };

let cluster: TestCluster;

async function start(nodes, { age = 0, compute = {} } = {}) {
  cluster = await startCluster({ nodeset: { cpu: { node_count_dynamic_max: nodes } } }, { compute });
  void cluster.sync();
  await cluster.run(SECOND + age);
}

const by = (caller, method) => cluster.calls(method).filter(({ principal }) => principal.startsWith(`${caller}@`));
const refusedReads = () =>
  cluster.compute.calls().filter(({ method, status }) => status === 403 && /get|list|wait/i.test(method));

async function stream(count, size, perSecond) {
  const jobs = [];
  while (jobs.length < count) {
    jobs.push(cluster.submit(size));
    await cluster.run(SECOND / perSecond);
  }
  return jobs;
}

describe("Compute's read quota", () => {
  for (const [count, size, perSecond] of [
    [320, 1, 40],
    [40, 8, 4],
  ])
    it(`refuses no read for ${perSecond} jobs a second of ${size} nodes, in six zones and on new records`, async () => {
      await start(count * size, { compute: { regions: SIX_ZONES } });
      const jobs = await stream(count, size, perSecond);
      await cluster.until("all run", () => jobs.every((id) => cluster.slurm.job(id).state === "RUNNING"), MINUTE);
      assert.equal(cluster.vms().length, count * size);
      assert.deepEqual(refusedReads(), []);
      assert.equal(by("create", "instances.get").length, 50 * 6);
    });

  it("refuses no read for resume calls that arrive together, before any has committed", async () => {
    await start(800, { compute: { regions: SIX_ZONES } });
    cluster.setStorePace(cloudPace(cluster.timeline));
    const togetherAtMs = cluster.timeline.nowMs() + 45 * SECOND;
    cluster.pubsub.intercept(({ body }) =>
      body.includes('"resume"') ? [togetherAtMs - cluster.timeline.nowMs()] : undefined,
    );
    cluster.scheduler.stop();
    await stream(20, 40, 0.5);
    await cluster.until("all are made", () => cluster.vms().length === 800, MINUTE);
    assert.equal(refusedReads().length, 0);
    assert.equal(by("create", "instances.get").length, 50 * 6);
  });

  it("is spent on one survey, however many requests of an instance find the records lost", async () => {
    await start(120, { compute: { regions: SIX_ZONES } });
    cluster.bootOf = () => ({ afterMs: 4 * MINUTE });
    cluster.submit(40);
    await cluster.run(40 * SECOND);
    cluster.scheduler.stop();
    const resumes = [];
    cluster.lose(({ body }) => body.includes('"resume"') && resumes.push(body));
    await stream(80, 1, 1);
    await cluster.run(5 * SECOND);
    cluster.firestore.forget();
    const searches = by("create", "regionOperations.list").length;
    for (const body of resumes) void cluster.functions.invoke("create", workflowFor("create", body));
    await cluster.until("all are made", () => cluster.vms().length === 120, 2 * MINUTE);
    assert.deepEqual([refusedReads().length, by("create", "regionOperations.list").length - searches], [0, 1]);
  });

  it("is not spent on reading a launch's VMs one by one while listings lag, and no address waits for a pass", async () => {
    await start(100);
    cluster.compute.faults.staleListings(15 * SECOND);
    cluster.scheduler.stop();
    const id = cluster.submit(100);
    const hasAddress = ({ name, address }) => cluster.slurm.node(name).address === address;
    await cluster.run(45 * SECOND);
    assert.equal(cluster.vms().filter(hasAddress).length, 100);
    await cluster.untilJob(id, "RUNNING", MINUTE);
    assert.ok(by("register", "instances.get").length <= 30);
  });

  it("is not spent on suspended nodes that never had a VM", async () => {
    await start(40, { age: 6 * MINUTE });
    cluster.controller.callHook("suspend", { nodes: cluster.slurm.nodes().map(({ name }) => name), jobs: [] });
    await cluster.run(5 * SECOND);
    assert.deepEqual([by("delete", "aggregatedList").length, by("delete", "instances.get").length], [1, 0]);
  });

  it("is not used up by a sync pass that has many names to read in every zone", async () => {
    await start(300, { compute: { regions: SIX_ZONES } });
    const jobs = await stream(1, 300, 1);
    await cluster.untilJob(jobs[0], "RUNNING");
    cluster.firestore.forget();
    for (const { name } of cluster.vms()) cluster.compute.faults.hide(name);
    await cluster.run(2 * MINUTE);
    assert.ok(by("slurmsync", "instances.get").length > 0);
    assert.deepEqual([refusedReads(), cluster.vms().length, cluster.requeues(jobs[0])], [[], 300, 0]);
  });
});

describe("the lookup before a launch", () => {
  const addVm = (more = {}) => cluster.compute.addVm({ name: NODE, zone: "us-central1-c", cluster: "lab", ...more });
  /** Watches for the whole test, since a second VM may come and go. */
  function mostVms() {
    let most = 0;
    cluster.onVmChange(() => (most = Math.max(most, cluster.compute.vms(NODE).length)));
    return () => most;
  }

  it("is one listing for all the names, and reads none", async () => {
    await start(40, { age: 6 * MINUTE });
    await cluster.runJob(40);
    assert.deepEqual([by("create", "aggregatedList").length, by("create", "instances.get").length], [1, 0]);
  });

  it("finds a VM that came after the last pass, and waits while that cannot be read", async () => {
    await start(1, { age: 6 * MINUTE });
    const most = mostVms();
    addVm();
    const end = cluster.compute.faults.outage({ method: "instances.get" });
    const id = cluster.submit();
    await cluster.run(30 * SECOND);
    assert.deepEqual(cluster.calls("bulkInsert"), []);
    end();
    await cluster.untilJob(id, "RUNNING");
    assert.equal(most(), 1);
  });

  for (const [event, happen] of [
    ["the listings fail too", () => cluster.compute.faults.outage({ method: "instances.aggregatedList" })],
    ["a stale listing lacks it", () => cluster.compute.faults.hide(NODE)],
    ["a burst skips its lookups", () => cluster.submit(60)],
  ] as const)
    it(`goes on waiting for a listed VM that cannot be read when ${event}`, async () => {
      await start(61, { age: 6 * MINUTE });
      addVm();
      cluster.compute.faults.outage({ method: "instances.get" });
      cluster.submit();
      await cluster.until("the VM is read", () => by("create", "instances.get").length > 0);
      happen();
      await cluster.run(MINUTE);
      assert.equal(cluster.compute.vms(NODE).length, 1);
    });

  it("takes no notice of another's VM of the name in another region", async () => {
    await start(1, { age: 6 * MINUTE, compute: { regions: { ...SIX_ZONES, "us-east1": "b" } } });
    addVm({ cluster: "other", zone: "us-east1-b" });
    await cluster.untilJob(cluster.submit(), "RUNNING", MINUTE);
  });

  it("finds another cluster's VM of the name, in any zone of the region", async () => {
    await start(2, { age: 6 * MINUTE });
    addVm({ cluster: "other" });
    await cluster.runJob();
    assert.match(cluster.slurm.node(NODE).reason, /^slurmburst:name-taken/);
  });

  it("holds up no job when the listing fails", async () => {
    await start(1, { age: 6 * MINUTE });
    cluster.compute.faults.outage({ method: "instances.aggregatedList" });
    await cluster.untilJob(cluster.submit(), "RUNNING", MINUTE);
  });

  for (const [loss, lose] of [
    ["emptied", () => cluster.firestore.forget()],
    ["damaged", () => cluster.firestore.commit([{ path: "nodes/lab-cpu-0", fields: { body: "{" } }])],
  ] as const)
    it(`believes no listing after Firestore was ${loss}`, async () => {
      await start(1, { age: 6 * MINUTE });
      const most = mostVms();
      cluster.bootOf = () => ({ afterMs: 3 * MINUTE });
      cluster.compute.faults.hide(NODE);
      const id = cluster.submit();
      await cluster.run(30 * SECOND);
      lose();
      cluster.functions.coolDown();
      await cluster.untilJob(id, "RUNNING");
      assert.deepEqual([most(), cluster.calls("bulkInsert").length], [1, 1]);
    });

  it("is not skipped as a burst's for nodes that wait for a create of lost records", async () => {
    await start(61, { age: 6 * MINUTE });
    const most = mostVms();
    cluster.bootOf = () => ({ afterMs: 3 * MINUTE });
    cluster.compute.faults.hide(NODE);
    const endLag = cluster.compute.faults.staleListings(MINUTE);
    const id = cluster.submit(60);
    await cluster.until("the create runs", () => cluster.calls("bulkInsert").length > 0);
    await cluster.run(SECOND);
    cluster.firestore.forget();
    void cluster.sync();
    await cluster.run(SECOND);
    cluster.submit();
    await cluster.run(3 * SECOND);
    endLag();
    cluster.compute.faults.stockout({ zone: "us-central1-a" });
    await cluster.untilJob(id, "RUNNING");
    assert.equal(most(), 1);
  });
});

describe("a survey that began before the records were lost", () => {
  it("does not make the new ones count as complete, as they get none of its VMs", async () => {
    await start(1);
    await cluster.runJob();
    const { fleet } = await cluster.operate(({ ports, records }) => {
      const list = async (options) => {
        cluster.firestore.forget();
        await records.initialize([]);
        return ports.capacity.list(options);
      };
      return runSync(new Cloud({ ...ports, capacity: { ...ports.capacity, list } }));
    });
    assert.deepEqual([fleet.get(NODE).vms, fleet.head.isSurveyed], [[], false]);
    await cluster.run(MINUTE);
    const after = await cluster.operate(({ records }) => records.read());
    assert.deepEqual([after.get(NODE).vms.length, after.head.isSurveyed], [1, true]);
  });
});
