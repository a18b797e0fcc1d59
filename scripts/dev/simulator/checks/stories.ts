/**
 * Checks that `why` tells each job that lost a node, or was refused one, the true cause. The truth is what the models
 * did: the fault that struck the node's VM, else the Reason with which Slurm took the node from the job.
 */
import { freeText } from "../../../../shared/adapters/slurm/free-text.ts";
import { hasPilots } from "../../../../shared/core/config/sides.ts";
import { REPORT } from "../../../../shared/core/controller/report.ts";
import { OBJECTS } from "../../../../shared/core/deployment/resources.ts";
import { decodeOr } from "../../../../shared/core/formats/all-formats.ts";
import { messageOf } from "../../../../shared/core/machines/failure.ts";
import type { Story } from "../../../../shared/core/status/types.ts";
import { tellStory } from "../../../../shared/workflows/operator/why.ts";
import { runScheduledSync } from "../../../../shared/workflows/steps/scheduled-sync.ts";
import type { Vm, VmCause } from "../../../../emulator/compute/vm.ts";
import type { JobEvent, NodeView } from "../../../../emulator/slurm/model.ts";
import { directBlobs } from "../../../../emulator/storage/direct.ts";
import type { Stage } from "../stage.ts";
import type { VirtualProcess } from "../virtual/process.ts";
import type { Invariants } from "./invariants.ts";
import { StoredReports } from "./stored-reports.ts";

/** What a story must say of each fault, once the fault's audit event has reached the functions. */
const TRUE_CAUSES: Partial<Record<VmCause, RegExp>> = {
  preempt: /Compute Engine preempted/,
  stop: /was stopped by/,
  guestTerminate: /powered itself off/,
  hostError: /host of the node's VM .* failed/,
  vanish: /was deleted by/,
  maintenance: /was stopped for host maintenance/,
};
/** The Reasons of a VM that a sync pass found stopped or gone. */
const GUESS = /no longer exists|has stopped/;
/** A report follows within `report_seconds`, unless a fault keeps it. */
const REPORT_DUE_MS = 30_000;
/** Long enough for a report and a sync pass. */
const SETTLE_MS = 25_000;

interface Loss extends JobEvent {
  /** When the job got these nodes. */
  sinceMs: number;
  node: string;
  /** The node at each of the agent's reads of all nodes in the time that a report may take. */
  reads: { atMs: number; node: NodeView | undefined }[];
  /** The agent failed the node, and told the job so. */
  isByAgent: boolean;
  /** The node's Reason, without slurmburst's code. */
  reason: string;
  /** Neither a resume call nor a report had shown the job on these nodes. */
  isUnseen: boolean;
  /** The VM that served the job, else the node's last, in the zone that the Reason names if it has one there. */
  vm: Vm | undefined;
  /** If the cause is known only from the job's comment: all its VMs, as the comment may be about any of them. */
  vms: Vm[];
}

export function watchStories({ cluster, witness }: Stage, invariants: Invariants): () => Promise<void> {
  const reports = new StoredReports(cluster);
  const losses: Loss[] = [];
  const allVms: Vm[] = [];
  /** By job, the VMs on which it last started. A node may have a second VM, which is nothing to the job. */
  const starts = new Map<number, { vms: (Vm | undefined)[]; atMs: number }>();
  const blows = new Map<Vm, VmCause[]>();
  /** When each VM last ran again after a stop for maintenance. That stop has ended a job that was there before. */
  const restartsAtMs = new Map<Vm, number>();
  const struck = new Set<string>();
  cluster.onVmChange(({ vm, from, to, cause }) => {
    if (from === undefined) allVms.push(vm);
    struck.add(`${vm.name} ${cause}`);
    // A VM that runs again after a maintenance has got over it.
    if (cause === "maintenance" && to === "RUNNING") {
      if (blows.delete(vm)) restartsAtMs.set(vm, witness.nowMs);
    } else if (TRUE_CAUSES[cause] && (cause !== "maintenance" || to !== "REPAIRING"))
      blows.set(vm, [...(blows.get(vm) ?? []), cause]);
  });
  /** When an agent last began with no report to go on from. */
  let forgottenAtMs = -Infinity;
  /** When each run of the agent wrote its first report. */
  const startsAtMs: number[] = [];
  let reporter: VirtualProcess | undefined;
  /** By job, the comment that the agent last tried to set. A site may refuse it, and so leave an earlier one. */
  const offered = new Map<number, string>();
  cluster.around.observers.push(({ name, args, process }) => {
    if (name === "slurm.explainToJobs")
      for (const [job, text] of args[0] as Map<number, string>) offered.set(job, freeText(text));
    if (name === "slurm.readNodes" && args[0] === undefined)
      for (const { atMs, node, reads } of losses)
        if (witness.nowMs - atMs < REPORT_DUE_MS) reads.push({ atMs: witness.nowMs, node: cluster.slurm.node(node) });
    if (name !== "blobs.write" || args[0] !== OBJECTS.report || process === reporter) return;
    reporter = process;
    startsAtMs.push(witness.nowMs);
    if (!decodeOr(REPORT, cluster.readObject(OBJECTS.report) ?? "", () => undefined)) forgottenAtMs = witness.nowMs;
  });
  cluster.jobListeners.push((event) => {
    const { job, cause, atMs } = event;
    if (event.kind === "start") starts.set(job, { vms: event.nodes.map((node) => cluster.serving.get(node)), atMs });
    // The agent leaves a person's Reason on a node that it fails, and gives its own to the job.
    const isTold = cause?.by === "port" && cluster.slurm.job(job)?.comment === offered.get(job);
    const comment = isTold ? offered.get(job) : undefined;
    const own = cause?.node && cluster.slurm.node(cause.node)?.reason;
    const reason = own?.startsWith("slurmburst:") && !own.startsWith("slurmburst:unhealthy") ? own : (comment ?? own);
    if (!cause?.node || !reason) return;
    // A drain lets a running job go on, so its Reason is not why the job's launch got no answer.
    if (cause.kind === "launchFailed" && cluster.slurm.node(cause.node)?.base !== "DOWN") return;
    const allocation = cluster.slurm
      .job(job)
      ?.history.findLast((each) => each.kind === "allocate" && each.atMs <= atMs);
    const text = reason.replace(/^slurmburst:(unhealthy )?\S+ | \(VM \d+\)(?= : |$)| : .*/g, "");
    const sinceMs = allocation?.atMs ?? atMs;
    const start = starts.get(job);
    const served = start && start.atMs >= sinceMs ? start.vms : [];
    const vmOf = (node: string): Vm | undefined => {
      const own = allVms.filter(({ name }) => name === node);
      return served.find((vm) => vm?.name === node) ?? own.findLast(({ zone }) => text.includes(zone)) ?? own.at(-1);
    };
    const shownAtMs = Math.max(reports.newestBefore(atMs)?.readAtMs ?? 0, witness.resumedAtMs.get(cause.node) ?? 0);
    losses.push({
      ...event,
      sinceMs,
      reason: text,
      reads: [],
      node: cause.node,
      isByAgent: reason === comment,
      isUnseen: shownAtMs < sinceMs,
      vm: vmOf(cause.node),
      vms: reason === own ? [] : event.nodes.flatMap((node) => vmOf(node) ?? []),
    });
  });

  /** Whether one of these times lies between a loss and the storing of the first report that could show it. */
  const cameBeforeNextReport = (timesMs: number[], atMs: number): boolean => {
    const nextAtMs = reports.firstReadAfter(atMs)?.storedAtMs ?? Infinity;
    return timesMs.some((each) => each >= atMs && each <= nextAtMs);
  };
  /** Nothing can be told of a loss that no report could see, or whose Reason was replaced before one did. */
  const couldBeKnown = ({ job, node, atMs, sinceMs, isByAgent, reason, reads }: Loss): boolean => {
    const next = reports.firstReadAfter(atMs);
    const isLostAgain = losses.some(
      (each) => each.job === job && each.atMs > atMs && each.atMs <= (next?.storedAtMs ?? 0),
    );
    const isSeenAfter =
      next !== undefined && next.storedAtMs - atMs < REPORT_DUE_MS && !isLostAgain && sinceMs > forgottenAtMs;
    if (!isSeenAfter) return false;
    // The records and the agent each know why the agent failed a node, so it takes the loss of both.
    // The agent's knowledge goes with its restart, or with the job if Slurm loses its state.
    const wasStateLost = cameBeforeNextReport(witness.stateLostAtMs, atMs);
    if (isByAgent)
      return !(wasStateLost || cameBeforeNextReport(startsAtMs, atMs)) || witness.recordsLostAtMs.length === 0;
    if (wasStateLost) return false;
    const seen = reads.findLast((read) => read.atMs <= next.storedAtMs)?.node;
    // An edit has removed the node, or Slurm has replaced its Reason, or erased it at a late boot.
    if (!seen || (seen.reason === undefined ? seen.base === "DOWN" : !seen.reason.includes(reason))) return false;
    const isReplaced = cluster.logs.some(
      (line) =>
        line.atMs > atMs && line.atMs <= next.storedAtMs && line.source === "admin" && line.message.includes(node),
    );
    return !isReplaced && (reports.newestBefore(atMs)?.readAtMs ?? 0) > sinceMs;
  };
  const expectedOf = ({ reason, vm, vms, node, sinceMs, atMs, isUnseen }: Loss): ((text: string) => boolean) => {
    const causes = (vm && blows.get(vm)) ?? [];
    const truths = [...causes, ...vms.flatMap((each) => blows.get(each) ?? [])];
    if (vm && (restartsAtMs.get(vm) ?? 0) > sinceMs) truths.push("maintenance");
    const isTrue = (text: string): boolean => truths.some((cause) => TRUE_CAUSES[cause]?.test(text));
    // Folded tries show the figures of the last one only.
    const isSame = (text: string): boolean => text.replace(/\d+/g, "").includes(reason.replace(/\d+/g, ""));
    const isPossible = (text: string): boolean =>
      Object.entries(TRUE_CAUSES).every(([cause, words]) => !words.test(text) || struck.has(`${node} ${cause}`));
    if (!vm || !GUESS.test(reason)) return (text) => (isSame(text) && isPossible(text)) || isTrue(text);
    // A paused cluster stores nothing, not even an event.
    const couldBeStored =
      witness.recordsLostAtMs.length === 0 && !cluster.logs.some(({ message }) => message.startsWith("Not acted on"));
    // An audit event explains one failure. If the VM had already cost a job its node, the event was used for that.
    const isUsed = losses.some((each) => each.vm === vm && each.atMs < sinceMs);
    // Only the agent knew which node such a job had. After a restart, the job's comment is all that is left.
    const isUntraced = isUnseen && cameBeforeNextReport(startsAtMs, atMs);
    const isExplained = cluster.functions.interrupted.has(vm.id) && couldBeStored && !isUsed && !isUntraced;
    if (!isExplained || causes.length === 0) return (text) => isSame(text) || isTrue(text);
    return isTrue;
  };

  return async () => {
    if (losses.length === 0) return;
    const due = [...losses];
    // The simulator's own passes publish nothing. The agent publishes the pilots' events with its next pass.
    void cluster.functions.invoke("slurmsync", runScheduledSync);
    await cluster.timeline.runFor(hasPilots(cluster.loaded.config) ? 3 * SETTLE_MS : SETTLE_MS);
    const blobs = directBlobs(cluster.storage, cluster.bucketPath, "agent");
    for (const [job, own] of Map.groupBy(due.filter(couldBeKnown), (loss) => loss.job)) {
      const story = await tellStory(blobs, cluster.loaded.config, String(job)).catch(messageOf);
      const texts = typeof story === "string" ? [story] : textsOf(story);
      const untold = own.find((loss) => !texts.some(expectedOf(loss)));
      if (untold)
        invariants.fail(
          "story",
          `Job ${job} lost ${untold.node} (${untold.reason}), and is told: ${[...new Set(texts)].join(" | ")}`,
        );
    }
  };
}

/** A timeline holds only the last steps, and the folded tries hold each kind of failure. */
function textsOf({ timeline, tries }: Story): string[] {
  const steps = [...timeline, ...tries.flatMap((each) => each.steps)];
  return steps.flatMap(({ source, text }) => (source === "failure" ? text : []));
}
