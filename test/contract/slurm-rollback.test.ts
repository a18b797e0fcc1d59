import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import sinon from "sinon";
import { waitFor } from "../../emulator/slurm/daemon.ts";
import { NO_DNS, PrivateCluster } from "../../emulator/slurm/private-cluster.ts";
import { environmentOf, listProcesses } from "../../emulator/slurm/processes.ts";
import { changeSlurmFiles } from "../../scripts/agent/slurm-files/slurm-change.ts";
import { changeTopology } from "../../scripts/agent/slurm-files/topology-change.ts";
import { rescueController } from "../../scripts/agent/slurm-files/undo.ts";
import { provideSlurmFiles } from "../../scripts/controller/slurm-files.ts";
import { writeSlurmFiles } from "../../shared/adapters/slurm/conf-files.ts";
import { generateSlurmFiles } from "../../shared/core/slurm-conf/generate.ts";
import { isAtLeast } from "../../shared/core/slurm-conf/release.ts";
import { NO_TOPOLOGY } from "../../shared/core/machines/topology.ts";
import { resolveShapes } from "../../shared/workflows/state/shapes.ts";
import { testConfig } from "../support/config.ts";

const withPartition = (conf) => ({ partitions: { batch: { partition_nodeset: ["cpu"], partition_conf: conf } } });
const MISSPELT_SWITCH = { cloud_parameters: { switch_type: "switch/nvidia_imx" } };
/** The clients pass it, and every release of `slurmctld -D` exits on it. */
const DEADLY = withPartition({ Nodes: "no-such-node" });
const DEADLY_TOPOLOGY = "SwitchName=a Switches=none\n";
const MENDED = withPartition({ MaxTime: 90 });

describe("a real slurmctld that is given files it cannot run", function () {
  this.timeout(180_000);
  let cluster;
  let site;
  let before;
  const configOf = (overrides) => testConfig({ nodeset: { cpu: { node_count_dynamic_max: 2 } }, ...overrides });
  async function filesFor(overrides) {
    const config = configOf(overrides);
    const hooks = { resumeProgram: "/bin/true", suspendProgram: "/bin/true" };
    const shapes = await resolveShapes(config);
    return generateSlurmFiles({ config, shapes, slurmVersion: cluster.programs.version, hooks });
  }
  const change = async (overrides) => changeSlurmFiles(await filesFor(overrides), site, "v2");
  const read = (name) => fs.readFileSync(join(cluster.dir, name), "utf8");
  const isUp = async () => (await cluster.run("scontrol", ["ping"]).catch(() => "")).includes("is UP");
  const reExecutes = () => isAtLeast(cluster.programs.version, "23.11");
  async function assertRunsOldFiles() {
    assert.equal(read("cloud.conf"), before);
    assert.match(await cluster.run("scontrol", ["show", "config"]), /HASH_VAL\s*= Match/);
    assert.equal(await rescueController(site), undefined);
  }

  /**
   * Makes the change in a process of its own, which is killed when its reconfigure returns (1) or its restart begins
   * (2).
   */
  async function dieDuring(files, nth) {
    const binDir = join(cluster.dir, "bin");
    fs.mkdirSync(binDir);
    fs.symlinkSync(join(site.binDir, "sinfo"), join(binDir, "sinfo"));
    const script = `#!/bin/sh
[ "$1" = reconfigure ] || exec ${site.binDir}/scontrol "$@"
${site.binDir}/scontrol "$@"
${nth === 1 ? "kill -9 $PPID" : ""}
`;
    fs.writeFileSync(join(binDir, "scontrol"), script, { mode: 0o755 });
    const code = `const { changeSlurmFiles } = await import("./scripts/agent/slurm-files/slurm-change.ts");
      const [files, site] = JSON.parse(process.argv[1]);
      await changeSlurmFiles(files, { ...site, restart: () => process.kill(process.pid, "SIGKILL") }, "v2");`;
    const input = JSON.stringify([files, { ...site, binDir }]);
    const agent = spawn(process.execPath, ["--input-type=module", "-e", code, input], { stdio: "inherit" });
    assert.deepEqual(await once(agent, "exit"), [null, "SIGKILL"]);
  }

  beforeEach(async () => {
    cluster = await PrivateCluster.create({ dir: fs.mkdtempSync(join(tmpdir(), "rollback-")), hasProlog: false });
    await writeSlurmFiles(cluster.dir, await filesFor({}));
    await cluster.configure("NodeName=own CPUs=1\nPartitionName=own Nodes=own SuspendTime=INFINITE");
    fs.appendFileSync(cluster.confPath, "include cloud.conf\n");
    fs.writeFileSync(join(cluster.dir, "topology.conf"), "include cloud_topology.conf\nSwitchName=own Nodes=own\n");
    await cluster.startController();
    before = read("cloud.conf");
    const restart = sinon.spy(() => cluster.restartController());
    site = { confPath: cluster.confPath, binDir: cluster.programs.binDir, env: cluster.env, restart };
  });
  afterEach(async () => {
    if (!cluster) return;
    await cluster.stop();
    fs.rmSync(cluster.dir, { recursive: true });
  });

  it("is back on the old files after a misspelt switch_type, under a job that goes on, and takes the mended ones", async () => {
    await cluster.startSlurmd("own");
    const job = "echo began >>marks; until [ -e go ]; do sleep 0.2; done";
    const id = (await cluster.run("sbatch", ["--parsable", "-p", "own", "--wrap", job])).trim();
    await waitFor("the job to begin", () => fs.existsSync(join(cluster.dir, "marks")));
    const words = reExecutes() ? /runs on them.*switch\/nvidia_imx.*fatal: / : /runs on them.*SwitchType/;
    await assert.rejects(change(MISSPELT_SWITCH), words);
    await assertRunsOldFiles();
    await assert.rejects(change(DEADLY), /runs on them.*fatal: .*partition batch/s);
    assert.equal((await change(MENDED)).kind, "reconfigured");
    fs.writeFileSync(join(cluster.dir, "go"), "");
    await waitFor("the job to end", async () => (await cluster.run("squeue", ["-h"])) === "");
    assert.match(await cluster.run("scontrol", ["show", "job", id]), /JobState=COMPLETED.*Restarts=0/s);
    assert.equal(read("marks"), "began\n");
  });

  it("refuses a misspelt topology_plugin now, and not at its next start", async () => {
    await assert.rejects(
      change({ cloud_parameters: { topology_plugin: "topology/tre" } }),
      /runs on them.*topology\/tre/s,
    );
    await assertRunsOldFiles();
  });

  it("is back after a topology that it exits on", async () => {
    const old = read("cloud_topology.conf");
    await assert.rejects(changeTopology(NO_TOPOLOGY, DEADLY_TOPOLOGY, site), /runs on them.*fatal: /);
    assert.equal(read("cloud_topology.conf"), old);
    await assertRunsOldFiles();
  });

  it("is said to be down, by the agent and by `conf --reconfigure`, if there is no restart command", async () => {
    site.restart = undefined;
    await assert.rejects(change(DEADLY), /slurmctld is DOWN.*--restart-command.*fatal: /);
    // The process outlives its fatal line, and a plain start would take it for a running one.
    await cluster.restartController();
    await assertRunsOldFiles();
    const config = configOf({ ...DEADLY, slurm_bin_dir: site.binDir });
    const conf = provideSlurmFiles(config, "config.yaml", { out: cluster.dir, reconfigure: true }, cluster.env);
    await assert.rejects(conf, /slurmctld is DOWN.*fatal: /);
    assert.deepEqual([read("cloud.conf"), await isUp()], [before, false]);
  });

  it("is started on the mended files, if the restart command failed until then", async () => {
    const { restart } = site;
    site.restart = sinon.fake.rejects(new Error("Start request repeated too quickly."));
    const files = { ...(await filesFor({})), "cloud_topology.conf": DEADLY_TOPOLOGY };
    await assert.rejects(changeSlurmFiles(files, site), /slurmctld is DOWN.*too quickly.*fatal: /);
    site.restart = restart;
    await assert.rejects(change(withPartition({ MaxTime: "soon" })), /soon/);
    assert.equal((await change(MENDED)).kind, "restarted");
    assert.match(await cluster.run("scontrol", ["show", "partition", "batch"]), /MaxTime=01:30:00/);
  });

  for (const [at, moment] of ["before it saw the death", "in the middle of the rollback"].entries()) {
    it(`is brought back by the next start of an agent that was killed ${moment}`, async () => {
      await dieDuring({ ...(await filesFor(MENDED)), "cloud_topology.conf": DEADLY_TOPOLOGY }, at + 1);
      const { version, message } = await rescueController(site);
      assert.match(message, /runs on them.*fatal: /);
      assert.deepEqual([version, site.restart.callCount], ["v2", 1]);
      await assertRunsOldFiles();
    });
  }

  it("stays down if a person stopped it after the agent was killed in a good change", async () => {
    await dieDuring(await filesFor(MENDED), 1);
    await waitFor("slurmctld to answer", isUp);
    await cluster.stopController();
    assert.equal(await rescueController(site), undefined);
    assert.deepEqual([(await change(MENDED)).kind, site.restart.callCount, await isUp()], ["waiting", 0, false]);
  });

  it("stays down while a person has it stopped, and is brought back if their start fails on the new files", async () => {
    await cluster.stopController();
    assert.equal((await change(DEADLY)).kind, "waiting");
    assert.deepEqual([await rescueController(site), site.restart.callCount], [undefined, 0]);
    await assert.rejects(cluster.startController(), /ended as it started/);
    assert.match((await rescueController(site)).message, /runs on them.*fatal: /);
    await assertRunsOldFiles();
  });

  for (const unit of ["forking", "notify"]) {
    it(`runs the old files, and then the mended ones, when it is started as by a unit of Type=${unit}`, async () => {
      await cluster.stopController();
      const socket = join(cluster.dir, "notify");
      // As systemd does, this waits for the unit's processes: slurmctld stops answering before it has saved its state.
      const stop = async () => {
        if (await isUp()) await cluster.run("scontrol", ["shutdown", "slurmctld"]);
        await waitFor(
          "slurmctld to end",
          () => !listProcesses().some(({ pid }) => environmentOf(pid).includes(socket)),
        );
      };
      // Before 23.11 there is no --systemd, and Slurm's own unit has -D -s.
      const args = unit === "forking" ? [] : reExecutes() ? ["--systemd"] : ["-D", "-s"];
      const env = { ...cluster.env, NOTIFY_SOCKET: socket, ...NO_DNS };
      site.restart = sinon.spy(async () => {
        await stop();
        spawn(cluster.programs.slurmctld, args, { env, stdio: "ignore" });
      });
      try {
        await site.restart();
        await waitFor("slurmctld to answer", isUp);
        await assert.rejects(change(DEADLY), /runs on them.*fatal: /s);
        await assertRunsOldFiles();
        assert.deepEqual([(await change(MENDED)).kind, site.restart.callCount], ["reconfigured", reExecutes() ? 1 : 3]);
      } finally {
        await stop();
      }
    });
  }
});
