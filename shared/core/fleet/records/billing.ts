/** Writes each VM's running time to the history, by job and owner. `slurmburst cost` adds it up. */
import { offlineShape } from "../../config/nodesets/offline-shape.ts";
import type { ReportedJob } from "../../controller/report.ts";
import { shareOut, type Tenant } from "../../cost/shares.ts";
import { SYNC_PERIOD_SECONDS } from "../../deployment/resources.ts";
import { knownShape } from "../../machines/machine-types.ts";
import { findNode, nodesetNameOf } from "../../slurm/names.ts";
import { priceOf } from "../launch/options.ts";
import type { FleetDraft } from "./draft.ts";
import { roomIn } from "./head-bounds.ts";
import { type Charge, DAY_MS, HOUR_MS } from "./history.ts";
import { billedUntil, type NodeRecord, openSince, type Vm } from "./schema.ts";
import type { Situation } from "../situation.ts";

/**
 * A VM is billed at least this often, since `slurmburst cost` must read the history until every VM of its period has
 * been billed.
 */
const MAX_UNBILLED_MS = HOUR_MS;
/**
 * The most VMs that one pass bills. This keeps a history page well within a document's 1 MiB, even if each VM has a job
 * of its own.
 */
const MAX_BILLS_PER_PASS = 5000;
/**
 * How long a billed job's user is looked for. By then Slurm has forgotten an ended job (MinJobAge is 300 s), and so has
 * the agent.
 */
export const USER_WAIT_MS = 600_000;
/**
 * The jobs that stay on a node run up tabs only if they are more than this many for each that comes or goes. A tab is
 * charged evenly over its time, which is far off once most of the node has changed.
 */
const STAYING_PER_CHANGE = 2;
/** With more jobs than this in the cluster there are no tabs, as those of 500 nodes might not fit their document. */
const MAX_JOBS_WITH_TABS = 40_000;

/** The jobs that came and went on the node since its wish was stored, and that have not been billed. */
function briefJobs(name: string, { wish }: NodeRecord, vm: Vm, { report }: Situation): ReportedJob[] {
  if (wish.want === "gone" || vm.doom || vm.state === "stopped") return [];
  const seenAt = Math.max(wish.stamp, vm.briefsBilledAt ?? 0);
  return (
    report?.endedJobs.get(name)?.filter(({ id, listedAt = 0 }) => listedAt > seenAt && !wish.jobs?.includes(id)) ?? []
  );
}

/** Each job's part of the VM's time since it was last billed. Time with no job has no id. */
function sharesOf(name: string, record: NodeRecord, vm: Vm, situation: Situation): Map<number | undefined, number> {
  const nodeMs = situation.nowMs - billedUntil(vm);
  if (nodeMs <= 0) return new Map();
  const wished = (record.wish.jobs ?? []).map((id): Tenant => situation.report?.jobsById.get(id) ?? { id });
  // A short job pays for its seconds whether or not a pass happened to see it, unless the VM booted for it.
  const isShort = ({ id, ran }: Tenant): boolean =>
    ran !== undefined &&
    ran.untilMs - ran.sinceMs < SYNC_PERIOD_SECONDS * 1000 &&
    record.wish.want === "up" &&
    id !== vm.madeFor;
  const present = wished.filter((job) => !isShort(job));
  const brief = [...wished.filter(isShort), ...briefJobs(name, record, vm, situation)];
  if (present.length <= 1 && brief.length === 0) return new Map([[present[0]?.id, nodeMs]]);
  const nodeset = findNode(situation.config, name)?.nodeset;
  return shareOut(nodeMs, present, brief, (nodeset && offlineShape(nodeset)) ?? knownShape(vm.machineType));
}

/** The VM's running time that the history does not hold yet. */
function unbilled(name: string, record: NodeRecord, vm: Vm, situation: Situation): Charge[] {
  if (vm.state === "stopped") return [];
  const owed = new Map<number | undefined, [number, number]>(vm.tabs?.map(([job, ...tab]) => [job, tab]));
  for (const [job, shareMs] of sharesOf(name, record, vm, situation)) {
    const [sinceMs, tabMs] = owed.get(job) ?? [billedUntil(vm), 0];
    if (shareMs > 0) owed.set(job, [sinceMs, tabMs + shareMs]);
  }
  const { machineType, spot, hourlyCost } = vm;
  const nodeset = nodesetNameOf(situation.config, name) ?? name;
  const untilMs = Math.max(situation.nowMs, billedUntil(vm));
  return Array.from(owed, ([job, [sinceMs, nodeMs]]) => {
    const charge = { nodeset, machineType, spot, hourlyCost, nodeMs, sinceMs, untilMs };
    if (job === undefined) return record.wish.isSpare ? { ...charge, isSpare: true } : charge;
    const { user, account, partition } = situation.report?.jobsById.get(job) ?? {};
    return { ...charge, job, user, account, partition };
  });
}

export function allUnbilled(fleet: FleetDraft, situation: Situation): Charge[] {
  return fleet.records().flatMap(([name, record]) => record.vms.flatMap((vm) => unbilled(name, record, vm, situation)));
}

/** What the VMs will be charged from now until then, if nothing changes. */
export function chargesAhead(fleet: FleetDraft, situation: Situation, untilMs: number): Charge[] {
  const [fresh, later] = [
    { billedUntilMs: situation.nowMs, tabs: undefined },
    { ...situation, nowMs: untilMs },
  ];
  return fleet
    .records()
    .flatMap(([name, record]) => record.vms.flatMap((vm) => unbilled(name, record, { ...vm, ...fresh }, later)));
}

/**
 * Bills the VM up to now, and returns its new record for the caller to store. Call it before the VM's jobs change, with
 * the `next` ones, and before it stops or goes. Jobs that stay keep their shares as tabs in the record, so that the
 * history grows with the jobs that end, and not with their neighbours.
 */
export function bill(
  fleet: FleetDraft,
  name: string,
  record: NodeRecord,
  vm: Vm,
  situation: Situation,
  next: number[] = [],
): Vm {
  const { report, nowMs } = situation;
  const charges = unbilled(name, record, vm, situation);
  const nextJobs = new Set<number | undefined>(next);
  const staying = charges.filter(({ job }) => nextJobs.has(job)).length;
  const changes = Math.max(charges.length, next.length) - staying;
  const hasTabs = staying > STAYING_PER_CHANGE * changes && (report?.jobsById.size ?? 0) <= MAX_JOBS_WITH_TABS;
  const tabs: Vm["tabs"] = [];
  for (const charge of charges) {
    const { job, user, sinceMs, nodeMs } = charge;
    if (job === undefined) fleet.bill(charge);
    else if (hasTabs && nextJobs.has(job)) tabs.push([job, sinceMs, nodeMs]);
    else {
      fleet.bill(charge, charges.length > 1);
      if (user === undefined && roomIn(fleet, "unnamedJobs") > 0) fleet.put("unnamedJobs", String(job), nowMs);
    }
  }
  const hasBriefs = nowMs > billedUntil(vm) && briefJobs(name, record, vm, situation).length > 0;
  return {
    ...vm,
    billedUntilMs: Math.max(nowMs, billedUntil(vm)),
    ...((hasTabs || vm.tabs) && { tabs: hasTabs ? tabs : undefined }),
    ...(hasBriefs && { briefsBilledAt: report?.stamp }),
  };
}

/** Bills the jobs that came and went between two passes, on nodes whose wish therefore did not change. */
export function billBriefJobs(fleet: FleetDraft, situation: Situation): void {
  for (const name of situation.report?.endedJobs.keys() ?? []) {
    const record = fleet.get(name);
    const vm = record?.vms.find((each) => briefJobs(name, record, each, situation).length > 0);
    if (record && vm) fleet.updateVm(name, vm.id, bill(fleet, name, record, vm, situation, record.wish.jobs));
  }
}

/** The price for a VM that was made before its nodeset had one. Without it, a static node would fill no budget. */
function firstPriceOf(name: string, vm: Vm, { config }: Situation): number | undefined {
  const nodeset = vm.hourlyCost === undefined ? findNode(config, name)?.nodeset : undefined;
  return nodeset && priceOf(nodeset, vm);
}

/**
 * Once one VM has gone unbilled for an hour, all are billed together, so that a steady cluster makes one commit an
 * hour. Tabs are also billed at midnight, so that each day gets its own shares, and a VM before it gets its first price.
 */
export function billOverdueVms(fleet: FleetDraft, situation: Situation): void {
  const records = fleet.records();
  const { nowMs } = situation;
  const isOld = (vm: Vm): boolean =>
    nowMs - openSince(vm) >= MAX_UNBILLED_MS || (vm.tabs !== undefined && openSince(vm) < nowMs - (nowMs % DAY_MS));
  const isDue = (name: string, vm: Vm): boolean =>
    vm.state !== "stopped" && (isOld(vm) || firstPriceOf(name, vm, situation) !== undefined);
  if (!records.some(([name, { vms }]) => vms.some((vm) => isDue(name, vm)))) return;
  const open = records.flatMap(([name, record]) =>
    record.vms.flatMap((vm) => (vm.state === "stopped" ? [] : { name, record, vm })),
  );
  open.sort((a, b) => openSince(a.vm) - openSince(b.vm));
  for (const { name, record, vm } of open.slice(0, MAX_BILLS_PER_PASS)) {
    const hourlyCost = vm.hourlyCost ?? firstPriceOf(name, vm, situation);
    fleet.updateVm(name, vm.id, { ...bill(fleet, name, record, vm, situation), hourlyCost });
  }
}

/**
 * Records the users of jobs that were billed without one. A short job's VM can be gone before the first report that has
 * its user.
 */
export function recordJobUsers(fleet: FleetDraft, { report, nowMs }: Situation): void {
  for (const [job, atMs] of Object.entries(fleet.head.unnamedJobs)) {
    const { user, account, partition } = report?.jobsById.get(Number(job)) ?? {};
    if (user !== undefined) fleet.noteUser({ job: Number(job), user, account, partition });
    if (user !== undefined || nowMs - atMs > USER_WAIT_MS) fleet.put("unnamedJobs", job, undefined);
  }
}
