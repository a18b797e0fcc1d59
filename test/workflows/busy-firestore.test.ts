import assert from "node:assert/strict";
import { cloudPace } from "../../emulator/store-pace.ts";
import { median } from "../../scripts/dev/benchmark/figure.ts";
import { streamJobs } from "../../scripts/dev/benchmark/rows/stream.ts";
import { MINUTE, SECOND, startCluster } from "../support/virtual-cluster.ts";

describe("a Firestore that takes one write a second to a document", () => {
  it("slows five jobs a second on 20 nodesets by less than a quarter", async function () {
    this.timeout(60_000);
    const [slow, free] = [await streamJobs(200, 1, true), await streamJobs(200, 1, false)];
    const slowdown = median(slow.startSeconds) / median(free.startSeconds);
    assert.ok(slowdown < 1.25, `${slowdown} times`);
  });

  it("lets no burst of small jobs past the spending cap", async () => {
    const cpu = { machine_type: "n2-standard-4", node_count_dynamic_max: 30, hourly_cost: 1 };
    const cluster = await startCluster({ max_hourly_cost: 7, nodeset: { cpu } });
    cluster.setStorePace(cloudPace(cluster.timeline));
    let most = 0;
    cluster.onVmChange(() => (most = Math.max(most, cluster.vms().length)));
    for (let count = 0; count < 30; count++) {
      cluster.submit();
      await cluster.run(SECOND / 5);
    }
    await cluster.run(MINUTE);
    assert.equal(most, 7);
  });

  it("gets a nodeset's facts once from the requests of one instance", async () => {
    const cluster = await startCluster();
    cluster.setStorePace(cloudPace(cluster.timeline));
    const { config } = cluster.loaded;
    const lookUp = () => cluster.functions.invoke("create", ({ facts }) => facts.of(config.nodeset.cpu, config, true));
    cluster.firestore.forget();
    let writes = 0;
    cluster.around.observers.push(
      ({ name, process }) => name === "store.commit" && process.kind === "create" && writes++,
    );
    const statuses = await cluster.timeline.run(Promise.all(Array.from({ length: 8 }, lookUp)));
    assert.deepEqual([new Set(statuses), writes], [new Set([204]), 1]);
  });
});
