import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { silenceNotes } from "../../../scripts/cli/against-live.ts";
import { impactsOf } from "../../../shared/core/change/impacts.ts";
import { configInForce, hookNodesets } from "../../../shared/core/change/in-force.ts";
import { CLASS_TEXTS, KEY_CLASSES } from "../../../shared/core/change/key-classes.ts";
import { planChange } from "../../../shared/core/change/plan.ts";
import { previewChange } from "../../../shared/core/change/preview.ts";
import { describeWait, waitOf } from "../../../shared/core/change/waits.ts";
import { condorNodesetSchema } from "../../../shared/core/config/schema/condor-schema.ts";
import {
  configSchema,
  nodesetSchema,
  partitionSchema,
  tpuNodesetSchema,
} from "../../../shared/core/config/schema/config-schema.ts";
import { compressHostlist } from "../../../shared/core/slurm/hostlist.ts";
import { testConfig } from "../../support/config.ts";
import { ALL, define, job, LARGER, NO_NODES, partitioned, SHRUNK, slurm } from "./definitions.ts";

describe("the classes of keys", () => {
  const sections = {
    cloud_parameters: configSchema.shape.cloud_parameters.unwrap(),
    nodeset: nodesetSchema,
    nodeset_tpu: tpuNodesetSchema,
    nodeset_condor: condorNodesetSchema,
    nodeset_dyn: configSchema.shape.nodeset_dyn.unwrap().valueType,
    partitions: partitionSchema,
  };
  for (const [section, schema] of Object.entries({ top: configSchema, ...sections })) {
    it(`cover exactly the keys of ${section}`, () => {
      const keys = Object.keys(schema.shape).filter((key) => section !== "top" || !(key in sections));
      assert.deepEqual([...KEY_CLASSES.get(section).keys()].sort(), keys.sort());
    });
  }

  it("are in the manual, each with its keys", () => {
    const rows = readFileSync(new URL("../../../docs/reference/changes.md", import.meta.url), "utf8").split("\n");
    for (const [key, name] of [...KEY_CLASSES.values()].flatMap((keys) => [...keys])) {
      const row = rows.find((line) => line.startsWith(`| \`${name}\` |`));
      assert.ok(name in CLASS_TEXTS && row?.includes(`\`${key}\``), `${key} is not listed as ${name}`);
    }
  });
});

describe("the nodes that an edit affects", () => {
  const apart = { partitions: { batch: { partition_nodeset: ["other"] } } };
  const switchType = (name) => ({ cloud_parameters: { switch_type: `switch/${name}` } });
  const scripts = (...prolog_scripts) => ({ prolog_scripts });
  const everything = `cluster ${ALL},lab-other-[0-3]`;
  const CASES: [string, [object | null, object?], [object | null, object?], string][] = [
    ["no edit", [{}], [{}], ""],
    ["more nodes", [{}], [{ node_count_dynamic_max: 9 }], ""],
    ["more static nodes", [{}], [{ node_count_static: 2, node_count_dynamic_max: 2 }], ""],
    ["a new nodeset", [null], [{}], ""],
    ["another image, price and zone", [{}], [{ image: "x", hourly_cost: 2, zone_policy_allow: ["us-central1-c"] }], ""],
    ["a weight and a feature", [{}], [{ node_conf: { Weight: 3, Features: "x" } }], ""],
    ["another template of the same hardware", [{ instance_template: "small" }], [{ instance_template: "alike" }], ""],
    ["a template of unknown hardware", [{}], [{ instance_template: "misspelt", ...SHRUNK }], ""],
    ["fewer nodes", [{}], [SHRUNK], "remove lab-cpu-[2-3]"],
    ["no nodes", [{}], [{ ...LARGER, node_count_dynamic_max: 0 }], `remove ${ALL}`],
    ["a removed nodeset", [{}], [null], `remove ${ALL}`],
    ["a larger machine", [{}], [LARGER], `replace ${ALL}`],
    ["another machine of the same size", [{}], [{ machine_type: "n2d-standard-4" }], `replace ${ALL}`],
    ["a larger machine and fewer nodes", [{}], [{ ...LARGER, ...SHRUNK }], `replace ${ALL}`],
    ["a larger template", [{ instance_template: "small" }], [{ instance_template: "large" }], `replace ${ALL}`],
    [
      "a template in place of an unknown one",
      [{ instance_template: "x" }],
      [{ instance_template: "small" }],
      `replace ${ALL}`,
    ],
    ["one thread for each core", [{}], [{ threads_per_core: 1 }], `replace ${ALL}`],
    ["less memory in node_conf", [{}], [{ node_conf: { realmemory: 999 } }], `replace ${ALL}`],
    ["another region", [{}], [{ zone_policy_allow: ["us-east1-b"] }], `replace ${ALL}`],
    ["a nodeset that leaves its last partition", [{}], [{}, apart], `replace ${ALL}`],
    ["a nodeset that was in no partition", [{}, apart], [{ image: "x" }, apart], ""],
    ["a feature under Slurm's other name for it", [{}], [{ node_conf: { Feature: "x" } }], ""],
    ["a setting that only ends like a label", [{}], [{ node_conf: { ActiveFeatures: "x" } }], `replace ${ALL}`],
    ["a setting that only begins like a label", [{}], [{ node_conf: { WeightLimit: 1 } }], `replace ${ALL}`],
    ["a node_conf that spells out the CPUs that there are", [{}], [{ node_conf: { cpus: 4 } }], ""],
    ["a first few nodes, of another machine", [NO_NODES], [LARGER], ""],
    ["a nodeset that moves to another partition", [{}], [{}, partitioned({ batch: ["other"], second: ["cpu"] })], ""],
    ["a first prolog", [{}], [{}, scripts("a")], ""],
    ["a switch plugin", [{}], [{}, switchType("nvidia_imex")], everything],
    ["no more switch plugin", [{}, switchType("nvidia_imex")], [{}], everything],
    ["a misspelt switch plugin", [{}], [{}, switchType("nvidia_imexx")], ""],
    ["a second prolog", [{}, scripts("a")], [{}, scripts("a", "b")], ""],
    ["no more prolog", [{}, scripts("a")], [{}], ""],
    ["PrologFlags", [{}], [{}, { cloud_parameters: { prolog_flags: "Alloc" } }], everything],
  ];
  for (const [what, before, after, expected] of CASES) {
    it(`are ${expected || "none"} for ${what}`, async () => {
      const impacts = impactsOf(await define(...before), await define(...after));
      assert.equal(impacts.map(({ kind, nodes }) => `${kind} ${compressHostlist(nodes)}`).join(), expected);
    });
  }
});

describe("a step of a change", () => {
  const STATES: [string, "applies" | "waits" | "powers down"][] = [
    ["IDLE+POWERED_DOWN", "applies"],
    ["DOWN+DRAIN+POWERED_DOWN", "applies"],
    ["IDLE", "powers down"],
    ["IDLE+MAINTENANCE+RESERVED", "powers down"],
    ["IDLE+DRAIN", "waits"],
    ["IDLE+FAIL", "waits"],
    ["DOWN", "waits"],
    ["MIXED", "waits"],
    ["IDLE+REBOOT_REQUESTED", "waits"],
    ["IDLE+POWER_DOWN", "waits"],
    ["IDLE+POWERING_DOWN", "waits"],
    ["IDLE+POWERING_UP", "waits"],
    ["IDLE+POWERED_DOWN+POWER_UP", "waits"],
    ["ALLOCATED+POWERED_DOWN", "waits"],
  ];
  for (const [state, outcome] of STATES) {
    it(`${outcome} with a closed node that is ${state}`, async () => {
      const [applied, desired] = [await define(), await define(LARGER)];
      const { target, powerDown, waiting } = planChange(applied, desired, slurm({ state }));
      assert.deepEqual(powerDown, outcome === "powers down" ? ["lab-cpu-3"] : []);
      assert.deepEqual(target.shapes, (outcome === "applies" ? desired : applied).shapes);
      assert.deepEqual(
        waiting.map(({ nodes }) => nodes),
        outcome === "applies" ? [] : ["lab-cpu-3"],
      );
    });
  }

  for (const [state, isPoweredDown, waits] of [
    ["IDLE+POWERED_DOWN", true, true],
    ["IDLE+POWERING_DOWN", false, true],
    ["IDLE+DRAIN+POWERED_DOWN", false, false],
    ["DOWN+POWERED_DOWN", false, false],
  ] as const) {
    it(`${isPoweredDown ? "powers down" : "leaves"} a node that is ${state} and has had no suspend`, async () => {
      const now = { ...slurm({ state }), unsuspended: new Set(["lab-cpu-3"]) };
      const { powerDown, waiting } = planChange(await define(), await define(LARGER), now);
      assert.deepEqual([powerDown, waiting.length > 0], [isPoweredDown ? ["lab-cpu-3"] : [], waits]);
    });
  }

  for (const state of ["IDLE+POWERED_DOWN", "IDLE"]) {
    it(`waits for a node that is ${state} and may run a forgotten job, and does not power it down`, async () => {
      const now = { ...slurm({ state }), guarded: new Set(["lab-cpu-3"]) };
      const { powerDown, waiting } = planChange(await define(), await define(LARGER), now);
      assert.deepEqual([powerDown, waiting.map(({ nodes }) => nodes)], [[], ["lab-cpu-3"]]);
    });
  }

  it("neither applies nor powers down before every node is closed", async () => {
    for (const state of ["IDLE+POWERED_DOWN", "IDLE"]) {
      const now = slurm({ state, closed: "lab-cpu-[0-2]" });
      const plan = planChange(await define(), await define({ ...LARGER, ...SHRUNK }), now);
      assert.deepEqual([plan.waiting.length, plan.powerDown], [1, []]);
      assert.deepEqual(plan.closed, { replace: ["lab-cpu-0", "lab-cpu-1"], remove: ["lab-cpu-2", "lab-cpu-3"] });
    }
  });

  it("makes static nodes dynamic before it powers them down", async () => {
    const counts = { node_count_static: 4, node_count_dynamic_max: 0 };
    const [desired, now] = [await define({ ...LARGER, ...counts }), slurm({ state: "IDLE" })];
    const first = planChange(await define(counts), desired, now);
    assert.deepEqual([first.powerDown, first.target.config.nodeset.cpu], [[], (await define()).config.nodeset.cpu]);
    assert.deepEqual(planChange(first.target, desired, now).powerDown, ["lab-cpu-3"]);
  });

  it("gives a shrinking nodeset its other new settings, and another nodeset all of its own", async () => {
    const cpu = { image: "x", node_count_static: 1 };
    const nodeset = (count) => ({
      cpu: { ...cpu, node_count_dynamic_max: count },
      other: { node_count_dynamic_max: 9 },
    });
    const { target } = planChange(await define(), await define({}, { nodeset: nodeset(1) }), slurm({ state: "MIXED" }));
    assert.deepEqual(target.config.nodeset, testConfig({ nodeset: nodeset(3) }).nodeset);
  });

  it("keeps Slurm's old cluster-wide settings until every node is powered down", async () => {
    const top = { epilog_scripts: ["a"], cloud_parameters: { switch_type: "switch/nvidia_imex", resume_rate: 5 } };
    const now = slurm({ state: "MIXED", closed: `${ALL},lab-other-[0-3]` });
    const { config } = planChange(await define(), await define({}, top), now).target;
    const { switch_type, resume_rate } = config.cloud_parameters;
    assert.deepEqual([config.epilog_scripts, switch_type, resume_rate], [["a"], undefined, 5]);
  });

  const FEATURED = { node_conf: { Features: "a,b" } };
  const GPU = { machine_type: "g2-standard-4" };
  const JOBS: [string, object, object, object, "applies" | "waits" | "stays open"][] = [
    ["runs elsewhere", {}, SHRUNK, job("RUNNING", { nodes: "lab-cpu-1" }), "applies"],
    ["is completing on a removed node", {}, SHRUNK, job("COMPLETING", { nodes: "lab-cpu-2" }), "waits"],
    ["is queued for any node", {}, SHRUNK, job("PENDING", {}), "applies"],
    ["is queued for a node that stays", {}, LARGER, job("PENDING", { required: "lab-cpu-2" }), "applies"],
    ["is queued for a removed node", {}, SHRUNK, job("PENDING", { required: "lab-cpu-2" }), "stays open"],
    [
      "is queued for a removed node in a partition from outside the file",
      {},
      SHRUNK,
      job("PENDING", { partitions: ["site"], required: "lab-cpu-2,login" }),
      "stays open",
    ],
    ["is queued for a node that the file never had", {}, SHRUNK, job("PENDING", { required: "login" }), "applies"],
    [
      "is queued for a removed node, and for too many",
      {},
      SHRUNK,
      job("PENDING", { required: "lab-cpu-2", nodeCount: 9 }),
      "stays open",
    ],
    [
      "is also queued in a partition from outside the file",
      {},
      SHRUNK,
      job("PENDING", { partitions: ["site", "batch"], nodeCount: 7 }),
      "stays open",
    ],
    [
      "already runs on all the CPUs it needs",
      LARGER,
      {},
      job("RUNNING", { nodes: "lab-cpu-1", perNode: { cpus: 8 } }),
      "waits",
    ],
    ["needs as many nodes as are left", {}, SHRUNK, job("PENDING", { nodeCount: 6 }), "applies"],
    ["needs more nodes than are left", {}, SHRUNK, job("PENDING", { nodeCount: 7 }), "stays open"],
    ["needs more nodes than there ever were", {}, SHRUNK, job("PENDING", { nodeCount: 9 }), "applies"],
    ["needs as many CPUs as are left", {}, SHRUNK, job("PENDING", { cpus: 24 }), "applies"],
    ["needs more CPUs than are left", {}, SHRUNK, job("PENDING", { cpus: 25 }), "stays open"],
    ["needs the new node's CPUs", LARGER, {}, job("PENDING", { perNode: { cpus: 4 } }), "applies"],
    ["needs the old node's CPUs", LARGER, {}, job("PENDING", { perNode: { cpus: 8 } }), "stays open"],
    ["needs 8 CPUs on one node", LARGER, {}, job("PENDING", { cpus: 8, maxNodes: 1 }), "stays open"],
    ["needs 8 CPUs on two nodes", LARGER, {}, job("PENDING", { cpus: 8, maxNodes: 2 }), "applies"],
    ["needs 8 CPUs anywhere", LARGER, {}, job("PENDING", { cpus: 8 }), "applies"],
    [
      "needs 8 CPUs on one node of those that stay",
      LARGER,
      { ...LARGER, ...SHRUNK },
      job("PENDING", { cpus: 8, maxNodes: 1 }),
      "applies",
    ],
    [
      "needs 7 GB for each of 4 CPUs",
      LARGER,
      {},
      job("PENDING", { mbPerCpu: 7000, perNode: { cpus: 4 } }),
      "stays open",
    ],
    ["needs 7 GB for each of 2 CPUs", LARGER, {}, job("PENDING", { mbPerCpu: 7000, perNode: { cpus: 2 } }), "applies"],
    ["needs more GPUs than are left", GPU, { ...GPU, ...SHRUNK }, job("PENDING", { gpus: 3 }), "stays open"],
    ["needs as many GPUs as are left", GPU, { ...GPU, ...SHRUNK }, job("PENDING", { gpus: 2 }), "applies"],
    ["needs the old node's memory", LARGER, {}, job("PENDING", { perNode: { memoryMb: 20_000 } }), "stays open"],
    ["needs the old node's feature", FEATURED, LARGER, job("PENDING", { constraint: "b" }), "stays open"],
    [
      "needs a feature that stays",
      FEATURED,
      { ...FEATURED, ...LARGER },
      job("PENDING", { constraint: "b" }),
      "applies",
    ],
    ["needs a feature that is dropped", FEATURED, {}, job("PENDING", { constraint: "b" }), "stays open"],
    ["needs the old node's GPU", GPU, {}, job("PENDING", { perNode: { gpus: 1 } }), "stays open"],
  ];
  for (const [what, before, after, queued, outcome] of JOBS) {
    it(`${outcome} with a job that ${what}`, async () => {
      const { closed, waiting } = planChange(await define(before), await define(after), slurm({ jobs: [queued] }));
      assert.deepEqual(
        waiting.map(({ jobs }) => jobs),
        outcome === "applies" ? [] : [[7]],
      );
      assert.equal(closed.replace.length + closed.remove.length === 0, outcome === "stays open");
    });
  }

  it("keeps a dropped feature, and the static nodes, only while a queued job needs it", async () => {
    const counts = { node_count_static: 1, node_count_dynamic_max: 3 };
    const applied = await define({ ...FEATURED, ...counts });
    for (const after of [counts, SHRUNK]) {
      const desired = await define(after);
      const cpuWith = (state) =>
        planChange(applied, desired, slurm({ jobs: [job(state, { constraint: "b" })] })).target.config.nodeset.cpu;
      assert.deepEqual(cpuWith("PENDING"), applied.config.nodeset.cpu);
      assert.deepEqual(cpuWith("RUNNING"), desired.config.nodeset.cpu);
    }
  });

  it("drains a removed partition before it drops it, and gives its successor the default", async () => {
    const partition = { partition_nodeset: ["cpu", "other"], partition_conf: { Default: "YES" } };
    const desired = await define({}, { partitions: { renamed: partition } });
    const { target } = planChange(await define(), desired, slurm({}));
    const settings = Object.values(target.config.partitions).map(({ partition_conf }) => partition_conf);
    assert.deepEqual(settings, [{ Default: "YES" }, { State: "DRAIN" }]);
    const [wait] = planChange(target, desired, slurm({ jobs: [job("PENDING", {})] })).waiting;
    assert.equal(describeWait(wait), "partition batch: it is removed; waiting for job 7");
    assert.equal(planChange(target, desired, slurm({})).target, desired);
  });

  it("leaves a partition its nodeset while a queued job needs that", async () => {
    const partitions = { batch: { partition_nodeset: ["other"] }, second: { partition_nodeset: ["cpu"] } };
    const [applied, desired] = [await define(), await define({}, { partitions })];
    const membersWith = (nodeCount) =>
      planChange(applied, desired, slurm({ jobs: [job("PENDING", { nodeCount })] })).target.config.partitions.batch;
    assert.deepEqual(
      [4, 5].map((count) => membersWith(count).partition_nodeset),
      [["other"], ["other", "cpu"]],
    );
  });

  it("lists a bounded number of jobs", () => {
    const jobs = Array.from({ length: 102 }, (_, at) => ({ id: 102 - at }));
    assert.match(
      describeWait(waitOf("x", "y", ["n-1"], jobs)),
      /jobs 1, 2, .* 100 and 2 more, and for n-1 to power down$/,
    );
  });

  it("is told with a warning if the agent has stopped reporting", async () => {
    const { config } = await define();
    assert.deepEqual(silenceNotes(1000, config), []);
    assert.match(silenceNotes(600_000, config).join(), /last reported 600 s ago/);
  });

  it("is told beforehand, or that the edit would be refused", async () => {
    const now = slurm({ state: "MIXED", closed: "", jobs: [job("RUNNING", { nodes: "lab-cpu-3" })] });
    const preview = previewChange(await define(), await define({ ...SHRUNK, image: "x" }), now);
    assert.deepEqual(
      [preview.changes.map((each) => `${each.key} ${each.class}`), preview.closed, preview.waiting[0].jobs],
      [["nodeset.cpu.node_count_dynamic_max count", "nodeset.cpu.image next-vm"], "lab-cpu-[2-3]", [7]],
    );
    assert.equal(previewChange(await define(), await define(SHRUNK, { project: "else" }), now).closed, "");
  });
});

describe("the configuration in force", () => {
  const CASES: [string, object | null, object | null, object | null, true?][] = [
    ["other settings at once", {}, { image: "x" }, { image: "x" }],
    ["more nodes at once", {}, { node_count_dynamic_max: 9 }, { node_count_dynamic_max: 9 }],
    ["Slurm's count while it is the larger", {}, { ...SHRUNK, image: "x" }, { image: "x" }],
    ["Slurm's static nodes", {}, { node_count_static: 4, node_count_dynamic_max: 0 }, {}],
    [
      "all of Slurm's nodeset while its machine differs",
      {},
      { ...LARGER, node_count_dynamic_max: 9, image: "x" },
      {},
      true,
    ],
    ["Slurm's nodeset while its region differs", {}, { zone_policy_allow: ["us-east1-b"] }, {}, true],
    ["a removed nodeset that Slurm still has", {}, null, {}, true],
    ["no nodeset that Slurm lacks", null, {}, null],
  ];
  for (const [what, applied, desired, expected, isOutgoing] of CASES) {
    it(`has ${what}`, async () => {
      const inForce = configInForce(
        (await define(desired, { max_hourly_cost: 3 })).config,
        (await define(applied)).config,
      );
      const { nodeset } = (await define(expected)).config;
      if (isOutgoing) nodeset.cpu.is_outgoing = true;
      assert.deepEqual([inForce.nodeset, inForce.max_hourly_cost], [nodeset, 3]);
    });
  }

  it("is the newest one in shadow mode, without a report of Slurm's, and beside another cluster's", async () => {
    const [{ config }, { config: shadow }] = [await define(LARGER), await define(LARGER, { mode: "shadow" })];
    assert.equal(configInForce(shadow, (await define()).config), shadow);
    assert.equal(configInForce(config, undefined), config);
    assert.equal(configInForce(config, (await define({}, { slurm_cluster_name: "old" })).config), config);
  });

  it("is the newest one when Slurm has its nodesets and partitions", async () => {
    const { config } = await define({}, { max_hourly_cost: 3 });
    assert.equal(configInForce(config, (await define()).config), config);
  });

  it("keeps pilots apart from VMs, and has no section for them without any", async () => {
    const withPool = async (count) =>
      (await define({}, { nodeset_condor: { pool: { node_count_dynamic_max: count } } })).config;
    const { nodeset, nodeset_condor } = configInForce(await withPool(1), await withPool(2));
    assert.deepEqual([Object.keys(nodeset), Object.keys(nodeset_condor)], [["cpu", "other"], ["pool"]]);
    assert.equal(configInForce(await withPool(1), (await define()).config).nodeset_condor, undefined);
  });

  const HOOKS = [
    ["without a stage", {}, undefined, [0, 4]],
    ["if Slurm has fewer nodes", {}, SHRUNK, [0, 4]],
    ["if Slurm has as many nodes", { node_count_static: 1, node_count_dynamic_max: 3 }, {}, [1, 3]],
  ] as const;
  for (const [when, desired, applied, counts] of HOOKS) {
    it(`gives the hooks the newest counts ${when}`, async () => {
      const { cpu } = hookNodesets((await define(desired)).config, applied && { applied: await define(applied) });
      assert.deepEqual([cpu.node_count_static, cpu.node_count_dynamic_max], counts);
    });
  }

  it("gives the hooks every node of every stage", async () => {
    const stages = { applied: await define(), next: { definition: await define({ node_count_dynamic_max: 6 }) } };
    const { config } = await define(null);
    assert.equal(hookNodesets(config, stages).cpu.node_count_dynamic_max, 6);
    assert.equal(hookNodesets(config, { applied: stages.applied }).cpu.node_count_dynamic_max, 4);
  });
});
