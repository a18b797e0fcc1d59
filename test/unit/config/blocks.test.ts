import assert from "node:assert/strict";
import { existsSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { dump, load } from "js-yaml";
import { changeTopology } from "../../../scripts/agent/slurm-files/topology-change.ts";
import { readTopologySite } from "../../../scripts/agent/slurm-files/topology-site.ts";
import { provideSlurmFiles } from "../../../scripts/controller/slurm-files.ts";
import { writeSlurmFiles } from "../../../shared/adapters/slurm/conf-files.ts";
import { changesBlocks, jobsOutOfBlocks } from "../../../shared/core/change/topology-risk.ts";
import { judgeTopology } from "../../../shared/core/doctor/topology.ts";
import { NO_TOPOLOGY } from "../../../shared/core/machines/topology.ts";
import { nodesetOrder } from "../../../shared/core/slurm-conf/node-order.ts";
import { testConfig } from "../../support/config.ts";
import { partitionsOf, racks, slurmFilesOf } from "../../support/racks.ts";

const [TREE, BLOCK] = ["topology/tree", "topology/block"];
const SITE = {
  nodeset: { gpu: racks(10), cpu: { node_count_dynamic_max: 5 } },
  partitions: partitionsOf({ gpu: ["gpu"], cpu: ["cpu"] }),
};
const asking = (topology_plugin) => ({ ...SITE, cloud_parameters: { topology_plugin } });
const WITH_SLICES = {
  ...SITE,
  nodeset_tpu: { v4: { node_type: "v4-16", zone: "us-central2-b", node_count_dynamic_max: 4 } },
  partitions: { ...SITE.partitions, tpu: { partition_nodeset_tpu: ["v4"] } },
};
const WITH_DYNAMIC = {
  ...SITE,
  nodeset_dyn: { own: { nodeset_feature: "own" } },
  partitions: { ...SITE.partitions, wide: { partition_nodeset: ["gpu"], partition_nodeset_dyn: ["own"] } },
};
const TWO_SIZES = { nodeset: { big: racks(8), small: racks(4, 2) } };
const SIZES_APART = { ...TWO_SIZES, partitions: partitionsOf({ big: ["big"], small: ["small"] }) };
const linesOf = (files) => files["cloud_topology.conf"].trim().split("\n").slice(2);
const pluginOf = (files) => /^TopologyPlugin=(.*)/m.exec(files["cloud.conf"])?.[1];
const topologiesOf = (files) =>
  Object.fromEntries(
    Array.from(files["cloud.conf"].matchAll(/^PartitionName=(\S+).* Topology=(\S+)/gm), (found) => found.slice(1)),
  );

describe("racks in Slurm's files", () => {
  for (const [what, site, version, topologySite, plugin, firstWord, yaml] of [
    ["22.05", SITE, "22.05.8", {}, TREE, "SwitchName", "left"],
    ["24.05, also when asked", asking(BLOCK), "24.05.8", {}, TREE, "SwitchName", "left"],
    ["24.11", SITE, "24.11.5", {}, BLOCK, "BlockName", "left"],
    ["24.11 beside a topology.yaml", SITE, "24.11.5", { yamlBy: "slurm-gcp" }, BLOCK, "BlockName", "left"],
    ["24.11 with TPU slices", WITH_SLICES, "24.11.5", {}, TREE, "SwitchName", "left"],
    ["24.11 with dynamic nodes beside racks", WITH_DYNAMIC, "24.11.5", {}, TREE, "SwitchName", "left"],
    ["a site that asks for the tree", asking(TREE), "24.11.5", {}, TREE, "SwitchName", "left"],
    ["a site's own TopologyPlugin", SITE, "24.11.5", { plugin: TREE }, undefined, "SwitchName", "left"],
    ["a site's own block plugin", asking(TREE), "24.11.5", { plugin: BLOCK }, undefined, "BlockName", "left"],
    ["a site's own switches", SITE, "24.11.5", { linesFor: TREE }, TREE, "SwitchName", "left"],
    ["a site's own blocks", SITE, "24.11.5", { linesFor: BLOCK }, BLOCK, undefined, "left"],
    [
      "blocks without racks",
      { cloud_parameters: { topology_plugin: BLOCK } },
      "24.11.5",
      {},
      TREE,
      "SwitchName",
      "left",
    ],
    ["25.05", SITE, "25.05.3", {}, TREE, "SwitchName", [TREE, BLOCK]],
    ["25.05 with TPU slices", WITH_SLICES, "25.05.3", {}, TREE, "SwitchName", [TREE, BLOCK]],
    ["25.05 without racks", {}, "25.05.3", {}, TREE, "SwitchName", "left"],
    ["slurm-gcp's topology.yaml without racks", {}, "26.05.3", { yamlBy: "slurm-gcp" }, TREE, "SwitchName", [TREE]],
    ["a site's own topology.yaml", SITE, "25.05.3", { yamlBy: "site" }, TREE, "SwitchName", "left"],
    ["25.05 and the tree", asking(TREE), "25.05.3", { yamlBy: "slurmburst" }, TREE, "SwitchName", [TREE]],
    [
      "25.05 and another plugin",
      asking("topology/flat"),
      "25.05.3",
      { yamlBy: "slurmburst" },
      "topology/flat",
      "SwitchName",
      "removed",
    ],
    [
      "25.05 and a site's own switches",
      SITE,
      "25.05.3",
      { yamlBy: "slurm-gcp", linesFor: TREE },
      TREE,
      "SwitchName",
      "removed",
    ],
  ] as const) {
    it(`suit ${what}`, async () => {
      const files = await slurmFilesOf(site, version, { topologySite });
      const names = files["topology.yaml"] && load(files["topology.yaml"]).map(({ topology }) => topology);
      assert.deepEqual(
        [pluginOf(files), linesOf(files)[0]?.split("=")[0], names ?? ("topology.yaml" in files ? "removed" : "left")],
        [plugin, firstWord, yaml],
      );
      assert.deepEqual(topologiesOf(files), names?.includes(BLOCK) ? { gpu: BLOCK } : {});
    });
  }

  it("are leaves of the tree", async () => {
    assert.deepEqual(
      linesOf(await slurmFilesOf(SITE, "22.05.8")).filter((line) => line.includes("Nodes=lab-gpu")),
      [
        "SwitchName=ns_gpu_0 Nodes=lab-gpu-[0-3]",
        "SwitchName=ns_gpu_1 Nodes=lab-gpu-[4-7]",
        "SwitchName=ns_gpu_2 Nodes=lab-gpu-[8-9]",
      ],
    );
  });

  it("need no filler on 24.11 while the only rack is partial, and take the smaller of two sizes", async () => {
    const one = await slurmFilesOf({ nodeset: { gpu: racks(2, 18) } }, "24.11.5");
    assert.deepEqual(linesOf(one), ["BlockName=gpu_0 Nodes=lab-gpu-[0-1]", "BlockSizes=2"]);
    assert.doesNotMatch(one["cloud.conf"], /FUTURE/);
    const two = await slurmFilesOf({ nodeset: { a: racks(4), b: racks(2, 2) } }, "24.11.5");
    assert.equal(linesOf(two).at(-1), "BlockSizes=2");
  });

  it("keep the nodes' order on 24.11 when the configuration lists its nodesets in another", async () => {
    const [ab, ba] = await Promise.all(
      [
        { a: racks(4), b: {} },
        { b: {}, a: racks(4) },
      ].map(async (nodeset) => (await slurmFilesOf({ nodeset }, "24.11.5"))["cloud.conf"].match(/^NodeName=\S+/gm)),
    );
    assert.deepEqual(ab, ba);
  });

  it("give each partition on 25.05 the size of its racks, beside a tree that follows the VMs", async () => {
    const site = {
      nodeset: { big: racks(5), small: racks(2, 2), cpu: { node_count_dynamic_max: 1 } },
      nodeset_dyn: WITH_DYNAMIC.nodeset_dyn,
      partitions: {
        ...partitionsOf({ big: ["big", "cpu"], small: ["small"] }),
        wide: { partition_nodeset: ["big"], partition_nodeset_dyn: ["own"] },
        own: { partition_nodeset: ["big"], partition_conf: { Topology: TREE } },
      },
    };
    const topology = { groups: [{ nodes: "lab-big-4", position: ["c", "b", "s"] }] };
    const files = await slurmFilesOf(site, "25.05.3", { topology });
    assert.deepEqual(topologiesOf(files), { big: BLOCK, small: `${BLOCK}-2`, own: TREE });
    const [tree, ...others] = load(files["topology.yaml"]);
    assert.equal(tree.cluster_default, true);
    assert.deepEqual(
      tree.tree.switches.filter((each) => each.switch.startsWith("cluster0_")),
      [
        { switch: "cluster0_block0", children: "cluster0_block0_subblock0" },
        { switch: "cluster0_block0_subblock0", nodes: "lab-big-4" },
      ],
    );
    const blocks = [
      { block: "big_0", nodes: "lab-big-[0-3]" },
      { block: "big_1", nodes: "lab-big-4" },
      { block: "small_0", nodes: "lab-small-[0-1]" },
      { block: "others", nodes: "lab-cpu-0" },
    ];
    assert.deepEqual(others, [
      { topology: BLOCK, cluster_default: false, block: { block_sizes: [4], blocks } },
      { topology: `${BLOCK}-2`, cluster_default: false, block: { block_sizes: [2], blocks } },
    ]);
  });

  for (const version of ["24.11.5", "25.05.3"]) {
    it(`tell on ${version} which waiting jobs new blocks would strand`, async () => {
      const site = { nodeset: { a: racks(2), b: racks(6) } };
      const before = await slurmFilesOf({ ...site, cloud_parameters: { topology_plugin: TREE } }, version);
      const after = await slurmFilesOf(site, version);
      const jobs = [
        [4, ""],
        [2, "lab-b-[3-4]"],
        [5, "lab-b-[3-4]"],
        [3, "lab-a-0"],
        [6, ""],
        [7, ""],
      ].map(([nodeCount, required], id) => ({
        id,
        state: "PENDING",
        partitions: ["batch"],
        nodeCount,
        required,
      }));
      assert.deepEqual(
        jobsOutOfBlocks(before, after, jobs).map(({ id }) => id),
        [1, 3, 5],
      );
      assert.deepEqual([changesBlocks(before, after), changesBlocks(after, after)], [true, false]);
    });
  }
});

describe("the order of a job's nodesets", () => {
  const [BY_NAME, REVERSED] = ["lab-cpu-,lab-gpu-", "lab-gpu-,lab-cpu-"];
  const orderUnder = (files, version) => nodesetOrder("", files, version)(["lab-gpu-0", "lab-cpu-0"]);
  const unsorted = { "cloud.conf": `TopologyPlugin=${BLOCK}\nNodeName=lab-gpu-[0-9]\nNodeName=lab-cpu-[0-4]\n` };
  const withYaml = (isTreeDefault) => ({
    "cloud.conf": `TopologyPlugin=${TREE}\nTopologyParam=SwitchAsNodeRank\n`,
    "topology.yaml": dump(
      [
        {
          topology: TREE,
          cluster_default: isTreeDefault,
          tree: {
            switches: [
              { switch: "up", nodes: "lab-gpu-0" },
              { switch: "down", nodes: "lab-cpu-0" },
            ],
          },
        },
        { topology: BLOCK, cluster_default: !isTreeDefault, block: { blocks: [{ block: "b", nodes: "lab-cpu-0" }] } },
      ],
      { noArrayIndent: true },
    ),
  });

  for (const [what, files, version, expected] of [
    ["that of their lines under blocks", unsorted, "24.11.5", REVERSED],
    ["that of their names under blocks", unsorted, "25.05.3", BY_NAME],
    ["that of the leaves of topology.yaml's default tree", withYaml(true), "25.05.3", REVERSED],
    ["that of their names if topology.yaml's default is blocks", withYaml(false), "25.05.3", BY_NAME],
    ["not that of topology.yaml", withYaml(true), "24.11.5", BY_NAME],
  ] as const) {
    it(`is on ${version} ${what}`, () => assert.equal(orderUnder(files, version), expected));
  }

  for (const version of ["24.11.5", "25.05.3"]) {
    it(`stays on ${version} when blocks are turned on`, async () => {
      for (const site of [asking(TREE), SITE])
        assert.equal(orderUnder(await slurmFilesOf(site, version), version), BY_NAME);
    });
  }
});

describe("a site's own topology", () => {
  let dir;
  const write = (name, text) => writeFileSync(join(dir, name), text);
  const read = () => readTopologySite(join(dir, "slurm.conf"));
  const NOTHING = { plugin: undefined, linesFor: undefined, yamlBy: undefined };
  const conf = (site) => provideSlurmFiles(testConfig(site), "config.yaml", { out: dir, slurmVersion: "25.05" }, {});
  beforeEach(() => (dir = mkdtempSync(join(tmpdir(), "blocks-"))));
  afterEach(() => rmSync(dir, { recursive: true }));

  it("is told from ours, whether that is included, linked or copied", async () => {
    const files = await slurmFilesOf(SITE, "24.11.5");
    await writeSlurmFiles(dir, files);
    write("slurm.conf", "include cloud.conf\n");
    symlinkSync("cloud_topology.conf", join(dir, "topology.conf"));
    write("cloud_topology.conf", "SwitchName=from-slurm-gcp Nodes=a\n");
    assert.deepEqual(await read(), NOTHING);
    rmSync(join(dir, "topology.conf"));
    write("slurm.conf", files["cloud.conf"]);
    write("topology.conf", files["cloud_topology.conf"]);
    assert.deepEqual(await read(), NOTHING);
    write("slurm.conf", `${files["cloud.conf"]}topologyplugin=topology/tree\n`);
    write("topology.conf", "include cloud_topology.conf\nSwitchName=basement Nodes=a\n");
    write("topology.yaml", "- topology: mine\n  flat: true\n");
    assert.deepEqual(await read(), { plugin: TREE, linesFor: TREE, yamlBy: "site" });
  });

  it("is kept by conf, which says so, while slurm-gcp's link is replaced and its target kept", async () => {
    write("topology.yaml", "mine");
    assert.match((await conf(SITE)).notes.join("\n"), /topology\.yaml overrides/);
    assert.equal(readFileSync(join(dir, "topology.yaml"), "utf8"), "mine");
    rmSync(join(dir, "topology.yaml"));
    write("cloud_topology.yaml", "old");
    symlinkSync(join(dir, "cloud_topology.yaml"), join(dir, "topology.yaml"));
    await conf({});
    assert.equal((await read()).yamlBy, "slurmburst");
    assert.equal(readFileSync(join(dir, "cloud_topology.yaml"), "utf8"), "old");
    const { paths } = await conf(asking("topology/flat"));
    assert.deepEqual([existsSync(join(dir, "topology.yaml")), paths.length], [false, 3]);
  });

  it("holds back a live update that would not agree with cloud.conf", async () => {
    await writeSlurmFiles(dir, await slurmFilesOf(SITE, "24.11.5"));
    const next = await slurmFilesOf(SITE, "25.05.3");
    const site = { confPath: join(dir, "slurm.conf"), env: {} };
    const outcome = await changeTopology(NO_TOPOLOGY, next["cloud_topology.conf"], site, next["topology.yaml"]);
    assert.match(outcome.reason, /Restart the agent/);
    assert.equal(existsSync(join(dir, "topology.yaml")), false);
  });

  for (const [site, version, running, found, expected] of [
    [{}, "24.11.5", TREE, { yamlBy: "slurm-gcp" }, /^$/],
    [{}, "25.05.3", TREE, { yamlBy: "slurm-gcp" }, /^fail slurm-gcp's topology.yaml overrides/],
    [{ mode: "shadow" }, "25.05.3", TREE, { yamlBy: "slurm-gcp" }, /^warn slurm-gcp's/],
    [{}, "25.05.3", TREE, { yamlBy: "site" }, /^warn The site's own/],
    [{ nodeset: { gpu: racks(3, 1) } }, "24.11.5", TREE, {}, /^$/],
    [SITE, "22.05.8", TREE, {}, /^warn .*too old/],
    [SITE, "24.11.5", BLOCK, {}, /^ok/],
    [SITE, "24.11.5", TREE, {}, /^warn .*not have the blocks yet/],
    [SITE, "24.11.5", TREE, { plugin: TREE }, /^warn .*TopologyPlugin in slurm.conf/],
    [asking(TREE), "24.11.5", TREE, {}, /^warn .*cloud_parameters.topology_plugin/],
    [WITH_SLICES, "24.11.5", TREE, {}, /^warn .*TPU slices/],
    [SITE, "25.05.3", TREE, { yamlBy: "slurmburst" }, /^ok/],
    [SITE, "25.05.3", TREE, {}, /^warn .*not have the blocks yet/],
    [WITH_DYNAMIC, "25.05.3", TREE, { yamlBy: "slurmburst" }, /^warn .*wide has dynamic nodes/],
    [TWO_SIZES, "25.05.3", TREE, { yamlBy: "slurmburst" }, /^warn .*batch has racks of several sizes/],
    [SIZES_APART, "25.05.8", TREE, { yamlBy: "slurmburst" }, /^ok/],
    [SIZES_APART, "24.11.5", BLOCK, {}, /^warn .*whole cluster the smallest/],
  ] as const) {
    it(`has doctor say ${expected.source} on ${version}, with ${JSON.stringify(found)}`, () => {
      const settings = new Map(Object.entries({ SLURM_VERSION: version, TopologyPlugin: running }));
      const findings = judgeTopology(settings, testConfig(site), found);
      assert.match(findings.map(({ status, detail }) => `${status} ${detail}`).join("\n"), expected);
    });
  }
});
