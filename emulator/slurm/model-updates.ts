import type { StateChange } from "../../shared/ports/slurm.ts";
import type { ModelCluster } from "./model-cluster.ts";
import type { ModelNode } from "./model-node.ts";
import type { JobQueue } from "./model-queue.ts";
import type { Actor } from "./model-settings.ts";

/** `scontrol update state=…`, and `scontrol reboot`. */
export type NodeUpdate =
  StateChange | { state: "drain"; reason: string } | { state: "power_down" | "power_down_asap" | "reboot" };

/** Returns whether Slurm accepts the update. It accepts some that it then ignores. */
export function updateNode(
  cluster: ModelCluster,
  queue: JobQueue,
  node: ModelNode,
  update: NodeUpdate,
  by: Actor,
): boolean {
  switch (update.state) {
    case "resume":
      return resume(node, cluster.nowMs());
    case "down":
      node.base = "DOWN";
      node.reason = update.reason;
      queue.evict(node, "down", by);
      return true;
    case "drain":
      node.set("DRAIN");
      node.reason = update.reason;
      if (!node.isUp) queue.evict(node, "drain", by);
      return true;
    case "power_up":
      if (node.has("POWERED_DOWN", "POWERING_UP")) node.set("POWERED_DOWN", "POWER_UP");
      return true;
    case "reboot":
      if (!node.isUp || node.has("REBOOT_ISSUED")) return true;
      node.set("REBOOT_REQUESTED");
      node.reason ??= "reboot requested";
      node.askedAtMs = cluster.nowMs();
      return true;
    case "power_down":
    case "power_down_asap":
    case "power_down_force":
      if (node.has("POWERING_DOWN")) return true;
      if (update.state === "power_down_force") {
        queue.evict(node, "power_down_force", by);
        node.clear("POWERING_UP");
      } else if (update.state === "power_down_asap") {
        node.set("DRAIN");
        node.reason ??= "POWER_DOWN_ASAP";
      }
      if (!cluster.release.hasLaterPowerFlags && node.job === undefined) node.clear("POWERED_DOWN");
      node.clear("POWER_UP");
      node.set("POWER_DOWN");
      node.contactAtMs = cluster.nowMs();
      return true;
  }
}

function resume(node: ModelNode, nowMs: number): boolean {
  const wasOutOfService = node.base === "DOWN" || node.has("DRAIN");
  if (node.has("INVALID_REG")) return false;
  if (!wasOutOfService && !node.has("POWERING_DOWN", "REBOOT_REQUESTED")) return false;
  if (node.has("POWERING_DOWN")) node.finishPowerDown();
  if (node.base === "DOWN") node.base = "IDLE";
  if (wasOutOfService) node.set("NOT_RESPONDING");
  node.clear("DRAIN", "REBOOT_REQUESTED", "REBOOT_ISSUED");
  node.dropReason();
  node.contactAtMs = nowMs;
  node.idleSinceMs = node.has("POWERED_DOWN") ? Infinity : nowMs;
  return true;
}
