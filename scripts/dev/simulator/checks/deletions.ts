import { LABELS } from "../../../../shared/core/deployment/resources.ts";
import { callsCompute } from "./compute-calls.ts";
import { abandonedFromMs, expiredFromMs } from "./grounds.ts";
import { NEVER_NODES } from "../sites.ts";
import { isLive, OUR_NAME } from "./witness.ts";
import { watchBrake } from "./brake.ts";
import { watchBusyVms } from "./busy-vms.ts";
import { watchForgottenVms } from "./lost-state.ts";
import type { Checking, Deletion } from "./checking.ts";

/**
 * The agent's work on pilots has no requests with a start time. A removal is taken to rest on nothing older than this,
 * stalls included.
 */
const PILOT_DECISION_MS = 45_000;

/**
 * Checks at every delete that the VM is ours, is not wanted, is not held and is not deleted in doubt (P1, P2, P5 and P4
 * in docs/reliability.md).
 */
export function watchDeletions(checking: Checking): void {
  const { cluster, witness } = checking;
  const passesAtMs: number[] = [];
  const checks = [
    (deletion: Deletion) => checkDeletion(checking, deletion),
    watchBusyVms(checking),
    watchBrake(checking),
    watchForgottenVms(checking),
  ];
  let askedAtMs = 0;
  cluster.around.observers.push((call) => {
    askedAtMs = call.name.startsWith("schedd.") ? witness.nowMs - PILOT_DECISION_MS : call.process.beganAtMs;
    if (call.process.kind === "slurmsync" && callsCompute(call, /aggregatedList$/)) passesAtMs.push(witness.nowMs);
  });
  cluster.onVmChange(({ vm, from, to, cause }) => {
    if (cause === "delete" && from && from !== "STOPPING" && (to === "STOPPING" || to === "GONE"))
      for (const check of checks) check({ vm, from, askedAtMs, passesAtMs });
  });
}

function checkDeletion(checking: Checking, { vm, from, askedAtMs, passesAtMs }: Deletion): void {
  const { cluster, witness, fail } = checking;
  const isOurs =
    vm.labels[LABELS.cluster] === cluster.name && vm.labels[LABELS.role] === "compute" && OUR_NAME.test(vm.name);
  if (!isOurs) return fail("P1", `${vm.name} is not this cluster's, and was deleted`);
  if ((witness.heldSinceMs.get(vm.name) ?? Infinity) < askedAtMs)
    return fail("P5", `${vm.name} is held, and was deleted`);

  if (Math.min(abandonedFromMs(checking, askedAtMs), expiredFromMs(checking, vm)) <= witness.nowMs) return;

  // No hook can have asked to delete the VM of a node that never existed, so two sync passes must have seen it.
  const passes = passesAtMs.filter((atMs) => atMs >= vm.createdAtMs).length;
  if (NEVER_NODES.includes(vm.name) && passes < 2) return fail("P4", `${vm.name} was deleted on the word of one pass`);

  const story = witness.storyOf(vm);
  const node = cluster.slurm.node(vm.name);
  if (!story || story.isHarmed || !node || !isLive({ ...vm, status: from })) return;
  if (node.base === "DOWN" || node.flags.some((flag) => /^POWER(ED|ING)?_DOWN$/.test(flag))) return;
  const endedAtMs = witness.endedAtMs.get(vm.name) ?? -Infinity;
  const { seenUp } = story;
  const wasSeenUp = seenUp !== undefined && seenUp.readAtMs > endedAtMs && seenUp.storedAtMs < askedAtMs;
  const wasAskedFor = story.wantedAtMs >= endedAtMs && vm.labels[LABELS.generation] !== undefined;
  const isReportedOff = (witness.reportedOffAtMs.get(vm.name) ?? -Infinity) > story.wantedAtMs;
  const isWanted = wasSeenUp || (wasAskedFor && !isReportedOff);
  const isSpare = node.address !== vm.address && cluster.vms(vm.name).some((other) => other !== vm && isLive(other));
  const isGivenBack = story.isForGroup && !story.hasRunJob;
  if (isWanted && !isSpare && !isGivenBack)
    fail("P2", `The working VM of ${vm.name} was deleted while Slurm wanted it`);
}
