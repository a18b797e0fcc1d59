import assert from "node:assert/strict";
import { appendFileSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { PrivateCluster } from "../../emulator/slurm/private-cluster.ts";
import { changeSlurmFiles } from "../../scripts/agent/slurm-files/slurm-change.ts";
import { writeSlurmFiles } from "../../shared/adapters/slurm/conf-files.ts";
import { slurmCommands } from "../../shared/adapters/slurm/slurm.ts";
import { expandHostlist } from "../../shared/core/slurm/hostlist.ts";
import { isAtLeast } from "../../shared/core/slurm-conf/release.ts";
import { partitionsOf, racks, slurmFilesOf } from "../support/racks.ts";

const TREE = { cloud_parameters: { topology_plugin: "topology/tree" } };

describe("racks on a real slurmctld", function () {
  this.timeout(180_000);
  let cluster;
  let site;

  /** Racks of 4, 4 and 2 nodes, a nodeset that shares a partition with them, and one that does not. */
  const files = (top = {}, count = 10) =>
    slurmFilesOf(
      {
        nodeset: { gpu: racks(count), cpu: { node_count_dynamic_max: 3 }, far: { node_count_dynamic_max: 6 } },
        partitions: partitionsOf({ gpu: ["gpu"], both: ["gpu", "cpu"], far: ["far"] }),
        ...top,
      },
      cluster.programs.version,
    );
  async function start(top?) {
    await writeSlurmFiles(cluster.dir, await files(top));
    await cluster.startController();
  }
  const change = async (top?, count?) => changeSlurmFiles(await files(top, count), site);
  const submit = async (...args) =>
    Number(await cluster.run("sbatch", ["--parsable", "-o/dev/null", "--exclusive", ...args, "--wrap=true"]));
  async function jobWhen(id, isReady) {
    for (let looks = 0; ; looks++) {
      const [state, reason, nodes = ""] = (await cluster.run("squeue", ["-hj", `${id}`, "-tall", "-o%T %r %N"]))
        .trim()
        .split(" ");
      if (isReady({ state, reason })) return { state, nodes };
      assert.ok(looks < 1200, `Job ${id} stays ${state} (${reason})`);
      await sleep(100);
    }
  }
  const nodesOf = async (id) => (await jobWhen(id, ({ state }) => state !== "PENDING")).nodes;
  const racksIn = (nodes) => new Set(expandHostlist(nodes).map((name) => Math.floor(name.split("-")[2] / 4))).size;
  /** Leaves two free nodes in each rack. */
  const fragment = async () => [
    await submit("-pgpu", "-N2", "-wlab-gpu-[0-1]"),
    await submit("-pgpu", "-N2", "-wlab-gpu-[4-5]"),
  ];
  const hasBlocks = () => isAtLeast(cluster.programs.version, "24.11");

  beforeEach(async () => {
    cluster = await PrivateCluster.create({ dir: mkdtempSync(join(tmpdir(), "blocks-")), hasProlog: false });
    await cluster.configure("");
    appendFileSync(cluster.confPath, "include cloud.conf\n");
    writeFileSync(join(cluster.dir, "topology.conf"), "include cloud_topology.conf\n");
    site = { confPath: cluster.confPath, binDir: cluster.programs.binDir, env: cluster.env };
  });
  afterEach(async () => {
    if (!cluster) return;
    await cluster.stop();
    rmSync(cluster.dir, { recursive: true });
  });

  it("without blocks, prefers one rack, but spreads a job over racks when none has room", async () => {
    await start(hasBlocks() ? TREE : {});
    await Promise.all((await fragment()).map(nodesOf));
    assert.equal(racksIn(await nodesOf(await submit("-pgpu", "-N2"))), 1);
    assert.equal(racksIn(await nodesOf(await submit("-pgpu", "-N3"))), 2);
  });

  describe("under block topology", () => {
    beforeEach(function () {
      if (!hasBlocks()) this.skip();
    });

    it("keeps a job waiting until one rack has room for it", async () => {
      await start();
      const [first, second] = await fragment();
      await Promise.all([first, second].map(nodesOf));
      const id = await submit("-pgpu", "-N3");
      assert.equal(
        (await jobWhen(id, ({ state, reason }) => state !== "PENDING" || reason !== "None")).state,
        "PENDING",
      );
      // The release makes Slurm schedule at once, which a reconfigure does not.
      await cluster.run("scontrol", ["hold", `${id}`]);
      await change({}, 12);
      await cluster.run("scontrol", ["release", `${id}`]);
      assert.match(await nodesOf(id), /^lab-gpu-\[(8-10|9-11)\]$/);
    });

    it("runs a job on all racks, the partial one too, and jobs on the other nodesets, and hides the fillers", async () => {
      await start();
      assert.equal(await nodesOf(await submit("-pboth", "-N3", "-wlab-cpu-0")), "lab-cpu-[0-2]");
      assert.equal(await nodesOf(await submit("-pfar", "-N6")), "lab-far-[0-5]");
      assert.equal(await nodesOf(await submit("-pgpu", "-N10")), "lab-gpu-[0-9]");
      const listed = (await slurmCommands(site).readNodes()).flatMap(({ nodes }) => expandHostlist(nodes));
      assert.equal(listed.length, 19);
      appendFileSync(cluster.confPath, "MinJobAge=77\n");
      assert.equal((await change()).kind, "unchanged");
    });

    it("comes into force only when no job would be stranded, and spares those that span racks or nodesets", async () => {
      await start(TREE);
      const spanning = await submit("-pgpu", "-N2", "-wlab-gpu-[3-4]");
      const mixed = await submit("-pboth", "-N2", "-wlab-gpu-0,lab-cpu-0");
      await Promise.all([spanning, mixed].map(nodesOf));
      const named = await submit("-pgpu", "-N2", "-wlab-gpu-[3-4]");
      assert.match((await change()).reason, new RegExp(`jobs that wait \\(${named}\\)`));
      await cluster.run("scancel", [`${named}`]);
      assert.equal((await change()).kind, "reconfigured");
      assert.match(await cluster.run("scontrol", ["show", "topology"]), /BlockName=gpu_1 .*Nodes=lab-gpu-\[4-7\]/);
      assert.equal((await change(TREE)).kind, "reconfigured");
      assert.deepEqual(await jobWhen(spanning, () => true), { state: "CONFIGURING", nodes: "lab-gpu-[3-4]" });
      assert.equal((await jobWhen(mixed, () => true)).state, "CONFIGURING");
    });
  });
});
