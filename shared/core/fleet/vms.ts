import { NEVER } from "../stamp.ts";
import type { Doom, NodeRecord, Vm, Wish } from "./records.ts";

/** Slurm waits for a fresh boot, so a VM from before the node's last end will not do for a resume. */
export function isOutdated(vm: Vm, wish: Wish): boolean {
  if (wish.wasUp) return false;
  if (vm.generation !== undefined) return vm.generation < wish.endedAt;
  // One that slurm-gcp made has no generation. It is that script's answer to this resume, unless the resume was ours.
  return wish.endedAt > NEVER && wish.isAsked === true;
}

/** A suspend means the VMs of the life that it ended, and never a later one. */
function isSuspended(vm: Vm, wish: Wish): boolean {
  return wish.isAsked === true && (vm.generation === undefined ? !vm.isStray : vm.generation < wish.endedAt);
}

/** Why this VM should be deleted, holds apart. */
export function doomOf(vm: Vm, wish: Wish): Doom | "suspended" | "outdated" | undefined {
  if (wish.want === "gone" && isSuspended(vm, wish)) return "suspended";
  if (wish.want === "boot" && isOutdated(vm, wish)) return "outdated";
  // The VM was found stopped before Slurm asked, or the node would have been failed for it.
  return vm.doom ?? (wish.want === "boot" && isStopped(vm) ? "lost" : undefined);
}

export const DOOM_TEXTS: Record<NonNullable<ReturnType<typeof doomOf>>, string> = {
  suspended: "Slurm suspended the node",
  outdated: "it is from an earlier life of the node, and Slurm waits for a fresh boot",
  lost: "it has stopped working",
  rollback: "its job could not get all its nodes in that zone",
  double: "the node has another VM, which is the one that Slurm knows",
  unasked: "two passes found that Slurm does not want it",
  silent: "the controller has been silent for longer than delete_when_silent_seconds",
};

export function isStopped(vm: Pick<Vm, "state">): boolean {
  return vm.state === "stopping" || vm.state === "stopped";
}

/** The VMs that serve, or could serve, the node's present life. More than one is a fault. */
export function workingVms({ vms, wish }: NodeRecord): Vm[] {
  return vms.filter((vm) => !vm.isDeleting && !isStopped(vm) && doomOf(vm, wish) === undefined);
}

/** The node is up, on a VM that works. */
export function isServing(record: NodeRecord): boolean {
  return record.wish.want === "up" && !record.verdict && workingVms(record).length > 0;
}

/** One of its VMs is to go, or is going. */
export function hasLeavingVm({ vms, wish }: NodeRecord): boolean {
  return vms.some((vm) => vm.isDeleting || doomOf(vm, wish) !== undefined);
}

/** Slurm waits for this node, and nothing has been made or decided for it. */
export function isLacking(record: NodeRecord): boolean {
  return record.wish.want === "boot" && !record.verdict && workingVms(record).length === 0;
}

export function isEmpty(record: NodeRecord | undefined): boolean {
  return record === undefined || (record.vms.length === 0 && record.claim === undefined);
}
