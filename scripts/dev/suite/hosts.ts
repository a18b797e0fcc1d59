/** What `--hosts` runs: the lab's tests, and on the Slurm of the lab's root the tests that need a real one. */
import { readFileSync } from "node:fs";
import { dirname, join } from "node:path";

export const LAB_TESTS = "test/hosts";
/** Debian 13's. */
export const ROOT_SLURM_RELEASE = "24.11";

/** What a test imports to get a real Slurm. */
const SLURM_IMPORTS = /\b(PrivateCluster|findSlurmPrograms|LocalCluster|useCluster)\b/;
/** Left out of `--hosts`: it runs `scripts/setup`, which would unpack a Slurm of its own. */
const RUNS_SETUP = "test/e2e/demo.test.ts";
/** Left out of `--hosts`: it takes the old code from git, which the lab's root lacks. */
const RUNS_GIT = "test/e2e/upgrade.test.ts";
/** Left out of `--hosts`: the Chromium that setup gets needs this machine's libraries. */
const RUNS_CHROMIUM = "test/e2e/page.test.ts";

export function isLabTest(file: string): boolean {
  return file.startsWith(`${LAB_TESTS}/`);
}

/** Whether a test file uses a real Slurm, itself or through its imports from test/. */
export function needsSlurm(file: string, seen = new Set<string>()): boolean {
  if ([RUNS_SETUP, RUNS_GIT, RUNS_CHROMIUM].includes(file) || seen.has(file)) return false;
  seen.add(file);
  return [...readFileSync(file, "utf8").matchAll(/^import (?!type )([^;]*?) from "(\.[^"]*)"/gm)].some(
    ([, names = "", from = ""]) => {
      const path = join(dirname(file), from);
      return SLURM_IMPORTS.test(names) || (path.startsWith("test/") && needsSlurm(path, seen));
    },
  );
}
