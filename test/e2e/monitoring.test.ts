import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { until, useCluster } from "../support/local-cluster.ts";
import { ALERT_RULES, HAS_PROMETHEUS, PROMTOOL, startPrometheus } from "../support/prometheus.ts";

const CONFIG = `
slurm_cluster_name: mon
region: us-central1
nodeset:
  l4: {machine_type: g2-standard-24, node_count_dynamic_max: 2}
  t4: {machine_type: n1-standard-8, gpu: {type: nvidia-tesla-t4, count: 1}, node_count_dynamic_max: 1}
partitions:
  l4: {partition_nodeset: [l4]}
  t4: {partition_nodeset: [t4]}
`;

(HAS_PROMETHEUS ? describe : describe.skip)("a real Prometheus that scrapes the agent", function () {
  let api: string;
  let job: string;
  let prometheus;
  after(() => prometheus?.stop());
  const cluster = useCluster(this);
  const audit = (...options) => cluster().tryRun("slurmburst", "audit", "--prometheus", prometheus.url, ...options);
  const read = async (path) => (await fetch(`${api}${path}`)).text();
  const untilAudit = (pattern, ...options) =>
    until(`the audit says ${pattern}`, async () => {
      const result = await audit(...options);
      return pattern.test(result.stdout) && result;
    });

  before(async () => {
    await cluster().up(CONFIG, "--sync-seconds", "2");
    api = await cluster().run("printenv", "SLURMBURST_API");
    prometheus = await startPrometheus(cluster().dir, new URL(api).host, "2s");
    job = await cluster().submitHeld("l4", "--gres=gpu:1", "--nodelist=mon-l4-0");
    await cluster().untilJob(job, "RUNNING");
    await until("a node is counted as ready", async () => /ready_seconds_count\S+ 1/.test(await read("/metrics")));
  });

  it("agrees with the API and with the running VM", async () => {
    const { code } = await untilAudit(/^No differences. Partitions: 2, nodes: 3, VMs: 1.\n$/);
    assert.equal(code, 0);
    const node = JSON.parse(await read("/api/nodes")).find(({ name }) => name === "mon-l4-0");
    assert.deepEqual([node.gpus, node.gpusAllocated, node.vm.machineType], [2, 1, "g2-standard-24"]);
    assert.deepEqual(JSON.parse(await read(`/api/why/${job}`)).subject, { job: Number(job) });
  });

  it("tells of a job that no report has shown yet, in the API and in the terminal", async () => {
    const id = await cluster().submit("true", "--partition=t4", "--hold", "--array=1-3");
    const told = async (text) => JSON.parse(await read(`/api/why/${encodeURIComponent(text)}`));
    assert.match((await told(`job ${id}_2`)).now, /_2 waits in Slurm's queue: it is on hold/);
    await cluster().run("scancel", id);
    assert.match((await told(`#${id}`)).now, /has ended: it was cancelled/);
    assert.match(await cluster().run("slurmburst", "why", `${id}_2`), /_2 has ended.*The events are current/s);
    assert.equal((await told("mon-l4-[0-1]")).parts.length, 2);
  });

  it("gets metrics and rules that promtool accepts", async () => {
    const metrics = await read("/metrics");
    const checked = spawnSync(PROMTOOL, ["check", "metrics"], { input: metrics, encoding: "utf8" });
    assert.deepEqual([checked.status, checked.stderr], [0, ""]);
    assert.equal(spawnSync(PROMTOOL, ["check", "rules", ALERT_RULES]).status, 0);
    assert.match(metrics, /^slurmburst_config_applied\S+ 1$/m);
  });

  it("finds a restarted agent at the same port", async () => {
    await cluster().stopPart("agent");
    assert.match((await audit()).stderr, /Cannot read the agent/);
    await cluster().startPart("agent");
    await untilAudit(/^No differences/);
  });

  it("differs, with exit 1, when a node is drained between two scrapes", async () => {
    await prometheus.stop();
    // It keeps what it has scraped, and will not scrape again for a year.
    prometheus = await startPrometheus(cluster().dir, new URL(api).host, "1y");
    await cluster().run("scontrol", "update", "NodeName=mon-l4-1", "State=DRAIN", "Reason=a bad GPU");
    const { code, stdout } = await untilAudit(/mon-l4-1/, "--json", "--partition", "l4");
    assert.equal(code, 1);
    assert.deepEqual(
      JSON.parse(stdout).differences.map(({ name, measure, api: ours, other }) => [name, measure, ours, other]),
      [
        ["l4", "available", 1, 3],
        ["l4", "unschedulable", 2, 0],
        ["mon-l4-1", "allocatable", 0, 2],
      ],
    );
    const stale = await audit("--partition", "t4", "--max-age", "0.001");
    assert.equal(stale.code, 1);
    assert.match(stale.stdout, /^The scrape is stale[^\n]*\n$/);
  });

  it("is an error, never no differences, once it is unreachable", async () => {
    await prometheus.stop();
    const { code, stdout, stderr } = await audit();
    assert.deepEqual([code, stdout], [2, ""]);
    assert.match(stderr, /Cannot read Prometheus .*ECONNREFUSED/);
  });
});
