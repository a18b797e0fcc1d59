import { closeSync, openSync, readdirSync, readSync } from "node:fs";
import { dirname, join } from "node:path";
import { LONG_COSTS, SHORT_COST } from "./costs.ts";

/** One program of a run: a static check, or a mocha with its files. */
export interface Task {
  name: string;
  kind: "check" | "tests";
  argv: string[];
  /** About how long it takes alone. */
  seconds: number;
  /** About how much of a core it uses meanwhile. */
  cores: number;
}

const NOT_OURS = new Set([".git", ".tools", "node_modules", "dist"]);
const FIRST_LINE_BYTES = 128;

function beginsAsShell(path: string): boolean {
  const [file, start] = [openSync(path, "r"), Buffer.alloc(FIRST_LINE_BYTES)];
  readSync(file, start);
  closeSync(file);
  return /^#!.*[/ ](ba)?sh\n/.test(start.toString());
}

/** Every file that is named as a shell script, or begins as one. */
function shellFilesIn(dir: string): string[] {
  return readdirSync(dir, { withFileTypes: true }).flatMap((entry) => {
    const path = join(dir, entry.name);
    if (NOT_OURS.has(entry.name)) return [];
    if (entry.isDirectory()) return shellFilesIn(path);
    return entry.isFile() && (path.endsWith(".sh") || beginsAsShell(path)) ? [path] : [];
  });
}

export function checkTasks(): Task[] {
  return Object.entries({
    format: ["biome", "format", "."],
    "lint and import rule": ["oxlint", "--type-aware", "--deny-warnings", "--report-unused-disable-directives"],
    types: ["tsc"],
    "the status page's types": ["tsc", "-p", "scripts/agent/page"],
    shell: [".tools/shellcheck/bin/shellcheck", "--external-sources", ...shellFilesIn(".")],
  }).map(([name, argv]) => ({ name, kind: "check", argv, ...SHORT_COST }));
}

/** Loading the code costs more than most files' tests, so the short files of a folder share a process. */
function batchOf(file: string): string {
  return file in LONG_COSTS || dirname(file) === "test/e2e" ? file : dirname(file);
}

/** The longest come first, so that none is left to run alone at the end. */
export function testTasks(files: string[], mochaOptions: string[]): Task[] {
  const options = ["--forbid-only", "--require", join(import.meta.dirname, "exit-on-signal.ts"), ...mochaOptions];
  return [...Map.groupBy(files, batchOf)]
    .map(([batch, members]): Task => {
      const name = members.length > 1 ? `${batch}/ (${members.length} files)` : members.join();
      return { name, kind: "tests", argv: ["mocha", ...members, ...options], ...(LONG_COSTS[batch] ?? SHORT_COST) };
    })
    .sort((a, b) => b.seconds - a.seconds);
}
