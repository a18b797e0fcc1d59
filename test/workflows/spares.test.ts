import assert from "node:assert/strict";
import { formatCosts } from "../../scripts/cli/cost-tables.ts";
import { contentHash } from "../../shared/core/config/content-hash.ts";
import { readCosts } from "../../shared/workflows/operator/cost.ts";
import { testConfig } from "../support/config.ts";
import { MINUTE, SECOND, startCluster } from "../support/virtual-cluster.ts";

const partition_conf = { SuspendTime: 60 };
const IMAGE = "projects/demo/global/images/family/site";
/** Nodeset `cpu` has the spares, and `big` has a partition of its own. */
const settingsOf = (cpu = {}, top = {}) => ({
  nodeset: { cpu: { warm_spares: 2, node_count_dynamic_max: 6, hourly_cost: 1, ...cpu }, big: { hourly_cost: 1 } },
  partitions: {
    batch: { partition_nodeset: ["cpu"], partition_conf },
    big: { partition_nodeset: ["big"], partition_conf },
  },
  ...top,
});

for (const version of ["22.05.8", "24.11.5"]) {
  describe(`warm spares, on a model of Slurm ${version}`, () => {
    let cluster;
    const start = async (cpu?, top?) => void (cluster = await startCluster(settingsOf(cpu, top), { version }));
    const idle = () =>
      cluster.slurm
        .nodes()
        .filter(({ base, flags }) => base === "IDLE" && flags.every((flag) => flag === "CLOUD"))
        .map(({ name }) => name);
    const untilIdle = (count, limitMs?) => cluster.until(`${count} are idle`, () => idle().length === count, limitMs);
    const vmIds = () => cluster.vms().map(({ id }) => id);
    const powerUps = () => cluster.logs.filter(({ message }) => message === "Powered up warm spares");

    it("keeps the same VMs through many SuspendTimes and a restart of the agent", async () => {
      await start({ node_count_static: 1 });
      await untilIdle(3);
      const before = vmIds();
      await cluster.run(10 * MINUTE);
      cluster.controller.stopAgent();
      await cluster.run(10 * SECOND);
      cluster.controller.startAgent();
      await cluster.run(10 * MINUTE);
      assert.deepEqual([vmIds(), before.length], [before, 3]);
    });

    it("lets the spares go at SuspendTime when the agent is down", async () => {
      await start();
      await untilIdle(2);
      cluster.controller.stopAgent();
      await cluster.untilNoVm(3 * MINUTE);
    });

    it("starts a job at once, makes the spare good within seconds, and lets the used node go", async () => {
      await start();
      await untilIdle(2);
      const id = cluster.submit(1, { durationMs: 2 * MINUTE });
      await cluster.untilJob(id, "RUNNING", SECOND);
      await cluster.until("a new spare is asked for", () => powerUps().length === 2, 3 * SECOND);
      await untilIdle(2);
      const spares = idle();
      await cluster.run(6 * MINUTE);
      assert.deepEqual([idle(), vmIds().length], [spares, 2]);
    });

    it("follows the hours", async () => {
      const { timeline } = await startCluster();
      const timeIn = (minutes) => new Date(timeline.nowMs() + minutes * MINUTE).toISOString().slice(11, 16);
      await start({ warm_spares: [{ count: 1 }, { count: 3, hours: `${timeIn(10)}-${timeIn(20)}` }] });
      for (const count of [1, 3, 1]) {
        await cluster.run(5 * MINUTE);
        assert.deepEqual([idle().length, vmIds().length], [count, count]);
        await cluster.run(5 * MINUTE);
      }
    });

    it("leaves a person's drain, and keeps another node in its place", async () => {
      await start();
      await untilIdle(2);
      const [name] = idle();
      cluster.slurm.administer([name], { state: "drain", reason: "mine" });
      await cluster.run(10 * MINUTE);
      const { flags, reason } = cluster.slurm.node(name);
      assert.deepEqual([flags.includes("DRAIN"), reason, idle().length], [true, "mine", 2]);
    });

    it("powers up none in shadow mode or during a pause", async () => {
      await start({}, { mode: "shadow" });
      await cluster.run(2 * MINUTE);
      assert.deepEqual(powerUps(), []);
      await start();
      await untilIdle(2);
      cluster.setControls({ isPaused: true });
      await cluster.runJob();
      await cluster.run(2 * MINUTE);
      assert.equal(powerUps().length, 1);
      cluster.setControls({ isPaused: false });
      await untilIdle(2);
    });

    it("tries another node after one whose VM does not join", async () => {
      await start({ warm_spares: 1 });
      const { bootOf } = cluster;
      cluster.bootOf = (vm) => (vm.name === "lab-cpu-0" ? undefined : bootOf(vm));
      await untilIdle(1, 15 * MINUTE);
      assert.deepEqual(
        powerUps().map(({ fields }) => fields.nodes),
        ["lab-cpu-0", "lab-cpu-1"],
      );
    });

    it("backs off in a stockout, with no node DOWN, and recovers", async () => {
      await start();
      const end = cluster.compute.faults.stockout({});
      for (let minute = 0; minute < 30; minute += 0.25) {
        await cluster.run(MINUTE / 4);
        assert.ok(cluster.slurm.nodes().every(({ base }) => base !== "DOWN"));
      }
      assert.ok(powerUps().length >= 3 && powerUps().length <= 5, `${powerUps().length} tries`);
      end();
      await untilIdle(2, 17 * MINUTE);
    });

    it("does not requeue a job that takes a spare whose VM has just been refused", async () => {
      await start({ warm_spares: 1 });
      const end = cluster.compute.faults.stockout({});
      let id;
      cluster.pubsub.intercept((message) => {
        if (id === undefined && JSON.stringify(message).includes("dropSpare")) {
          end();
          id = cluster.submit(1, { nodes: ["lab-cpu-0"], canRequeue: false });
          return [SECOND];
        }
        return undefined;
      });
      await cluster.until("the spare is given up", () => id);
      await cluster.untilJob(id, "RUNNING");
    });

    it("does not roll back a spare's VM for a job that took it while it was being made", async () => {
      await start({ warm_spares: 1 });
      await cluster.until("the spare's VM is being made", () => cluster.vms().length === 1);
      const [spare] = cluster.vms();
      cluster.compute.faults.stockout({ zone: spare.zone });
      const id = await cluster.runJob(2);
      assert.deepEqual([vmIds().includes(spare.id), cluster.requeues(id)], [true, 0]);
    });

    for (const [limit, top, quota] of [
      ["the cap", { max_hourly_cost: 3 }],
      ["a quota", {}, 12],
    ] as const) {
      it(`gives way to another nodeset's job under ${limit}, and comes back after it`, async () => {
        await start({}, top);
        if (quota) cluster.compute.faults.quota(quota);
        await untilIdle(2);
        await cluster.run(MINUTE);
        const id = await cluster.runJob(2, { partition: "big" });
        assert.equal(cluster.requeues(id), 0);
        if (!quota) assert.equal(idle().length, 1);
        await cluster.run(10 * MINUTE);
        assert.deepEqual([idle().length, cluster.slurm.job(id).state], [1, "RUNNING"]);
        cluster.slurm.cancel(id);
        await cluster.run(20 * MINUTE);
        assert.deepEqual([idle().length, vmIds().length], [2, 2]);
      });
    }

    it("gives up no more spares between two sync passes than the brake allows", async () => {
      await start({ warm_spares: 14, node_count_dynamic_max: 14 });
      cluster.compute.faults.quota(14 * 4);
      await untilIdle(14);
      await cluster.run(2 * MINUTE);
      cluster.scheduler.stop();
      cluster.submit(1, { partition: "big" });
      await cluster.run(40 * SECOND);
      assert.equal(cluster.calls("instances.delete").length, 10);
    });

    it("keeps its spares where a job would not fit the cap without them either", async () => {
      await start({}, { max_hourly_cost: 3 });
      await untilIdle(2);
      const [before, id] = [vmIds(), cluster.submit(4, { partition: "big" })];
      await cluster.until("the job is held", () => cluster.slurm.job(id).isHeld);
      await cluster.run(MINUTE);
      assert.deepEqual(vmIds(), before);
    });

    it("keeps its spares, and makes them good, while a job waits for a quota of GPUs", async () => {
      const { cpu } = settingsOf().nodeset;
      await start({}, { nodeset: { cpu, big: { machine_type: "g2-standard-4" } } });
      cluster.compute.faults.quotaOn("GPUS_ALL_REGIONS", 1);
      await cluster.runJob(1, { partition: "big" });
      await untilIdle(2);
      const id = cluster.submit(1, { partition: "big" });
      await cluster.until("the job waits", () => cluster.slurm.job(id).comment?.includes("quota"));
      await cluster.runJob();
      await cluster.run(90 * SECOND);
      assert.deepEqual([idle().length, powerUps().length], [2, 2]);
    });

    it("resets a spare's idle time once in each SuspendTime, and not as it comes up", async () => {
      const settings = settingsOf({ warm_spares: 1 }, { partitions: { batch: { partition_nodeset: ["cpu"] } } });
      cluster = await startCluster(settings, { version, timers: { suspendTimeMs: 300 * SECOND } });
      let resets = 0;
      cluster.around.observers.push(({ name, args }) => {
        if (name === "slurm.setState" && args[1].state === "idle") resets++;
      });
      await untilIdle(1);
      const before = vmIds();
      await cluster.run(3 * MINUTE);
      assert.equal(resets, 0);
      await cluster.run(15 * MINUTE);
      assert.deepEqual([resets, vmIds()], [4, before]);
    });

    it("gets new spares from an automatic rollout, and then keeps them", async () => {
      await start({ image: IMAGE, rollout: { automatic: true } });
      await untilIdle(2);
      await cluster.run(4 * MINUTE);
      const old = vmIds();
      cluster.compute.catalog.disks.moveFamily(IMAGE);
      await cluster.until("the old VMs are gone", () => !vmIds().some((id) => old.includes(id)), 60 * MINUTE);
      await cluster.run(10 * MINUTE);
      const renewed = vmIds();
      await cluster.run(10 * MINUTE);
      assert.deepEqual([vmIds(), renewed.length, idle().length], [renewed, 2, 2]);
      assert.ok(cluster.slurm.nodes().every(({ flags }) => !flags.includes("DRAIN")));
    });

    it("does not hold up a change of the machine type, and has spares of the new type after it", async () => {
      cluster = await startCluster(settingsOf(), { version, followsConfig: true });
      const types = () => cluster.vms().map(({ machineType }) => machineType);
      await untilIdle(2);
      const id = await cluster.runJob();
      const config = testConfig(settingsOf({ machine_type: "n2-standard-8" }));
      cluster.loaded = { config, version: contentHash(config), unused: [] };
      await cluster.run(10 * MINUTE);
      assert.deepEqual([types(), cluster.slurm.job(id).state], [["n2-standard-4"], "RUNNING"]);
      cluster.slurm.cancel(id);
      await cluster.run(15 * MINUTE);
      assert.deepEqual([types(), idle().length], [["n2-standard-8", "n2-standard-8"], 2]);
    });

    it("powers up no spare of new hardware before the functions can know of that hardware", async () => {
      cluster = await startCluster(settingsOf(), { version, followsConfig: true });
      await untilIdle(2);
      let isSwitched = false;
      cluster.controller.following.reconfigureListeners.push(() => (isSwitched = true));
      cluster.around.mishapFor = ({ process, name }) =>
        isSwitched && process.kind === "agent" && name === "blobs.write" ? "fail" : "none";
      const config = testConfig(settingsOf({ machine_type: "n2-standard-8" }));
      cluster.loaded = { config, version: contentHash(config), unused: [] };
      await cluster.until("Slurm has the new hardware", () => isSwitched, 10 * MINUTE);
      await cluster.run(MINUTE);
      assert.deepEqual(cluster.vms(), []);
      cluster.around.mishapFor = () => "none";
      await untilIdle(2);
      assert.deepEqual(
        cluster.vms().map(({ machineType }) => machineType),
        ["n2-standard-8", "n2-standard-8"],
      );
    });

    it("has its own row in cost", async () => {
      await start();
      const sinceMs = cluster.timeline.nowMs();
      await cluster.run(30 * MINUTE);
      await cluster.runJob(1, { durationMs: 15 * MINUTE });
      await cluster.run(30 * MINUTE);
      const costs = await cluster.operate((cloud) => readCosts(cloud, { sinceMs, untilMs: cluster.timeline.nowMs() }));
      for (const rows of [costs.jobs, costs.users])
        assert.ok(Math.abs(rows.find(({ isSpare }) => isSpare).nodeHours - 2) < 0.1, JSON.stringify(rows));
      assert.match(formatCosts(costs, ["job"]), /^\(warm spares\) +- +[\d.]+ +[\d.]+$/m);
    });
  });
}
