import { mkdtempSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { CLI } from "../../../../emulator/local/shell-env.ts";
import { ownFile } from "../../../../shared/adapters/own-files.ts";
import type { Row } from "../bench.ts";
import { type Ending, runCommand } from "../command.ts";
import { type Figure, figuresOf, verify } from "../figure.ts";

const SIZES = [12_500, 25_000, 50_000, 100_000];
const CAPTURE = ownFile("test/captures/slurm-24.11/node.txt");

/** The captured nodes, repeated under new names. */
function nodeText(nodes: number): string {
  const records = readFileSync(CAPTURE, "utf8").match(/(?<=^NodeName=demo\S*) .*/gm) ?? [];
  return Array.from({ length: nodes }, (_, at) => `NodeName=node-${at}${records[at % records.length]}\n`).join("");
}

async function readSnapshot(dir: string, nodes: number): Promise<Ending> {
  const { stdout, ending } = await runCommand([CLI, "status", "nodes", "--json", "--from", dir]);
  const read = stdout.split('"name"').length - 1;
  verify(read === nodes, `${read} of ${nodes} nodes were read`);
  return ending;
}

export const statusRow: Row = async (bench) => {
  const dir = mkdtempSync(join(bench.dir, "snapshot-"));
  writeFileSync(join(dir, "job.txt"), "No jobs in the system\n");
  const figures: Figure[] = [];
  for (const nodes of bench.sizes(SIZES)) {
    const text = nodeText(nodes);
    writeFileSync(join(dir, "node.txt"), text);
    const figure = figuresOf(await bench.repeat(() => readSnapshot(dir, nodes)), nodes);
    figures.push(
      figure("time", `Status of a snapshot of ${Math.floor(text.length / 1e6)} MB`, "s", (run) => run.seconds),
      figure("cpu.status", "CPU", "s", (run) => (run.userCPUTime + run.systemCPUTime) / 1e6),
      figure("memory.status", "peak memory", "MB", (run) => run.maxRSS / 1024),
    );
  }
  return figures;
};
