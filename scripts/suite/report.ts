import { stripVTControlCharacters } from "node:util";
import type { Result } from "./run-task.ts";

interface Counts {
  passed: number;
  failed: number;
  skipped: number;
}

/** Reads one figure of mocha's closing lines, such as "  12 passing (3s)". */
function figure(output: string, word: string): number | undefined {
  const lines = stripVTControlCharacters(output).matchAll(new RegExp(`^ {2}(\\d+) ${word}( \\(.*\\))?$`, "gm"));
  const last = [...lines].at(-1);
  return last && Number(last[1]);
}

/** A mocha can end with status 0 and not have run its tests. */
function faultOf({ task, output, fault }: Result, mayBeEmpty: boolean): string | undefined {
  if (fault !== undefined || task.kind === "check") return fault;
  const passed = figure(output, "passing");
  if (passed === undefined) return "mocha printed no totals";
  if (figure(output, "failing")) return "mocha counted failures";
  return passed > 0 || figure(output, "pending") || mayBeEmpty ? undefined : "no test is in it";
}

/** A failed check or a mocha that broke off counts as a failure, so that the last line and the exit status agree. */
function countsOf({ task, output }: Result, fault: string | undefined): Counts {
  if (task.kind === "check") return { passed: 0, failed: fault ? 1 : 0, skipped: 0 };
  const failed = figure(output, "failing") || (fault ? 1 : 0);
  return { passed: figure(output, "passing") ?? 0, failed, skipped: figure(output, "pending") ?? 0 };
}

function inWords({ passed, failed, skipped }: Counts): string {
  return `${passed} passed, ${failed} failed${skipped > 0 ? `, ${skipped} skipped` : ""}`;
}

/** Prints a line for each task as it ends, and at the end all that the failed ones wrote. */
export class Report {
  readonly #total: Counts = { passed: 0, failed: 0, skipped: 0 };
  readonly #failures: Result[] = [];
  readonly #problems: string[] = [];

  get hasFailed(): boolean {
    return this.#total.failed > 0;
  }

  /** `mayBeEmpty`: an option such as `--grep` may have left the task no test. */
  add(result: Result, { listsTests, mayBeEmpty }: { listsTests: boolean; mayBeEmpty: boolean }): void {
    const { task, output, seconds } = result;
    const fault = faultOf(result, mayBeEmpty);
    const counts = countsOf(result, fault);
    for (const key of ["passed", "failed", "skipped"] as const) this.#total[key] += counts[key];
    if (fault) {
      this.#failures.push(result);
      this.#problems.push(`${task.name} (${fault})`);
    } else if (task.kind === "tests") {
      if (counts.passed + counts.skipped === 0) return;
      if (listsTests) console.log(output.trimEnd());
    }
    const words = task.kind === "tests" ? `: ${inWords(counts)}` : "";
    console.log(`${counts.failed > 0 ? "FAIL" : "ok  "} ${seconds.toFixed(0).padStart(4)} s  ${task.name}${words}`);
  }

  /** A failure of the run itself. */
  fail(problem: string): void {
    this.#problems.push(problem);
    this.#total.failed++;
  }

  finish(): void {
    if (this.#total.passed + this.#total.failed === 0) this.fail("no test ran");
    for (const { task, output } of this.#failures) console.log(`\n== ${task.name}\n${output.trimEnd()}\n`);
    for (const problem of this.#problems) console.log(`Failed: ${problem}`);
    console.log(inWords(this.#total));
  }
}
