import { flushCompileCache } from "node:module";

/**
 * Ends the process at once, whatever is still in flight. `process.exit` waits for Node's threads, and one of them can
 * sit in a name look-up or a file read for as long as the network is down. So the process is replaced by a shell that
 * exits. That is done every time, because what a worker thread has in flight cannot be seen from here.
 */
export function exitNow(code: number): never {
  flushCompileCache();
  process.execve?.("/bin/sh", ["sh", "-c", `exit ${code}`], {});
  process.exit(code);
}

/** Replaces the process with a new run of the same command line, so it needs no supervisor to come back. */
export function restartNow(): never {
  flushCompileCache();
  process.execve?.(process.execPath, [process.execPath, ...process.execArgv, ...process.argv.slice(1)], process.env);
  process.exit(1);
}
