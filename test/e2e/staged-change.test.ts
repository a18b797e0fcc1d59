import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { OBJECTS } from "../../shared/core/deployment/resources.ts";
import { until, useCluster } from "../support/local-cluster.ts";

const machine = { machine_type: "n2-standard-4", zone_policy_allow: ["us-central1-a"] };
/** Idle VMs outlast the test, so only the change itself can take them away. */
const lasting = { SuspendTime: 3600 };

describe("each class of edit, under running jobs on real Slurm", function () {
  const cluster = useCluster(this);
  /** The configuration as the administrator last wrote it. Each test goes on from the one before. */
  const file = {
    slurm_cluster_name: "lab",
    project: "demo",
    nodeset: {
      keep: { ...machine, node_count_dynamic_max: 1 },
      hw: { ...machine, node_count_static: 2, node_count_dynamic_max: 1 },
      pool: { ...machine, node_count_dynamic_max: 4 },
    },
    partitions: {
      keep: { partition_nodeset: ["keep"] },
      hw: { partition_nodeset: ["hw"] },
      pool: { partition_nodeset: ["pool"], partition_conf: lasting },
    },
  };
  const applied = () =>
    cluster()
      .log("agent")
      .filter(({ message }) => message === "Applied the configuration");
  let appliedBefore = 0;
  function edit(change) {
    change();
    appliedBefore = applied().length;
    writeFileSync(join(cluster().dir, "config.yaml"), JSON.stringify(file));
  }
  const reservations = () => cluster().run("scontrol", "--oneliner", "show", "reservation");
  async function untilApplied() {
    const { version } = await until("the agent has applied the edit", () => applied()[appliedBefore]);
    // The commands and the next edit go by the report, which is written a little later.
    await until("a report says so", async () => {
      const report = await cluster().download(`lab/${OBJECTS.report}`);
      return report !== undefined && JSON.parse(report).configVersion === version;
    });
    await until("no node is closed", async () => !(await reservations()).includes("slurmburst"));
  }
  const untilWaiting = (subject, id) =>
    until(`status shows that ${subject} waits for job ${id}`, async () => {
      const { waiting = [] } = JSON.parse(await cluster().run("slurmburst", "status", "--json"));
      return waiting.find((wait) => wait.subject === subject && wait.jobs.includes(Number(id)));
    });
  const untilClosed = (nodes) =>
    until(`${nodes} are closed`, async () => (await reservations()).includes(` Nodes=${nodes} `));
  const sinfo = (partition, format) => cluster().run("sinfo", "--noheader", "-p", partition, `--format=${format}`);
  const vmOf = async (node) => (await cluster().vms(node))[0];
  async function running(partition, ...options) {
    const id = await cluster().submitHeld(partition, "--no-requeue", ...options);
    await cluster().untilBegun(id);
    return id;
  }
  let longJob;
  let longVm;

  before(async () => {
    await cluster().up(JSON.stringify(file), "--sync-seconds", "2");
    await untilApplied();
    longJob = await running("keep");
    longVm = await vmOf("lab-keep-0");
  });

  it("takes more nodes, Slurm's settings and those of later VMs without waiting for a job", async () => {
    edit(() => {
      Object.assign(file.nodeset.keep, { hourly_cost: 1, labels: { team: "a" }, node_conf: { Weight: 5 } });
      Object.assign(file.nodeset.keep, { node_count_dynamic_max: 2 });
      Object.assign(file, { preemption_signal: "USR1", cloud_parameters: { resume_rate: 500 } });
    });
    await untilApplied();
    assert.equal(await sinfo("keep", "%N %w"), "lab-keep-[0-1] 5");
    assert.equal((await vmOf("lab-keep-0")).id, longVm.id);
  });

  it("gives Slurm new weights when a price changes, under a job that goes on", async () => {
    edit(() => {
      Object.assign(file, { weight_by_cost: true });
      Object.assign(file.nodeset.keep, { node_conf: {} });
      Object.assign(file.nodeset.pool, { hourly_cost: 2 });
    });
    await untilApplied();
    assert.deepEqual([await sinfo("keep", "%w"), await sinfo("pool", "%w")], ["10", "20"]);
    edit(() => Object.assign(file.nodeset.keep, { hourly_cost: 3 }));
    await untilApplied();
    assert.deepEqual([await sinfo("keep", "%w"), await sinfo("pool", "%w")], ["20", "10"]);
    assert.equal(await cluster().run("squeue", "--noheader", `--jobs=${longJob}`, "--format=%T"), "RUNNING");
    assert.equal((await vmOf("lab-keep-0")).id, longVm.id);
  });

  let hwJob;
  let nextJob;

  it("explains a new machine type beforehand, with the job that it would wait for", async () => {
    hwJob = await running("hw", "-w", "lab-hw-2");
    for (const node of ["lab-hw-0", "lab-hw-1"]) await cluster().untilNode(node, /^IDLE\+CLOUD$/);
    const draft = structuredClone(file);
    draft.nodeset.hw.machine_type = "n2-standard-8";
    writeFileSync(join(cluster().dir, "draft.yaml"), JSON.stringify(draft));
    const check = (...more) =>
      cluster().run("slurmburst", "config", "check", "--config", "draft.yaml", "--against-live", ...more);
    const { live } = JSON.parse(await check("--json"));
    assert.deepEqual(live.changes, [{ key: "nodeset.hw.machine_type", class: "hardware" }]);
    assert.equal(live.closed, "lab-hw-[0-2]");
    assert.match(await check(), new RegExp(`nodeset hw: machine_type changes; waiting for job ${hwJob},`));
  });

  it("waits for the job, keeps new jobs off the old VMs, and holds up no other nodeset", async () => {
    await cluster().run("scontrol", "update", "nodename=lab-hw-0", "state=drain", "reason=bad disk");
    await cluster().run("slurmburst", "hold", "lab-hw-1");
    edit(() => {
      file.nodeset.hw.machine_type = "n2-standard-8";
      file.nodeset.keep.node_count_dynamic_max = 3;
    });
    await untilClosed("lab-hw-[0-2]");
    await untilWaiting("nodeset hw", hwJob);
    await until("the other nodeset has grown", async () => (await sinfo("keep", "%N")) === "lab-keep-[0-2]");
    nextJob = await cluster().submitHeld("hw", "--no-requeue", "-w", "lab-hw-2");
    await cluster().untilNoVm("lab-hw-0");
    assert.match(await cluster().run("slurmburst", "status"), new RegExp(`nodeset hw: .* job ${hwJob},`));
    assert.deepEqual(
      [await cluster().job(hwJob, "State"), await cluster().job(nextJob, "State"), await sinfo("hw", "%c")],
      ["RUNNING", "PENDING", "4"],
    );
  });

  it("applies the machine type once the job has ended, though the agent was restarted", async () => {
    await cluster().stopPart("agent");
    await cluster().startPart("agent");
    assert.equal(await cluster().finish(hwJob), 0);
    await untilApplied();
    await cluster().untilJob(nextJob, "RUNNING");
    assert.deepEqual([(await vmOf("lab-hw-2")).machineType, await sinfo("hw", "%c")], ["n2-standard-8", "8"]);
    assert.equal(await cluster().finish(nextJob), 0);
  });

  it("leaves a person's DRAIN and a held VM, and brings the static nodes back when they are let go", async () => {
    const { state, reason } = await cluster().node("lab-hw-0");
    assert.deepEqual([state.includes("DRAIN"), reason], [true, "bad disk"]);
    assert.equal((await vmOf("lab-hw-1")).machineType, "n2-standard-4");
    await cluster().run("slurmburst", "release", "lab-hw-1");
    await cluster().run("scontrol", "update", "nodename=lab-hw-0", "state=resume");
    for (const node of ["lab-hw-0", "lab-hw-1"]) {
      await until(`${node} has the new type`, async () => (await vmOf(node))?.machineType === "n2-standard-8");
      await cluster().untilNode(node, /^IDLE\+CLOUD$/);
    }
  });

  it("opens the nodes again when an edit is taken back", async () => {
    edit(() => (file.nodeset.keep.zone_policy_allow = ["us-east1-b"]));
    assert.equal((await untilWaiting("nodeset keep", longJob)).text, "region changes");
    edit(() => (file.nodeset.keep.zone_policy_allow = machine.zone_policy_allow));
    await untilApplied();
    assert.equal(
      await cluster().run("srun", "-p", "keep", "-w", "lab-keep-1", "printenv", "SLURMD_NODENAME"),
      "lab-keep-1",
    );
  });

  it("serves every removed node while a shrink waits, and ends no job that names one", async () => {
    const [job, shunning] = await Promise.all([
      running("pool", "-w", "lab-pool-3"),
      running("pool", "-w", "lab-pool-0", "-x", "lab-pool-2"),
    ]);
    const onRemovedNode = () => cluster().run("srun", "-p", "pool", "-w", "lab-pool-2", "printenv", "SLURMD_NODENAME");
    await onRemovedNode();
    edit(() => (file.nodeset.pool.node_count_dynamic_max = 2));
    await untilClosed("lab-pool-[2-3]");
    await cluster().untilNoVm("lab-pool-2");
    assert.equal(await onRemovedNode(), "lab-pool-2");
    assert.equal(await cluster().finish(job), 0);
    await untilApplied();
    for (const node of ["lab-pool-2", "lab-pool-3"]) await cluster().untilNoVm(node);
    assert.equal(await cluster().finish(shunning), 0);
    assert.equal(await sinfo("pool", "%N"), "lab-pool-[0-1]");
  });

  it("lets a renamed partition run the jobs that it has, and gives it no new ones", async () => {
    const job = await running("pool", "-w", "lab-pool-0", "--exclusive");
    const queued = await cluster().submitHeld("pool", "-w", "lab-pool-0");
    edit(() => {
      const { pool, ...others } = file.partitions;
      Object.assign(file, { partitions: { ...others, renamed: pool } });
    });
    await untilWaiting("partition pool", queued);
    assert.deepEqual([await sinfo("pool", "%a"), await sinfo("renamed", "%a")], ["drain", "up"]);
    for (const id of [job, queued]) assert.equal(await cluster().finish(id), 0);
    await untilApplied();
    assert.equal(await sinfo("pool", "%a"), "");
  });

  it("waits for every job with a setting that running nodes cannot take", async () => {
    edit(() => Object.assign(file, { cloud_parameters: { prolog_flags: "Alloc" } }));
    await untilWaiting("cluster", longJob);
    const cloudConf = () => readFileSync(join(cluster().dir, "slurm/cloud.conf"), "utf8");
    assert.doesNotMatch(cloudConf(), /PrologFlags/);
    assert.equal((await vmOf("lab-keep-0")).id, longVm.id);
    assert.equal(await cluster().finish(longJob), 0);
    await untilApplied();
    assert.match(cloudConf(), /PrologFlags=Alloc/);
    assert.equal(
      await cluster().run("srun", "-p", "keep", "-w", "lab-keep-0", "printenv", "SLURMD_NODENAME"),
      "lab-keep-0",
    );
  });
});
