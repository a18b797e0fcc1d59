import assert from "node:assert/strict";
import { appendFileSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import sinon from "sinon";
import { PrivateCluster } from "../../emulator/slurm/private-cluster.ts";
import { changeTopology, keptTopology } from "../../scripts/agent/slurm-files/topology-change.ts";
import { RECONFIGURE_REST_MS, TopologyFollower } from "../../scripts/agent/slurm-files/topology-follower.ts";
import { writeSlurmFiles } from "../../shared/adapters/slurm/conf-files.ts";
import { slurmCommands } from "../../shared/adapters/slurm/slurm.ts";
import { generateSlurmFiles } from "../../shared/core/slurm-conf/generate.ts";
import { TOPOLOGY } from "../../shared/core/machines/topology.ts";
import { resolveShapes } from "../../shared/workflows/state/shapes.ts";
import { testConfig } from "../support/config.ts";

const HOSTILE = 'x"\nSwitchName=evil Nodes=lab-cpu-0 #\\';

async function until(isDone) {
  for (let looks = 0; !(await isDone()); looks++) {
    assert.ok(looks < 300, `Never true: ${isDone}`);
    await sleep(100);
  }
}

describe("the agent's change of a real slurmctld's topology", function () {
  this.timeout(120_000);
  const placed = (count) => ({ node_count_dynamic_max: count, enable_physical_topology: true });
  const config = testConfig({ nodeset: { cpu: placed(5), one: placed(1), plain: { node_count_dynamic_max: 2 } } });
  let cluster;
  let site;
  let follower;
  let blob;
  let nowMs;
  let note;

  async function filesFor(topology?, more = {}) {
    const hooks = { resumeProgram: "/bin/true", suspendProgram: "/bin/true" };
    const shapes = await resolveShapes(config);
    return generateSlurmFiles({ config, shapes, topology, slurmVersion: cluster.programs.version, hooks, ...more });
  }
  function publish(positions) {
    const text = TOPOLOGY.encode({
      groups: Object.entries(positions).map(([nodes, position]) => ({ nodes, position })),
    });
    blob = { text, version: text };
    return follower.step(config);
  }
  async function switches() {
    const text = await cluster.run("scontrol", ["show", "topology"]);
    return Object.fromEntries(
      [...text.matchAll(/SwitchName=(\S+).* Nodes=(\S+)/g)].map(([, name, nodes]) => [name, nodes]),
    );
  }
  const reconfigures = () => note.withArgs("Applied the topology").callCount;

  beforeEach(async () => {
    cluster = await PrivateCluster.create({ dir: mkdtempSync(join(tmpdir(), "topology-")) });
    await writeSlurmFiles(cluster.dir, await filesFor());
    await cluster.configure("");
    appendFileSync(cluster.confPath, "include cloud.conf\n");
    writeFileSync(join(cluster.dir, "topology.conf"), "include cloud_topology.conf\n");
    await cluster.startController();
    site = { confPath: cluster.confPath, binDir: cluster.programs.binDir, env: cluster.env };
    [nowMs, note] = [0, sinon.spy()];
    follower = new TopologyFollower({
      blobs: { read: async () => blob },
      change: async (_, topology) => changeTopology(topology, (await filesFor(topology))["cloud_topology.conf"], site),
      clock: { nowMs: () => nowMs },
      log: { debug: note, info: note, warn: note, error: note },
    });
  });
  afterEach(async () => {
    if (!cluster) return;
    await cluster.stop();
    rmSync(cluster.dir, { recursive: true });
  });

  it("groups nodes by cluster, block and subblock, whatever those are called, and keeps addresses", async () => {
    const slurm = slurmCommands(site);
    const address = { node: "lab-cpu-0", address: "127.0.0.21" };
    await slurm.setState([address.node], { state: "power_up" });
    await until(async () => (await slurm.readNodes([address.node]))[0].flags.includes("POWERING_UP"));
    await slurm.setAddresses([address]);
    await publish({
      "lab-cpu-0,lab-one-0": [HOSTILE, "b", "s"],
      "lab-cpu-1": [HOSTILE, "b", "t"],
      "lab-cpu-2": [HOSTILE, "", "s"],
      "lab-cpu-3,lab-plain-0,lab-cpu-99": ["other", "b", "s"],
    });
    const { "lab-root": _, ...found } = await switches();
    assert.deepEqual(found, {
      ns_cpu: "lab-cpu-4",
      ns_plain: "lab-plain-[0-1]",
      cluster0: "lab-cpu-[0-2],lab-one-0",
      cluster0_block0: "lab-cpu-[0-1],lab-one-0",
      cluster0_block0_subblock0: "lab-cpu-0,lab-one-0",
      cluster0_block0_subblock1: "lab-cpu-1",
      cluster0_block1: "lab-cpu-2",
      cluster0_block1_subblock0: "lab-cpu-2",
      cluster1: "lab-cpu-3",
      cluster1_block0: "lab-cpu-3",
      cluster1_block0_subblock0: "lab-cpu-3",
    });
    assert.deepEqual(await slurm.readAddresses([address.node]), [address]);
    const id = Number(await cluster.run("sbatch", ["--parsable", "-o/dev/null", "-N7", "-xlab-cpu-0", "--wrap=true"]));
    await until(async () => (await slurm.readJobs([id]))[0].state !== "PENDING");
    assert.equal((await slurm.readJobs([id]))[0].nodes, "lab-cpu-[1-4],lab-one-0,lab-plain-[0-1]");
    const again = await filesFor(await keptTopology(cluster.confPath));
    assert.equal(again["cloud_topology.conf"], readFileSync(join(cluster.dir, "cloud_topology.conf"), "utf8"));
  });

  it("keeps a generated topology.yaml in step with topology.conf", async () => {
    const topology = { groups: [{ nodes: "lab-cpu-0", position: ["c", "b", "s"] }] };
    const later = { slurmVersion: "25.05.3", topologySite: { yamlBy: "slurmburst" } };
    await writeSlurmFiles(cluster.dir, { "topology.yaml": (await filesFor(undefined, later))["topology.yaml"] });
    const files = await filesFor(topology, later);
    const outcome = await changeTopology(topology, files["cloud_topology.conf"], site, files["topology.yaml"]);
    assert.deepEqual([outcome.kind, (await switches()).cluster0], ["reconfigured", "lab-cpu-0"]);
    assert.match(readFileSync(join(cluster.dir, "topology.yaml"), "utf8"), /subblock0\n +nodes: lab-cpu-0\n/);
  });

  it("reconfigures only for a new grouping, and not twice within its rest", async () => {
    await publish({ "lab-cpu-[0-1]": ["c", "b", "s"] });
    nowMs += RECONFIGURE_REST_MS;
    await publish({ "lab-cpu-[0-1]": ["c", "elsewhere", "s"] });
    assert.equal(reconfigures(), 1);
    await publish({ "lab-cpu-[0-2]": ["c", "b", "s"] });
    await publish({ "lab-cpu-[0-3]": ["c", "b", "s"] });
    assert.equal((await switches()).cluster0, "lab-cpu-[0-2]");
    nowMs += RECONFIGURE_REST_MS;
    await follower.step(config);
    assert.deepEqual([(await switches()).cluster0, reconfigures()], ["lab-cpu-[0-3]", 3]);
  });

  it("waits, and says so once, while slurm.conf has an edit that slurmctld has not read", async () => {
    appendFileSync(cluster.confPath, "MinJobAge=77\n");
    await publish({ "lab-cpu-0": ["c", "b", "s"] });
    await follower.step(config);
    assert.match(note.args.map(([line]) => line).join("\n"), /^The topology is not applied yet.*$/);
    await cluster.run("scontrol", ["reconfigure"]);
    await follower.step(config);
    assert.equal((await switches()).cluster0, "lab-cpu-0");
  });
});
