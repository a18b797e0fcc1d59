import assert from "node:assert/strict";
import { createServer } from "node:http";
import { listenOnLoopback } from "../../../emulator/listen.ts";
import { jsonService } from "../../../scripts/cli/audit/json-service.ts";
import { readScrape } from "../../../scripts/cli/audit/prometheus.ts";
import { formatAudit, hasFindings } from "../../../scripts/cli/audit/report.ts";
import { auditGpus } from "../../../shared/core/status/audit.ts";
import { gpuCountsOf } from "../../../shared/core/status/gpu-counts.ts";
import { gpuNode } from "../../support/status-sources.ts";

describe("the GPU audit", () => {
  let api;
  let scrape;
  beforeEach(() => {
    const nodes = [gpuNode("a0"), gpuNode("b0", { partitions: ["big"], flags: ["POWERED_DOWN"] })];
    api = {
      cluster: "c",
      partitions: ["gpu", "big", "cpu"],
      nodes: nodes.map((node) => ({ ...node, nodeset: "n" })),
      fleet: { ageSeconds: 5, vms: [{ nodes: "a0", state: "running", gpus: 4 }] },
    };
    scrape = { ageSeconds: 5, counts: gpuCountsOf(nodes), memberships: [{ node: "b0", partition: "big" }] };
  });
  const audit = (...partitions) => auditGpus(api, scrape, { partitions, maxAgeSeconds: 120 });
  const rows = (...partitions) =>
    formatAudit(audit(...partitions))
      .replaceAll(/ +/g, " ")
      .split("\n");

  it("says how much it compared when all agrees", () => {
    assert.deepEqual(rows(), ["No differences. Partitions: 2, nodes: 2, VMs: 1."]);
  });

  it("prints only what differs, side by side", () => {
    api.nodes[0].gpusAllocated = 3;
    assert.deepEqual(rows().slice(1), ["partition gpu available 1 4 -", "node a0 used 3 0 -"]);
    assert.equal(hasFindings(audit("big")), false);
  });

  it("finds a node that is missing on either side, also within a partition", () => {
    api.nodes[1].name = "b1";
    assert.ok(rows("big").includes("node b0 total missing 4 -"));
    assert.ok(rows("big").includes("node b1 total 4 missing -"));
  });

  it("finds a VM with other accelerators, a VM without a node, and a node that is up without a VM", () => {
    api.fleet.vms = [{ nodes: "b0,x0", state: "running", gpus: 2 }];
    assert.deepEqual(rows().slice(1), [
      "node b0 total 4 - 2",
      "node x0 total missing - 2",
      "node a0 total 4 - missing",
    ]);
  });

  it("names a VM whose accelerators are unknown", () => {
    api.fleet.vms[0].gpus = undefined;
    assert.deepEqual([audit().unchecked, audit().compared.vms], [["a0"], 0]);
  });

  it("does not pass on an old scrape, or on an old or absent list of VMs", () => {
    scrape.ageSeconds = 121;
    api.fleet.ageSeconds = 900;
    assert.match(rows().join("\n"), /^The scrape is stale: .* 121 s old.*\nThe list of VMs is stale: .* 900 s ago\.$/);
    scrape.ageSeconds = 1;
    api.fleet = undefined;
    assert.equal(hasFindings(audit()), true);
  });

  it("refuses an unknown partition, and one without GPUs", () => {
    assert.throws(() => audit("gup"), /no partition "gup". Choose from gpu, big, cpu/);
    assert.throws(() => audit("cpu"), /nothing to audit/);
  });

  it("fails on a Prometheus that is empty, is something else, or is gone", async () => {
    const server = await listenOnLoopback(
      createServer(({ url }, response) => {
        const data = { result: url.endsWith("time%28%29") ? [1, "1"] : [] };
        response.statusCode = url.startsWith("/wrong") ? 404 : 200;
        response.end(url.startsWith("/api") ? JSON.stringify({ status: "success", data }) : "<html>");
      }),
    );
    const read = (url) => readScrape(jsonService("Prometheus", "--prometheus", url), "c");
    try {
      await assert.rejects(read(server.url), /holds no good scrape of cluster c/);
      await assert.rejects(read(`${server.url}/wrong/`), /wrong\/api\/v1\/query: HTTP 404/);
      await assert.rejects(read(`${server.url}/login`), /not in the form that Prometheus gives/);
    } finally {
      await server.close();
    }
    await assert.rejects(read(server.url.replace("//", "//me:secret@")), /Cannot read Prometheus at http:..127/);
    assert.throws(() => read("localhost:9090"), /--prometheus needs a URL/);
  });
});
