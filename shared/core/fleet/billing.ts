import { nodesetNameOf } from "../names.ts";
import type { Fleet } from "./fleet.ts";
import { type Charge, HOUR_MS } from "./history.ts";
import { billedUntil, type NodeRecord, type Vm } from "./records.ts";
import type { Situation } from "./situation.ts";

/** A question about the past reads on until every VM of that time is accounted for, so no account stays open long. */
const OPEN_ACCOUNT_MS = HOUR_MS;
/** Keeps a page well within a document's 1 MiB, even if each VM has a job of its own. */
const ACCOUNTS_PER_PASS = 5000;
/** By then Slurm has forgotten an ended job (MinJobAge is 300 s), and so has the agent. */
export const USER_WAIT_MS = 600_000;
/** Each takes about 25 bytes of the head, which every commit writes. */
const MAX_UNNAMED_JOBS = 1000;

/** The VM's running time that the history does not hold yet, shared evenly among the jobs on its node. */
export function unbilled(name: string, { wish }: NodeRecord, vm: Vm, { config, report, nowMs }: Situation): Charge[] {
  const sinceMs = billedUntil(vm);
  const nodeMs = nowMs - sinceMs;
  if (nodeMs <= 0 || vm.state === "stopped") return [];
  const { machineType, spot, hourlyCost } = vm;
  const nodeset = nodesetNameOf(config, name) ?? name;
  const whole = { nodeset, machineType, spot, hourlyCost, nodeMs, sinceMs, untilMs: nowMs };
  const jobs = wish.jobs ?? [];
  if (jobs.length === 0) return [whole];
  return jobs.map((job) => ({ ...whole, job, user: report?.users.get(job), nodeMs: nodeMs / jobs.length }));
}

/** Closes the account of a VM up to now. It is called before its jobs change, before it stops and before it goes. */
export function bill(fleet: Fleet, name: string, record: NodeRecord, vm: Vm, situation: Situation): Vm {
  for (const charge of unbilled(name, record, vm, situation)) {
    fleet.bill(charge);
    if (charge.job === undefined || charge.user !== undefined) continue;
    if (Object.keys(fleet.head.unnamedJobs).length < MAX_UNNAMED_JOBS)
      fleet.put("unnamedJobs", String(charge.job), situation.nowMs);
  }
  return { ...vm, billedUntilMs: Math.max(situation.nowMs, billedUntil(vm)) };
}

/** Once one account is old, the others are closed with it, so that a steady cluster makes one commit an hour. */
export function closeOldAccounts(fleet: Fleet, situation: Situation): void {
  const records = fleet.records();
  const isOld = (vm: Vm): boolean => vm.state !== "stopped" && situation.nowMs - billedUntil(vm) >= OPEN_ACCOUNT_MS;
  if (!records.some(([, { vms }]) => vms.some(isOld))) return;
  const open = records.flatMap(([name, record]) =>
    record.vms.flatMap((vm) => (vm.state === "stopped" ? [] : { name, record, vm })),
  );
  open.sort((a, b) => billedUntil(a.vm) - billedUntil(b.vm));
  for (const { name, record, vm } of open.slice(0, ACCOUNTS_PER_PASS))
    fleet.updateVm(name, vm.id, bill(fleet, name, record, vm, situation));
}

/** A short job's VM can be gone before the first report that has its user. */
export function nameJobs(fleet: Fleet, { report, nowMs }: Situation): void {
  for (const [job, atMs] of Object.entries(fleet.head.unnamedJobs)) {
    const user = report?.users.get(Number(job));
    if (user !== undefined) fleet.noteUser(Number(job), user);
    if (user !== undefined || nowMs - atMs > USER_WAIT_MS) fleet.put("unnamedJobs", job, undefined);
  }
}
