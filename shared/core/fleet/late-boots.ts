import { isFlexQueued } from "../config/flex.ts";
import { findNode } from "../names.ts";
import { noteBootFailure } from "./breaker.ts";
import type { Fleet } from "./fleet.ts";
import type { Situation } from "./situation.ts";
import { failLostNode } from "./verdicts.ts";
import { workingVms } from "./vms.ts";

/** Capacity that took hours to get is not given up for a boot that is merely slow. */
const MIN_BOOT_SECONDS = 1800;

/** Under a queue's ResumeTimeout, Slurm would wait 18 hours for a VM that runs and never joins. */
export function failLateBoots(fleet: Fleet, situation: Situation): void {
  const { config, nowMs } = situation;
  if (!Object.values(config.nodeset).some(isFlexQueued)) return;
  const usualSeconds = config.cloud_parameters.resume_timeout + config.compute_startup_scripts_timeout;
  const limitSeconds = Math.max(usualSeconds, MIN_BOOT_SECONDS);
  for (const [name, record] of fleet.records()) {
    const [vm] = record.wish.want === "boot" && !record.verdict ? workingVms(record) : [];
    const nodeset = findNode(config, name)?.nodeset;
    if (!vm || vm.hasJoined || !nodeset || !isFlexQueued(nodeset)) continue;
    // Not from its creation, which may count its time in the queue.
    if (vm.awaitedSinceMs === undefined) fleet.updateVm(name, vm.id, { awaitedSinceMs: nowMs });
    if (nowMs - (vm.awaitedSinceMs ?? nowMs) < limitSeconds * 1000) continue;
    const symptom = "never joined Slurm";
    fleet.updateVm(name, vm.id, { doom: "lost", keepsConsole: true });
    failLostNode(fleet, name, { code: "boot-failed", text: `The VM ran for ${limitSeconds} s and ${symptom}` });
    noteBootFailure(fleet, name, { createdAtMs: vm.createdAtMs, symptom }, situation);
  }
}
