import assert from "node:assert/strict";
import { directBlobs } from "../../emulator/storage/direct.ts";
import { inlineTemplateName } from "../../shared/adapters/compute/launch/properties.ts";
import { contentHash } from "../../shared/core/config/content-hash.ts";
import { REPORT } from "../../shared/core/controller/report.ts";
import { OBJECTS } from "../../shared/core/deployment/resources.ts";
import { launchWanted } from "../../shared/workflows/functions/create.ts";
import { Run } from "../../shared/workflows/steps/run.ts";
import { tellStory } from "../../shared/workflows/operator/why.ts";
import { testConfig } from "../support/config.ts";
import { MINUTE, SECOND, startCluster } from "../support/virtual-cluster.ts";

const SMALL = { node_count_dynamic_max: 4 };
const LARGE = { ...SMALL, machine_type: "n2-standard-8" };

describe("an edit of the configuration under running jobs", function () {
  this.timeout(60_000);
  let cluster;
  const start = async (settings, options?) =>
    (cluster = await startCluster(settings, { followsConfig: true, ...options }));
  function edit(settings) {
    const config = testConfig(settings);
    cluster.loaded = { config, version: contentHash(config), unused: [] };
  }
  const report = () => REPORT.decode(cluster.readObject(OBJECTS.report));
  const closed = async () => Object.values(await cluster.slurm.readClosed()).flat();
  async function untilApplied() {
    await cluster.until("the edit is applied", () => report().configVersion === cluster.loaded.version);
    await cluster.run(20 * SECOND);
    assert.deepEqual([await closed(), report().waiting], [[], []]);
  }
  const runOn = (...nodes) => cluster.runJob(nodes.length, { nodes, canRequeue: false });
  const states = (...ids) => ids.map((id) => cluster.slurm.job(id).state);
  const types = () => cluster.vms().map(({ name, machineType }) => `${name} ${machineType}`);
  const awaited = () => report().waiting.flatMap(({ jobs }) => jobs);

  it("starts no job on an old VM, and buys no new one before Slurm knows its size", async () => {
    await start({ nodeset: { cpu: SMALL } });
    const old = await runOn("lab-cpu-0");
    edit({ nodeset: { cpu: LARGE } });
    const early = cluster.submit(1, { nodes: ["lab-cpu-1"], canRequeue: false });
    await cluster.run(2 * MINUTE);
    const late = cluster.submit(1, { nodes: ["lab-cpu-2"], canRequeue: false });
    await cluster.run(10 * MINUTE);
    assert.deepEqual(states(old, early, late), ["RUNNING", "RUNNING", "PENDING"]);
    assert.deepEqual(
      [types(), awaited()],
      [
        ["lab-cpu-0 n2-standard-4", "lab-cpu-1 n2-standard-4"],
        [old, early],
      ],
    );
    for (const id of [old, early]) cluster.slurm.cancel(id);
    await untilApplied();
    await cluster.untilJob(late, "RUNNING");
    assert.deepEqual(types(), ["lab-cpu-2 n2-standard-8"]);
  });

  it("starts no job on an old VM that was booting when Slurm lost its state", async () => {
    await start({ nodeset: { cpu: SMALL } }, { bootMs: 90 * SECOND });
    cluster.submit(1, { nodes: ["lab-cpu-0"] });
    await cluster.run(30 * SECOND);
    cluster.slurm.restartController({ clearState: true });
    edit({ nodeset: { cpu: LARGE } });
    await untilApplied();
    assert.deepEqual(types(), []);
  });

  it("buys the new machine in an invocation that began before the change", async () => {
    await start({ nodeset: { cpu: SMALL } });
    await cluster.run(2 * MINUTE);
    cluster.lose(({ topic }) => topic.endsWith("create"));
    void cluster.functions.invoke("create", async (cloud) => {
      const run = await Run.begin(cloud, { own: "create" });
      while (!cluster.logs.some(({ message }) => message === "Slurm wants the node"))
        await cloud.ports.clock.sleep(SECOND);
      await launchWanted(run, { kind: "wake" });
    });
    await cluster.run(SECOND);
    edit({ nodeset: { cpu: LARGE } });
    await untilApplied();
    cluster.submit(1, { nodes: ["lab-cpu-0"] });
    await cluster.until("the node has a VM", () => types().length > 0);
    assert.deepEqual(types(), ["lab-cpu-0 n2-standard-8"]);
  });

  it("buys the new machine for a node that a person powers up before the change has been reported", async () => {
    await start({ nodeset: { cpu: SMALL } });
    await cluster.run(2 * MINUTE);
    let lateUntilMs = 0;
    cluster.around.mishapFor = ({ name, args }) =>
      name === "blobs.write" && args[0] === OBJECTS.report && cluster.timeline.nowMs() < lateUntilMs ? "fail" : "none";
    cluster.controller.following.reconfigureListeners.push(({ nodeset }) => {
      if (nodeset.cpu.machine_type !== LARGE.machine_type) return;
      lateUntilMs = cluster.timeline.nowMs() + 5 * SECOND;
      cluster.timeline.after(200, () => cluster.slurm.administer(["lab-cpu-0"], { state: "power_up" }));
    });
    edit({ nodeset: { cpu: LARGE } });
    await cluster.until("the node has a VM", () => types().length > 0);
    assert.deepEqual(types(), ["lab-cpu-0 n2-standard-8"]);
  });

  it("makes the old machine without the template that the deployment is about to delete", async () => {
    await start({ nodeset: { cpu: SMALL } });
    const { config } = cluster.loaded;
    const name = inlineTemplateName(cluster.project, config, config.nodeset.cpu);
    cluster.compute.addTemplate(name, { machineType: "n2-standard-4" });
    await runOn("lab-cpu-0");
    assert.match(JSON.stringify(cluster.calls("bulkInsert")), new RegExp(name));
    cluster.controller.stopAgent();
    edit({ nodeset: { cpu: LARGE } });
    cluster.submit(1, { nodes: ["lab-cpu-1"] });
    await cluster.run(30 * SECOND);
    assert.equal(types().at(-1), "lab-cpu-1 n2-standard-4");
    assert.doesNotMatch(JSON.stringify(cluster.calls("bulkInsert").at(-1)), new RegExp(name));
  });

  it("lets a job boot that got its node just before", async () => {
    await start({ nodeset: { cpu: SMALL } }, { bootMs: 2 * MINUTE });
    const id = cluster.submit(1, { canRequeue: false });
    edit({ nodeset: { cpu: LARGE } });
    await cluster.run(MINUTE);
    assert.deepEqual([states(id), (await closed()).length], [["CONFIGURING"], 4]);
    await cluster.untilJob(id, "RUNNING");
  });

  it("goes by what Slurm has while the agent is down, also with the report lost", async () => {
    await start({ nodeset: { cpu: SMALL, old: SMALL } });
    await runOn("lab-old-0");
    cluster.controller.stopAgent();
    cluster.removeObject(OBJECTS.report);
    edit({ nodeset: { cpu: LARGE } });
    for (const node of ["lab-cpu-0", "lab-old-1"]) cluster.submit(1, { nodes: [node] });
    await cluster.run(30 * SECOND);
    assert.deepEqual(
      types().sort(),
      ["lab-cpu-0", "lab-old-0", "lab-old-1"].map((name) => `${name} n2-standard-4`),
    );
  });

  it("ends at the last of several edits, wherever the agent dies", async () => {
    for (const call of ["files.saveStages", "files.changeSlurm", "slurm.close", "slurm.setState"]) {
      for (const mishap of ["crashBefore", "crashAfter"]) {
        await start({ nodeset: { cpu: { ...SMALL, node_count_static: 1 } } });
        const id = await runOn("lab-cpu-1");
        let calls = 0;
        cluster.around.mishapFor = ({ name }) => (name === call && calls++ % 3 === 0 ? mishap : "none");
        edit({ nodeset: { cpu: { ...LARGE, node_count_static: 1 } } });
        await cluster.run(MINUTE);
        edit({ nodeset: { cpu: { machine_type: "n2-standard-16", node_count_static: 1, node_count_dynamic_max: 1 } } });
        await cluster.run(MINUTE);
        assert.deepEqual(states(id), ["RUNNING"]);
        cluster.slurm.cancel(id);
        await untilApplied();
        await cluster.until("the static node is back", () => types().join() === "lab-cpu-0 n2-standard-16");
      }
    }
  });

  it("brings static nodes back when it is taken back", async () => {
    const nodeset = { node_count_static: 2, node_count_dynamic_max: 0 };
    await start({ nodeset: { cpu: nodeset } });
    const id = await runOn("lab-cpu-0");
    edit({ nodeset: { cpu: { ...LARGE, ...nodeset } } });
    await cluster.run(5 * MINUTE);
    assert.deepEqual(types(), ["lab-cpu-0 n2-standard-4"]);
    edit({ nodeset: { cpu: nodeset } });
    await untilApplied();
    await cluster.until("both have a VM", () => cluster.vms().length === 2);
    assert.deepEqual(states(id), ["RUNNING"]);
  });

  it("first runs a queued job that the smaller nodeset could not hold", async () => {
    await start({ nodeset: { cpu: SMALL } });
    const first = await runOn("lab-cpu-0");
    const wide = cluster.submit(4, { durationMs: MINUTE });
    edit({ nodeset: { cpu: { node_count_dynamic_max: 2 } } });
    await cluster.run(2 * MINUTE);
    assert.deepEqual(awaited(), [wide]);
    cluster.slurm.cancel(first);
    await untilApplied();
    assert.deepEqual([states(wide), cluster.slurm.nodes().length], [["COMPLETED"], 2]);
  });

  it("opens a removed node for a job that asks for it while Slurm has yet to take the files", async () => {
    await start({ nodeset: { cpu: SMALL } });
    let id;
    cluster.around.observers.push(({ name }) => {
      if (name !== "files.changeSlurm" || cluster.loaded.version === "first") return;
      id ??= cluster.submit(1, { nodes: ["lab-cpu-3"], durationMs: MINUTE });
    });
    edit({ nodeset: { cpu: { node_count_dynamic_max: 2 } } });
    await untilApplied();
    assert.deepEqual(states(id), ["COMPLETED"]);
  });

  it("closes the nodes again after slurmctld has lost its state, and waits for a release of their VMs", async () => {
    await start({ nodeset: { cpu: SMALL } });
    await runOn("lab-cpu-0");
    edit({ nodeset: { cpu: LARGE } });
    await cluster.run(MINUTE);
    cluster.slurm.restartController({ clearState: true });
    await cluster.run(15 * MINUTE);
    assert.deepEqual([types(), report().waiting.length], [["lab-cpu-0 n2-standard-4"], 1]);
    cluster.setControls({ lostStateReleasedAt: report().stamp });
    await untilApplied();
    await runOn("lab-cpu-0");
    assert.deepEqual(types(), ["lab-cpu-0 n2-standard-8"]);
  });

  it("powers down no node that slurmctld has forgotten while the report is missing", async () => {
    await start({ nodeset: { cpu: SMALL } });
    await runOn("lab-cpu-0");
    edit({ nodeset: { cpu: LARGE } });
    await cluster.run(MINUTE);
    cluster.around.mishapFor = ({ name, args }) =>
      name === "blobs.write" && args[0] === OBJECTS.report ? "fail" : "none";
    cluster.removeObject(OBJECTS.report);
    cluster.slurm.restartController({ clearState: true });
    await cluster.run(MINUTE);
    cluster.around.mishapFor = () => "none";
    await cluster.run(10 * MINUTE);
    assert.deepEqual(types(), ["lab-cpu-0 n2-standard-4"]);
  });

  it("closes nothing for a template that does not exist, and applies the rest", async () => {
    await start({ nodeset: { cpu: SMALL, other: SMALL } });
    edit({ nodeset: { cpu: { ...SMALL, instance_template: "misspelt" }, other: LARGE } });
    await cluster.run(5 * MINUTE);
    assert.deepEqual([await closed(), report().waiting.map(({ subject }) => subject)], [[], ["nodeset cpu"]]);
    await runOn("lab-cpu-0", "lab-other-0");
    assert.deepEqual(types().sort(), ["lab-cpu-0 n2-standard-4", "lab-other-0 n2-standard-8"]);
  });

  it("replaces TPU slices whole, once their job has ended", async () => {
    const pods = (node_type) => ({
      nodeset_tpu: { pod: { zone: "us-central1-a", node_type, node_count_dynamic_max: 4 } },
      partitions: { batch: { partition_nodeset_tpu: ["pod"] } },
    });
    await start(pods("v4-16"));
    const id = await runOn("lab-pod-0", "lab-pod-1");
    edit(pods("v4-32"));
    await cluster.run(5 * MINUTE);
    assert.deepEqual([states(id), awaited()], [["RUNNING"], [id]]);
    cluster.slurm.cancel(id);
    await untilApplied();
    await cluster.runJob(4);
    assert.deepEqual(
      [cluster.tpu.tpus().length, cluster.vms().map((vm) => vm.machineType)],
      [1, Array(4).fill("v4-32")],
    );
  });

  it("starts no preserved TPU of the old type", async () => {
    const kept = (node_type) => ({
      nodeset_tpu: { pod: { zone: "us-central1-a", node_type, preserve_tpu: true, node_count_dynamic_max: 1 } },
      partitions: { batch: { partition_nodeset_tpu: ["pod"] } },
    });
    await start(kept("v4-8"));
    cluster.slurm.cancel(await runOn("lab-pod-0"));
    edit(kept("v5p-8"));
    await untilApplied();
    await runOn("lab-pod-0");
    assert.deepEqual(types(), ["lab-pod-0 v5p-8"]);
  });

  it("takes the hardware of a new template from the functions, and then replaces the VMs", async () => {
    await start({ nodeset: { cpu: SMALL } });
    const id = await runOn("lab-cpu-0");
    cluster.compute.addTemplate("big", { machineType: "c2-standard-8" });
    edit({ nodeset: { cpu: { ...SMALL, instance_template: "big" } } });
    await cluster.run(3 * MINUTE);
    assert.deepEqual(awaited(), [id]);
    const { next } = await tellStory(
      directBlobs(cluster.storage, cluster.bucketPath, "operator"),
      cluster.loaded.config,
      "lab-cpu-1",
    );
    assert.match(next, /configuration is under way \(nodeset cpu: .*; waiting for job 1,/);
    cluster.slurm.cancel(id);
    await untilApplied();
    await runOn("lab-cpu-0");
    assert.deepEqual(types(), ["lab-cpu-0 c2-standard-8"]);
  });

  it("moves a nodeset from pilots to VMs only once no pilot serves it", async () => {
    const partitions = { batch: { partition_nodeset_condor: ["grid"] } };
    await start({ nodeset_condor: { grid: SMALL }, partitions });
    const id = await runOn("lab-grid-0");
    edit({ nodeset: { grid: SMALL } });
    await cluster.run(5 * MINUTE);
    assert.deepEqual([states(id), cluster.compute.vms()], [["RUNNING"], []]);
    cluster.slurm.cancel(id);
    await untilApplied();
    await runOn("lab-grid-0");
    assert.deepEqual(types(), ["lab-grid-0 n2-standard-4"]);
  });
});
