import type { ModelCluster } from "./model-cluster.ts";
import type { ModelNode, Slurmd } from "./model-node.ts";
import type { JobQueue } from "./model-queue.ts";

/** Slurm lets a cloud node have this share of its RealMemory. */
const MIN_MEMORY_PERCENT = 90;
/** Slurm pings three times in a SlurmdTimeout. */
const PINGS_PER_TIMEOUT = 3;

/** When the controller will next learn something about this node's `slurmd`, or tell it to reboot. */
export function contactDueMs({ timers }: ModelCluster, node: ModelNode): number {
  if (node.owesRegistration) return 0;
  if (!node.isUp) return Infinity;
  if (node.has("REBOOT_ISSUED")) return node.askedAtMs + timers.resumeTimeoutMs;
  if (wantsReboot(node)) return node.askedAtMs + timers.replyMs;
  if (node.answers) return node.has("NOT_RESPONDING") ? node.contactAtMs + timers.replyMs : Infinity;
  if (!node.has("NOT_RESPONDING")) return node.contactAtMs + timers.slurmdTimeoutMs / PINGS_PER_TIMEOUT;
  return node.base === "DOWN" ? Infinity : node.contactAtMs + timers.slurmdTimeoutMs;
}

function wantsReboot(node: ModelNode): boolean {
  return node.has("REBOOT_REQUESTED") && node.job === undefined;
}

/** Takes the one step that `contactDueMs` announced. ReturnToService is 0, so an answer never lifts a DOWN. */
export function makeContact(cluster: ModelCluster, queue: JobQueue, node: ModelNode): void {
  if (node.owesRegistration) {
    node.owesRegistration = false;
    if (node.slurmd) register(cluster, queue, node, node.slurmd);
  } else if (node.has("REBOOT_ISSUED")) {
    node.clear("REBOOT_ISSUED");
    node.reason = `${node.reason ?? "reboot issued"} : reboot timed out`;
  } else if (wantsReboot(node)) {
    issueReboot(cluster, node);
  } else if (node.answers) {
    node.clear("NOT_RESPONDING");
  } else if (node.has("NOT_RESPONDING")) {
    node.base = "DOWN";
    node.addReason("Not responding");
    queue.evict(node, "notResponding");
  } else {
    node.set("NOT_RESPONDING");
  }
}

function issueReboot(cluster: ModelCluster, node: ModelNode): void {
  node.base = "DOWN";
  node.clear("REBOOT_REQUESTED");
  node.set("REBOOT_ISSUED");
  node.reason = `${node.reason ?? "reboot requested"} : reboot issued`;
  node.askedAtMs = cluster.nowMs();
  if (node.answers) cluster.outbox.push(() => cluster.hooks.reboot?.(node.name));
}

function register(cluster: ModelCluster, queue: JobQueue, node: ModelNode, slurmd: Slurmd): void {
  if (node.has("POWERING_DOWN")) return;
  if (node.has("POWERING_UP", "REBOOT_ISSUED") && slurmd.bootedAtMs < node.askedAtMs) return;
  const isSurprise = node.hasRegistered && !node.has("REBOOT_ISSUED");
  if (node.has("POWERED_DOWN", "REBOOT_ISSUED")) node.dropReason();
  if (node.has("REBOOT_ISSUED")) node.base = "IDLE";
  if (!isSurprise) node.idleSinceMs = cluster.nowMs();
  if (cluster.release.learnsAddresses) node.address = slurmd.address ?? node.address;
  node.clear("POWERING_UP", "POWERED_DOWN", "NOT_RESPONDING", "REBOOT_ISSUED", "INVALID_REG");
  node.contactAtMs = cluster.nowMs();
  const configuredMb = node.spec.memoryMb ?? 0;
  if ((slurmd.memoryMb ?? Infinity) * 100 < configuredMb * MIN_MEMORY_PERCENT) {
    if (node.base !== "DOWN" && !node.has("DRAIN")) {
      node.reason = `Low RealMemory (reported:${slurmd.memoryMb} < ${MIN_MEMORY_PERCENT}.00% of configured:${configuredMb})`;
    }
    node.set("DRAIN", "INVALID_REG");
    queue.evict(node, "lowMemory");
  } else if (isSurprise) {
    if (node.reason === undefined || node.reason === "Not responding") node.reason = "Node unexpectedly rebooted";
    node.base = "DOWN";
    queue.evict(node, "unexpectedReboot");
  }
  node.hasRegistered = true;
}
