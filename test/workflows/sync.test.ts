import assert from "node:assert/strict";
import { topicPath } from "../../shared/adapters/pubsub/paths.ts";
import { testConfig } from "../support/config.ts";
import { MINUTE, SECOND, startCluster } from "../support/virtual-cluster.ts";

const NODE = "lab-cpu-0";

let cluster;

/** Passes come only when a test makes them. */
async function start(settings = {}, options = {}) {
  cluster = await startCluster(settings, options);
  cluster.scheduler.stop();
  // A slurmd on an added VM would bring its powered-down node up.
  cluster.bootOf = ({ labels }) => (labels.slurmburst_launch ? { afterMs: 15 * SECOND } : undefined);
}

/** Each pass has a report of its own, and time for what it began to end. */
async function pass(count = 1) {
  for (let made = 0; made < count; made++) {
    await cluster.run(25 * SECOND);
    void cluster.sync();
    await cluster.run(35 * SECOND);
  }
}

const addVm = (name, more = {}) => cluster.compute.addVm({ name, zone: "us-central1-a", cluster: "lab", ...more });
const node = (name = NODE) => cluster.slurm.node(name);
const deletes = () => cluster.calls("instances.delete").length;
const loseEvents = () => cluster.lose(({ caller }) => caller === "sink");
const untilFlag = (flag) => cluster.until(`the node is ${flag}`, () => node().flags.includes(flag));
const isInService = () => node().base === "IDLE" && node().flags.includes("POWERED_DOWN");

function assertUndisturbed(id, vm) {
  assert.deepEqual([cluster.slurm.job(id).state, cluster.requeues(id), vm.status], ["RUNNING", 0, "RUNNING"]);
}

describe("a sync pass", () => {
  beforeEach(() => start());

  describe("of a node that is powering up", () => {
    it("creates its VM when the message was lost", async () => {
      cluster.lose(({ caller }) => caller === "hook");
      const id = cluster.submit();
      await cluster.run(MINUTE);
      assert.equal(cluster.vms().length, 0);
      await pass();
      await cluster.untilJob(id, "RUNNING", MINUTE);
    });

    it("sends its VM's address again", async () => {
      cluster.bootOf = () => undefined;
      const heal = cluster.lose(({ topic }) => topic.endsWith("commands"));
      cluster.submit();
      await cluster.run(MINUTE);
      heal();
      assert.notEqual(node().address, cluster.vms()[0].address);
      await pass();
      assert.equal(node().address, cluster.vms()[0].address);
      assert.equal(cluster.calls("bulkInsert").length, 1);
    });

    it("fails it when its VM has stopped, and removes the remains", async () => {
      cluster.bootOf = () => undefined;
      loseEvents();
      const id = cluster.submit();
      await cluster.run(40 * SECOND);
      const [vm] = cluster.vms();
      cluster.compute.faults.stop(NODE);
      await pass();
      assert.match(node().reason, /^slurmburst:vm-stopped/);
      // A VM that is still stopping refuses the first delete, and the second comes this much later.
      await cluster.run(5 * SECOND);
      assert.deepEqual([cluster.requeues(id), vm.status], [1, "GONE"]);
    });
  });

  describe("of a node that is up", () => {
    let id, vm;
    beforeEach(async () => {
      loseEvents();
      id = await cluster.runJob();
      [vm] = cluster.vms();
    });

    for (const [fault, code] of [
      ["stop", "vm-stopped"],
      ["vanish", "vm-vanished"],
    ]) {
      it(`requeues its job with the reason ${code}, and leaves no remains`, async () => {
        cluster.compute.faults[fault](NODE);
        await pass();
        assert.match(cluster.slurm.job(id).comment, new RegExp(`^slurmburst:${code}`));
        assert.deepEqual([cluster.requeues(id), vm.status], [1, "GONE"]);
        await cluster.untilJob(id, "RUNNING");
      });
    }

    for (const [what, strike] of [
      ["listings miss its VM", ({ faults }) => faults.hide(NODE)],
      ["its zone is unreachable", ({ faults }) => faults.unreachableZone(vm.zone)],
      ["Compute is down", ({ faults }) => faults.outage()],
      [
        "listings miss it and reads fail",
        ({ faults }) => [faults.hide(NODE), faults.outage({ method: "instances.get" })],
      ],
      ["listings miss it and the records are lost", ({ faults }) => [faults.hide(NODE), cluster.firestore.forget()]],
    ] as const) {
      it(`leaves its job alone when ${what}`, async () => {
        strike(cluster.compute);
        await pass(3);
        assertUndisturbed(id, vm);
      });
    }

    it("waits for a VM in repair", async () => {
      cluster.compute.faults.hostError(NODE);
      await pass(2);
      assert.deepEqual([vm.status, cluster.requeues(id), deletes()], ["REPAIRING", 0, 0]);
    });

    it("waits while the node is rebooting", async () => {
      cluster.slurm.cancel(id);
      await cluster.run(5 * SECOND);
      cluster.slurm.administer([NODE], { state: "reboot" });
      await untilFlag("REBOOT_ISSUED");
      cluster.compute.faults.stop(NODE);
      await pass(2);
      assert.doesNotMatch(node().reason, /slurmburst/);
      assert.deepEqual([vm.status, deletes()], ["TERMINATED", 0]);
    });

    it("fails a drained node that lost its VM, and keeps the DRAIN and its Reason", async () => {
      cluster.slurm.administer([NODE], { state: "drain", reason: "bad DIMM" });
      cluster.compute.faults.vanish(NODE);
      await pass(3);
      assert.deepEqual([cluster.requeues(id), node().reason, node().flags.includes("DRAIN")], [1, "bad DIMM", true]);
    });

    it("deletes a second VM within two passes, though the records are lost and it is the older", async () => {
      cluster.bootOf = () => ({ afterMs: SECOND });
      const double = addVm(NODE, { zone: "us-central1-c", ageMs: 60 * MINUTE });
      cluster.firestore.forget();
      await pass(2);
      assert.equal(double.status, "GONE");
      assertUndisturbed(id, vm);
      assert.equal(cluster.alerts("double").length, 1);
    });

    it("leaves a second VM whose delete was refused as it started to the next pass, which chooses anew", async () => {
      await pass();
      cluster.compute.quirks.refusesEarlyDeletes = true;
      const double = addVm(NODE, { zone: "us-central1-c", status: "STAGING" });
      await pass();
      assert.deepEqual(
        cluster.calls("instances.delete").map(({ status }) => status),
        [400],
      );
      cluster.compute.quirks.refusesEarlyDeletes = false;
      await pass();
      assert.equal(double.status, "GONE");
      assertUndisturbed(id, vm);
    });

    it("writes nothing once all is in step", async () => {
      await pass(2);
      const { writes } = cluster.firestore.counters;
      await pass(2);
      assert.equal(cluster.firestore.counters.writes, writes);
    });
  });

  describe("of a node that is powering down or powered down", () => {
    for (const status of ["RUNNING", "TERMINATED"]) {
      it(`deletes a ${status} VM on the second pass, unless it is held or another cluster's`, async () => {
        const vms = [addVm(NODE, { status }), addVm("lab-cpu-1", { status }), addVm("lab-cpu-2", { cluster: "x" })];
        cluster.setControls({ held: "lab-cpu-1" });
        await pass();
        assert.equal(deletes(), 0);
        await pass();
        assert.deepEqual(cluster.compute.vms(), vms.slice(1));
        assert.equal(cluster.alerts("orphans").length, 1);
      });
    }

    it("deletes on the first pass when the suspend's message was lost, then ends SuspendTimeout early", async () => {
      await cluster.runJob(1, { durationMs: SECOND });
      cluster.lose(({ caller }) => caller === "hook");
      await untilFlag("POWERING_DOWN");
      await pass();
      assert.equal(cluster.vms().length, 0);
      await pass();
      assert.ok(isInService());
    });

    it("powers up a static node", async () => {
      await start({ nodeset: { cpu: { node_count_static: 1 } } });
      await pass(2);
      assert.deepEqual([...cluster.serving.keys()], [NODE]);
    });
  });

  describe("of a node that is DOWN or drained", () => {
    for (const [reason, strike] of [
      [/^slurmburst:vm-deleted/, () => cluster.compute.faults.vanish(NODE)],
      [/Not responding/, () => cluster.slurm.stopSlurmd(NODE)],
    ] as const) {
      it(`powers it down and returns it to service after ${reason}`, async () => {
        await start({}, { timers: { scanIntervalMs: SECOND, suspendTimeMs: 60 * MINUTE } });
        await cluster.runJob(1, { canRequeue: false });
        strike();
        await cluster.until("the node is DOWN", () => node().base === "DOWN");
        assert.match(node().reason, reason);
        await pass(3);
        assert.deepEqual([isInService(), cluster.vms()], [true, []]);
      });
    }

    it("returns it to service after ResumeTimeout", async () => {
      cluster.bootOf = () => undefined;
      cluster.submit(1, { canRequeue: false });
      await cluster.until("Slurm gives up", () => node().reason === "ResumeTimeout reached");
      cluster.slurm.cancel(1);
      await pass(3);
      assert.deepEqual([isInService(), cluster.vms()], [true, []]);
    });

    it("keeps it DOWN until its nodeset's cool-down is over", async () => {
      await start({ tuning: { cooldown_seconds: 300 } });
      cluster.compute.faults.stockout();
      cluster.submit();
      await cluster.until("the node is DOWN", () => node().base === "DOWN");
      cluster.slurm.cancel(1);
      await pass(3);
      assert.match(node().reason, /^slurmburst:no-capacity/);
      await pass(3);
      assert.ok(isInService());
    });

    for (const state of ["down", "drain"]) {
      it(`leaves a person's ${state} and its Reason, on nodes that were up, powered down or static`, async () => {
        await start({ nodeset: { cpu: {}, fixed: { node_count_static: 1 } } });
        await cluster.untilJob(cluster.submit(1, { durationMs: SECOND }), "COMPLETED");
        const names = [NODE, "lab-cpu-1", "lab-fixed-0"];
        cluster.slurm.administer(names, { state, reason: "link State=down" });
        await pass(10);
        for (const { base, flags, reason } of names.map((name) => node(name))) {
          assert.deepEqual(
            [reason, state === "down" ? base === "DOWN" : flags.includes("DRAIN")],
            ["link State=down", true],
          );
        }
        assert.equal(cluster.calls("bulkInsert").length, 1);
      });
    }
  });

  describe("of a VM whose node Slurm does not know", () => {
    const withOld = () => ({ config: testConfig({ nodeset: { cpu: {}, old: {} } }), version: "other", unused: [] });

    it("keeps it while the configuration has the node", async () => {
      cluster.loaded = withOld();
      addVm("lab-old-0");
      await pass(3);
      assert.equal(deletes(), 0);
    });

    it("deletes it only once the controller has applied the configuration that lacks it", async () => {
      cluster.loaded = { ...cluster.loaded, version: "second" };
      const vm = addVm("lab-old-0");
      await pass(3);
      assert.equal(deletes(), 0);
      cluster.applyOnController(cluster.loaded);
      await pass(2);
      assert.equal(vm.status, "GONE");
    });

    it("leaves dynamic nodes, and nodes that only Slurm has", async () => {
      await start({ nodeset_dyn: { own: { nodeset_feature: "own" } } }, { otherNodes: ["lab-site-0"] });
      addVm("lab-own-0");
      addVm("lab-site-0");
      cluster.slurm.administer(["lab-site-0"], { state: "down", reason: "Not responding" });
      await pass(3);
      assert.deepEqual([deletes(), node("lab-site-0").base], [0, "DOWN"]);
    });
  });

  it("adopts a VM that slurm-gcp made, and deletes it at its suspend", async () => {
    cluster.controller.hookDelayMs = () => Infinity;
    const id = cluster.submit();
    await untilFlag("POWERING_UP");
    cluster.bootOf = () => ({ afterMs: SECOND });
    const vm = addVm(NODE, { machineType: "n2-standard-4" });
    await cluster.slurm.setAddresses([{ node: NODE, address: vm.address }]);
    await cluster.untilJob(id, "RUNNING");
    cluster.controller.hookDelayMs = () => 100;
    await pass(3);
    assertUndisturbed(id, vm);
    cluster.slurm.cancel(id);
    await cluster.untilNoVm(3 * MINUTE);
    assert.equal(cluster.calls("bulkInsert").length, 0);
  });

  it("does each thing once when passes overlap", async () => {
    cluster.lose(({ caller }) => caller === "hook");
    addVm("lab-cpu-50");
    const id = cluster.submit(2);
    for (const expected of [0, 1]) {
      await cluster.run(25 * SECOND);
      const statuses = Promise.all([1, 2, 3, 4].map(() => cluster.sync()));
      await cluster.run(MINUTE);
      assert.deepEqual([await statuses, deletes()], [[204, 204, 204, 204], expected]);
    }
    assert.deepEqual([cluster.slurm.job(id).state, cluster.calls("bulkInsert").length], ["RUNNING", 1]);
  });

  it("does the rest when a delete is refused and a nodeset cannot be made", async () => {
    await start({ nodeset: { bad: { zone_policy_allow: ["us-central1-z"] }, cpu: {} } });
    cluster.lose(({ caller }) => caller === "hook");
    const guarded = addVm("lab-cpu-50", { deletionProtection: true });
    const plain = addVm("lab-cpu-51");
    cluster.submit(1, { nodes: ["lab-bad-0"] });
    const id = cluster.submit(1, { nodes: [NODE] });
    await pass(2);
    assert.deepEqual([guarded.status, plain.status, cluster.slurm.job(id).state], ["RUNNING", "GONE", "RUNNING"]);
    assert.equal(node("lab-bad-0").base, "DOWN");
    assert.equal(cluster.alerts("delete-refused")[0].fields.nodes, "lab-cpu-50");
  });
});

describe("the brake", () => {
  beforeEach(() => start());

  for (const [size, limit] of [
    [30, 10],
    [100, 20],
  ]) {
    it(`lets ${limit} of ${size} VMs go in a pass after slurmctld -c with no wait, with an alert, and a pause saves the rest`, async () => {
      await start({ tuning: { lost_state_seconds: 0 } });
      await cluster.runJob(size);
      await pass();
      cluster.slurm.restartController({ clearState: true });
      await pass();
      assert.equal(deletes(), 0);
      await pass();
      assert.equal(deletes(), limit);
      const [alert] = cluster.alerts("brake");
      assert.equal(alert.level, "error");
      assert.match(alert.message, new RegExp(`holding back ${size - limit} more.*slurmburst pause`));
      cluster.setControls({ isPaused: true });
      await pass(2);
      assert.equal(cluster.vms().length, size - limit);
      cluster.setControls({ isPaused: false });
      await pass(9);
      assert.equal(cluster.vms().length, 0);
    });
  }

  it("counts passes on one report as one", async () => {
    await start({ tuning: { report_seconds: 200 } });
    addVm(NODE);
    await pass(3);
    assert.equal(deletes(), 0);
    await pass();
    assert.equal(deletes(), 1);
  });

  it("does not hold back deletes that suspend hooks asked for", async () => {
    await cluster.runJob(50, { durationMs: SECOND });
    cluster.lose(({ caller }) => caller === "hook");
    await untilFlag("POWERING_DOWN");
    await pass();
    assert.deepEqual([deletes(), cluster.alerts("brake")], [50, []]);
  });
});

describe("the interrupt function", () => {
  let id, vm;
  beforeEach(async () => {
    await start();
    id = await cluster.runJob();
    [vm] = cluster.vms();
  });

  for (const [fault, words, isOrderly] of [
    ["preempt", /^slurmburst:preempted/, true],
    ["hostError", /^slurmburst:host-error/, false],
    ["vanish", /^slurmburst:vm-deleted .*admin@example\.com/, false],
    ["stop", /^slurmburst:vm-stopped .*admin@example\.com/, true],
  ] as const) {
    it(`requeues the job after ${fault} without a pass, with the cause on it, and it runs again`, async () => {
      cluster.compute.faults[fault](NODE);
      if (isOrderly) await cluster.until("the VM is off", () => vm.status !== "STOPPING");
      await cluster.until("the job is requeued", () => cluster.requeues(id) === 1, 15 * SECOND);
      assert.match(cluster.slurm.job(id).comment, words);
      await cluster.untilJob(id, "RUNNING", 2 * MINUTE);
      await cluster.run(MINUTE);
      assert.deepEqual([vm.status, cluster.requeues(id)], ["GONE", 1]);
    });
  }

  for (const isForgotten of [false, true]) {
    it(`ignores events about an earlier VM of that name${isForgotten ? ", also without records" : ""}`, async () => {
      cluster.compute.faults.preempt(NODE);
      cluster.slurm.cancel(id);
      await pass(3);
      const next = await cluster.runJob(1, { nodes: [NODE] });
      const topic = topicPath("demo", "lab", "interrupt");
      const events = cluster.pubsub.history.filter(({ topicPath }) => topicPath === topic);
      assert.ok(events.length > 0);
      if (isForgotten) cluster.firestore.forget();
      for (const { data } of events) cluster.pubsub.publish(topic, [{ data }]);
      await cluster.run(MINUTE);
      assertUndisturbed(next, cluster.vms()[0]);
    });
  }
});

describe("a silent controller", () => {
  for (const [part, stop] of [
    ["the agent", () => cluster.controller.stopAgent()],
    ["slurmctld", () => cluster.slurm.stopController()],
  ] as const) {
    it(`raises an alert five minutes after ${part} stops, and loses no VM`, async () => {
      await start();
      await cluster.runJob();
      addVm("lab-cpu-50");
      stop();
      await pass(4);
      assert.deepEqual(cluster.alerts("controller-silent"), []);
      await pass(6);
      const [alert] = cluster.alerts("controller-silent");
      assert.equal(alert.level, "error");
      assert.match(alert.message, /2 VMs are left as they are/);
      assert.equal(deletes(), 0);
    });
  }

  it("loses its VMs, held ones apart, after delete_when_silent_seconds, and works again when it is back", async () => {
    await start({ tuning: { delete_when_silent_seconds: 600 } });
    await cluster.runJob(2);
    cluster.setControls({ held: "lab-cpu-1" });
    cluster.controller.stopAgent();
    await pass(9);
    assert.equal(deletes(), 0);
    await pass(2);
    assert.deepEqual(cluster.vms(), cluster.vms("lab-cpu-1"));
    assert.equal(deletes(), 1);
    cluster.controller.startAgent();
    await cluster.run(30 * SECOND);
    await cluster.runJob(1);
  });
});
