import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { join } from "node:path";
import { anyNoun, countedNouns } from "../../scripts/cli/machine-nouns.ts";
import { formatTable } from "../../scripts/cli/plain-table.ts";

const CLI = join(import.meta.dirname, "../../scripts/cli/main.ts");

describe("text for a terminal", () => {
  it("keeps a cell of any table to one line that steers nothing", () => {
    const table = formatTable(["WHY", "NODE"], [["a\u001b[2J\nb\u202e", "n1"]]);
    assert.deepEqual(table.split("\n"), ["WHY                  NODE", String.raw`a\u001b[2J\nb\u202e  n1`]);
  });

  it("escapes the controls in an error's message", () => {
    const args = [CLI, "status", "--from", "/nowhere/\u001b[2J"];
    const { stderr, status } = spawnSync(process.execPath, args, { env: {}, encoding: "utf8" });
    assert.deepEqual([status, stderr.includes("\u001b"), stderr.includes("/nowhere/\\u001b[2J")], [2, false, true]);
  });

  it("calls a pilot a pilot", () => {
    const cases = [[], ["VM"], ["pilot", "pilot"], ["pilot", "VM", "VM"]];
    assert.deepEqual(cases.map(countedNouns), ["0 VMs", "1 VM", "2 pilots", "2 VMs and 1 pilot"]);
    assert.deepEqual(cases.map(anyNoun), ["VM", "VM", "pilot", "VM or pilot"]);
  });
});
