import { nodesetNameOf } from "../names.ts";
import type { Fleet } from "./fleet.ts";
import type { Usage } from "./history.ts";
import type { NodeRecord, Vm } from "./records.ts";
import type { Situation } from "./situation.ts";

export interface Charge {
  usage: Usage;
  nodeMs: number;
}

/** The VM's running time that the history does not hold yet, shared evenly among the jobs on its node. */
export function unbilled(name: string, { wish }: NodeRecord, vm: Vm, { config, report, nowMs }: Situation): Charge[] {
  const nodeMs = nowMs - (vm.billedUntilMs ?? vm.createdAtMs);
  if (nodeMs <= 0 || vm.state === "stopped") return [];
  const { machineType, spot, hourlyCost } = vm;
  const bought = { nodeset: nodesetNameOf(config, name) ?? name, machineType, spot, hourlyCost };
  const jobs = wish.jobs ?? [];
  if (jobs.length === 0) return [{ usage: bought, nodeMs }];
  return jobs.map((job) => ({ usage: { ...bought, job, user: report?.users.get(job) }, nodeMs: nodeMs / jobs.length }));
}

/** Closes the account of a VM up to now. It is called before its jobs change, before it stops and before it goes. */
export function bill(fleet: Fleet, name: string, record: NodeRecord, vm: Vm, situation: Situation): Vm {
  for (const { usage, nodeMs } of unbilled(name, record, vm, situation)) fleet.bill(usage, nodeMs);
  return { ...vm, billedUntilMs: Math.max(situation.nowMs, vm.billedUntilMs ?? vm.createdAtMs) };
}
