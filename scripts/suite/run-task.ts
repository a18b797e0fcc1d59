import { spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, globSync, mkdtempSync, openSync, readFileSync, rmSync } from "node:fs";
import { dirname, join } from "node:path";
import { down } from "../../emulator/local/down.ts";
import { layoutOf } from "../../emulator/local/layout.ts";
import { listProcesses } from "../../emulator/slurm/processes.ts";
import { messageOf } from "../../shared/core/failure.ts";
import type { Task } from "./tasks.ts";

/** For a mocha to end its own daemons, which takes a moment unless a test is blocking it. */
const STOP_LIMIT_MS = 10_000;

export interface Result {
  task: Task;
  /** Standard output and standard error, as they came. */
  output: string;
  /** Why the program failed, such as `status 1`. */
  fault?: string;
  seconds: number;
}

/** A task leads a session, which holds all that it starts, except what makes a session of its own. */
function signalSession(leader: number | undefined, signal: NodeJS.Signals): void {
  for (const { pid, session } of listProcesses()) {
    try {
      if (session === leader) process.kill(pid, signal);
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== "ESRCH") throw error;
    }
  }
}

/** A local cluster is made to outlive whoever started it, so it is found by its folder. */
async function stopClustersIn(folder: string): Promise<void> {
  const markers = globSync(`**${layoutOf("/").markerFile}`, { cwd: folder });
  await Promise.all(markers.map((marker) => down(join(folder, dirname(marker)))));
}

/** Runs a task with a temporary folder of its own, inside `workDir`. However it ends, nothing of it is left. */
export async function runTask(task: Task, workDir: string, signal: AbortSignal): Promise<Result> {
  const startMs = performance.now();
  const folder = mkdtempSync(`${workDir}/`);
  const outputPath = `${folder}.out`;
  // A pipe would stay open for as long as any daemon that inherited it.
  const output = openSync(outputPath, "a");
  const [program = "", ...args] = task.argv;
  const env = { ...process.env, TMPDIR: folder, NODE_COMPILE_CACHE: join(workDir, "compile-cache") };
  const child = spawn(program, args, { env, detached: true, stdio: ["ignore", output, output] });
  closeSync(output);

  let lastResort: NodeJS.Timeout | undefined;
  const stop = (): void => {
    signalSession(child.pid, "SIGTERM");
    lastResort = setTimeout(() => child.kill("SIGKILL"), STOP_LIMIT_MS);
  };
  signal.addEventListener("abort", stop);
  let fault = await once(child, "exit").then(
    () => child.signalCode ?? (child.exitCode === 0 ? undefined : `status ${child.exitCode}`),
    messageOf,
  );
  signal.removeEventListener("abort", stop);
  clearTimeout(lastResort);

  try {
    signalSession(child.pid, "SIGKILL");
    await stopClustersIn(folder);
    rmSync(folder, { recursive: true, force: true, maxRetries: 3 });
  } catch (error) {
    fault = `something left behind: ${messageOf(error)}`;
  }
  return { task, output: readFileSync(outputPath, "utf8"), fault, seconds: (performance.now() - startMs) / 1000 };
}
