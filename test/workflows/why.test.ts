import assert from "node:assert/strict";
import { FAULT_CURE } from "../../shared/core/config/faults.ts";
import { directStateStore } from "../../emulator/firestore/direct.ts";
import { directBlobs } from "../../emulator/storage/direct.ts";
import { formatStory } from "../../scripts/cli/story-text.ts";
import { jsonLog } from "../../shared/adapters/json-log.ts";
import { OBJECTS } from "../../shared/core/deployment/resources.ts";
import { InputError } from "../../shared/core/machines/failure.ts";
import { DAY_MS, historyCollection } from "../../shared/core/fleet/records/history.ts";
import { KEPT_EVENTS, newestEvents, PUBLISHED_FLEET } from "../../shared/core/status/fleet.ts";
import { traceOf } from "../../shared/core/deployment/trace.ts";
import { UnknownSubjectError } from "../../shared/core/why/story.ts";
import { Cloud } from "../../shared/workflows/cloud.ts";
import { readFleetStatus } from "../../shared/workflows/state/fleet-status.ts";
import { readCommits } from "../../shared/workflows/state/history.ts";
import { runScheduledSync } from "../../shared/workflows/steps/scheduled-sync.ts";
import { runSync } from "../../shared/workflows/functions/slurmsync.ts";
import { tellStory } from "../../shared/workflows/operator/why.ts";
import { MINUTE, SECOND, startCluster } from "../support/virtual-cluster.ts";

const NODE = "lab-cpu-0";
const SCOPE = { cluster: "lab", project: "demo" };

async function start(cpu = {}, options = {}) {
  const cluster = await startCluster({ nodeset: { cpu } }, options);
  cluster.sync = () => cluster.functions.invoke("slurmsync", runScheduledSync);
  return cluster;
}

const bucketOf = (cluster) => directBlobs(cluster.storage, cluster.bucketPath, "agent");
const published = async (cluster) => (await readFleetStatus(bucketOf(cluster))).fleet;
const why = (cluster, subject, cloud?) => tellStory(bucketOf(cluster), cluster.loaded.config, String(subject), cloud);
const cloudOf = (cluster, store = directStateStore(cluster.firestore, "operator")) =>
  new Cloud({
    store,
    blobs: bucketOf(cluster),
    clock: { nowMs: () => cluster.timeline.nowMs() },
    log: console,
    loadConfig: async () => cluster.loaded,
  });
const whyNow = (cluster, subject) => why(cluster, subject, cloudOf(cluster));
const stepsOf = (story) => story.timeline.map(({ source, text }) => `${source}: ${text}`);

/** The store and bucket calls of one pass of a warm function. */
async function callsOf(cluster, workflow) {
  const calls = [];
  const observe = ({ process, name, args }) => process.kind === "slurmsync" && calls.push(`${name} ${String(args[0])}`);
  cluster.around.observers.push(observe);
  let status;
  void cluster.functions.invoke("slurmsync", workflow).then((code) => (status = code));
  await cluster.until("the pass ends", () => status !== undefined);
  cluster.around.observers.pop();
  assert.equal(status, 204);
  return calls;
}

describe("the published fleet", () => {
  it("has the VMs with their GPUs, the shortages, the cost, and each event once", async () => {
    const cluster = await start({ machine_type: "g2-standard-24", hourly_cost: 2 });
    cluster.compute.faults.stockout({ zone: "us-central1-a" });
    await cluster.runJob(2);
    await cluster.run(2 * MINUTE);
    const fleet = await published(cluster);
    const place = { machineType: "g2-standard-24", spot: false };
    assert.deepEqual(fleet.vms, [
      { nodes: "lab-cpu-[0-1]", zone: "us-central1-b", ...place, state: "running", gpus: 2 },
    ]);
    assert.deepEqual([fleet.running, fleet.booting, fleet.failing, fleet.hourlyCost], ["lab-cpu-[0-1]", "", "", 4]);
    assert.deepEqual(
      fleet.shortages.map(({ zone }) => zone),
      ["us-central1-a"],
    );
    assert.deepEqual(
      fleet.events.map(({ kind }) => kind),
      ["wanted", "launched", "refused", "launched", "made", "joined"],
    );
    assert.equal(new Set(fleet.events.map(({ id }) => id)).size, 6);
  });

  it("costs a steady cluster no Firestore call and no write but the mark of the pass", async () => {
    const cluster = await start();
    await cluster.runJob(2);
    await cluster.run(3 * MINUTE);
    const [plain, scheduled] = [await callsOf(cluster, runSync), await callsOf(cluster, runScheduledSync)];
    const only = (calls, prefix) => calls.filter((call) => call.startsWith(prefix));
    assert.deepEqual(only(scheduled, "store."), only(plain, "store."));
    assert.deepEqual(only(scheduled, "blobs.write"), [`blobs.write ${OBJECTS.lastPass}`]);
    const { publishedAtMs, syncedAtMs } = await readFleetStatus(bucketOf(cluster));
    assert.ok(syncedAtMs > publishedAtMs);
  });

  it("has a point of the trend for each change of the VMs or their cost, and none for the other passes", async () => {
    const cluster = await start({ hourly_cost: 1.5 });
    await cluster.run(2 * MINUTE);
    const id = await cluster.runJob(2);
    await cluster.run(5 * MINUTE);
    cluster.slurm.cancel(id);
    await cluster.run(20 * MINUTE);
    const { trend } = await readFleetStatus(bucketOf(cluster));
    const points = trend.map(({ vms, hourlyCost }) => `${vms} at ${hourlyCost}`);
    assert.match(points.join(), /^0 at 0,(0 at 3,)?2 at 3,(0 at 3,)?0 at 0$/);
  });

  it("does not fail a pass when it cannot be written, and loses no event by that", async () => {
    const cluster = await start();
    cluster.around.mishapFor = ({ name, args }) =>
      name === "blobs.write" && args[0] === OBJECTS.fleet ? "fail" : "none";
    await cluster.runJob();
    await callsOf(cluster, runScheduledSync);
    assert.equal(await readFleetStatus(bucketOf(cluster)), undefined);
    cluster.around.mishapFor = () => "none";
    await cluster.run(2 * MINUTE);
    assert.deepEqual(
      (await published(cluster)).events.map(({ kind }) => kind),
      ["wanted", "launched", "made", "repair", "joined"],
    );
  });

  it("is made again from the history when it is damaged", async () => {
    const cluster = await start();
    await cluster.runJob();
    await cluster.run(2 * MINUTE);
    const before = await published(cluster);
    cluster.storage.put("virtual", OBJECTS.fleet, "{");
    await cluster.run(MINUTE);
    assert.deepEqual(await published(cluster), before);
  });

  it("finds new pages on both sides of midnight", async () => {
    const page = (commit) => ({
      format: 1,
      atMs: 0,
      records: "r",
      commit,
      openSinceMs: 0,
      events: [],
      usage: [],
      users: [],
    });
    const bodies = { [`${historyCollection(0)}/r-1`]: page(1), [`${historyCollection(DAY_MS)}/r-3`]: page(3) };
    const store = {
      read: async (paths) => paths.map((path) => bodies[path] && { body: JSON.stringify(bodies[path]) }),
    };
    const pages = await readCommits(store, { records: "r", first: 1, last: 3 }, DAY_MS - 1, DAY_MS + 1);
    assert.deepEqual(
      pages.map(({ commit }) => commit),
      [1, 3],
    );
  });

  it("keeps the newest events, by number and by size", () => {
    const events = (count, text) => Array.from({ length: count }, (_, id) => ({ id, text }));
    assert.deepEqual(newestEvents(events(1500, "")), events(1500, "").slice(-KEPT_EVENTS.count));
    assert.deepEqual(
      newestEvents(events(5, "x".repeat(200_000))).map(({ id }) => id),
      [3, 4],
    );
  });
});

describe("why", () => {
  it("tells each attempt and fallback from hook to slurmd, for the node and for its job", async () => {
    const cluster = await start({ spot: true, zone_policy_allow: ["us-central1-a"], fallbacks: [{ spot: false }] });
    cluster.compute.faults.stockout({ spot: true });
    const id = await cluster.runJob(2);
    await cluster.run(2 * MINUTE);
    const [node, job] = [await why(cluster, NODE), await why(cluster, id)];
    assert.match(
      stepsOf(node).join("\n"),
      /^hook: .*\ncreate: Asked for Spot .*\ncloud: Spot .*ZONE_RESOURCE_POOL_EXHAUSTED.*\ncreate: Asked for on-demand .*\ncloud: Made .*\nslurmd: .*$/,
    );
    assert.deepEqual(stepsOf(job), stepsOf(node));
    assert.deepEqual([node.now, job.now], [`${NODE} is up.`, `Job ${id} is RUNNING on lab-cpu-[0-1].`]);
    assert.equal(node.cure, undefined);
  });

  it("is current with Firestore, and says so when it has to use the published events", async () => {
    const cluster = await start();
    await cluster.run(61 * SECOND);
    const id = cluster.submit();
    await cluster.until("the VM is known", () => cluster.logs.some(({ fields }) => fields.event === "made"));
    assert.match((await whyNow(cluster, id)).now, /waits for lab-cpu-0\. lab-cpu-0 has a VM, which is booting/);
    const denied = { read: () => Promise.reject(new Error("PERMISSION_DENIED")) };
    const story = await why(cluster, NODE, cloudOf(cluster, denied));
    assert.deepEqual(story.timeline, []);
    assert.match(formatStory(story, cluster.timeline.nowMs()), /last sync pass, \d+ s old\.\n.*PERMISSION_DENIED/);
  });

  it("searches the history for a job that the recent events no longer hold", async () => {
    const cluster = await start();
    const id = await cluster.runJob();
    cluster.slurm.cancel(id);
    await cluster.run(12 * MINUTE);
    const { fleet, through } = PUBLISHED_FLEET.decode(cluster.readObject(OBJECTS.fleet));
    cluster.storage.put("virtual", OBJECTS.fleet, PUBLISHED_FLEET.encode({ fleet: { ...fleet, events: [] }, through }));
    assert.deepEqual(stepsOf(await why(cluster, id)), ["slurm: The job ended: it was cancelled (CANCELLED)"]);
    const story = await whyNow(cluster, id);
    assert.equal(story.now, `Job ${id} has ended: it was cancelled (CANCELLED).`);
    assert.match(stepsOf(story).join("\n"), /^hook: .*delete: .*is gone\nsync: Returning the node/s);
  });

  it("names the quota that a job waits for, and leaves out other jobs' nodes", async () => {
    const cluster = await start();
    cluster.compute.faults.quota(12);
    await cluster.runJob(2);
    const id = cluster.submit(2);
    await cluster.run(2 * MINUTE);
    const story = await why(cluster, id);
    assert.match(story.now, /waits for lab-cpu-\[2-3\].*CPUS/);
    assert.match(story.cure, /more of the named quota/);
    assert.deepEqual([...new Set(story.timeline.map(({ nodes }) => nodes))], ["lab-cpu-[2-3]"]);
  });

  it("says how to release a job that is held", async () => {
    const cluster = await start();
    cluster.compute.faults.quota(12);
    const id = cluster.submit(4);
    await cluster.run(2 * MINUTE);
    assert.match((await why(cluster, id)).cure, new RegExp(`smaller job.*scontrol release ${id}`));
  });

  it("tells of a preemption, and follows the job to its next VM", async () => {
    const cluster = await start({ spot: true });
    const id = await cluster.runJob();
    await cluster.run(2 * MINUTE);
    cluster.compute.faults.preempt(cluster.vms()[0].id);
    await cluster.run(15 * SECOND);
    assert.match((await whyNow(cluster, id)).now, /lost lab-cpu-0/);
    await cluster.until("the job is requeued", () => cluster.requeues(id) > 0);
    const lost = await whyNow(cluster, id);
    assert.match(lost.now, /lost lab-cpu-0: .*(preempt|reclaim)/i);
    assert.match(lost.cure, /on-demand fallback/);
    await cluster.untilJob(id, "RUNNING");
    await cluster.run(2 * MINUTE);
    const again = await why(cluster, id);
    assert.match(again.timeline.map(({ source }) => source).join(), /^hook.*slurmd.*failure.*hook.*slurmd/);
    assert.equal(again.cure, undefined);
  });

  it("tells of an open breaker, also for a node that never had a VM", async () => {
    const cluster = await start({ node_count_dynamic_max: 10 });
    cluster.bootOf = () => undefined;
    cluster.submit(3);
    await cluster.until("it opens", () => cluster.alerts("breaker-open").length === 1);
    await cluster.run(2 * MINUTE);
    const story = await why(cluster, "lab-cpu-9");
    assert.match(story.now, /out of service: 3 VMs in a row failed to join.*tried again later/);
    assert.equal(story.next, "Nodeset cpu makes no VM for now.");
    assert.match(story.cure, /slurmburst release cpu/);
    assert.match(stepsOf(story).join(), /alert: Nodeset cpu is stopped/);
  });

  it("sends a person to the file, and not to `release`, for a nodeset that a fault stops", async () => {
    const cluster = await start({ machine_type: "n4-standard-4", disk_type: "pd-ssd" });
    const id = cluster.submit();
    await cluster.run(30 * MINUTE);
    assert.equal(cluster.slurm.job(id).state, "PENDING");
    assert.match(cluster.slurm.job(id).comment, /nodeset\.cpu\.disk_type/);
    assert.equal(cluster.requeues(id), 1);
    for (const subject of [NODE, "lab-cpu-9", String(id)]) {
      const story = await why(cluster, subject);
      assert.match(`${story.now} ${story.next}`, /nodeset\.cpu\.disk_type/);
      assert.equal(story.cure, FAULT_CURE);
    }
  });

  it("puts a person's DRAIN first, and keeps its reason from steering the terminal", async () => {
    const cluster = await start();
    cluster.slurm.administer([NODE], { state: "drain", reason: "fan\u001b[2J\u202e" });
    await cluster.run(2 * MINUTE);
    const story = await why(cluster, NODE);
    assert.match(story.cure, /scontrol update nodename=lab-cpu-0 state=resume/);
    assert.equal(formatStory(story, 0).split("\n")[0], String.raw`A person drained lab-cpu-0: fan\u{1b}[2J\u{202e}.`);
  });

  it("refuses what is no node or job, each with its own cure", async () => {
    const cluster = await start();
    await assert.rejects(whyNow(cluster, "lab-cpu-100"), /no node lab-cpu-100.*sinfo/);
    await assert.rejects(whyNow(cluster, 77), /Job 77 .*squeue -j 77/);
    await assert.rejects(why(cluster, "12_3"), UnknownSubjectError);
    for (const text of ["", "12_", "4 5", "a\nb"]) {
      await assert.rejects(why(cluster, text), (error) => error instanceof InputError && /neither/.test(error.message));
    }
  });
});

describe("a trace", () => {
  /** The sources whose lines have this trace, once they are written as production writes them. */
  function sourcesOf(cluster, trace) {
    const lines = [];
    for (const { source, level, message, fields } of cluster.logs) {
      jsonLog(
        source,
        (line) => lines.push(JSON.parse(line)),
        () => false,
        () => SCOPE,
      )[level](message, fields);
    }
    return lines
      .filter((line) => line["logging.googleapis.com/trace"] === trace)
      .map((line) => `${line.component} ${line.event ?? line.message}`);
  }

  it("runs through hook, functions and agent, up to the node's failure, and is another for another call", async () => {
    const cluster = await start({ spot: true });
    const first = await cluster.runJob();
    const second = await cluster.runJob();
    await cluster.run(2 * MINUTE);
    const [{ traces }, other] = [await why(cluster, first), await why(cluster, second)];
    assert.match(traces.join(), /^projects\/demo\/traces\/[0-9a-f]{32}$/);
    assert.notDeepEqual(other.traces, traces);
    cluster.compute.faults.preempt(cluster.vms(NODE)[0].id);
    await cluster.until("the job is requeued", () => cluster.requeues(first) > 0);
    await cluster.run(SECOND);
    const sources = sourcesOf(cluster, traces[0]);
    for (const pattern of [
      /^hook Published the resume/,
      /^create launched/,
      /^register made/,
      /^agent Gave Slurm/,
      / joined$/,
      /^interrupt failed/,
      /^agent Failed nodes/,
    ])
      assert.ok(
        sources.some((source) => pattern.test(source)),
        `${pattern} in ${sources.join("; ")}`,
      );
  });

  it("differs between clusters", () => {
    assert.notEqual(traceOf(SCOPE, 5), traceOf({ ...SCOPE, cluster: "other" }, 5));
  });
});
