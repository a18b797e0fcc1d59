import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { cpSync, mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { importViolation } from "../../../scripts/lint/layers.ts";

const ROOT = join(import.meta.dirname, "../../..");

describe("the import rule", () => {
  for (const [file, specifier] of [
    ["shared/core/config/parse.ts", "../names.ts"],
    ["shared/core/a.ts", "zod/mini"],
    ["shared/ports/a.ts", "../core/a.ts"],
    ["shared/workflows/agent/a.ts", "../../ports/bus.ts"],
    ["shared/adapters/a.ts", "node:fs"],
    ["functions/index.ts", "../shared/adapters/a.ts"],
    ["emulator/a.ts", "../shared/workflows/a.ts"],
  ]) {
    it(`lets ${file} import ${specifier}`, () => assert.equal(importViolation(file, specifier), undefined));
  }

  for (const [file, specifier] of [
    ["shared/core/a.ts", "../ports/bus.ts"],
    ["shared/core/a.ts", "node:fs"],
    ["shared/core/a.ts", "zodiac"],
    ["shared/ports/a.ts", "../workflows/a.ts"],
    ["shared/workflows/a.ts", "../core/../adapters/a.ts"],
    ["shared/workflows/a.ts", "@google-cloud/pubsub"],
    ["shared/adapters/pubsub/a.ts", "../../workflows/a.ts"],
    ["shared/adapters/a.ts", "../../emulator/a.ts"],
    ["functions/index.ts", "../scripts/cli/main.ts"],
    ["functions/index.ts", "../emulator/a.ts"],
  ]) {
    it(`forbids ${file} to import ${specifier}`, () => assert.match(importViolation(file, specifier) ?? "", /may/));
  }

  it("fails the project's lint for each form of outward import, and for the clock in the core", () => {
    const dir = realpathSync(mkdtempSync(join(tmpdir(), "import-rule-")));
    const sources = {
      "shared/core/clock.ts": "export const now = Date.now();",
      "shared/core/dynamic.ts": 'await import("node:fs");',
      "shared/core/reexport.ts": 'export * from "../adapters/a.ts";',
      "shared/core/static.ts": 'import type { Bus } from "../ports/bus.ts"; export type A = Bus;',
      "shared/ports/inward.ts": 'export * from "../core/static.ts";',
    };
    try {
      for (const path of [".oxlintrc.json", "package.json", "scripts/lint"]) {
        cpSync(join(ROOT, path), join(dir, path), { recursive: true });
      }
      for (const [path, text] of Object.entries(sources)) {
        mkdirSync(dirname(join(dir, path)), { recursive: true });
        writeFileSync(join(dir, path), text);
      }
      const oxlint = join(ROOT, "node_modules/.bin/oxlint");
      const run = spawnSync(process.execPath, [oxlint, "--format=json", "shared"], { cwd: dir, encoding: "utf8" });
      assert.equal(run.status, 1, run.stderr);
      assert.deepEqual(
        JSON.parse(run.stdout)
          .diagnostics.map(({ filename, code }) => `${filename} ${code}`)
          .sort(),
        [
          "shared/core/clock.ts eslint(no-restricted-properties)",
          "shared/core/dynamic.ts slurmburst(imports-point-inward)",
          "shared/core/reexport.ts slurmburst(imports-point-inward)",
          "shared/core/static.ts slurmburst(imports-point-inward)",
        ],
      );
    } finally {
      rmSync(dir, { recursive: true });
    }
  });
});
