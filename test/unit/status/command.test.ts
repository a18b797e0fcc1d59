import assert from "node:assert/strict";
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { formatView } from "../../../scripts/cli/status/views.ts";
import { NO_END_MS } from "../../../shared/core/fleet/failure/cooldown.ts";
import { readStatus } from "../../../shared/core/status/read.ts";
import { COMPILE_CACHE } from "../../support/compile-cache.ts";
import { CHECKOUT, CLI } from "../../support/controller.ts";

const CAPTURE = join(CHECKOUT, "test/captures/slurm-22.05");
const NO_FLEET = { fleet: null, absence: "" };
const run = (...args) =>
  spawnSync(process.execPath, [CLI, "status", ...args], { env: COMPILE_CACHE, encoding: "utf8" });
const status = readStatus(
  Object.fromEntries(
    ["node", "job", "partition", "qos"].map((part) => [part, readFileSync(join(CAPTURE, `${part}.txt`), "utf8")]),
  ),
);

describe("status --from", () => {
  let dir;
  beforeEach(() => (dir = mkdtempSync(join(tmpdir(), "snapshot-"))));
  afterEach(() => rmSync(dir, { recursive: true }));

  it("needs no configuration and no Slurm", () => {
    const { stdout, stderr, status: code } = run("--from", CAPTURE);
    assert.deepEqual([code, stderr], [0, ""]);
    assert.match(stdout, /GPUs +17 +8 +9 +0\n/);
  });

  it("reads UTF-16, and reports a bad record beside the good ones", () => {
    writeFileSync(join(dir, "job.txt"), `\uFEFFJobId=x\n${readFileSync(join(CAPTURE, "job.txt"), "utf8")}`, "utf16le");
    const { stdout, stderr } = run("jobs", "--json", "--from", dir);
    assert.deepEqual(JSON.parse(stdout), status.jobs);
    assert.match(stderr, /^job.txt, line 1: /);
  });

  it("prints a time limit that no date can hold", () => {
    writeFileSync(join(dir, "partition.txt"), "PartitionName=p State=UP MaxTime=999999999-01:00:00\n");
    assert.match(run("partitions", "--from", dir).stdout, / 999999999-01:00:00/);
  });

  it("refuses a folder with nothing to read", () => {
    assert.equal(run("--from", dir).status, 2);
    writeFileSync(join(dir, "node.txt"), "PARTITION AVAIL\ncpu up\n");
    const { stderr, status: code } = run("--from", dir);
    assert.equal(code, 2);
    assert.match(stderr, /node.txt, line 1: .*NodeName=/);
  });

  it("prints again under --watch", async () => {
    const child = spawn(process.execPath, [CLI, "status", "qos", "--json", "--watch", "1", "--from", CAPTURE]);
    let text = "";
    try {
      while (text.split("\n").length < 3) text += String(await once(child.stdout, "data"));
    } finally {
      child.kill();
    }
    assert.deepEqual(JSON.parse(text.split("\n")[1]), status.qos);
  });
});

describe("the views of status", () => {
  const jobNamed = (name, view) =>
    formatView({ table: "jobs", ...view }, { ...status, jobs: [{ ...status.jobs[0], name }] }, NO_FLEET, Infinity);

  it("let no control character through", () => {
    const name = "a\u001b[2J\u009b\u202e\r\u0007";
    for (const view of [{}, { csv: true }, { json: true }])
      assert.doesNotMatch(jobNamed(name, view).replace("\n", ""), /[\p{Cc}\u202e]/u);
    assert.equal(JSON.parse(jobNamed(name, { json: true }))[0].name, name);
  });

  it("quote CSV, and keep a formula as text", () => {
    assert.match(jobNamed('=SUM(1,"2")\nx', { csv: true }), /\n1,"'=SUM\(1,""2""\)\nx",RUNNING,/);
    for (const sign of "+-@") assert.ok(jobNamed(`${sign}1`, { csv: true }).includes(`,'${sign}1,`));
  });

  it("fit the terminal", () => {
    for (const table of [undefined, "nodes", "jobs", "partitions", "qos"] as const) {
      for (const width of [40, 80]) {
        for (const line of formatView({ table }, status, NO_FLEET, width).split("\n"))
          assert.ok(line.length <= width, line);
      }
    }
  });

  it("show the fleet, and each node's VM", () => {
    const vm = { zone: "us-east1-b", machineType: "n2-standard-4", spot: true };
    const fleet = {
      configVersion: "new",
      vms: [{ ...vm, nodes: "demo-cpu-[001-002]", state: "running" }],
      running: "demo-cpu-[001-002]",
      booting: "",
      failing: "",
      held: "",
      shortages: [{ ...vm, untilMs: 0 }],
      rests: [{ nodeset: "gpu", code: "quota", text: "no GPUs" }],
      hourlyCost: 1.5,
      events: [],
    };
    const reading = { fleet, publishedAtMs: 0, syncedAtMs: 0, appliedVersion: "old" };
    assert.match(
      formatView({ table: "nodes" }, status, reading, 200),
      /demo-cpu-002 .* us-east1-b +Spot n2-standard-4/,
    );
    assert.match(
      formatView({}, status, reading, 200),
      /Running: 6 .*VMs on: 2 .*Spot in us-east1-b.*gpu is open.*1\.50.*desired new, applied old/s,
    );
    const rests = [{ nodeset: "gpu", code: "reservation-closed", text: "It has ended", untilMs: NO_END_MS }];
    assert.match(
      formatView({}, status, { ...reading, fleet: { ...fleet, rests } }, 200),
      /gpu cools down \(reservation-closed: It has ended\)/,
    );
    const kept = [
      { settings: { LaunchParameters: "" }, until: "idle" },
      { nodeset: "gpu", settings: { CPUs: "8", Sockets: "" }, until: "off" },
    ] as const;
    assert.deepEqual(
      formatView({}, status, { ...reading, kept: [...kept] }, 200)
        .split("\n")
        .slice(-2),
      [
        "    The cluster goes without LaunchParameters until no job runs on it.",
        "    Nodeset gpu keeps CPUs=8 until all its nodes are powered down.",
      ],
    );
  });
});
