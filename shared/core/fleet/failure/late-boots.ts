import { isFlexQueued } from "../../config/nodesets/flex.ts";
import { findNode } from "../../slurm/names.ts";
import { originOf, recordBootFailure } from "./breaker.ts";
import type { FleetDraft } from "../records/draft.ts";
import type { Situation } from "../situation.ts";
import { failBoot } from "./verdicts.ts";
import { workingVms } from "../records/vm-state.ts";

/**
 * The least time that a VM gets to join. Capacity that took hours to get is not given up for a boot that is merely
 * slow.
 */
const MIN_BOOT_SECONDS = 1800;

/**
 * Fails the flex-start nodes whose VM runs and does not join. Their ResumeTimeout allows for the wait in the queue, so
 * Slurm would wait 18 hours.
 */
export function failLateBoots(fleet: FleetDraft, situation: Situation): void {
  const { config, nowMs } = situation;
  // Stryker disable next-line ConditionalExpression: this only spares the walk below
  if (!Object.values(config.nodeset).some(isFlexQueued)) return;
  const usualSeconds = config.cloud_parameters.resume_timeout + config.compute_startup_scripts_timeout;
  const limitSeconds = Math.max(usualSeconds, MIN_BOOT_SECONDS);
  for (const [name, record] of fleet.records()) {
    if (record.wish.want !== "boot" || record.verdict) continue;
    const [vm] = workingVms(record);
    const nodeset = findNode(config, name)?.nodeset;
    if (!vm || vm.hasJoined || !nodeset || !isFlexQueued(nodeset)) continue;
    // The time counts from the first pass that sees the VM, since its creation time may lie before its wait in the
    // queue.
    if (vm.awaitedSinceMs === undefined) fleet.updateVm(name, vm.id, { awaitedSinceMs: nowMs });
    if (nowMs - (vm.awaitedSinceMs ?? nowMs) < limitSeconds * 1000) continue;
    const symptom = "never joined Slurm";
    const text = `The VM ran for ${limitSeconds} s and ${symptom}`;
    fleet.updateVm(name, vm.id, { keepsConsole: true });
    // Stryker disable next-line StringLiteral: any word but "counted" and "never" is a free try
    failBoot(fleet, [name], record.wish.jobs?.[0], { code: "boot-failed", text, retry: "free" }, situation);
    recordBootFailure(fleet, name, { ...originOf(vm), symptom }, situation);
  }
}
