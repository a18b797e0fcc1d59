import { exitNow } from "../controller/exit.ts";

/** Time to finish a step. Cutting one short is safe: the spool is durable, and unacknowledged commands come again. */
const STOP_GRACE_MS = 1500;

/** Runs the work until it fails, or until SIGTERM or SIGINT ends the process with 0. */
export async function runUntilStopped(work: (signal: AbortSignal) => Promise<void>): Promise<never> {
  const stop = new AbortController();
  for (const name of ["SIGTERM", "SIGINT"]) {
    process.on(name, () => {
      stop.abort();
      setTimeout(() => exitNow(0), STOP_GRACE_MS);
    });
  }
  try {
    await work(stop.signal);
  } catch (error) {
    if (!stop.signal.aborted) throw error;
  }
  exitNow(0);
}
