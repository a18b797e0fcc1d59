import { once } from "node:events";
import { availableParallelism } from "node:os";
import { Worker } from "node:worker_threads";
import { Command, InvalidArgumentError } from "commander";
import { simulate } from "../../emulator/simulation/scenario.ts";
import { emptyTally, mergeInto, type Tally } from "../../emulator/simulation/tally.ts";
import { formatTrace } from "../../emulator/virtual/trace.ts";

interface Options {
  seeds: number;
  seed: number;
  jobs: number;
  keepGoing?: boolean;
  trace?: boolean;
  json?: boolean;
}

const SEEDS_PER_BATCH = 25;

function wholeNumber(least: number): (text: string) => number {
  return (text) => {
    if (/^\d{1,9}$/.test(text) && Number(text) >= least) return Number(text);
    throw new InvalidArgumentError(`Give a whole number from ${least} to 999999999.`);
  };
}

async function runSeeds({ seeds, seed: first, jobs, keepGoing }: Options): Promise<Tally> {
  const total = emptyTally();
  let next = first;
  const work = async (): Promise<void> => {
    const worker = new Worker(new URL("worker.ts", import.meta.url));
    while (next < first + seeds && (keepGoing || total.failures.length === 0)) {
      const batch = Array.from({ length: Math.min(SEEDS_PER_BATCH, first + seeds - next) }, () => next++);
      worker.postMessage(batch);
      const [tally] = (await once(worker, "message")) as [Tally];
      mergeInto(total, tally);
    }
    await worker.terminate();
  };
  await Promise.all(Array.from({ length: Math.min(jobs, Math.ceil(seeds / SEEDS_PER_BATCH)) }, work));
  total.failures.sort((a, b) => a.seed - b.seed);
  return total;
}

async function printTrace(seed: number): Promise<void> {
  const { logs, violations } = await simulate(seed);
  const untilMs = violations[0]?.atMs ?? Infinity;
  console.log(formatTrace(logs, ({ atMs, message }) => atMs <= untilMs && message !== "Wrote a report"));
}

function printCounts(title: string, counts: Record<string, number>): void {
  console.log(title);
  for (const [name, count] of Object.entries(counts)) console.log(`${String(count).padStart(8)}  ${name}`);
}

const options = new Command("scripts/simulate")
  .description("Runs the workflows under seeded faults, and checks the promises. Exits with 1 on a violation.")
  .option("--seeds <n>", "how many seeds", wholeNumber(1), 1)
  .option("--seed <first>", "the first seed", wholeNumber(0), 1)
  .option("--jobs <n>", "how many threads", wholeNumber(1), availableParallelism())
  .option("--keep-going", "run every seed, also after a violation")
  .option("--trace", "print the first seed's trace, even if it passes")
  .option("--json", "print the counts and failures as JSON")
  .exitOverride((error) => process.exit(error.exitCode === 0 ? 0 : 2))
  .parse()
  .opts<Options>();

const startMs = performance.now();
const tally = await runSeeds(options);
const rate = tally.seeds / ((performance.now() - startMs) / 1000);
const [failure] = tally.failures;
process.exitCode = failure ? 1 : 0;
if (options.json) console.log(JSON.stringify(tally));
else {
  if (failure || options.trace) await printTrace(failure?.seed ?? options.seed);
  else {
    printCounts("Seeds in which each fault struck", tally.faults);
    printCounts("Seeds in which each rule acted", tally.rules);
  }
  for (const { seed, promise, text } of tally.failures) console.log(`Seed ${seed} violates ${promise}: ${text}`);
  if (failure) console.log(`To replay it: ./scripts/simulate --seed ${failure.seed}`);
  console.log(`${tally.seeds} seeds, ${tally.failures.length} with a violation, ${rate.toFixed(1)} seeds a second`);
}
