import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { resolve } from "node:path";
import { promisify } from "node:util";

const bench = (...args) => promisify(execFile)(resolve(import.meta.dirname, "../../scripts/bench"), args);

describe("scripts/bench", function () {
  this.timeout(300_000);

  it("measures and verifies rows on real and on virtual time, at a tiny size", async () => {
    const rows = ["resume", "suspend", "sync", "firestore", "limits", "reads", "status"];
    const tiny = ["--nodes", "10", "--runs", "1", "--report-seconds", "2"];
    const figures = JSON.parse((await bench("--only", rows.join(), ...tiny, "--json")).stdout);
    assert.deepEqual([...new Set(figures.map(({ row }) => row))], rows);
    for (const { row, key, nodes, samples, median } of figures) {
      assert.equal(nodes, 10);
      assert.deepEqual(samples, [median]);
      assert.ok(key.includes(".") ? Number.isFinite(median) : median > 0, `${row} ${key} is ${median}`);
    }
  });

  it("names the rows when it is given an unknown one", async () => {
    await assert.rejects(bench("--only", "speed"), { code: 2, stderr: /The rows are resume, suspend, sync/ });
  });
});
