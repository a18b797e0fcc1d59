import { parentPort } from "node:worker_threads";
import { tallySeeds } from "../../emulator/simulation/tally.ts";

parentPort?.on("message", (seeds: number[]) => void tallySeeds(seeds).then((tally) => parentPort?.postMessage(tally)));
