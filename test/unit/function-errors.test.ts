import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { ownFile } from "../../shared/adapters/own-files.ts";

describe("a defect in a function", () => {
  it("is logged with its stack, and the message comes again", () => {
    const code = `const { create } = await import(${JSON.stringify(ownFile("functions/index.ts"))});
      const request = { get body() { return undefined.message; } };
      await create(request, { status: (code) => ({ end: () => console.log(code) }) });`;
    const { stdout } = spawnSync(process.execPath, ["--input-type=module", "-e", code], { encoding: "utf8", env: {} });
    const [entry, status] = stdout
      .trim()
      .split("\n")
      .map((line) => JSON.parse(line));
    assert.deepEqual([entry.severity, entry.isDefect, status], ["ERROR", true, 503]);
    assert.match(entry.stack, /^TypeError.*\n.* at .*functions\/handlers\.ts/s);
  });
});
