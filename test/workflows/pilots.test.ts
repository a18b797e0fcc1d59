import assert from "node:assert/strict";
import { directBlobs } from "../../emulator/storage/direct.ts";
import { WAITED_TOO_LONG } from "../../emulator/condor/model.ts";
import { pilotPorts } from "../../scripts/dev/simulator/virtual/pilots.ts";
import { VirtualProcess } from "../../scripts/dev/simulator/virtual/process.ts";
import { metricsOf } from "../../scripts/agent/http/metrics.ts";
import { EVICTED_HOLD_REASON } from "../../shared/adapters/condor/schedd/api.ts";
import { parseConfig } from "../../shared/core/config/reading/parse.ts";
import { pilotsOnly } from "../../shared/core/config/sides.ts";
import { pilotCounts } from "../../shared/core/status/pilots.ts";
import { Cloud } from "../../shared/workflows/cloud.ts";
import { readFleetStatus, readPilotStatus } from "../../shared/workflows/state/fleet-status.ts";
import { readMonthlyCosts } from "../../shared/workflows/operator/cost.ts";
import { purge } from "../../shared/workflows/operator/purge.ts";
import { obstaclesToDestroy } from "../../shared/workflows/operator/vacancy.ts";
import { runScheduledSync } from "../../shared/workflows/steps/scheduled-sync.ts";
import { tellStory } from "../../shared/workflows/operator/why.ts";
import { MINUTE, SECOND, TestCluster } from "../support/virtual-cluster.ts";

const NODE = "lab-pool-0";
const CE = "ce.example.org";
const REMOTE = { ce: CE, use_local_schedd: false };
const VMS = { machine_type: "n2-standard-4", node_count_dynamic_max: 4 };
let cluster: TestCluster;

/** Without `pool`, the cluster has no pilots. Partition `batch` has both kinds, and `grid` only pilots. */
function load(pool?, top = {}) {
  const file = {
    slurm_cluster_name: "lab",
    project: "demo",
    region: "us-central1",
    nodeset: { cpu: VMS },
    nodeset_condor: pool ? { pool: { node_count_dynamic_max: 4, max_wait_seconds: 90, ...pool } } : {},
    partitions: {
      batch: { partition_nodeset: ["cpu"], partition_nodeset_condor: pool ? ["pool"] : [] },
      ...(pool && { grid: { partition_nodeset_condor: ["pool"] } }),
    },
    ...top,
  };
  return parseConfig([{ name: "config.yaml", text: JSON.stringify(file) }]);
}

function build(loaded, options = {}) {
  const timers = { scanIntervalMs: SECOND, suspendTimeMs: MINUTE, requeueDelayMs: 10 * SECOND };
  cluster = new TestCluster({ loaded, timers, gainsPilots: true, ...options });
}

async function start(pool = {}, top = {}, options = {}) {
  build(load(pool, top), options);
  await cluster.run(MINUTE);
}

function change(loaded) {
  cluster.loaded = loaded;
  cluster.applyOnController(loaded);
}

/** A job that the agent did not submit. */
function add(pilots) {
  const job = { executable: "/bin/true", inputFiles: [], arguments: [], environment: {}, extraSubmit: [] };
  const submission = { ...job, tag: "added", processors: 1, memoryMb: 1000, pilots };
  return cluster.condor.submit("local", submission, { cause: "added" })[0];
}

/** The next submit meets the mishap. */
function strikeSubmit(mishap, then = () => {}) {
  cluster.around.mishapFor = ({ name }) => {
    if (name !== "schedd.submit") return "none";
    cluster.around.mishapFor = () => "none";
    then();
    return mishap;
  };
}

async function purgeAll(change = (capacity) => capacity) {
  let outcome;
  void cluster.functions.invoke("operator", async (cloud) => {
    const { config, version } = cluster.loaded;
    const nowhere = { load: async () => undefined, save: async () => {} };
    const own = pilotPorts(new VirtualProcess("operator", cluster.around), cluster.condor, nowhere, () => config);
    const loadConfig = async () => ({ config: pilotsOnly(config), version });
    const pilots = new Cloud({ ...cloud.ports, ...own, capacity: change(own.capacity), loadConfig });
    outcome = await purge(cloud, async () => true, pilots);
  });
  await cluster.until("the purge ends", () => outcome, 20 * MINUTE);
  return outcome;
}

const blobs = () => directBlobs(cluster.storage, cluster.bucketPath, "operator");
const pilot = () => cluster.condor.jobs(NODE)[0];
const submits = () => cluster.condor.submissions.map(({ pilots }) => pilots.nodes.join());
const nodesOf = (job) => cluster.slurm.job(job).nodes.join();
const untilReason = (pattern, limitMs?) =>
  cluster.until(`the Reason is ${pattern}`, () => pattern.test(cluster.slurm.node(NODE).reason ?? ""), limitMs);
const untilNoPilot = () => cluster.until("no pilot remains", () => cluster.condor.jobs().length === 0);

describe("pilots", () => {
  for (const version of ["22.05.8", "24.11.5"]) {
    it(`go in one batch, give Slurm ${version} their addresses, and are removed by the suspend`, async () => {
      await start({ processors: 2, memory_mb: 3000 }, {}, { version });
      const job = await cluster.runJob(3);
      assert.deepEqual(submits(), ["lab-pool-0,lab-pool-1,lab-pool-2"]);
      const [{ processors, memoryMb, maxWaitSeconds }] = cluster.condor.submissions;
      assert.deepEqual([processors, memoryMb, maxWaitSeconds], [2, 3000, 90]);
      assert.equal(cluster.slurm.node(NODE).address, pilot().vm.address);
      cluster.slurm.cancel(job);
      assert.ok((await untilNoPilot()) < MINUTE + 10 * SECOND);
      assert.deepEqual([cluster.calls("bulkInsert"), cluster.alerts("orphans")], [[], []]);
    });
  }

  it("keep a static node up, with a new pilot when the old one is evicted", async () => {
    await start({ node_count_static: 1 });
    await cluster.until("it runs", () => cluster.serving.has(NODE));
    const first = pilot();
    cluster.condor.evict(first);
    await cluster.until("another runs", () => cluster.serving.has(NODE));
    assert.deepEqual([first.status, cluster.condor.jobs().length], ["aborted", 1]);
  });

  for (const hours of [-24, 24]) {
    it(`are looked after, and their rest ends, on a controller whose clock is set by ${hours} hours and back`, async () => {
      build(load({}));
      cluster.around.skewMs = (kind) => (kind === "agent" ? hours * 60 * MINUTE : 0);
      await cluster.runJob(1, { canRequeue: false });
      cluster.condor.hold(pilot(), "no disk");
      await untilReason(/pilot-held/);
      cluster.around.skewMs = () => 0;
      await cluster.run(10 * MINUTE);
      assert.deepEqual([nodesOf(await cluster.runJob(1)), cluster.alerts("controller-silent")], [NODE, []]);
    });
  }

  it("work while Pub/Sub and Firestore are out", async () => {
    await start();
    for (const service of [cluster.pubsub, cluster.firestore]) service.setOutage(true);
    const job = await cluster.runJob(2);
    cluster.condor.evict(pilot());
    await untilReason(/pilot-evicted/);
    cluster.slurm.cancel(job);
    await untilNoPilot();
  });
});

describe("a partition with pilots and VMs", () => {
  it("buys VMs only when every pilot's node is in use", async () => {
    await start();
    await cluster.runJob(4);
    assert.deepEqual(cluster.compute.vms(), []);
    assert.equal(nodesOf(await cluster.runJob(1)), "lab-cpu-0");
  });

  it("runs one job on both kinds", async () => {
    await start();
    await cluster.runJob(6);
    assert.deepEqual([cluster.condor.jobs().length, cluster.compute.vms().length], [4, 2]);
  });

  it("overflows when the pool gives no slot, and tries the pool again after the rest", async () => {
    await start();
    cluster.condor.slots = 0;
    const job = cluster.submit(1);
    await untilReason(new RegExp(`pilot-held.*${WAITED_TOO_LONG}`));
    await cluster.untilJob(job, "RUNNING");
    assert.deepEqual([nodesOf(job), cluster.requeues(job), submits()], ["lab-cpu-0", 1, [NODE]]);
    assert.deepEqual(cluster.condor.jobs(), []);
    cluster.condor.slots = Infinity;
    await cluster.run(10 * MINUTE);
    assert.equal(nodesOf(await cluster.runJob(1)), NODE);
  });

  it("overflows when a pilot is held, and gives the hold reason on one line", async () => {
    await start();
    const job = cluster.submit(1);
    await cluster.until("it is submitted", pilot);
    cluster.condor.hold(pilot(), 'Transfer input files failure:\n "x" State=resume $(y)');
    await untilReason(/pilot-held.*Transfer input files failure: "x" State=resume \$\(y\)/);
    await cluster.untilJob(job, "RUNNING");
    assert.deepEqual([nodesOf(job), cluster.condor.jobs()], ["lab-cpu-0", []]);
  });

  for (const outage of ["down", "hung"]) {
    for (const hasAnswered of [true, false]) {
      it(`overflows when the schedd is ${outage}, ${hasAnswered ? "after it" : "and never"} has answered`, async () => {
        build(load({}));
        if (hasAnswered) await cluster.run(MINUTE);
        cluster.condor.outages.set("local", outage);
        await cluster.run(SECOND);
        const job = cluster.submit(1);
        await untilReason(/no-capacity.*(Failed to connect|did not answer)/, 4 * MINUTE);
        await cluster.untilJob(job, "RUNNING");
        assert.deepEqual([nodesOf(job), cluster.requeues(job)], ["lab-cpu-0", 1]);
        const { cure } = await tellStory(blobs(), cluster.loaded.config, NODE);
        assert.match(cure, /pilot status --nodeset pool/);
      });
    }
  }
});

describe("a partition of pilots alone", () => {
  const tuning = { max_job_retries: 2, cooldown_seconds: 30 };

  for (const [nodes, apartMs] of [
    [1, 0],
    [3, 0],
    [3, 15 * SECOND],
  ]) {
    it(`holds a job after max_job_retries, and again after its release, if ${nodes} pilots are held ${apartMs} ms apart`, async () => {
      await start({}, { tuning });
      cluster.condor.slots = 0;
      cluster.condor.onVmChange(({ vm, from }) => {
        const [held] = cluster.condor.jobs(vm.name);
        const afterMs = SECOND + apartMs * Number(vm.name.at(-1));
        if (from === undefined) cluster.timeline.after(afterMs, () => cluster.condor.hold(held, "no such input"));
      });
      const job = cluster.submit(nodes, { partition: "grid" });
      for (const tries of [3, 6]) {
        await cluster.run(15 * MINUTE);
        const { state, isHeld, comment } = cluster.slurm.job(job);
        assert.deepEqual([state, isHeld, cluster.requeues(job), cluster.condor.jobs()], ["PENDING", true, tries, []]);
        assert.match(comment, /pilot-held Job \d+ is held, after 3 tries \(scontrol release.*no such input/);
        cluster.slurm.release(job);
      }
    });
  }

  it("counts each try of a job that comes back to a pilot which has waited since an earlier try", async () => {
    await start({ max_wait_seconds: 200 }, { tuning: { ...tuning, max_job_retries: 1 } });
    cluster.condor.slots = 0;
    const job = cluster.submit(2, { partition: "grid" });
    const pilots = () => cluster.slurm.job(job).nodes.flatMap((name) => cluster.condor.jobs(name));
    const holds = [];
    for (let tries = 0; tries < 4; tries++) {
      await cluster.until("it has two pilots", () => pilots().length === 2);
      await cluster.run(3 * SECOND);
      cluster.condor.hold(pilots()[0], "no such input");
      await cluster.until("it is requeued", () => cluster.requeues(job) > tries);
      // The agent holds the job once more when it sees it pending.
      await cluster.run(2 * SECOND);
      holds.push(cluster.slurm.job(job).isHeld === true);
      if (holds.at(-1)) cluster.slurm.release(job);
    }
    assert.deepEqual(holds, [false, true, false, true]);
  });

  it("lets a job wait for a busy pool beyond max_job_retries, and tells it why", async () => {
    await start({}, { tuning });
    cluster.condor.slots = 0;
    const job = cluster.submit(1, { partition: "grid" });
    await cluster.until("it has tried five times", () => cluster.requeues(job) === 5, 30 * MINUTE);
    assert.match(cluster.slurm.job(job).comment, new RegExp(WAITED_TOO_LONG));
    cluster.condor.slots = Infinity;
    await cluster.untilJob(job, "RUNNING");
  });
});

describe("a pass over the pilots", () => {
  const ENDS = [
    ["held", (condor) => condor.hold(pilot(), "over its memory"), /pilot-held.*over its memory/],
    ["evicted", (condor) => condor.evict(pilot()), /pilot-evicted/],
    [
      "evicted and held for that",
      (condor) => condor.evict(pilot()) && condor.hold(pilot(), EVICTED_HOLD_REASON),
      /pilot-evicted/,
    ],
    [
      "held and removed",
      (condor) => condor.hold(pilot(), "no disk") && condor.remove(pilot(), "vanish"),
      /pilot-held.*no disk/,
    ],
    ["finished", (condor) => condor.exit(pilot(), 7), /pilot-ended.*status 7/],
    ["removed", (condor) => condor.remove(pilot(), "vanish"), /pilot-ended.*was removed/],
  ] as const;
  for (const [site, pool] of Object.entries({ "the local pool": {}, "a remote schedd": REMOTE })) {
    for (const [what, end, reason] of ENDS) {
      it(`fails the node of a pilot that is ${what} in ${site}, and its job runs again`, async () => {
        await start(pool);
        const job = await cluster.runJob(1);
        await cluster.run(MINUTE);
        const first = pilot();
        end(cluster.condor);
        await untilReason(reason, 30 * SECOND);
        await cluster.untilJob(job, "RUNNING");
        await cluster.run(10 * MINUTE);
        assert.deepEqual([cluster.requeues(job), cluster.condor.queue.has(first)], [1, false]);
        assert.notEqual(cluster.slurm.node(NODE).base, "DOWN");
      });
    }

    it(`opens the breaker on broken pilots in ${site}, and saves their output`, async () => {
      await start(pool);
      cluster.bootOf = () => undefined;
      cluster.condor.onVmChange(({ vm, to }) => {
        const [job] = cluster.condor.jobs(vm.name);
        if (to === "RUNNING") cluster.timeline.after(SECOND, () => cluster.condor.exit(job, 127, "no slurmd here"));
      });
      cluster.submit(1, { partition: "grid" });
      await cluster.until("the breaker opens", () => cluster.alerts("breaker-open").length > 0, 60 * MINUTE);
      await cluster.run(4 * MINUTE);
      assert.equal(submits().length, cluster.loaded.config.tuning.boot_failures);
      const saved = cluster.logs.flatMap(({ fields }) => fields.object ?? []);
      assert.deepEqual(
        saved.map((name) => cluster.readObject(name)),
        submits().map(() => "no slurmd here"),
      );
    });
  }

  it("removes orphans once two passes agree, and never another cluster's pilot or one without a node", async () => {
    await start();
    const others = [add(1), add({ cluster: "other", generation: 1, nodes: [NODE] })];
    const orphans = ["lab-pool-3", "lab-old-0"].map((node) => add({ cluster: "lab", generation: 1, nodes: [node] }));
    cluster.bootOf = (vm) => (vm.name === NODE ? { afterMs: SECOND } : undefined);
    await cluster.until("they are suspected", () => cluster.logs.some(({ fields }) => fields.event === "suspected"));
    await cluster.run(5 * SECOND);
    assert.ok(orphans.every(({ status }) => status !== "aborted"));
    cluster.slurm.cancel(await cluster.runJob(1));
    await cluster.run(5 * MINUTE);
    assert.deepEqual(cluster.condor.jobs(), others);
  });

  for (const outage of ["down", "hung"]) {
    it(`changes nothing while the schedd is ${outage}, and holds up no VM`, async () => {
      await start();
      const job = await cluster.runJob(4);
      cluster.condor.outages.set("local", outage);
      await cluster.run(MINUTE);
      assert.ok((await cluster.untilJob(cluster.submit(1), "RUNNING")) < MINUTE);
      await cluster.run(10 * MINUTE);
      assert.equal(await readFleetStatus(blobs()), undefined);
      void cluster.functions.invoke("slurmsync", runScheduledSync);
      await cluster.run(SECOND);
      assert.equal((await readFleetStatus(blobs())).pilots.isSeen, false);
      cluster.condor.outages.clear();
      await cluster.run(2 * MINUTE);
      assert.deepEqual([cluster.slurm.job(job).state, cluster.requeues(job), submits().length], ["RUNNING", 0, 1]);
    });
  }

  it("removes what was suspended during an outage", async () => {
    await start();
    cluster.slurm.cancel(await cluster.runJob(2));
    cluster.condor.outages.set("local", "down");
    await cluster.run(5 * MINUTE);
    cluster.condor.outages.clear();
    assert.ok((await untilNoPilot()) < MINUTE);
  });

  for (const [what, records] of Object.entries({ lost: undefined, damaged: '{"format":1,"wri' })) {
    it(`takes running pilots back when its records are ${what}`, async () => {
      await start();
      const job = await cluster.runJob(2);
      cluster.controller.stopAgent();
      cluster.controller.pilotRecords = records;
      cluster.controller.startAgent();
      await cluster.run(5 * MINUTE);
      assert.deepEqual([cluster.requeues(job), submits().length], [0, 1]);
      cluster.slurm.cancel(job);
      await untilNoPilot();
    });
  }
});

describe("a submit in doubt", () => {
  for (const mishap of ["loseReply", "crashAfter", "fail", "crashBefore"]) {
    it(`makes its pilots once, after the mishap ${mishap}`, async () => {
      await start();
      strikeSubmit(mishap);
      const job = await cluster.runJob(2);
      await cluster.run(5 * MINUTE);
      assert.deepEqual([submits(), cluster.requeues(job)], [["lab-pool-0,lab-pool-1"], 0]);
    });
  }

  it("is found in the history, if its pilot has left the queue already", async () => {
    await start();
    strikeSubmit("loseReply", () => cluster.timeline.after(100, () => cluster.condor.remove(pilot(), "vanish")));
    cluster.submit(1, { canRequeue: false });
    await untilReason(/pilot-ended/);
    assert.deepEqual(submits(), [NODE]);
  });

  it("is not repeated while the schedd cannot be asked", async () => {
    await start();
    strikeSubmit("loseReply", () => cluster.timeline.after(100, () => cluster.condor.outages.set("local", "down")));
    const job = cluster.submit(1);
    await cluster.run(MINUTE);
    cluster.condor.outages.clear();
    await cluster.untilJob(job, "RUNNING");
    assert.deepEqual([submits(), cluster.requeues(job)], [[NODE], 0]);
  });
});

describe("an operator's word on pilots", () => {
  it("hold keeps one through its suspend, until the release", async () => {
    await start();
    const job = await cluster.runJob(2);
    cluster.setControls({ held: NODE });
    cluster.slurm.cancel(job);
    await cluster.run(10 * MINUTE);
    assert.deepEqual(cluster.condor.jobs(), [pilot()]);
    cluster.setControls({ held: "" });
    await untilNoPilot();
  });

  it("pause stops submits and removals, and both are made up for", async () => {
    await start();
    cluster.slurm.cancel(await cluster.runJob(1));
    const first = pilot();
    cluster.setControls({ isPaused: true });
    const job = cluster.submit(1, { nodes: ["lab-pool-1"] });
    await cluster.run(3 * MINUTE);
    assert.deepEqual([submits(), first.status], [[NODE], "running"]);
    cluster.setControls({ isPaused: false });
    await cluster.untilJob(job, "RUNNING");
    assert.equal(first.status, "aborted");
  });

  it("shadow mode submits and removes none", async () => {
    await start({}, { mode: "shadow" });
    const orphan = add({ cluster: "lab", generation: 1, nodes: ["lab-old-0"] });
    cluster.submit(1);
    await cluster.run(4 * MINUTE);
    assert.deepEqual([cluster.condor.jobs(), orphan.status], [[orphan], "running"]);
  });

  it("purge removes the cluster's pilots with its VMs, and no others", async () => {
    await start();
    await cluster.runJob(5);
    const others = [add(1), add({ cluster: "other", generation: 1, nodes: [NODE] })];
    const { isComplete, deleted } = await purgeAll();
    assert.deepEqual([isComplete, deleted.length, cluster.vms(), cluster.condor.jobs()], [true, 5, [], others]);
  });

  it("purge is not complete for a user to whom the schedd shows none of the agent's pilots", async () => {
    await start();
    await cluster.runJob(2);
    await cluster.run(MINUTE);
    const { isComplete, problems } = await purgeAll((capacity) => ({
      ...capacity,
      list: async () => ({ machines: [], unreachableZones: [] }),
      read: async (places) => places.map(() => ({ kind: "absent" })),
    }));
    assert.deepEqual([isComplete, cluster.condor.jobs().length], [false, 2]);
    assert.match(problems.join(), /pilots of lab-pool-\[0-1\].*as the agent's user/);
    assert.deepEqual([(await purgeAll()).isComplete, (await purgeAll()).isComplete], [true, true]);
  });

  it("purge does not take a node's other pilots for gone when a listing fails", async () => {
    await start();
    await cluster.runJob(1);
    add({ cluster: "lab", generation: 1, nodes: [NODE, NODE] });
    let listings = 0;
    const { isComplete } = await purgeAll((capacity) => ({
      ...capacity,
      list: (sight) => (++listings === 2 ? Promise.reject(new Error("No answer")) : capacity.list(sight)),
    }));
    assert.deepEqual([isComplete, cluster.condor.jobs()], [true, []]);
  });

  it("the deployment is not destroyed while there are pilots", async () => {
    await start();
    await cluster.runJob(1);
    const obstacles = async () => {
      await cluster.run(MINUTE);
      let found;
      void cluster.functions.invoke("operator", async (cloud) => void (found = await obstaclesToDestroy(cloud)));
      await cluster.until("the look ends", () => found, 5 * MINUTE);
      return found;
    };
    assert.match((await obstacles()).join(), /pilots of lab-pool-0/);
    await purgeAll();
    assert.deepEqual(await obstacles(), []);
  });

  it("purge is not complete while the schedd is down", async () => {
    await start();
    await cluster.runJob(5);
    cluster.condor.outages.set("local", "down");
    const { isComplete, problems } = await purgeAll();
    assert.deepEqual([isComplete, cluster.compute.vms()], [false, []]);
    assert.match(problems.join(), /Failed to connect/);
  });
});

describe("a changed configuration", () => {
  const asVms = (more = {}) =>
    load(undefined, { nodeset: { pool: { ...VMS, ...more } }, partitions: { batch: { partition_nodeset: ["pool"] } } });
  const kinds = () => cluster.vms().map(({ name, machineType, status }) => `${name} ${machineType} ${status}`);

  it("leaves no pilot of the last nodeset, also across a restart, and then no schedd is asked", async () => {
    await start(REMOTE);
    await cluster.runJob(2);
    cluster.controller.stopAgent();
    change(load());
    cluster.controller.startAgent();
    await untilNoPilot();
    await cluster.run(5 * MINUTE);
    const calls = [];
    cluster.around.observers.push(({ name }) => /^(schedd|records)\./.test(name) && calls.push(name));
    await cluster.run(5 * MINUTE);
    assert.deepEqual(calls, []);
    assert.equal(await readPilotStatus(blobs()), undefined);
  });

  it("leaves no pilot that was submitted just before the last nodeset went", async () => {
    await start();
    cluster.submit(1);
    await cluster.until("it is submitted", pilot);
    change(load());
    await untilNoPilot();
  });

  it("lets a job finish at the CE that its nodeset has left, and removes its pilot there", async () => {
    await start(REMOTE);
    const job = await cluster.runJob(1);
    change(load({}));
    await cluster.run(5 * MINUTE);
    assert.deepEqual([cluster.requeues(job), pilot().pool], [0, CE]);
    cluster.slurm.cancel(job);
    await untilNoPilot();
    await cluster.runJob(1);
    assert.equal(cluster.condor.jobs()[0].pool, "local");
  });

  for (const size of [{ node_count_dynamic_max: 1 }, { node_count_static: 1, node_count_dynamic_max: 0 }]) {
    const node = size.node_count_static ? "static" : "dynamic";
    for (const [from, to, machineType] of [
      [() => load(size), () => asVms(size), VMS.machine_type],
      [() => asVms(size), () => load(size), "pilot"],
    ] as const) {
      it(`leaves a busy ${node} node only its ${machineType}, when its nodeset changes kind`, async () => {
        build(from());
        await cluster.run(MINUTE);
        const job = await cluster.runJob(1, { nodes: [NODE] });
        change(to());
        await cluster.run(15 * MINUTE);
        assert.deepEqual([kinds(), cluster.slurm.job(job).state], [[`${NODE} ${machineType} RUNNING`], "RUNNING"]);
      });
    }
  }
});

describe("what is shown of pilots", () => {
  const why = (subject) => tellStory(blobs(), cluster.loaded.config, String(subject));

  const publish = () => cluster.timeline.run(cluster.functions.invoke("slurmsync", runScheduledSync));

  it("status counts them by state, beside the VMs", async () => {
    await start(REMOTE);
    cluster.condor.slots = 3;
    cluster.submit(5);
    await cluster.run(80 * SECOND);
    await publish();
    const { fleet, pilots } = await readFleetStatus(blobs());
    assert.deepEqual(
      pilotCounts(fleet)
        .map(({ ce, state, count }) => `${count} ${state} ${ce}`)
        .sort(),
      [`1 waiting ${CE}`, `3 running ${CE}`],
    );
    assert.equal(pilots.isSeen, true);
    assert.deepEqual(
      new Set(fleet.vms.filter(({ zone }) => zone === CE).map(({ gpus }) => gpus)),
      new Set([undefined]),
    );
    assert.ok(fleet.vms.some(({ nodes }) => nodes === "lab-cpu-0"));
  });

  it("the metrics count them and their failures once, and say when a schedd is silent", async () => {
    await start();
    const scrape = metricsOf({
      cluster: "lab",
      appliedVersion: () => cluster.loaded.version,
      nodesetOf: (node) => node.split("-")[1],
      slurm: () => Promise.reject(new Error("Slurm is not asked here")),
      fleet: () => readFleetStatus(blobs()),
      budgets: async () => [],
      spoolDepth: async () => 0,
      nowMs: () => cluster.timeline.nowMs(),
    });
    const after = async (durationMs) => {
      await cluster.run(durationMs);
      await publish();
      return (await scrape()).body;
    };
    await after(0);
    await cluster.runJob(5, { canRequeue: false });
    assert.match(
      await after(MINUTE),
      /^slurmburst_pilots\{ce="local",state="running".*\} 4\n.*^slurmburst_schedds_up\S* 1$/ms,
    );
    cluster.condor.evict(pilot());
    await after(MINUTE);
    cluster.condor.outages.set("local", "down");
    const body = await after(MINUTE);
    assert.match(body, /^slurmburst_schedds_up\S* 0$/m);
    assert.match(body, /^slurmburst_\S*"pilot-evicted"\S* 1$/m);
  });

  it("why tells of the wait for a slot, then of the hold, and of the job's move to a VM", async () => {
    await start();
    cluster.condor.slots = 0;
    const job = cluster.submit(1);
    await cluster.run(MINUTE);
    assert.match((await why(NODE)).now, /has a pilot, which waits for a slot/);
    await untilReason(/pilot-held/);
    await cluster.run(30 * SECOND);
    assert.match((await why(NODE)).now, new RegExp(WAITED_TOO_LONG));
    await cluster.untilJob(job, "RUNNING");
    await cluster.run(MINUTE);
    await publish();
    assert.match(JSON.stringify((await why(job)).timeline), /Made a pilot.*was held.*Made on-demand/);
  });
});

describe("the pilots' hours", () => {
  it("are in the totals by month, and are kept through a restart of the agent", async () => {
    await start();
    await cluster.runJob(1, { partition: "grid", account: "ml" });
    await cluster.run(30 * MINUTE);
    cluster.controller.stopAgent();
    cluster.controller.startAgent();
    await cluster.run(40 * MINUTE);
    const { months } = await cluster.operate(({ ports }) => readMonthlyCosts(ports.blobs));
    const [{ name, nodeHours, cost }] = months[0].accounts;
    assert.deepEqual([name, cost], ["ml", 0]);
    assert.ok(Math.abs(nodeHours * 60 - 70) < 2, `${nodeHours} hours`);
  });
});
