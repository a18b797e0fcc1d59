import { spawnSync } from "node:child_process";
import { cpSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Tally } from "../../emulator/simulation/tally.ts";
import { type Edit, MUTATIONS } from "./mutations.ts";

const ROOT = join(import.meta.dirname, "..", "..");
/** As many as the published run has. The rarest guard is put to the test in about one of 3,000. */
const SEEDS = 10_000;
/** A crash of the simulator or of a workflow shows a broken edit, not a missed guard. */
const NOT_PROMISES = new Set(["harness", "defect"]);

function firstViolation(edits: Edit[], seeds = ["--seeds", String(SEEDS)]): Tally["failures"][number] | undefined {
  const copy = mkdtempSync(join(tmpdir(), "slurmburst-mutant-"));
  try {
    for (const part of ["shared", "emulator", "scripts/simulation", "package.json"]) {
      cpSync(join(ROOT, part), join(copy, part), { recursive: true });
    }
    symlinkSync(join(ROOT, "node_modules"), join(copy, "node_modules"));
    for (const { file, from, to } of edits) {
      const parts = readFileSync(join(copy, file), "utf8").split(from);
      if (parts.length !== 2)
        throw new Error(`${file} holds ${JSON.stringify(from)} ${parts.length - 1} times, not once.`);
      writeFileSync(join(copy, file), parts.join(to));
    }
    const args = [join(copy, "scripts/simulation/main.ts"), ...seeds, "--json"];
    const { stdout, stderr } = spawnSync(process.execPath, args, { encoding: "utf8" });
    if (stdout === "") throw new Error(`The simulator did not run: ${stderr}`);
    return (JSON.parse(stdout) as Tally).failures[0];
  } finally {
    rmSync(copy, { recursive: true, force: true });
  }
}

const asked = process.argv.slice(2);
const unknown = asked.find((name) => !Object.hasOwn(MUTATIONS, name));
if (unknown !== undefined) {
  console.error(`There is no guard "${unknown}". The guards are: ${Object.keys(MUTATIONS).join(", ")}.`);
  process.exit(2);
}
for (const [guard, edits] of Object.entries(MUTATIONS)) {
  if (asked.length > 0 && !asked.includes(guard)) continue;
  const found = firstViolation(edits);
  // A seed that fails with the guard in place proves nothing about the guard.
  if (found && !NOT_PROMISES.has(found.promise) && !firstViolation([], ["--seed", String(found.seed)])) {
    console.log(`Without ${guard}: caught at seed ${found.seed}, ${found.promise}: ${found.text}`);
    continue;
  }
  console.log(`Without ${guard}: NOT CAUGHT ${found ? `(${found.text})` : `in ${SEEDS} seeds`}`);
  process.exitCode = 1;
}
