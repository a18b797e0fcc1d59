import type { SlurmView } from "../controller/report.ts";
import { nounFor } from "../machine.ts";
import { findNode } from "../names.ts";
import type { Fleet } from "./fleet.ts";
import { isWantedByGroup } from "./groups.ts";
import type { Vm } from "./records.ts";
import type { Situation } from "./situation.ts";
import { doomOf } from "./vms.ts";

const MIN_DELETES_PER_PASS = 10;
const FLEET_SHARE_PER_PASS = 0.2;

/**
 * After `slurmctld -c`, busy nodes read as powered down. So a delete that no suspend hook asked for needs two passes
 * on two reports, and only a share of the fleet goes on one report.
 */
export function applyBrake(fleet: Fleet, report: SlurmView, situation: Situation): void {
  const confirmed: [string, Vm][] = [];
  let fleetSize = 0;
  for (const [name, { wish, vms }] of fleet.records()) {
    fleetSize += vms.length;
    if (wish.want !== "gone" || situation.held.has(name)) continue;
    for (const vm of vms) {
      // A VM that is newer than the report was wanted by word that this report has not heard.
      if (doomOf(vm, wish) || vm.isDeleting || (vm.generation ?? 0) >= report.stamp || wish.stamp > report.stamp)
        continue;
      if (isWantedByGroup(fleet, name, vm, situation)) continue;
      if (vm.suspectedAt !== undefined) {
        if (vm.suspectedAt < report.stamp) confirmed.push([name, vm]);
        continue;
      }
      fleet.updateVm(name, vm.id, { suspectedAt: report.stamp });
      const why = findNode(situation.config, name) ? "the node is powered down" : "no such node is configured";
      fleet.note([name], {
        kind: "suspected",
        text: `The ${nounFor(vm.machineType)} will be deleted if the next pass also finds that ${why}`,
      });
    }
  }
  if (confirmed.length === 0 || fleet.head.brakedAt >= report.stamp) return;
  const limit = Math.max(MIN_DELETES_PER_PASS, Math.floor(fleetSize * FLEET_SHARE_PER_PASS));
  const going = confirmed.slice(0, limit);
  for (const [name, vm] of going) fleet.updateVm(name, vm.id, { doom: "unasked" });
  fleet.updateHead({ brakedAt: report.stamp });
  const waiting = confirmed.length - going.length;
  const rest = waiting > 0 ? `, and holding back ${waiting} more. If Slurm lost its state, run: slurmburst pause` : "";
  const text = `Deleting ${going.length} VMs that no suspend hook asked for${rest}`;
  const names = going.map(([name]) => name);
  fleet.note(names, { kind: "alert", code: waiting > 0 ? "brake" : "orphans", text });
}
