import { appendFileSync, readFileSync } from "node:fs";

/** A pid alone is not enough: the kernel reuses it, but never with the same start time. */
export interface ProcessRecord {
  name: string;
  pid: number;
  started: string;
}

/** Positions in `/proc/PID/stat`, counted from the field after the command's name. */
const STAT_FIELDS = { state: 0, startTime: 19 };

/** When the process started, as boot and clock tick; `undefined` once it has ended. */
function startOf(pid: number): string | undefined {
  try {
    const stat = readFileSync(`/proc/${pid}/stat`, "utf8");
    const fields = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
    if (fields[STAT_FIELDS.state] === "Z") return undefined;
    return `${readFileSync("/proc/sys/kernel/random/boot_id", "utf8").trim()}/${fields[STAT_FIELDS.startTime]}`;
  } catch {
    return undefined;
  }
}

function describeProcess(name: string, pid: number): ProcessRecord | undefined {
  const started = startOf(pid);
  return started === undefined ? undefined : { name, pid, started };
}

function isAlive(record: ProcessRecord): boolean {
  return startOf(record.pid) === record.started;
}

export function recordProcess(file: string, name: string, pid: number | undefined): void {
  const record = pid === undefined ? undefined : describeProcess(name, pid);
  if (record !== undefined) appendFileSync(file, `${record.pid} ${record.started} ${record.name}\n`);
}

/** The recorded processes that still run, oldest first. */
export function liveProcesses(file: string): ProcessRecord[] {
  let text: string;
  try {
    text = readFileSync(file, "utf8");
  } catch {
    return [];
  }
  return [...text.matchAll(/^(\d+) (\S+) (.+)$/gm)]
    .map(([, pid, started = "", name = ""]) => ({ name, pid: Number(pid), started }))
    .filter(isAlive);
}

export function signalProcess(record: ProcessRecord, signal: NodeJS.Signals): void {
  try {
    // To kill(2), 0 and 1 are not one of our processes, whatever a damaged ledger says.
    if (record.pid > 1 && isAlive(record)) process.kill(record.pid, signal);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== "ESRCH") throw error;
  }
}
