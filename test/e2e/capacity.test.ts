import assert from "node:assert/strict";
import { until, useCluster } from "../support/local-cluster.ts";

const [A, B] = ["us-central1-a", "us-central1-b"];
const SETTINGS = `machine_type: n2-standard-2, zone_policy_allow: [${A}, ${B}], node_count_dynamic_max: 4`;
const SPOT = `${SETTINGS}, spot: true, fallbacks: [{machine_type: n2d-standard-2}, {spot: false}]`;
// Each test has a nodeset of its own, so none waits for another's nodes or cool-down.
const NODESETS = {
  zonesbatch: SETTINGS,
  zonesrun: SETTINGS,
  spotsbatch: SPOT,
  spotsrun: SPOT,
  empty: SPOT,
  told: SETTINGS,
  large: SETTINGS,
  dud: SETTINGS,
};
/** The breaker's test waits this out once, and a good boot on a busy machine must fit in it. */
const DUD_RESUME_SECONDS = 30;
/** A local cool-down is 10 s, and a pass comes every 2 s. */
const PASSES_IN_A_COOLDOWN = 6;
const CONFIG = [
  "slurm_cluster_name: lab\nproject: demo\nregion: us-central1",
  // No shortage is remembered, so each job meets its own refusals.
  "tuning: {shortage_seconds: 0}",
  "nodeset:",
  ...Object.entries(NODESETS).map(([name, settings]) => `  ${name}: {${settings}}`),
  "partitions:",
  ...Object.keys(NODESETS).map((name) => {
    const conf = name === "dud" ? `, partition_conf: {ResumeTimeout: ${DUD_RESUME_SECONDS}}` : "";
    return `  ${name}: {partition_nodeset: [${name}]${conf}}`;
  }),
].join("\n");

const EVERY_SPOT_OPTION = [
  `${A} n2-standard-2 SPOT`,
  `${B} n2-standard-2 SPOT`,
  `${A} n2d-standard-2 SPOT`,
  `${B} n2d-standard-2 SPOT`,
];
const NO_CAPACITY = /slurmburst:no-capacity ZONE_RESOURCE_POOL_EXHAUSTED.*us-central1-a, us-central1-b/;

interface CreateBody {
  instanceProperties: { machineType: string; scheduling: { provisioningModel: string } };
}

describe("a local cluster that is short of capacity", function () {
  const cluster = useCluster(this);
  before(() => cluster().up(CONFIG, "--sync-seconds", "2", "--boot-seconds", "0"));
  afterEach(async () => {
    await cluster().run("scancel", "--me");
    await cluster().fault("clear");
  });

  /** What each create call for the nodeset's first node asked for, and where. */
  async function asked(nodeset: string) {
    return (await cluster().createCalls(`lab-${nodeset}-0`)).map(({ url, body }) => {
      const { machineType, scheduling } = (body as CreateBody).instanceProperties;
      return `${/zones\/([\w-]+)/.exec(url)?.[1]} ${machineType} ${scheduling.provisioningModel}`;
    });
  }

  /** The zone of each VM that the nodeset has ever had. */
  const zonesOfVms = (nodeset: string) =>
    cluster()
      .log("vms")
      .filter(({ nodes, message }) => String(nodes).startsWith(`lab-${nodeset}-`) && message === "The VM is RUNNING")
      .map(({ zone }) => zone);

  const untilRequeued = (id: string) =>
    until(`job ${id} is requeued`, async () => Number(await cluster().job(id, "RestartCnt")) > 0);

  const untilReason = (node: string, reason: RegExp) =>
    until(`${node} is DOWN for ${reason}`, async () => {
      const now = await cluster().node(node);
      return now.state.startsWith("DOWN") && reason.test(now.reason ?? "");
    });

  const TASK = "echo $SLURM_JOB_ID $SLURMD_NODENAME";
  /** Each runs a two-node job to its end, and returns what the tasks printed. */
  const LAUNCHERS = {
    async sbatch(partition: string) {
      const id = await cluster().submit(`srun sh -c '${TASK}'`, "-N2", "-p", partition);
      await cluster().untilJob(id, "COMPLETED");
      return cluster().output(id);
    },
    async srun(partition: string) {
      return (await cluster().run("srun", "-N2", "-p", partition, "sh", "-c", TASK)).split("\n").sort();
    },
  };

  for (const [launcher, launch] of Object.entries(LAUNCHERS)) {
    async function assertRunsAtFirstTry(nodeset: string) {
      const lines = await launch(nodeset);
      const id = lines[0]?.split(" ")[0] ?? "";
      assert.deepEqual(lines, [`${id} lab-${nodeset}-0`, `${id} lab-${nodeset}-1`]);
      assert.equal(await cluster().job(id, "RestartCnt"), "0");
    }

    it(`runs an ${launcher} job in the second zone, with no requeue, when the first is empty`, async () => {
      const nodeset = launcher === "srun" ? "zonesrun" : "zonesbatch";
      await cluster().fault("stockout", "--zone", A);
      await assertRunsAtFirstTry(nodeset);
      assert.deepEqual(await asked(nodeset), [`${A} n2-standard-2 STANDARD`, `${B} n2-standard-2 STANDARD`]);
      assert.deepEqual(zonesOfVms(nodeset), [B, B]);
    });

    it(`runs an ${launcher} job on demand, with no requeue, when every Spot option is empty`, async () => {
      const nodeset = `spot${launcher}`;
      await cluster().fault("stockout", "--spot");
      await assertRunsAtFirstTry(nodeset);
      assert.deepEqual(await asked(nodeset), [...EVERY_SPOT_OPTION, `${A} n2-standard-2 STANDARD`]);
      assert.deepEqual(zonesOfVms(nodeset), [A, A]);
    });
  }

  it("tells a job that everything is empty, leaves no VM, and runs it by itself once capacity is back", async () => {
    await cluster().fault("stockout");
    const id = await cluster().submit("true", "-N2", "-p", "empty");
    await untilRequeued(id);
    const comment = await cluster().job(id, "Comment");
    assert.match(comment, NO_CAPACITY);
    assert.match(comment, /Spot n2-standard-2.*Spot n2d-standard-2.*on-demand n2-standard-2/);
    await untilReason("lab-empty-3", /^slurmburst:no-capacity/);
    assert.deepEqual(await cluster().vms("lab-empty-"), []);
    await cluster().fault("clear");
    await cluster().untilJob(id, "COMPLETED");
  });

  it("tells an srun user that everything is empty, and leaves no VM", async () => {
    await cluster().fault("stockout");
    const { code, stderr } = await cluster().tryRun("srun", "-N2", "-p", "told", "true");
    assert.match(stderr, NO_CAPACITY);
    assert.equal(code, 1, stderr);
    assert.deepEqual(await cluster().vms("lab-told-"), []);
  });

  it("holds a job that can never fit the quota, naming metric, limit and need, and runs a smaller one", async () => {
    await cluster().untilNoVm();
    await cluster().fault("quota", "--cpus", "5");
    const id = await cluster().submit("true", "-N3", "-p", "large");
    await untilRequeued(id);
    await cluster().untilJob(id, "PENDING");
    assert.match(await cluster().job(id, "Comment"), /^slurmburst:quota .*CPUS has a limit of 5, and 3 .* need 6$/);
    assert.deepEqual(zonesOfVms("large"), []);
    await cluster().run("srun", "-N2", "-p", "large", "true");
    assert.equal(await cluster().job(id, "Priority"), "0.00000000000000");
    assert.equal(await cluster().job(id, "RestartCnt"), "1");
    await cluster().fault("clear");
    await cluster().run("scontrol", "release", id);
    await cluster().untilJob(id, "COMPLETED");
  });

  it("pauses a nodeset whose VMs never join, saves a console, and runs the job after `release`", async () => {
    for (const index of [0, 1, 2, 3]) await cluster().fault("no-boot", `lab-dud-${index}`);
    const id = await cluster().submit("true", "-N3", "-p", "dud");
    await untilReason("lab-dud-3", /^slurmburst:breaker-open.*never joined.*slurmburst release dud/);
    await cluster().untilNoVm("lab-dud-");
    const saved = cluster()
      .log("functions")
      .flatMap(({ object }) => (typeof object === "string" ? object : []));
    assert.match(saved.join(), /consoles\/dud\//);

    // Neither the cure nor the end of a cool-down closes the breaker.
    await cluster().fault("clear");
    const made = zonesOfVms("dud").length;
    await cluster().untilPasses(PASSES_IN_A_COOLDOWN);
    assert.equal(zonesOfVms("dud").length, made);
    assert.equal(await cluster().job(id, "State"), "PENDING");

    await cluster().run("slurmburst", "release", "dud");
    await cluster().untilJob(id, "COMPLETED");
  });
});
