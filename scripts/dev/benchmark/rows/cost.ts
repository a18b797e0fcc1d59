import { mkdirSync, mkdtempSync } from "node:fs";
import { join } from "node:path";
import { layoutOf } from "../../../../emulator/local/layout.ts";
import { localConfigOf } from "../../../../emulator/local/local-config.ts";
import { actingAs } from "../../../../emulator/local/shell-env.ts";
import { findSlurmPrograms } from "../../../../emulator/slurm/programs.ts";
import { connectionFrom } from "../../../../shared/adapters/connection.ts";
import { connectStateStore } from "../../../../shared/adapters/firestore/state-store.ts";
import {
  DAY_MS,
  HISTORY_PAGE,
  historyCollection,
  pageDocuments,
} from "../../../../shared/core/fleet/records/history.ts";
import type { DocumentWrite, StateStore } from "../../../../shared/ports/state-store.ts";
import type { Row } from "../bench.ts";
import { type BusySpan, busyHistory, JOBS_PER_NODE } from "../busy-history.ts";
import { type Ending, runCommand } from "../command.ts";
import { type Figure, figuresOf, sum, verify } from "../figure.ts";
import { startCloud } from "../rig/cloud.ts";
import { CLUSTER, siteFiles } from "../site.ts";

const GOAL = { nodes: 100, seconds: 10, megabytes: 300 };
const WRITES_PER_COMMIT = 200;
const WEEK_MINUTES = 7 * 24 * 60;

/** Returns how many bytes of text it stored. */
async function writeHistory(store: StateStore, span: BusySpan): Promise<number> {
  let bytes = 0;
  const waiting: DocumentWrite[] = [];
  for (const page of busyHistory(span)) {
    const collection = historyCollection(page.atMs);
    const writes = pageDocuments(page).map(([id, part]) => ({
      path: `${collection}/${id}`,
      body: HISTORY_PAGE.encode(part),
    }));
    bytes += sum(writes.map(({ body }) => body.length));
    if (waiting.push(...writes) >= WRITES_PER_COMMIT) await store.commit(waiting.splice(0));
  }
  if (waiting.length > 0) await store.commit(waiting);
  return bytes;
}

export const costRow: Row = async (bench) => {
  const cli = (await bench.compiled())("scripts/cli/main.ts");
  const figures: Figure[] = [];
  for (const nodes of bench.sizes([GOAL.nodes])) {
    const layout = layoutOf(mkdtempSync(join(bench.dir, "cost-")));
    for (const dir of [layout.log, layout.run]) mkdirSync(dir);
    const local = localConfigOf({ files: siteFiles({ nodes }), programs: findSlurmPrograms() }, layout);
    const cloud = await startCloud(layout, local);
    const variables = actingAs("operator", cloud.variables);
    const store = await connectStateStore(connectionFrom(variables), CLUSTER);
    try {
      const span = { config: local.config, nodes, sinceMs: Date.now() - 7 * DAY_MS, minutes: WEEK_MINUTES };
      const bytes = await writeHistory(store, span);
      const run = async (flags: string[], isRight: (output: string) => boolean): Promise<Ending> => {
        const { stdout, ending } = await runCommand([cli, "cost", "--since", "8d", ...flags], variables);
        verify(isRight(stdout), `the output ends with ${stdout.slice(-200)}`);
        return ending;
      };
      const hasTotal = (text: string): boolean => text.includes(`Total: ${nodes * 7 * 24}.00 node-hours`);
      const hasEveryJob = (csv: string): boolean =>
        csv.split("\n").length - 2 === nodes * (WEEK_MINUTES + JOBS_PER_NODE - 1);
      const goal = (target: number) => (nodes === GOAL.nodes ? { target } : undefined);
      const tables = figuresOf(await bench.repeat(() => run([], hasTotal)), nodes);
      const csv = figuresOf(await bench.repeat(() => run(["--csv"], hasEveryJob)), nodes);
      figures.push(
        tables("time", "Cost of a week with 32 jobs on each node", "s", (each) => each.seconds, goal(GOAL.seconds)),
        tables("time.cpu", "CPU", "s", (each) => (each.userCPUTime + each.systemCPUTime) / 1e6),
        csv("time.csv", "with every job as CSV", "s", (each) => each.seconds),
        csv("time.csv.cpu", "its CPU", "s", (each) => (each.userCPUTime + each.systemCPUTime) / 1e6),
        tables("memory", "Cost: peak memory", "MB", (each) => each.maxRSS / 1024, goal(GOAL.megabytes)),
        csv("memory.csv", "with every job as CSV", "MB", (each) => each.maxRSS / 1024),
        figuresOf([bytes], nodes)(
          "size",
          "Cost: the week's history",
          "MB",
          (each) => each / 2 ** 20,
          goal(GOAL.megabytes),
        ),
      );
    } finally {
      await store.close();
      await cloud.close();
    }
  }
  return figures;
};
