/** The program behind ./scripts/bench. */
import { mkdirSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { Command, InvalidArgumentError, Option } from "commander";
import { messageOf } from "../../../shared/core/machines/failure.ts";
import { Bench, type BenchOptions, type Row } from "./bench.ts";
import { arrayRow } from "./rows/array.ts";
import { resumeRow, suspendRow } from "./rows/bursts.ts";
import { coldRow } from "./rows/cold.ts";
import { costRow } from "./rows/cost.ts";
import { firestoreRow } from "./rows/firestore.ts";
import { idleRow } from "./rows/idle.ts";
import { limitsRow } from "./rows/limits.ts";
import { readsRow } from "./rows/reads.ts";
import { preemptRow } from "./rows/preempt.ts";
import { sbatchRow } from "./rows/sbatch.ts";
import { scaleRow } from "./rows/scale.ts";
import { spareRow } from "./rows/spare.ts";
import { statusRow } from "./rows/status.ts";
import { streamRow } from "./rows/stream.ts";
import { syncRow } from "./rows/sync.ts";
import { USUAL_REPORT_SECONDS } from "./site.ts";
import { asJson, asMarkdown, asText, type Results } from "./table.ts";

const ROWS: Record<string, Row> = {
  resume: resumeRow,
  suspend: suspendRow,
  sync: syncRow,
  sbatch: sbatchRow,
  spare: spareRow,
  cold: coldRow,
  scale: scaleRow,
  idle: idleRow,
  firestore: firestoreRow,
  limits: limitsRow,
  reads: readsRow,
  stream: streamRow,
  preempt: preemptRow,
  array: arrayRow,
  cost: costRow,
  status: statusRow,
};

function count(text: string): number {
  if (!/^[1-9]\d{0,5}$/.test(text)) throw new InvalidArgumentError("Give a whole number from 1 to 999999.");
  return Number(text);
}

function rowName(text: string): string {
  if (!Object.hasOwn(ROWS, text)) throw new InvalidArgumentError(`The rows are ${Object.keys(ROWS).join(", ")}.`);
  return text;
}

function listOf<Item>(parse: (text: string) => Item): (text: string, earlier?: Item[]) => Item[] {
  return (text, earlier = []) => [...new Set([...earlier, ...text.split(",").map(parse)])];
}

function folder(path: string): string {
  try {
    mkdirSync(path, { recursive: true });
  } catch (error) {
    throw new InvalidArgumentError(`Give a folder that you can write to (${messageOf(error)}).`);
  }
  return resolve(path);
}

const options = new Command("./scripts/bench")
  .description("Measures the product at scale, and checks that the work was done. See docs/performance.md.")
  .option("--only <rows>", `some of ${Object.keys(ROWS).join(", ")}, with commas`, listOf(rowName))
  .option("--nodes <counts>", "these sizes in place of each row's own, with commas", listOf(count))
  .option("--runs <count>", "the runs of each measurement (default: 3, and 9 for a burst of up to 5,000)", count)
  .option("--report-seconds <count>", "a shorter period makes the sync row quicker", count, USUAL_REPORT_SECONDS)
  .option("--profile <dir>", "write CPU profiles of the product's processes, which slows them", folder)
  .addOption(new Option("--json", "print every sample as JSON").conflicts("markdown"))
  .option("--markdown", "print the table for docs/performance.md")
  .exitOverride(({ exitCode }) => process.exit(exitCode === 0 ? 0 : 2))
  .parse()
  .opts<BenchOptions & { json?: boolean; markdown?: boolean }>();

const bench = new Bench(options, mkdtempSync(join(tmpdir(), "slurmburst-bench-")));
const results: Results = new Map();
let hasFailed = false;
// Whatever starts a process also ends it in an `exit` listener, so there are more listeners than Node's warning allows.
process.setMaxListeners(0);
for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(signal, () => exit(1));

/**
 * Removes the folder in the last `exit` listener, after the processes that write to it have ended. After a failure it
 * stays, for its logs.
 */
function exit(code: number): never {
  if (!hasFailed) process.on("exit", () => rmSync(bench.dir, { recursive: true, force: true, maxRetries: 3 }));
  process.exit(code);
}

for (const [name, row] of Object.entries(ROWS)) {
  if (!bench.isAsked(name)) continue;
  bench.note(`Row ${name}`);
  try {
    results.set(name, await bench.once(name, () => row(bench)));
  } catch (error) {
    console.error(`The row ${name} failed. ${messageOf(error)}`);
    hasFailed = true;
  }
}
const format = options.json ? asJson : options.markdown ? asMarkdown : asText;
process.stdout.write(`${format(results)}\n`, () => exit(hasFailed ? 1 : 0));
