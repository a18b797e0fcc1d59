import assert from "node:assert/strict";
import { appendFileSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import sinon from "sinon";
import { PrivateCluster } from "../../emulator/slurm/private-cluster.ts";
import { changeSlurmFiles } from "../../scripts/agent/slurm-files/slurm-change.ts";
import { writeSlurmFiles } from "../../shared/adapters/slurm/conf-files.ts";
import { generateSlurmFiles } from "../../shared/core/slurm-conf/generate.ts";
import { isAtLeast } from "../../shared/core/slurm-conf/release.ts";
import { resolveShapes } from "../../shared/workflows/state/shapes.ts";
import { testConfig } from "../support/config.ts";

describe("the agent's change of a real slurmctld whose slurm.conf includes the files", function () {
  this.timeout(120_000);
  let cluster;
  const restart = sinon.spy(() => cluster.restartController());
  async function filesFor(count, conf = {}, partition = "batch", top = {}) {
    const partitions = { [partition]: { partition_nodeset: ["cpu"], partition_conf: conf } };
    const config = testConfig({ nodeset: { cpu: { node_count_dynamic_max: count } }, partitions, ...top });
    const hooks = { resumeProgram: "/bin/true", suspendProgram: "/bin/true" };
    const shapes = await resolveShapes(config);
    return generateSlurmFiles({ config, shapes, slurmVersion: cluster.programs.version, hooks });
  }
  const change = async (files, restart) =>
    changeSlurmFiles(await files, {
      confPath: cluster.confPath,
      binDir: cluster.programs.binDir,
      env: cluster.env,
      restart,
    });
  const sinfo = async () => (await cluster.run("sinfo", ["-h", "-o", "%N %l"])).trim();
  const takesNodesLive = () => isAtLeast(cluster.programs.version, "23.11");

  beforeEach(async () => {
    restart.resetHistory();
    cluster = await PrivateCluster.create({ dir: mkdtempSync(join(tmpdir(), "change-")) });
    await writeSlurmFiles(cluster.dir, await filesFor(2));
    await cluster.configure("");
    appendFileSync(cluster.confPath, "include cloud.conf\n");
    writeFileSync(join(cluster.dir, "topology.conf"), "include cloud_topology.conf\n");
    await cluster.startController();
  });
  afterEach(async () => {
    if (!cluster) return;
    await cluster.stop();
    rmSync(cluster.dir, { recursive: true });
  });

  it("restarts it only for changed nodes, and only where Slurm needs that", async () => {
    assert.equal((await change(filesFor(2, { MaxTime: 90 }), restart)).kind, "reconfigured");
    assert.deepEqual([await sinfo(), restart.callCount], ["lab-cpu-[0-1] 1:30:00", 0]);
    await change(filesFor(3), restart);
    assert.deepEqual([await sinfo(), restart.callCount], ["lab-cpu-[0-2] infinite", takesNodesLive() ? 0 : 1]);
    assert.equal((await change(filesFor(3), restart)).kind, "unchanged");
  });

  it("restarts it to turn fast_start on or off, where a reconfigure would not", async function () {
    if (takesNodesLive()) this.skip();
    for (const fast_start of [true, false]) {
      assert.equal((await change(filesFor(2, {}, "batch", { fast_start }), restart)).kind, "restarted");
    }
  });

  it("waits for a person's restart when it has no command", async function () {
    if (takesNodesLive()) this.skip();
    for (let round = 0; round < 2; round++) assert.match((await change(filesFor(3))).reason, /Restart slurmctld/);
    await cluster.restartController();
    assert.equal((await change(filesFor(3))).kind, "reconfigured");
    assert.equal(await sinfo(), "lab-cpu-[0-2] infinite");
  });

  it("goes back to the files that last ran, not to those of an unfinished change", async function () {
    if (takesNodesLive()) this.skip();
    await change(filesFor(3));
    await assert.rejects(change(filesFor(4, { Nodes: "no-such-node" }), restart), /old ones are back/);
    assert.deepEqual([await sinfo(), restart.callCount], ["lab-cpu-[0-1] infinite", 2]);
  });

  it("holds back the removal of a job's node or partition, as Slurm would end the job", async () => {
    const submit = async (...args) =>
      (await cluster.run("sbatch", ["--parsable", "-p", "batch", "-o", "/dev/null", "--wrap", "true", ...args])).trim();
    const states = async () => (await cluster.run("squeue", ["-h", "-S", "i", "-o", "%T"])).trim().split("\n");
    const [booting, waiting] = [await submit("-w", "lab-cpu-1"), await submit("--hold")];
    while ((await states())[0] === "PENDING") await sleep(100);
    const renamed = filesFor(2, {}, "renamed");
    assert.match((await change(filesFor(1), restart)).reason, new RegExp(`removes nodes .*\\(${booting}\\)`));
    assert.match((await change(renamed, restart)).reason, new RegExp(`removes partitions .*${booting}, ${waiting}\\)`));
    assert.deepEqual([await states(), restart.callCount], [["CONFIGURING", "PENDING"], 0]);

    await cluster.run("scancel", [booting, waiting]);
    assert.equal((await change(renamed, restart)).kind, "reconfigured");
  });

  it("does not start a slurmctld that is down", async () => {
    await cluster.stopController();
    assert.deepEqual([(await change(filesFor(3), restart)).kind, restart.callCount], ["waiting", 0]);
    await cluster.startController();
    assert.equal((await change(filesFor(3), restart)).kind, "reconfigured");
  });

  it("does not load an administrator's own edit of slurm.conf", async () => {
    appendFileSync(cluster.confPath, "MinJobAge=77\n");
    assert.deepEqual([(await change(filesFor(2), restart)).kind, restart.callCount], ["unchanged", 0]);
  });
});
