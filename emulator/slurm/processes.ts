import { readdirSync, readFileSync, readlinkSync } from "node:fs";

export interface ProcessEntry {
  pid: number;
  parent: number;
  session: number;
  /** With the pid, this tells a process from a later one that reuses the number. */
  startTicks: string;
}

/** A process can end at any moment of a read. */
function unlessGone<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}

function readProcess(pid: number): ProcessEntry | undefined {
  const stat = unlessGone(() => readFileSync(`/proc/${pid}/stat`, "utf8"));
  if (!stat) return undefined;
  const fields = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
  if (fields[0] === "Z") return undefined;
  return { pid, parent: Number(fields[1]), session: Number(fields[3]), startTicks: fields[19] ?? "" };
}

export function listProcesses(): ProcessEntry[] {
  return readdirSync("/proc").flatMap((name) => (/^\d+$/.test(name) ? (readProcess(Number(name)) ?? []) : []));
}

export function isAlive({ pid, startTicks }: ProcessEntry): boolean {
  return readProcess(pid)?.startTicks === startTicks;
}

/** `roots`, their descendants, and the orphans in any session that one of these leads. */
export function familyOf(roots: number[], processes: ProcessEntry[]): ProcessEntry[] {
  const family = new Set(roots);
  for (let size = -1; size !== family.size; ) {
    size = family.size;
    for (const { pid, parent, session } of processes) if (family.has(parent) || family.has(session)) family.add(pid);
  }
  return processes.filter(({ pid }) => family.has(pid));
}

/** A slurmstepd leaves its parent, but keeps its node's log open, and that path belongs to one node of one cluster. */
export function stepDaemonsOf(isOurLog: (path: string) => boolean, processes: ProcessEntry[]): number[] {
  const holdsLog = (pid: number): boolean =>
    (unlessGone(() => readdirSync(`/proc/${pid}/fd`)) ?? []).some((fd) =>
      isOurLog(unlessGone(() => readlinkSync(`/proc/${pid}/fd/${fd}`)) ?? ""),
    );
  return processes
    .map(({ pid }) => pid)
    .filter((pid) => unlessGone(() => readFileSync(`/proc/${pid}/comm`, "utf8"))?.startsWith("slurmstepd"))
    .filter(holdsLog);
}

/** All are frozen first: a slurmstepd that saw its task die would report it, which a vanished VM never does. */
export function killAtOnce(processes: ProcessEntry[]): void {
  const alive = processes.filter(isAlive);
  for (const signal of ["SIGSTOP", "SIGKILL"]) {
    for (const { pid } of alive) unlessGone(() => process.kill(pid, signal));
  }
}
