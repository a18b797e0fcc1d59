import type { SlurmView } from "../../controller/report.ts";
import { kindOf, nounFor } from "../../machines/kind.ts";
import { findNode } from "../../slurm/names.ts";
import { isBrakeSpent } from "./brake.ts";
import type { FleetDraft } from "../records/draft.ts";
import { isWantedByGroup } from "../records/shared-machines.ts";
import type { NodeRecord, Vm } from "../records/schema.ts";
import { isForgottenVm } from "./lost-state.ts";
import { markForRemoval } from "./removal-gate.ts";
import type { Situation } from "../situation.ts";
import { doomOf } from "../records/vm-state.ts";

/**
 * Marks the VMs that Slurm does not want and that no suspend hook has named. After `slurmctld -c`, busy nodes read as
 * powered down, so a VM is marked only if two passes find it unwanted, on two different reports.
 */
export function markUnwantedVms(fleet: FleetDraft, report: SlurmView, situation: Situation): void {
  const going: string[] = [];
  let waiting = 0;
  for (const [name, record] of fleet.records(isLetGo)) {
    if (situation.held.has(name) || record.wish.stamp > report.stamp) continue;
    for (const vm of record.vms) {
      // A VM whose generation is not older than the report was made for a resume that the report may not show yet.
      if (doomOf(vm, record.wish) || (vm.generation ?? 0) >= report.stamp) continue;
      if (isWantedByGroup(fleet, name, vm, situation) || isForgottenVm(name, vm, record.wish, situation)) continue;
      // A delete that is under way may fail, so the two passes count while it is given its time, and not after.
      if (vm.suspectedAt === undefined) suspect(fleet, name, vm, report, situation);
      else if (vm.suspectedAt >= report.stamp || vm.isDeleting) continue;
      else if (markForRemoval(fleet, name, vm, "unasked", situation)) going.push(name);
      else if (isBrakeSpent(fleet)) waiting++;
    }
  }
  if (going.length === 0) return;
  const rest = waiting > 0 ? `, and holding back ${waiting} more. If Slurm lost its state, run: slurmburst pause` : "";
  const text = `Deleting ${going.length} ${going.length === 1 ? "VM" : "VMs"} that no suspend hook asked for${rest}`;
  fleet.note(going, { kind: "alert", code: waiting > 0 ? "brake" : "orphans", text });
}

function isLetGo({ wish }: NodeRecord): boolean {
  return wish.want === "gone";
}

function suspect(fleet: FleetDraft, name: string, vm: Vm, report: SlurmView, { config }: Situation): void {
  fleet.updateVm(name, vm.id, { suspectedAt: report.stamp });
  const why = findNode(config, name) ? "the node is powered down" : "no such node is configured";
  const text = `The ${nounFor(kindOf(vm))} will be deleted if the next pass also finds that ${why}`;
  fleet.note([name], { kind: "suspected", text });
}
