/**
 * Ends the process whatever is still in flight. `process.exit` waits for Node's worker threads, and one of them can sit
 * in a name look-up or a file read for as long as the network is down. Replacing the process does not wait.
 */
export function exitNow(code: number): never {
  const isThreadBusy = process.getActiveResourcesInfo().some((resource) => /^(GetAddrInfoReq|FSReq)/.test(resource));
  if (isThreadBusy) process.execve?.("/bin/sh", ["sh", "-c", `exit ${code}`], {});
  process.exit(code);
}
