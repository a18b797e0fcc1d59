import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { directBlobs } from "../../../emulator/storage/direct.ts";
import { READING_KEPT_MS } from "../../../scripts/agent/http/sources.ts";
import { jsonService } from "../../../scripts/cli/audit/json-service.ts";
import { readScrape } from "../../../scripts/cli/audit/prometheus.ts";
import { readFleetStatus } from "../../../shared/workflows/state/fleet-status.ts";
import { runScheduledSync } from "../../../shared/workflows/steps/scheduled-sync.ts";
import { execute, TEST_LIMIT_MS, until } from "../../support/local-cluster.ts";
import { ALERT_RULES, HAS_PROMETHEUS, PROMTOOL, startPrometheus } from "../../support/prometheus.ts";
import { gpuNode, serveSample } from "../../support/status-sources.ts";
import { MINUTE, startCluster } from "../../support/virtual-cluster.ts";

const HOSTILE = 'a"} 9\nforged\\';

(HAS_PROMETHEUS ? describe : describe.skip)("Prometheus and the agent's metrics", function () {
  this.timeout(TEST_LIMIT_MS);
  let dir;
  let sample;
  let prometheus;
  before(async () => {
    dir = mkdtempSync(join(tmpdir(), "slurmburst-"));
    sample = await serveSample();
    sample.data.slurm.nodes.push(gpuNode("c-gpu-3", { partitions: [HOSTILE] }));
    sample.data.fleet.fleet.repairStops = [{ nodeset: "gpu", text: "stopped" }];
    sample.data.fleet.fleet.events = ["wanted", "joined", "failed"].map((kind) => ({
      kind,
      id: kind,
      nodes: "c-gpu-0",
      atMs: 100_000,
    }));
    prometheus = await startPrometheus(dir, new URL(sample.url).host, "1s");
  });
  after(async () => {
    await Promise.all([prometheus?.stop(), sample.close()]);
    rmSync(dir, { recursive: true, force: true });
  });

  it("fires each alert on its fault, and none on a healthy cluster", async () => {
    const result = await execute(PROMTOOL, ["test", "rules", join(import.meta.dirname, "alerts.promtool.yml")]);
    assert.equal(result.code, 0, result.stdout + result.stderr);
  });

  it("accepts every metric, and the rules name no other", async () => {
    const metrics = await (await fetch(`${sample.url}/metrics`)).text();
    assert.equal(spawnSync(PROMTOOL, ["check", "metrics"], { input: metrics }).status, 0);
    const named = readFileSync(ALERT_RULES, "utf8").match(/slurmburst_\w+/g) ?? [];
    assert.ok(named.length > 10);
    assert.deepEqual(
      named.filter((name) => !metrics.includes(`\n${name}{`)),
      [],
    );
  });

  it("keeps the last good scrape, hostile label and all, and says why there is no newer one", async () => {
    const ask = jsonService("Prometheus", "--prometheus", prometheus.url);
    const untilScrape = (isWanted) =>
      until("the scrape is as wanted", async () => {
        const scrape = await readScrape(ask, "c").catch(() => undefined);
        return scrape && isWanted(scrape.failure) && scrape;
      });
    const { counts } = await untilScrape((failure) => failure === undefined);
    assert.equal(counts.find(({ name, measure }) => name === HOSTILE && measure === "total")?.value, 4);
    await assert.rejects(readScrape(ask, "other"), /no good scrape of cluster other/);
    Object.assign(sample.data, { slurm: new Error("down"), nowMs: sample.data.nowMs + READING_KEPT_MS });
    assert.deepEqual((await untilScrape((failure) => /could not read Slurm/.test(failure))).counts, counts);
    await sample.close();
    assert.deepEqual((await untilScrape((failure) => /has not scraped/.test(failure))).counts, counts);
  });
});

(HAS_PROMETHEUS ? describe : describe.skip)("the alert on failing nodes, in a real Prometheus", function () {
  this.timeout(TEST_LIMIT_MS);
  let dir;
  let sample;
  let prometheus;
  before(() => (dir = mkdtempSync(join(tmpdir(), "slurmburst-"))));
  after(async () => {
    await Promise.all([prometheus?.stop(), sample?.close()]);
    rmSync(dir, { recursive: true, force: true });
  });

  /** What a cluster publishes after two losses in nodeset `spot`, and a VM that never joins in `dud`. */
  async function published() {
    const cluster = await startCluster({
      nodeset: { cpu: {}, spot: { spot: true }, dud: {} },
      partitions: { all: { partition_nodeset: ["cpu", "spot", "dud"] } },
    });
    cluster.sync = () => cluster.functions.invoke("slurmsync", runScheduledSync);
    cluster.bootOf = ({ name }) => (name.includes("dud") ? undefined : { afterMs: 15_000 });
    const nodes = ["lab-spot-0", "lab-spot-1"];
    for (const node of nodes) await cluster.runJob(1, { nodes: [node], canRequeue: false });
    cluster.compute.faults.preempt(cluster.vms(nodes[0])[0].id);
    await cluster.run(MINUTE);
    cluster.lose(({ topicPath }) => topicPath.endsWith("interrupt"));
    cluster.compute.faults.preempt(cluster.vms(nodes[1])[0].id);
    cluster.submit(1, { nodes: ["lab-dud-0"], canRequeue: false });
    await cluster.run(20 * MINUTE);
    const fleet = await readFleetStatus(directBlobs(cluster.storage, cluster.bucketPath, "agent"));
    return { fleet, nowMs: cluster.timeline.nowMs() };
  }

  it("fires for a VM that never joins, and not for preemptions, whether or not their events come", async () => {
    sample = await serveSample();
    Object.assign(sample.data, await published());
    prometheus = await startPrometheus(dir, new URL(sample.url).host, "1s");
    const query = async (expression: string, ...labels: string[]) => {
      const answer = await fetch(`${prometheus.url}/api/v1/query?query=${encodeURIComponent(expression)}`);
      const { data } = JSON.parse(await answer.text());
      return data.result
        .map(({ metric, value }) => [...labels.map((label) => metric[label]), value[1]].join(" "))
        .sort();
    };
    const firing = await until("the alert fires", async () => {
      const found = await query('ALERTS{alertname="SlurmburstNodesFailing"}', "nodeset", "reason").catch(() => []);
      return found.length > 0 && found;
    });
    assert.deepEqual(firing, ["dud boot-failed 1"]);
    assert.deepEqual(await query("sum by (nodeset, kind) (slurmburst_node_failures_total)", "nodeset", "kind"), [
      "dud failed 1",
      "spot lost 2",
    ]);
  });
});
