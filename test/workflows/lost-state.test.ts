import assert from "node:assert/strict";
import { callsCompute } from "../../scripts/dev/simulator/checks/compute-calls.ts";
import { REPORT } from "../../shared/core/controller/report.ts";
import { OBJECTS } from "../../shared/core/deployment/resources.ts";
import { releaseLostState } from "../../shared/workflows/operator/controls.ts";
import { currentFleetStatus } from "../../shared/workflows/state/publish-status.ts";
import { MINUTE, SECOND, startCluster } from "../support/virtual-cluster.ts";

const NODESET = { cpu: { machine_type: "n2-standard-4", node_count_static: 2, node_count_dynamic_max: 4 } };

describe("a slurmctld that has lost its state", () => {
  let cluster, job, vms;

  /** `lab-cpu-0` is static and busy, `lab-cpu-1` static and idle, and `lab-cpu-2` busy. */
  async function start(settings = {}, options = {}) {
    cluster = await startCluster({ nodeset: NODESET, ...settings }, options);
    job = await cluster.runJob(2, { nodes: ["lab-cpu-0", "lab-cpu-2"] });
    await cluster.run(3 * MINUTE);
    vms = cluster.vms();
    assert.equal(vms.length, 3);
  }
  const lose = () => cluster.slurm.restartController({ clearState: true });
  const alerts = () => cluster.alerts("lost-state").filter(({ level }) => level === "error").length;
  const kept = () =>
    vms
      .filter(({ status }) => status === "RUNNING")
      .map(({ name }) => name)
      .sort();
  const ALL = ["lab-cpu-0", "lab-cpu-1", "lab-cpu-2"];
  const release = () => cluster.operate((cloud) => releaseLostState(cloud.ports));
  const status = async () => (await cluster.operate(currentFleetStatus)).lostState;

  const refuseAgent = (call) =>
    (cluster.around.mishapFor = ({ process, name }) => (process.kind === "agent" && name === call ? "fail" : "none"));

  async function assertRestored() {
    cluster.slurm.restoreState();
    await cluster.run(2 * MINUTE);
    const before = alerts();
    await cluster.run(10 * MINUTE);
    assert.deepEqual([kept(), cluster.slurm.job(job).state, cluster.requeues(job)], [ALL, "RUNNING", 0]);
    assert.deepEqual([alerts(), await status()], [before, undefined]);
  }

  for (const [title, also] of [
    ["alone", () => {}],
    ["with the spool", () => cluster.controller.loseSpool()],
    ["with Firestore", () => cluster.firestore.forget()],
    ["with the report", () => cluster.removeObject(OBJECTS.report)],
    ["in a pause", () => cluster.setControls({ isPaused: true })],
    [
      "with the whole controller, for an hour",
      async () => {
        cluster.controller.stopAgent();
        await cluster.run(60 * MINUTE);
        cluster.controller.loseSpool();
        cluster.controller.startAgent();
      },
    ],
  ] as const) {
    it(`${title}: keeps every VM and alerts at each pass, and the job goes on after a restore`, async () => {
      await start();
      lose();
      await also();
      await cluster.run(30 * MINUTE);
      assert.deepEqual([kept(), (await status()).nodes], [ALL, "lab-cpu-[0-2]"]);
      assert.ok(alerts() >= 28, `${alerts()} alerts`);
      await assertRestored();
    });
  }

  it("gives new jobs other nodes", async () => {
    await start();
    lose();
    await cluster.run(2 * MINUTE);
    assert.match(cluster.slurm.node("lab-cpu-0").reason, /^slurmburst:lost-state /);
    assert.deepEqual(cluster.slurm.job(await cluster.runJob()).nodes, ["lab-cpu-3"]);
  });

  for (const version of ["22.05.8", "24.11.5"]) {
    it(`moves a job that took the forgotten nodes at once, and replaces no VM for it, on ${version}`, async () => {
      await start({}, { version });
      lose();
      const next = await cluster.runJob(3);
      await cluster.run(20 * MINUTE);
      assert.deepEqual([kept(), cluster.slurm.job(next).nodes], [ALL, ["lab-cpu-3", "lab-cpu-4", "lab-cpu-5"]]);
      assert.ok(
        !cluster.logs.some(({ message, fields }) => /address is sent again/.test(message) && /0/.test(fields.nodes)),
      );
      cluster.slurm.cancel(next);
      await cluster.until("the new job's VMs are gone", () => cluster.vms().length === 3);
      cluster.removeObject(OBJECTS.report);
      void cluster.sync();
      await cluster.run(30 * SECOND);
      await assertRestored();
    });
  }

  it("replaces no VM for a power-up, as of a static node or a warm spare", async () => {
    await start();
    lose();
    cluster.slurm.administer(ALL, { state: "power_up" });
    await cluster.run(20 * MINUTE);
    assert.deepEqual(kept(), ALL);
  });

  it("keeps the VMs if a new job takes their nodes and times out while the agent is away", async () => {
    await start();
    cluster.controller.stopAgent();
    lose();
    cluster.submit(3, { nodes: ALL });
    await cluster.run(20 * MINUTE);
    assert.equal(cluster.slurm.node("lab-cpu-0").reason, "ResumeTimeout reached");
    cluster.controller.startAgent();
    await cluster.run(10 * MINUTE);
    assert.deepEqual(kept(), ALL);
    await assertRestored();
  });

  it("keeps the VMs if a new job takes their nodes, and a report comes before its hook", async () => {
    await start();
    cluster.controller.hookDelayMs = () => MINUTE;
    lose();
    cluster.submit(3, { nodes: ALL });
    await cluster.run(30 * MINUTE);
    assert.deepEqual(kept(), ALL);
  });

  it("keeps the VMs if a new job takes their nodes and times out while the bucket takes no report", async () => {
    await start();
    refuseAgent("blobs.write");
    lose();
    cluster.submit(3, { nodes: ALL });
    await cluster.run(20 * MINUTE);
    refuseAgent(undefined);
    await cluster.run(10 * MINUTE);
    assert.deepEqual(kept(), ALL);
  });

  it("keeps the VMs if their nodes are resumed, time out and are resumed again while the agent is away", async () => {
    await start();
    cluster.controller.stopAgent();
    lose();
    cluster.submit(3, { nodes: ALL });
    await cluster.run(20 * MINUTE);
    cluster.slurm.administer(ALL, { state: "resume" });
    await cluster.until("they boot again", () => cluster.slurm.node("lab-cpu-0").flags.includes("POWERING_UP"));
    await cluster.run(MINUTE);
    cluster.controller.startAgent();
    await cluster.run(10 * MINUTE);
    assert.deepEqual(kept(), ALL);
  });

  it("keeps a VM whose job was shown only by a report that has been deleted", async () => {
    cluster = await startCluster();
    cluster.submit(1);
    const showsJob = () => REPORT.decode(cluster.readObject(OBJECTS.report)).jobs[0]?.state === "RUNNING";
    await cluster.until("a report shows the job", showsJob);
    vms = cluster.vms();
    cluster.removeObject(OBJECTS.report);
    lose();
    await cluster.run(10 * MINUTE);
    assert.deepEqual(kept(), ["lab-cpu-0"]);
  });

  it("keeps the VMs that a delete for silence has failed to take, once the controller is back", async () => {
    await start({ tuning: { delete_when_silent_seconds: 600 } });
    cluster.controller.stopAgent();
    lose();
    const deletes = () => cluster.logs.filter(({ message }) => message.startsWith("Deleting the VM"));
    cluster.around.mishapFor = (call) => (callsCompute(call, /instances\.delete$/) ? "fail" : "none");
    await cluster.run(9 * MINUTE);
    await cluster.until("their deletes are tried", () => deletes().length > 0);
    cluster.submit(3, { nodes: ALL });
    await cluster.run(20 * MINUTE);
    cluster.controller.startAgent();
    await cluster.run(30 * SECOND);
    refuseAgent(undefined);
    await cluster.run(30 * MINUTE);
    assert.deepEqual(kept(), ALL);
  });

  it("lets the VMs go at a release, but for a held one, and guards them anew at the next loss", async () => {
    await start();
    assert.deepEqual(await release(), []);
    cluster.setControls({ held: "lab-cpu-2" });
    lose();
    await cluster.run(5 * MINUTE);
    assert.deepEqual((await release()).sort(), ALL);
    await cluster.run(10 * MINUTE);
    assert.deepEqual([kept(), await status()], [["lab-cpu-2"], undefined]);
    await cluster.runJob(2, { nodes: ["lab-cpu-0", "lab-cpu-1"] });
    vms = cluster.vms();
    await cluster.run(MINUTE);
    lose();
    await cluster.run(10 * MINUTE);
    assert.deepEqual(kept(), ALL);
  });

  it("lets them go after lost_state_seconds, whatever the controller's clock says and through its restarts", async () => {
    await start({ tuning: { lost_state_seconds: 1200 } });
    lose();
    await cluster.run(5 * MINUTE);
    cluster.around.skewMs = (kind) => (kind === "agent" ? 86_400_000 : 0);
    cluster.controller.stopAgent();
    cluster.controller.startAgent();
    await cluster.run(14 * MINUTE);
    assert.deepEqual(kept(), ALL);
    await cluster.run(6 * MINUTE);
    assert.deepEqual(kept(), []);
  });

  it("goes on reporting, and keeps the VMs, while the controls cannot be read", async () => {
    await start();
    lose();
    cluster.writeObject(OBJECTS.controls, "{");
    await cluster.run(10 * MINUTE);
    assert.deepEqual([kept(), cluster.alerts("controller-silent")], [ALL, []]);
  });

  describe("is not mistaken for", () => {
    async function takeOver(whileAway) {
      cluster.controller.stopAgent();
      await whileAway();
      cluster.controller.startAgent();
    }
    const untilOff = () => {
      cluster.slurm.cancel(job);
      return cluster.until("the node is off", () => cluster.slurm.node("lab-cpu-2").flags.includes("POWERED_DOWN"));
    };

    async function cycleUnreported() {
      refuseAgent("blobs.write");
      await untilOff();
      await cluster.run(10 * MINUTE);
      cluster.bootOf = () => undefined;
      cluster.submit(1, { nodes: ["lab-cpu-2"] });
      await cluster.run(10 * SECOND);
      refuseAgent(undefined);
    }

    for (const [title, act] of [
      ["a restart", () => cluster.slurm.restartController()],
      ["a reconfigure", () => cluster.slurm.reconfigure()],
      ["a person's power_up of a busy node", () => cluster.slurm.administer(["lab-cpu-2"], { state: "power_up" })],
      ["a power-down while the agent is away", () => takeOver(untilOff)],
      [
        "a takeover, with a power-down on the new host",
        () => takeOver(() => (cluster.controller.loseSpool(), untilOff())),
      ],
      [
        "a takeover, with a power-down on the old host",
        () => takeOver(() => untilOff().then(() => cluster.controller.loseSpool())),
      ],
      ["a power-down and a new job, while the bucket takes no report", cycleUnreported],
      ["a suspend hook that never runs", () => ((cluster.controller.hookDelayMs = () => Infinity), untilOff())],
    ]) {
      it(title, async () => {
        await start();
        await act();
        await cluster.run(10 * MINUTE);
        assert.deepEqual([cluster.alerts("lost-state"), await status()], [[], undefined]);
      });
    }

    it("a loss that costs nothing, in an idle cluster", async () => {
      cluster = await startCluster();
      lose();
      await cluster.run(5 * MINUTE);
      await cluster.runJob();
      assert.deepEqual(cluster.alerts("lost-state"), []);
    });
  });
});
