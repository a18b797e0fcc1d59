import assert from "node:assert/strict";
import { CREATE } from "../../shared/core/formats/messages.ts";
import { setPaused } from "../../shared/workflows/operator/controls.ts";
import { runScheduledSync } from "../../shared/workflows/steps/scheduled-sync.ts";
import { runWarmUp, WARM_UP, WarmUps } from "../../shared/workflows/steps/warm-up.ts";
import { Cloud } from "../../shared/workflows/cloud.ts";
import { MINUTE, startCluster } from "../support/virtual-cluster.ts";

describe("keeping create warm", () => {
  let cluster;
  let published;

  async function start(settings = {}) {
    cluster = await startCluster(settings);
    const warmUps = new WarmUps();
    cluster.sync = () =>
      cluster.functions.invoke("slurmsync", async (cloud) => warmUps.afterPass(cloud, await runScheduledSync(cloud)));
    await cluster.run(2 * MINUTE);
    published = [];
    cluster.pubsub.onPublish((message) => published.push(message));
  }

  const callsOfCreate = (sinceMs) =>
    cluster.compute.calls().filter(({ at, principal }) => at >= sinceMs && principal.includes("create"));

  it("sends an idle cluster one message every five minutes, on which create only reads", async () => {
    await start();
    const [startMs, writes] = [cluster.timeline.nowMs(), cluster.firestore.counters.writes];
    await cluster.run(30 * MINUTE);
    assert.deepEqual(
      published.map(({ topic, body }) => [topic, body]),
      Array(6).fill(["slurmburst-lab-create", WARM_UP]),
    );
    assert.deepEqual([...new Set(callsOfCreate(startMs).map(({ method }) => method))], ["compute.instances.get"]);
    assert.equal(cluster.firestore.counters.writes, writes);
    assert.deepEqual(
      cluster.logs.filter(({ level }) => level === "warn" || level === "error"),
      [],
    );
  });

  it("has create hold fresh facts after an idle hour, so that a resume need not fetch them", async () => {
    await start();
    await cluster.run(70 * MINUTE);
    const { counters } = cluster.firestore;
    let reads;
    await cluster.timeline.run(
      cluster.functions.invoke("create", async ({ facts, configs: { inForce } }) => {
        const before = counters.reads;
        assert.ok("shape" in (await facts.of(inForce.nodeset.cpu, inForce, false)));
        reads = counters.reads - before;
      }),
    );
    assert.equal(reads, 0);
  });

  it("sends nothing while the cluster is paused", async () => {
    await start();
    await cluster.operate(({ ports }) => setPaused(ports, true));
    await cluster.run(11 * MINUTE);
    assert.deepEqual(published, []);
  });

  it("only warns if a service fails, so that Pub/Sub does not slow the real messages", async () => {
    await start();
    const loadConfig = () => Promise.reject(new Error("The bucket is down"));
    await cluster.operate(({ ports }) => runWarmUp(new Cloud({ ...ports, loadConfig })));
    assert.equal(cluster.logs.findLast(({ level }) => level === "warn").fields.error, "The bucket is down");
  });

  it("is a plain wake to a release that does not know its field", () => {
    assert.deepEqual(JSON.parse(WARM_UP), { ...JSON.parse(CREATE.encode({ kind: "wake" })), isWarmUp: true });
  });
});
