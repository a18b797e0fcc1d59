import { setTimeout as sleep } from "node:timers/promises";
import type { Command } from "commander";
import { InputError } from "../../../shared/core/machines/failure.ts";
import { readStatus, type SnapshotPart } from "../../../shared/core/status/read.ts";
import type { ReadProblem, SlurmStatus } from "../../../shared/core/status/types.ts";
import { exitNow } from "../../controller/exit.ts";
import { withCode } from "../code-spans.ts";
import { reportFailure } from "../report-failure.ts";
import type { FleetReading } from "./fleet-reading.ts";
import { printable } from "./plain-text.ts";
import { readSnapshot } from "./snapshot-folder.ts";
import { formatView, formatWithoutSlurm, type View } from "./views.ts";

/** `status` is absent if Slurm could not be read, and `error` then says why. */
type Source = () => Promise<{ status?: SlurmStatus; error?: unknown; reading: FleetReading; notes: string[] }>;

const CLEAR_SCREEN = "\u001b[H\u001b[2J";
const PART_OF: Record<string, SnapshotPart> = { nodes: "node", jobs: "job", partitions: "node" };

export async function showStatus(view: View & { from?: string; watch?: number }, command: Command): Promise<void> {
  const source = view.from === undefined ? await liveSource(view, command) : snapshotSource(view, view.from);
  const code = await show(view, source, view.watch !== undefined);
  while (view.watch !== undefined && code === 0) {
    await sleep(view.watch * 1000);
    // A failure does not end the watch: a controller that restarts is often the reason for watching.
    await show(view, source, true).catch(reportFailure);
  }
  // Exit at once, since a call to the bucket that timed out may still be in flight and would keep the process alive.
  if (view.from === undefined) exitNow(code);
}

/** Returns the exit code. */
async function show(view: View, source: Source, isRepeated: boolean): Promise<number> {
  const { status, error, reading, notes } = await source();
  const { stdout, stderr } = process;
  const width = Number(process.env.COLUMNS) || stdout.columns || Number.POSITIVE_INFINITY;
  const clear = isRepeated && stdout.isTTY && !view.json && !view.csv ? CLEAR_SCREEN : "";
  const text = status ? formatView(view, status, reading, width) : formatWithoutSlurm(view, reading, width);
  if (text !== undefined) await new Promise((resolve) => stdout.write(`${clear}${text}\n`, resolve));
  const code = status ? 0 : reportFailure(error);
  const lines = [...(status?.problems ?? []).map(problemText), ...notes.map((note) => withCode(note, null))];
  await new Promise((resolve) => stderr.write(lines.map((line) => `${printable(line)}\n`).join(""), resolve));
  return code;
}

function problemText({ file, line, text }: ReadProblem): string {
  return `${file}${line > 0 ? `, line ${line}` : ""}: ${text}`;
}

function snapshotSource({ table = "partitions" }: View, dir: string): Source {
  return async () => {
    const texts = await readSnapshot(dir);
    const status = readStatus(texts);
    const { nodes, jobs, partitions, qos = [], problems } = status;
    if (problems[0] && nodes.length + jobs.length + partitions.length + qos.length === 0) {
      throw new InputError(printable(`Nothing in ${dir} can be read. ${problemText(problems[0])}`));
    }
    const part = PART_OF[table];
    const notes = part && texts[part] === undefined ? [`${dir} has no ${part}.txt, so no ${part}s are counted.`] : [];
    if (texts.job === undefined && table !== "jobs" && nodes.some(({ gpus }) => gpus > 0)) {
      notes.push(`${dir} has no job.txt, so GPUs count as in use only where node.txt says so.`);
    }
    return { status, reading: { fleet: null, absence: "A snapshot holds only Slurm's side." }, notes };
  };
}

async function liveSource({ table, csv }: View, command: Command): Promise<Source> {
  const { liveStatus } = await import("../../../shared/adapters/slurm/live-status.ts");
  const { findSlurm, fleetReader } = await import("./live-site.ts");
  const slurm = await findSlurm(command);
  const needsFleet = table === "nodes" || (table === undefined && !csv);
  const readFleet = needsFleet ? fleetReader(command) : () => ({ fleet: null, absence: "It was not asked for." });
  return async () => {
    const [answer, reading] = await Promise.all([
      liveStatus(slurm).then(
        (status) => ({ status }),
        (error: unknown) => ({ error }),
      ),
      readFleet(),
    ]);
    const isMissed = table === "nodes" || (needsFleet && "error" in answer);
    const notes = isMissed && !reading.fleet ? [`VMs are not shown. ${reading.absence}`] : [];
    return { ...answer, reading, notes };
  };
}
