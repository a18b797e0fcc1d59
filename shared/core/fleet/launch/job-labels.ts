/**
 * Which VMs are to be given their exclusive job's `slurm_job_id` label. A create can set it only if it serves one known
 * job. No list is stored: what is due follows from a VM's present label, so a crash loses nothing.
 */
import { kindOf } from "../../machines/kind.ts";
import type { JobLabel, Machine } from "../../machines/machine.ts";
import { nodesetNameOf } from "../../slurm/names.ts";
import type { FleetDraft } from "../records/draft.ts";
import { workingVms } from "../records/vm-state.ts";
import { leavingRecords } from "../removal/removal-gate.ts";
import type { Situation } from "../situation.ts";
import { shareNow } from "./minute-share.ts";

/**
 * The label of a VM or a disk takes one read and one write. Compute allows about 1,500 of each a minute, and most are left
 * to other work.
 */
export const LABELS_PER_MINUTE = 600;
/** Deletes share the write quota and come first. While this many nodes' VMs are leaving, no label is set. */
const MAX_LEAVING_NODES = 1000;

/** The labels that these machines lack. A VM that slurmburst did not make keeps the labels that it has. */
export function jobLabelsDue(fleet: FleetDraft, machines: Machine[], { config }: Situation): JobLabel[] {
  const exclusive = new Set(
    Object.values(config.partitions).flatMap((each) => (each.enable_job_exclusive ? each.partition_nodeset : [])),
  );
  if (exclusive.size === 0) return [];
  return machines.flatMap((machine) => {
    const { id, name, zone, dataDisks = 0 } = machine;
    const record = fleet.get(name);
    const [job, otherJob] = record?.wish.jobs ?? [];
    if (!record || job === undefined || otherJob !== undefined || machine.job === job) return [];
    const isOwnVm = kindOf(machine) === "vm" && machine.launch !== undefined;
    const isWorking = workingVms(record).some((vm) => vm.id === id);
    const isDue = isOwnVm && isWorking && exclusive.has(nodesetNameOf(config, name) ?? "");
    return isDue ? { id, name, zone, job, writes: 2 + dataDisks } : [];
  });
}

/** Counts as many of the labels as this minute has room for, and returns them. A later sync pass finds the others. */
export function takeLabelQuota(fleet: FleetDraft, due: JobLabel[], situation: Situation): JobLabel[] {
  const { throttle, labelQuota } = fleet.head;
  if ((throttle?.untilMs ?? 0) > situation.nowMs) return [];
  const { minute, used } = shareNow(labelQuota, situation.nowMs);
  const room = Math.min(LABELS_PER_MINUTE, MAX_LEAVING_NODES - leavingRecords(fleet, situation).length) - used;
  if (room <= 0 || due.length === 0) return [];
  // Each minute begins elsewhere, so that VMs whose label is always refused do not crowd out the others.
  const mostWrites = due.reduce((most, { writes }) => Math.max(most, writes), 1);
  const start = (minute * Math.floor(LABELS_PER_MINUTE / mostWrites)) % due.length;
  const taken: JobLabel[] = [];
  let writes = 0;
  for (const label of [...due.slice(start), ...due.slice(0, start)]) {
    if (writes + label.writes > room) break;
    taken.push(label);
    writes += label.writes;
  }
  fleet.updateHead({ labelQuota: { minute, used: used + writes } });
  return taken;
}
