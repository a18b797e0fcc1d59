import assert from "node:assert/strict";
import { appendFileSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { PrivateCluster } from "../../emulator/slurm/private-cluster.ts";
import { changeSlurmFiles } from "../../scripts/agent/slurm-files/slurm-change.ts";
import { provideSlurmFiles } from "../../scripts/controller/slurm-files.ts";
import { swapSlurmFiles, writeSlurmFiles } from "../../shared/adapters/slurm/conf-files.ts";
import { generateSlurmFiles } from "../../shared/core/slurm-conf/generate.ts";
import { isAtLeast } from "../../shared/core/slurm-conf/release.ts";
import { resolveShapes } from "../../shared/workflows/state/shapes.ts";
import { testConfig } from "../support/config.ts";
import { until } from "../support/local-cluster.ts";

describe("a real slurmctld", function () {
  this.timeout(120_000);
  let cluster;
  beforeEach(async () => (cluster = await PrivateCluster.create({ dir: mkdtempSync(join(tmpdir(), "conf-")) })));
  afterEach(async () => {
    if (!cluster) return;
    await cluster.stop();
    rmSync(cluster.dir, { recursive: true });
  });

  async function filesFor(overrides) {
    const config = testConfig(overrides);
    const hooks = { resumeProgram: "/bin/true", suspendProgram: "/bin/true" };
    return generateSlurmFiles({
      config,
      shapes: await resolveShapes(config),
      slurmVersion: cluster.programs.version,
      hooks,
    });
  }
  /** As a site does it: Slurm itself follows the includes, to files exactly as generated. */
  async function start(overrides) {
    await writeSlurmFiles(cluster.dir, await filesFor(overrides));
    await cluster.configure("MaxNodeCount=1000");
    appendFileSync(cluster.confPath, "include cloud.conf\n");
    for (const name of ["gres", "topology"])
      writeFileSync(join(cluster.dir, `${name}.conf`), `include cloud_${name}.conf\n`);
    await cluster.startController();
  }
  const swap = async (overrides) =>
    swapSlurmFiles(cluster.dir, await filesFor(overrides), { binDir: cluster.programs.binDir, env: cluster.env });
  const sinfo = async (format) => (await cluster.run("sinfo", ["-h", "-e", "-o", format])).trim().split("\n").sort();
  const withPartitionConf = (conf) => ({ partitions: { batch: { partition_nodeset: ["cpu"], partition_conf: conf } } });
  const cloudConf = () => readFileSync(join(cluster.dir, "cloud.conf"), "utf8");

  it("accepts the files of a cluster named ml-prod with every kind of nodeset", async () => {
    await start({
      slurm_cluster_name: "ml-prod",
      nodeset: {
        "big-cpu": { machine_type: "c2-standard-60", threads_per_core: 1, node_count_static: 1 },
        gpu: { machine_type: "a2-highgpu-2g", node_count_dynamic_max: 1, node_conf: { Sockets: 2, Reason: "a #1 b" } },
        none: { node_count_dynamic_max: 0 },
      },
      nodeset_dyn: { mig: { nodeset_feature: "mig" } },
      partitions: {
        batch: { partition_nodeset: ["big-cpu", "none"], partition_conf: { Default: true, DefMemPerNode: 500 } },
        gpu: { partition_nodeset: ["gpu"], enable_job_exclusive: true },
        managed: { partition_nodeset_dyn: ["mig"] },
        empty: {},
      },
    });
    assert.deepEqual(
      (await sinfo("%P %N %c %z %m %G")).filter((row) => row.includes("ml-prod")),
      ["batch* ml-prod-big-cpu-[0-100] 30 2:15:1 238160 (null)", "gpu ml-prod-gpu-0 24 2:6:2 168580 gpu:a100:2"],
    );
    assert.deepEqual(await sinfo("%R"), ["batch", "empty", "gpu", "managed"]);
    assert.match(await cluster.run("scontrol", ["show", "topology"]), /SwitchName=ns_gpu .*Nodes=ml-prod-gpu-0/);
  });

  it("accepts the files of a cluster that has only dynamic nodes", async () => {
    const partitions = { p: { partition_nodeset_dyn: ["mig"] } };
    await start({ nodeset: {}, nodeset_dyn: { mig: { nodeset_feature: "mig" } }, partitions });
    assert.deepEqual(await sinfo("%R"), ["p"]);
  });

  it("takes a changed partition at once, and is left alone when nothing changed", async () => {
    await start({});
    assert.equal(await swap({}), "unchanged");
    assert.equal(await swap(withPartitionConf({ MaxTime: 90 })), "reconfigured");
    assert.deepEqual(await sinfo("%l"), ["1:30:00"]);
    assert.equal(await swap(withPartitionConf({ MaxTime: 90 })), "unchanged");
  });

  it("keeps running on the old files when the new ones do not parse", async () => {
    await start({});
    const before = cloudConf();
    await assert.rejects(swap(withPartitionConf({ MaxTime: "soon" })), /old ones are back[^]*soon/);
    assert.equal(cloudConf(), before);
    assert.deepEqual(await sinfo("%l"), ["infinite"]);
  });

  it("can start on the old files after it refused a reconfigure", async () => {
    await start({});
    const before = cloudConf();
    await assert.rejects(swap(withPartitionConf({ Nodes: "no-such-node" })), /old ones are back/);
    assert.equal(cloudConf(), before);
    await cluster.restartController();
    assert.deepEqual(await sinfo("%N"), ["lab-cpu-[0-99]"]);
  });

  it("survives a change of its nodes, and a later change before its restart", async () => {
    await start({});
    const grown = { nodeset: { cpu: { node_count_dynamic_max: 120 } } };
    const outcome = isAtLeast(cluster.programs.version, "23.11") ? "reconfigured" : "restart-needed";
    assert.equal(await swap(grown), outcome);
    assert.equal(await swap({ ...grown, ...withPartitionConf({ MaxTime: 90 }) }), outcome);
    assert.match(await cluster.run("scontrol", ["ping"]), /is UP/);
    await cluster.restartController();
    assert.deepEqual(await sinfo("%N %l"), ["lab-cpu-[0-119] 1:30:00"]);
  });

  it("gets enable_nss_slurm at every run, unless slurm.conf has LaunchParameters of its own", async () => {
    await start({});
    async function launchParameters() {
      const config = testConfig({ slurm_bin_dir: cluster.programs.binDir });
      await provideSlurmFiles(config, "config.yaml", { out: cluster.dir, reconfigure: true }, cluster.env);
      return /^LaunchParameters\s*= (.*)$/m.exec(await cluster.run("scontrol", ["show", "config"]))[1];
    }
    for (let round = 0; round < 2; round++)
      assert.equal(await launchParameters(), "enable_nss_slurm,use_interactive_step");
    writeFileSync(cluster.confPath, `LaunchParameters=disable_send_gids\n${readFileSync(cluster.confPath, "utf8")}`);
    await launchParameters();
    await cluster.restartController();
    assert.equal(await launchParameters(), "disable_send_gids");
  });

  it("keeps a job across nodes of two sizes when its nodesets change places in the configuration", async () => {
    const [z, a] = [{ machine_type: "n2-standard-8" }, { machine_type: "n2-standard-2" }].map((each) => ({
      ...each,
      node_count_dynamic_max: 1,
    }));
    const partitions = { p: { partition_nodeset: ["a", "z"] } };
    await start({ nodeset: { z, a }, partitions, cloud_parameters: { topology_param: "" } });
    await cluster.run("sbatch", ["-p", "p", "-N2", "--output=/dev/null", "--wrap=true"]);
    const job = async () => (await cluster.run("squeue", ["-h", "-O", "State:0,RestartCnt:0"])).trim();
    await until("the job has its nodes", async () => (await job()) === "CONFIGURING0");
    for (const nodeset of [
      { z, a },
      { a, z },
    ]) {
      await swap({ nodeset, partitions });
      await cluster.restartController();
      assert.equal(await job(), "CONFIGURING0");
    }

    const files = await filesFor({ nodeset: { a, z }, partitions });
    const reversed = { ...files, "cloud_topology.conf": files["cloud_topology.conf"].split("\n").reverse().join("\n") };
    const site = { binDir: cluster.programs.binDir, env: cluster.env, confPath: cluster.confPath };
    const outcome = await changeSlurmFiles(reversed, site);
    assert.equal(outcome.kind, isAtLeast(cluster.programs.version, "23.02") ? "waiting" : "reconfigured");
    assert.equal(await job(), "CONFIGURING0");
  });

  it("finds the new files when it starts again", async () => {
    await start({});
    await cluster.stopController();
    assert.equal(await swap(withPartitionConf({ MaxTime: 90 })), "controller-down");
    await cluster.startController();
    assert.deepEqual(await sinfo("%l"), ["1:30:00"]);
  });
});
