/**
 * The captures were written by the code of commit 37f5d59. Never regenerate them.
 *
 * - formats.tsv: what its encoders wrote under the simulator and its workflow tests, and in a local cluster. Each
 *   sample was kept for a field, kind or code that the others lack.
 * - bucket, controller, spool, snapshot: the files of that local cluster, with ordinary paths in place of its own.
 * - configurations: its examples, beside the versions that it gave them.
 *
 * A format that is younger than that commit has a sample in test/captures/later-formats.tsv, which stays as well.
 */
import assert from "node:assert/strict";
import { cpSync, mkdtempSync, readdirSync, readFileSync, rmSync, statSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { gunzipSync } from "node:zlib";
import { recordsIn } from "../../scripts/agent/pilot-ports.ts";
import { readSnapshot } from "../../scripts/cli/status/snapshot-folder.ts";
import { readSettings } from "../../scripts/controller/settings.ts";
import { openConfigSource } from "../../shared/adapters/config-source.ts";
import { documentFile } from "../../shared/adapters/document-file.ts";
import { documentFromWire } from "../../shared/adapters/firestore/documents.ts";
import { fileSpool } from "../../shared/adapters/spool/file-spool.ts";
import { decodeAuditEntry } from "../../shared/core/formats/audit-event.ts";
import { parseConfig } from "../../shared/core/config/reading/parse.ts";
import { ENTRY } from "../../shared/core/controller/journal.ts";
import { decodeLedger } from "../../shared/core/controller/ledger.ts";
import { HEAD } from "../../shared/core/fleet/records/head-schema.ts";
import { SHARD } from "../../shared/core/fleet/records/schema.ts";
import { readStatus } from "../../shared/core/status/read.ts";
import { readBootFailure } from "../../shared/workflows/steps/boot-failures.ts";
import { allFormats } from "../support/stored-formats.ts";

const DIR = join(import.meta.dirname, "../captures/commit-37f5d59");
const read = (name: string) => readFileSync(join(DIR, name), "utf8");
const rowsOf = (name: string) =>
  read(name)
    .split("\n")
    .filter(Boolean)
    .map((line) => line.split("\t"));

/** The format of each file that holds one value. */
const FILES = {
  "bucket/controller/epoch.json": "epoch object",
  "bucket/controller/report.json": "report",
  "bucket/controller/pilots/facts.json": "facts object",
  "bucket/controller/pilots/fleet.json": "fleet object",
  "bucket/controller/pilots/last-pass.json": "last pass object",
  "bucket/operator/controls.json": "controls object",
  "bucket/published/facts.json": "facts object",
  "bucket/published/fleet.json": "fleet object",
  "bucket/published/good-config.json": "last good configuration",
  "bucket/published/last-pass.json": "last pass object",
  "bucket/published/topology.json": "topology",
  "controller/slurmburst-good-config.json": "last good configuration",
  "controller/slurmburst-undo.json": "undo file",
  "spool/pilots.json": "file of records",
};
const SAMPLES = [
  ...rowsOf("formats.tsv"),
  ...Object.entries(FILES).map(([file, name]) => [name, read(file)]),
  ...rowsOf("../later-formats.tsv"),
];
const log = { info() {}, error: (message) => assert.fail(message), warn: (message) => assert.fail(message) };

describe("what commit 37f5d59 stored", () => {
  let formats;
  before(async () => {
    formats = await allFormats();
  });

  it("has a capture of every format", () => {
    const lacking = formats.map(({ name }) => name).filter((name) => !SAMPLES.some(([each]) => each === name));
    assert.deepEqual(lacking, [], "Add a line to test/captures/later-formats.tsv: the name, a tab, and a stored text.");
  });

  for (const [name, rows] of Map.groupBy(SAMPLES, ([each]) => each)) {
    it(`opens with nothing lost: ${name}`, () => {
      const readers = formats.filter((each) => each.name === name);
      assert.notEqual(readers.length, 0, `No format is named "${name}" any more.`);
      for (const { format } of readers) {
        for (const [, text] of rows) assert.deepEqual(JSON.parse(format.encode(format.decode(text))), JSON.parse(text));
      }
    });
  }

  for (const [name, version] of Object.entries(JSON.parse(read("configuration-versions.json")))) {
    it(`gives a configuration the same version: ${name}`, async () => {
      const source = await openConfigSource(join(DIR, "configurations", name), {});
      assert.equal(parseConfig(await source.read()).version, version);
    });
  }

  it("opens its Firestore documents, plain and packed", () => {
    const documents = JSON.parse(read("firestore-wire.json"), (key, value) =>
      key === "bytesValue" ? Buffer.from(value, "base64") : value,
    );
    const root = "projects/demo/databases/slurmburst-lab/documents";
    const counts = documents.map((document) => {
      const { body } = documentFromWire(root, { ...document, updateTime: { seconds: "1", nanos: 0 } });
      return Object.keys(SHARD.decode(body).nodes).length;
    });
    assert.deepEqual(counts, [1, 300]);
  });

  it("goes on from its spool, with the calls that were not sent and the pilots' records", async () => {
    const dir = mkdtempSync(join(tmpdir(), "slurmburst-spool-"));
    try {
      cpSync(join(DIR, "spool"), dir, { recursive: true });
      const spool = fileSpool(dir);
      const { ledger, items } = await spool.read();
      assert.deepEqual(
        items.map(({ counter, body, isSent }) => [counter, ENTRY.decode(body).nodes, isSent]),
        [
          [20, undefined, true],
          [21, "lab-cpu-2", false],
          [22, "lab-cpu-3", false],
        ],
      );
      assert.equal(decodeLedger(ledger).lives.get("lab-pool-0").stage, "up");
      assert.equal(await spool.append(items[2].body), 23);

      const store = documentFile(recordsIn(dir), log);
      const [head, nodes] = await store.read(["fleet/head", "nodes/lab-pool-0"]);
      assert.deepEqual(Object.keys(HEAD.decode(head.body).shards), ["lab-pool-0"]);
      assert.equal(SHARD.decode(nodes.body).nodes["lab-pool-0"].vms.length, 1);
    } finally {
      rmSync(dir, { recursive: true });
    }
  });

  it("serves a hook from its settings", () => {
    assert.deepEqual(readSettings(join(DIR, "controller")), JSON.parse(read("controller/slurmburst.json")));
  });

  it("reads the same from the log entries that wait for `interrupt`", () => {
    for (const [text, meaning] of rowsOf("log-entries.tsv"))
      assert.deepEqual(decodeAuditEntry(text), {
        ...JSON.parse(meaning),
        atMs: Date.parse(JSON.parse(text).timestamp),
      });
  });

  it("finds why a VM of its boot script did not boot", async () => {
    const name = "boot-failures/lab-dud-0-1724553596000000001.txt";
    const blobs = { list: async () => [{ name, sizeBytes: 1 }], read: async () => ({ text: read(`bucket/${name}`) }) };
    const cause = await readBootFailure(blobs, { name: "lab-dud-0", id: "1724553596000000001" });
    assert.match(cause, /^Could not run the custom scripts: .* ended with status 7/);
  });

  it("reads its snapshot", async () => {
    const { nodes, jobs, partitions, problems } = readStatus(await readSnapshot(join(DIR, "snapshot")));
    assert.deepEqual([nodes.length, jobs.length, partitions.length, problems], [7, 4, 4, []]);
  });

  it("holds no path of the machine that made it", () => {
    for (const name of readdirSync(DIR, { recursive: true })) {
      if (statSync(join(DIR, name)).isDirectory()) continue;
      const text = name.endsWith(".gz") ? String(gunzipSync(readFileSync(join(DIR, name)))) : read(name);
      assert.doesNotMatch(text, /\/tmp\/slurmburst-\w{6}\b|\/work\/|\.tools\/(node|slurm)/, name);
    }
  });
});
