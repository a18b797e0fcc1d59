import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { withCode } from "../../../scripts/cli/code-spans.ts";
import { COMPILE_CACHE } from "../../support/compile-cache.ts";
import { CLI } from "../../support/controller.ts";

describe("code in what a command prints", () => {
  it("is quoted, and a backtick that marks no code stays", () => {
    assert.equal(withCode("Run `scontrol release 4`, or set `x`.", null), 'Run "scontrol release 4", or set "x".');
    for (const text of ["it`s Bob`s", "a ` b ` c", "`one\ntwo`", "```"]) assert.equal(withCode(text, null), text);
  });

  it("has no backticks in errors or help", () => {
    const run = (...args) => spawnSync(process.execPath, [CLI, ...args], { env: COMPILE_CACHE, encoding: "utf8" });
    assert.match(run("local", "up").stderr, /^slurmburst: "local up" needs a folder/);
    assert.match(run("local", "--help").stdout, /stop all that "up" started/);
  });
});
