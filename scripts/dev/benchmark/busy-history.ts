/** The history of full nodes, on each of which one job gives way to another at every pass. The product's rules write it. */
import type { Config } from "../../../shared/core/config/types.ts";
import { type ReportedJob, viewOf } from "../../../shared/core/controller/report.ts";
import { applyWish } from "../../../shared/core/fleet/intake/apply-wish.ts";
import { bill, billOverdueVms } from "../../../shared/core/fleet/records/billing.ts";
import { FleetDraft, type FleetState } from "../../../shared/core/fleet/records/draft.ts";
import { newHead } from "../../../shared/core/fleet/records/head-schema.ts";
import type { HistoryPage } from "../../../shared/core/fleet/records/history.ts";
import type { Vm } from "../../../shared/core/fleet/records/schema.ts";
import { NO_CONTROLS } from "../../../shared/core/formats/controls.ts";

export const JOBS_PER_NODE = 32;
const MINUTE_MS = 60_000;
const [USERS, ACCOUNTS, FIRST_JOB] = [200, 20, 10_000_000];

export interface BusySpan {
  config: Config;
  nodes: number;
  sinceMs: number;
  minutes: number;
}

/** Each VM costs 1 an hour, and is gone at the end. Its nodeset is `cpu`. */
export function* busyHistory({ config, nodes, sinceMs, minutes }: BusySpan): Generator<HistoryPage> {
  const names = Array.from({ length: nodes }, (_, at) => `${config.slurm_cluster_name}-cpu-${at}`);
  const bought = { machineType: "n2-standard-32", spot: false, hourlyCost: 1 };
  const vm: Vm = { id: "1", zone: "us-central1-a", state: "running", createdAtMs: sinceMs, ...bought };
  const report = viewOf({ stamp: 0, configVersion: "", groups: [], jobs: [], addresses: [], answers: [] });
  const idOf = (turn: number, node: number): number => FIRST_JOB + turn * nodes + node;
  const unchanging = { config, configVersion: "", report, controls: NO_CONTROLS, held: new Set<string>() };
  let state: FleetState = { head: newHead("busy"), shards: new Map() };
  for (let minute = 0; minute <= minutes; minute++) {
    const nowMs = sinceMs + minute * MINUTE_MS;
    const situation = { ...unchanging, reportedAtMs: nowMs, nowMs };
    const fleet = new FleetDraft(state);
    for (const [node, name] of names.entries()) {
      const jobs = Array.from({ length: JOBS_PER_NODE }, (_, at) => idOf(minute + at, node));
      for (const id of jobs) if (!report.jobsById.has(id)) report.jobsById.set(id, jobOf(id, name));
      report.jobsById.delete(idOf(minute - 2, node));
      const wish = { stamp: minute + 1, want: "up", endedAt: 0, wasUp: true, jobs } as const;
      const record = fleet.get(name);
      if (!record) fleet.set(name, { wish, vms: [vm] });
      else if (minute < minutes) applyWish(fleet, name, wish, situation);
      else for (const each of record.vms) fleet.updateVm(name, each.id, bill(fleet, name, record, each, situation));
    }
    billOverdueVms(fleet, situation);
    yield fleet.history(nowMs);
    state = { ...fleet.state, head: { ...fleet.head, commits: minute + 1 } };
  }
}

function jobOf(id: number, nodes: string): ReportedJob {
  const user = (id * 37) % USERS;
  const owner = { user: `member${user}`, account: `group-${user % ACCOUNTS}`, partition: "batch" };
  return { id, state: "RUNNING", nodes, ...owner, size: { cpus: 1 + (id % 3) } };
}
