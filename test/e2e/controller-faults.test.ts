import assert from "node:assert/strict";
import { globSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { OBJECTS } from "../../shared/core/deployment/resources.ts";
import { DELETE } from "../../shared/core/formats/messages.ts";
import { until, useCluster } from "../support/local-cluster.ts";

/** Any machine has this much, so the nodes pass until the test asks for more. */
const SMALL = "{CPUs: 1, Boards: 1, SocketsPerBoard: 1, CoresPerSocket: 1, ThreadsPerCore: 1, RealMemory: 100}";
const CONFIG = `
slurm_cluster_name: lab
region: us-central1
nodeset:
  cpu: {machine_type: n2-standard-2, node_count_dynamic_max: 2, node_conf: ${SMALL}}
partitions:
  cpu: {partition_nodeset: [cpu]}
`;
const NODES = ["lab-cpu-0", "lab-cpu-1"];
/** The first may have begun earlier, and a VM that no hook named goes after two more. */
const ENOUGH_PASSES = 3;
/** A refused delete is due again after 5 s. */
const REPORTS_PAST_A_RETRY = 4;

describe("a running job, under faults of the controller", function () {
  const cluster = useCluster(this);
  const inCluster = (path: string) => join(cluster().dir, path);
  let id: string;

  before(async () => {
    await cluster().up(CONFIG, "--sync-seconds", "2", "--boot-seconds", "0");
    id = await cluster().submitHeld("cpu", "-N2");
    await cluster().untilBegun(id);
    await cluster().untilPasses(ENOUGH_PASSES);
  });
  afterEach(() => cluster().fault("clear"));

  it("goes on while slurmctld is down, and the agent's restarts leave at most one mark in the spool", async () => {
    const entries = () => globSync(inCluster("slurm/slurmburst-spool/*.entry")).length;
    const failures = () =>
      cluster()
        .log("agent")
        .filter(({ message }) => String(message).startsWith("Cannot write a report")).length;
    await cluster().fault("outage", "slurmctld");
    const before = entries();
    assert.ok(before > 0, "the spool is elsewhere");
    for (let restart = 0; restart < 3; restart++) {
      await cluster().stopPart("agent");
      const earlier = failures();
      await cluster().startPart("agent");
      await until("the new agent has failed to report", () => failures() > earlier);
    }
    assert.ok(entries() <= before + 1, `${entries()} entries after ${before}`);
    await cluster().fault("clear");
    await cluster().untilPasses(ENOUGH_PASSES);
    assert.equal(await cluster().job(id, "State"), "RUNNING");
  });

  it("keeps its VMs when Slurm drains its nodes for Low RealMemory, and they go after it", async () => {
    const vms = await cluster().vms();
    const path = inCluster("slurm/slurm.conf");
    const conf = readFileSync(path, "utf8").replace(/^SlurmdParameters=.*/m, "");
    writeFileSync(`${path}.new`, conf.replaceAll(/\bRealMemory=100\b/g, "RealMemory=99999999"));
    renameSync(`${path}.new`, path);
    await cluster().run("scontrol", "reconfigure");
    for (const node of NODES)
      await until(`${node} is drained`, async () => (await cluster().node(node)).reason?.startsWith("Low RealMemory"));
    await cluster().untilPasses(ENOUGH_PASSES);
    assert.deepEqual(await cluster().vms(), vms);
    assert.equal(await cluster().finish(id), 0);
    await cluster().untilNoVm();
  });
});

describe("a controller that is silent past delete_when_silent_seconds", function () {
  const cluster = useCluster(this);

  async function untilReports(count: number): Promise<void> {
    const read = () => cluster().download(`lab/${OBJECTS.report}`);
    const seen = new Set([await read()]);
    await until(`${count} more reports`, async () => seen.add(await read()).size > count);
  }

  before(() => {
    const tuning = "tuning: {report_seconds: 2, silent_controller_seconds: 15, delete_when_silent_seconds: 20}";
    return cluster().up(CONFIG + tuning, "--sync-seconds", "2", "--boot-seconds", "0");
  });
  afterEach(() => cluster().fault("clear"));

  it("keeps a job whose VM's delete had failed when the controller came back", async () => {
    const id = await cluster().submitHeld("cpu", "-w", NODES[0]);
    await cluster().untilBegun(id);
    await cluster().untilPasses(ENOUGH_PASSES);
    const vms = await cluster().vms();
    const logged = (pattern) =>
      cluster()
        .log("functions")
        .some(({ message }) => pattern.test(String(message)));
    await cluster().fault("outage", "compute");
    await cluster().stopPart("agent");
    await until("its delete is called", () => logged(/^Deleting the VM: the controller has been silent/));
    // No sync pass may call the delete off: the function that repeats it must see for itself that the cause has passed.
    await cluster().stopPart("scheduler");
    await cluster().startPart("agent");
    await untilReports(1);
    await cluster().untilPushesAnswered();
    await cluster().startPart("compute");
    await untilReports(REPORTS_PAST_A_RETRY);
    assert.equal(await cluster().deliver("lab", "delete", DELETE.encode({ kind: "wake" })), 204);
    await cluster().startPart("scheduler");
    await cluster().untilPasses(ENOUGH_PASSES);
    assert.deepEqual(await cluster().vms(), vms);
    assert.equal(await cluster().finish(id), 0);
  });

  it("loses its VMs but for a held one, whose job goes on", async () => {
    await cluster().run("slurmburst", "hold", "lab-cpu-0");
    const ids = [];
    for (const node of NODES) ids.push(await cluster().submitHeld("cpu", "-w", node));
    for (const id of ids) await cluster().untilBegun(id);
    const held = await cluster().vms("lab-cpu-0");
    await cluster().stopPart("agent");
    await cluster().untilNoVm("lab-cpu-1");
    await cluster().untilPasses(ENOUGH_PASSES, { isReportFresh: false });
    await cluster().startPart("agent");
    await cluster().untilPasses(ENOUGH_PASSES);
    await cluster().run("slurmburst", "release", "lab-cpu-0");
    await cluster().untilPasses(ENOUGH_PASSES);
    assert.deepEqual(await cluster().vms("lab-cpu-0"), held);
    assert.equal(await cluster().finish(ids[0]), 0);
  });
});
