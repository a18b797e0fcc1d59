import assert from "node:assert/strict";
import { isAtLeast } from "../../shared/core/slurm-conf/release.ts";
import { until, useCluster } from "../support/local-cluster.ts";

const CONFIG = `
slurm_cluster_name: lab
nodeset_tpu:
  pod: {zone: us-central1-a, node_type: v4-32, spot: true, preserve_tpu: false, node_count_dynamic_max: 4}
  kept: {zone: us-central1-a, node_type: v4-8, preserve_tpu: true, node_count_dynamic_max: 1}
  pair: {zone: us-central1-a, node_type: v4-16, preserve_tpu: false, node_count_dynamic_max: 2}
partitions:
  pair: {partition_nodeset_tpu: [pair]}
  pod: {partition_nodeset_tpu: [pod]}
  kept: {partition_nodeset_tpu: [kept]}
`;
const SLICE = [0, 1, 2, 3].map((index) => `lab-pod-${index}`);

describe("TPUs on real Slurm", function () {
  const cluster = useCluster(this);
  const callsOn = async (name: string) =>
    (await cluster().calls())
      .filter(({ method, url }) => url.includes(name) && !/\.(get|list)$/.test(method))
      .map(({ method }) => method.split(".").at(-1));

  before(() => cluster().up(CONFIG, "--boot-seconds", "0", "--sync-seconds", "3"));

  it("runs a job on the four workers of one v4-32 in order, and requeues it when that is preempted", async () => {
    const script = "srun sh -c 'echo $SLURM_NODEID $SLURMD_NODENAME'; touch ran; sleep 600";
    const id = await cluster().submit(script, "-p", "pod", "--nodelist=lab-pod-[0-3]", "--requeue");
    await until("the step has run", async () => (await cluster().tryRun("test", "-e", "ran")).code === 0);
    assert.deepEqual(
      cluster().output(id),
      SLICE.map((name, worker) => `${worker} ${name}`),
    );
    const listed = (await cluster().vms()).map(({ name, kind, machineType }) => [name, kind, machineType]);
    assert.deepEqual(listed, [["lab-pod-0", "tpu", "v4-32"]]);
    // From 23.11, Slurm replaces the address with the one that slurmd registers from, which here is always the same.
    const [version] = /\d[\d.]+/.exec(await cluster().run("scontrol", "--version"));
    const registered = isAtLeast(version, "23.11") ? ["127.0.0.1"] : [];
    for (const name of SLICE) {
      const { address } = cluster()
        .log("vms")
        .find((line) => line.nodes === name && line.address);
      const [, found] = /NodeAddr=(\S+)/.exec(await cluster().run("scontrol", "show", "node", name));
      assert.ok([address, ...registered].includes(found), `${name} is at ${found}, not ${address}`);
    }

    await cluster().fault("preempt", "lab-pod-2");
    await until("the job is requeued", async () => (await cluster().job(id, "RestartCnt")) === "1");
    await cluster().run("scancel", id);
    await cluster().untilNoVm("lab-pod");
    assert.deepEqual((await callsOn("lab-pod")).slice(0, 2), ["create", "delete"]);
  });

  it("makes no new slice while a worker's failure has yet to reach Slurm, which would end that slice's job", async () => {
    const creates = async () => (await callsOn("lab-pair")).filter((method) => method === "create").length;
    await cluster().fault("no-boot", "lab-pair-0");
    await cluster().fault("no-boot", "lab-pair-1");
    await cluster().run("scontrol", "update", "nodename=lab-pair-0", "state=power_up");
    await until("the slice is ready", async () => (await cluster().vms("lab-pair"))[0]?.status === "READY");
    await cluster().untilPasses(2);
    await cluster().fault("deny", "controller", "pubsub.subscriptions.consume");
    await until("the agent gets no commands", () =>
      JSON.stringify(cluster().log("agent")).includes("Cannot apply commands"),
    );
    await cluster().fault("stop", "lab-pair-0");
    await cluster().untilNoVm("lab-pair");
    const id = await cluster().submitHeld("pair", "--nodelist=lab-pair-[0-1]", "--requeue");
    await cluster().untilNode("lab-pair-1", /POWERING_UP/);
    await cluster().untilPasses(3);
    assert.equal(await creates(), 1);
    await cluster().fault("clear");
    await cluster().untilBegun(id);
    const restarts = Number(await cluster().job(id, "RestartCnt"));
    await cluster().untilPasses(3);
    assert.equal(await cluster().finish(id), restarts);
  });

  it("stops a preserved TPU, and starts the same one for the next job", async () => {
    await cluster().untilJob(await cluster().submit("true", "-p", "kept"), "COMPLETED");
    const [first] = await cluster().vms("lab-kept");
    await until("it has stopped", async () => (await cluster().vms("lab-kept"))[0].status === "STOPPED");
    await cluster().untilJob(await cluster().submit("true", "-p", "kept"), "COMPLETED");
    assert.equal((await cluster().vms("lab-kept"))[0].id, first.id);
    assert.deepEqual((await callsOn("lab-kept")).slice(0, 5), ["create", "stop", "create", "patch", "start"]);
  });
});
