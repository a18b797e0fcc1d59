import assert from "node:assert/strict";
import { createServer, get } from "node:http";
import sinon from "sinon";
import { listenOnLoopback } from "../../../emulator/listen.ts";
import { PortClaims } from "../../../emulator/slurm/ports.ts";
import { parseListen } from "../../../scripts/agent/http/address.ts";
import { keepServing } from "../../../scripts/agent/http/server.ts";
import { READING_KEPT_MS } from "../../../scripts/agent/http/sources.ts";
import { InputError } from "../../../shared/core/machines/failure.ts";
import { until } from "../../support/local-cluster.ts";
import { gpuNode, serveSample } from "../../support/status-sources.ts";

describe("the agent's server", () => {
  let sample;
  beforeEach(async () => {
    sample = await serveSample();
  });
  afterEach(() => sample.close());

  const ask = (path, options?) => fetch(`${sample.url}${path}`, options);
  const json = async (path) => JSON.parse(await (await ask(path)).text());
  const metrics = async () => (await (await ask("/metrics")).text()).replaceAll(/,?slurm_cluster="c",?/g, "");
  const assertHolds = (text, lines) => {
    for (const line of lines) assert.ok(text.split("\n").includes(`slurmburst_${line}`), `${line} in\n${text}`);
  };

  it("answers as a healthy standby, with no metric that would count twice", async () => {
    assert.deepEqual(await json("/api/agent"), { role: "active", host: null, activeHost: null });
    assert.doesNotMatch(await metrics(), /agent_active/);
    await sample.close();
    const role = { role: "standby", host: "two", activeHost: "one" };
    sample = await serveSample({ role: () => role });
    assert.deepEqual([(await ask("/api/agent")).status, await json("/api/agent")], [200, role]);
    assert.deepEqual((await metrics()).match(/^slurmburst.*/gm), ["slurmburst_agent_active{} 0"]);
    role.role = "active";
    assertHolds(await metrics(), ["agent_active{} 1", "spool_depth{} 2"]);
  });

  it("gives each node its nodeset and its VM", async () => {
    const [first, , last] = await json("/api/nodes?x=1");
    assert.deepEqual([first.nodeset, first.vm.zone, first.vm.spot, last.vm], ["gpu", "us-central1-a", true, null]);
    assert.deepEqual(await json("/api/jobs"), [{ id: 7, name: "<b>" }]);
  });

  it("does not say that a node has no VM while the fleet cannot be read", async () => {
    sample.data.fleet = new Error("the bucket is down");
    assert.equal("vm" in (await json("/api/nodes"))[0], false);
    assert.equal((await ask("/api/fleet")).status, 503);
  });

  it("counts the nodes from Slurm, and from the last sync pass while Slurm is down", async () => {
    const counts = async () => {
      sample.data.nowMs += READING_KEPT_MS;
      const { basis, running, down, error } = await json("/api/counts");
      return error ?? [basis, running.nodes, down?.nodes];
    };
    assert.deepEqual(await counts(), ["slurm", "c-gpu-0", "c-gpu-1"]);
    assertHolds(await metrics(), ['fleet_nodes{phase="running"} 1', 'fleet_nodes{phase="down"} 1']);
    sample.data.slurm = new Error("slurmctld is down");
    assert.deepEqual(await counts(), ["sync", "c-gpu-[0-1]", undefined]);
    assertHolds(await metrics(), ['fleet_nodes{phase="running"} 2']);
    sample.data.fleet = new Error("the bucket is down");
    assert.equal(await counts(), "slurmctld is down");
  });

  it("has a null fleet before the first sync pass", async () => {
    sample.data.fleet = undefined;
    const { fleet, cluster, appliedVersion } = await json("/api/fleet");
    assert.deepEqual([fleet, cluster, appliedVersion], [null, "c", "v1"]);
    assert.doesNotMatch(await metrics(), /sync_age|hourly_cost/);
  });

  it("reads Slurm only when asked, and once for all requests of a few seconds", async () => {
    const count = () => sample.reads.filter((name) => name === "slurm").length;
    await json("/api/fleet");
    assert.equal(count(), 0);
    await Promise.all([json("/api/nodes"), json("/api/jobs"), json("/api/partitions"), metrics()]);
    assert.equal(count(), 1);
    sample.data.nowMs += READING_KEPT_MS;
    await json("/api/jobs");
    assert.equal(count(), 2);
  });

  it("shows a failed read as an error, with neither zeros nor old values, and recovers", async () => {
    const { slurm } = sample.data;
    await metrics();
    Object.assign(sample.data, { slurm: new Error("slurmctld is down"), nowMs: 110_000 });
    const response = await ask("/api/nodes");
    assert.deepEqual([response.status, await response.json()], [503, { error: "slurmctld is down" }]);
    assertHolds(await metrics(), ['source_up{source="slurm"} 0', "spool_depth{} 2"]);
    assert.doesNotMatch(await metrics(), /gpus|slurmburst_nodes/);
    Object.assign(sample.data, { slurm, nowMs: 120_000 });
    assert.equal((await json("/api/nodes")).length, 3);
  });

  it("answers only GET, and only to a loopback name", async () => {
    for (const method of ["POST", "PUT", "DELETE"]) assert.equal((await ask("/api/jobs", { method })).status, 405);
    const statusAs = (host) =>
      new Promise((done) => get(`${sample.url}/api/jobs`, { headers: { host } }, (it) => done(it.resume().statusCode)));
    const hosts = ["localhost:8000", "[::1]:1", "example.test", "127.0.0.1.example.test:80"];
    assert.deepEqual(await Promise.all(hosts.map(statusAs)), [200, 200, 403, 403]);
  });

  it("serves the page's files under a strict policy, and no other file", async () => {
    const page = await ask("/");
    assert.match(await page.text(), /<html/);
    assert.match(page.headers.get("content-security-policy"), /^default-src 'none'; script-src 'self';/);
    assert.match((await ask("/page.js")).headers.get("content-type"), /^text\/javascript/);
    for (const path of ["/absent.js", "/..%2Fservice.ts", "/api"]) assert.equal((await ask(path)).status, 404);
  });

  it("tells a story, and tells an unknown or malformed subject from an outage", async () => {
    assert.deepEqual(await json("/api/why/c-gpu-0"), { now: "It is up" });
    for (const subject of ["", "-a", "%zz"]) assert.equal((await ask(`/api/why/${subject}`)).status, 400);
    sample.data.story = new InputError("no such node");
    assert.equal((await ask("/api/why/x")).status, 404);
    sample.data.story = new Error("down");
    assert.equal((await ask("/api/why/x")).status, 503);
  });

  it("measures nodes, GPUs, the spool, the sync's age and the cost", async () => {
    assertHolds(await metrics(), [
      'nodes{nodeset="gpu",state="mixed"} 1',
      'nodes{nodeset="gpu",state="drain"} 1',
      'nodes{nodeset="gpu",state="powered_down"} 1',
      'partition_gpus{partition="gpu"} 12',
      'partition_gpus_available{partition="gpu"} 5',
      'partition_gpus_unschedulable{partition="gpu"} 4',
      'node_gpus_allocatable{node="c-gpu-1"} 0',
      'node_gpus_used{node="c-gpu-0"} 3',
      'node_gpus_preemptible{node="c-gpu-0"} 1',
      "sync_age_seconds{} 30",
      "hourly_cost{} 2.5",
      "config_applied{} 1",
    ]);
  });

  it("counts the stale VMs, and says of each node's whether it is", async () => {
    const [group] = sample.data.fleet.fleet.vms;
    sample.data.fleet.fleet.vms = [
      { ...group, nodes: "c-gpu-0", isStale: true },
      { ...group, nodes: "c-gpu-1" },
    ];
    assert.match(await metrics(), /^slurmburst_stale_vms\{.*\} 1$/m);
    const nodes = await json("/api/nodes");
    assert.deepEqual([nodes[0].vm.isStale, nodes[1].vm.isStale], [true, false]);
  });

  it("has a series for each nodeset whose repairs are stopped", async () => {
    sample.data.fleet.fleet.repairStops = [{ nodeset: "gpu", text: "Repairs of nodeset gpu are stopped" }];
    assert.match(await metrics(), /^slurmburst_repairs_stopped\{nodeset="gpu".*\} 1$/m);
  });

  it("counts each event once, and none that ended before the agent began", async () => {
    sample.data.fleet.fleet.events = [
      { kind: "failed", code: "quota", nodes: "c-gpu-2", atMs: 80_000 },
      { kind: "wanted", nodes: "c-gpu-[0-1]", atMs: 90_000 },
      { kind: "joined", nodes: "c-gpu-[0-1]", atMs: 130_000 },
      { kind: "failed", code: "quota", nodes: "c-gpu-[2-4]", atMs: 131_000 },
    ].map((event, index) => ({ ...event, id: String(index) }));
    await metrics();
    assertHolds(await metrics(), [
      'node_ready_seconds_sum{nodeset="gpu"} 80',
      'node_ready_seconds_count{nodeset="gpu"} 2',
      'node_failures_total{nodeset="gpu",kind="failed",reason="quota"} 3',
    ]);
  });

  it("keeps hostile text inside its label", async () => {
    sample.data.slurm.nodes = [gpuNode("n", { partitions: ['a"} 9\nforged\\'] })];
    const text = await metrics();
    assertHolds(text, [String.raw`partition_gpus{partition="a\"} 9\nforged\\"} 4`]);
    assert.doesNotMatch(text, /^forged/m);
  });

  it("warns once of a port that is taken, and serves when it is free", async () => {
    const [server, stop, onError] = [createServer(), new AbortController(), sinon.spy()];
    const log = { debug: sinon.spy(), info: sinon.spy(), warn: sinon.spy(), error: sinon.spy() };
    server.on("error", onError);
    const ports = new PortClaims("127.0.0.1");
    const address = { host: "127.0.0.1", port: await ports.take(), retryMs: 20 };
    const holder = await listenOnLoopback(createServer(), address.port);
    const serving = keepServing(server, address, log, stop.signal);
    try {
      await until("it has tried again", () => onError.callCount > 1);
      await holder.close();
      await until("it listens", () => server.listening);
    } finally {
      stop.abort();
      await Promise.all([serving, holder.close(), ports.release()]);
    }
    assert.deepEqual(
      [log.debug, log.info, log.warn, log.error].map((level) => level.callCount),
      [0, 1, 1, 0],
    );
    sinon.assert.callOrder(log.warn, log.info);
    assert.equal(server.listening, false);
  });

  it("takes HOST:PORT or off for --listen", () => {
    assert.deepEqual(parseListen("[::1]:80"), { host: "::1", port: 80 });
    assert.equal(parseListen("off"), undefined);
    for (const text of ["", "9780", ":9780", "a:0", "a:65536", "http://a:1"]) {
      assert.throws(() => parseListen(text), InputError);
    }
  });
});
