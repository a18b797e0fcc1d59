/**
 * The steps of a job's story. Most events name nodes and no job, so a job gets the events of each life of a node that it
 * had: from the node's power-up until its next. A life is the job's if an event of it names the job, if the agent saw the
 * job lose the node in it, or if Slurm has the job there.
 */
import { endedForNode, hasEnded, heldNodesOf, type JobFacts, type Loss } from "../controller/job-memory.ts";
import { append } from "../multimap.ts";
import { partsOf } from "../slurm/automatic-reasons.ts";
import { compressHostlist, expandHostlist, namesAmong } from "../slurm/hostlist.ts";
import { causeIn, isEndOfVm, isGuessedReason } from "../slurm/reasons.ts";
import type { DatedEvent, Step } from "./types.ts";

/** The most time between the decision to fail a node and the agent's note of it, for the two to be told as one. */
const SAME_FAILURE_MS = 120_000;
/** A node writes these Reasons itself, in other words than the event has. */
const NODES_OWN_CODES = new Set(["preempted", "vm-stopped", "unhealthy"]);

/** `job` is undefined if Slurm and the agent have forgotten it. */
export function stepsOfJob(id: number, job: JobFacts | undefined, events: DatedEvent[]): Step[] {
  const losses = (job?.losses ?? []).flatMap((loss, index, all) => [
    ...(loss.others ?? []).map((other) => ({ ...other, atMs: loss.atMs, isRequeue: false })),
    { ...loss, isRequeue: index < all.length - 1 || !endedForNode(job) },
  ]);
  // Slurm forgot the job before any report showed how it had ended.
  if (job?.state === "" && job.stop) losses.push({ ...job.stop, isRequeue: false });
  // A record lists a node's jobs as of the last report, so a failure can name a job that had just ended.
  const wasSpared = job !== undefined && !job.requeues && job.state === "COMPLETED";
  const isNamedBy = (event: DatedEvent): boolean =>
    (event.job === id || event.jobs?.includes(id) === true) && !(wasSpared && event.kind === "failed");
  const hostlists = [...events.filter(isNamedBy), ...losses, job].map((each) => each?.nodes ?? "");
  const lives = livesOf(new Set([...new Set(hostlists)].flatMap(expandHostlist)), events);

  const own = new Set<Life>();
  const suffered = new Set(events.filter(isNamedBy));
  for (const life of [...lives.values()].flat()) if (life.events.some(isNamedBy)) own.add(life);
  const requeues = losses.map((loss) => {
    const found = expandHostlist(loss.nodes).flatMap((node) => lifeOfLoss(loss, lives.get(node) ?? []) ?? []);
    const failures = found.flatMap((life) => failuresBehind(loss, life));
    for (const life of found) own.add(life);
    for (const event of failures) suffered.add(event);
    return stepOfLoss(loss, failures, loss.isRequeue);
  });
  const present = new Set<Life>();
  for (const node of expandHostlist(job?.nodes ?? "")) {
    const life = lives.get(node)?.findLast(({ sinceMs }) => sinceMs <= (job?.endMs ?? Infinity));
    // The events lag behind Slurm, so the newest life that they show may be one that was over before the job came.
    if (!life || (heldNodesOf(job) !== "" && isOverBefore(life, job))) continue;
    own.add(life);
    if (heldNodesOf(job) !== "") present.add(life);
  }

  const nodesByEvent = new Map<DatedEvent, string[]>();
  for (const life of own) {
    const isOthers = (event: DatedEvent): boolean =>
      event.kind === "failed" && !suffered.has(event) && !present.has(life);
    const end = life.events.findLastIndex((event) => suffered.has(event));
    const cut = life.events.findIndex((event, index) => index > end && isOthers(event));
    for (const event of cut < 0 ? life.events : life.events.slice(0, cut)) append(nodesByEvent, event, life.node);
  }
  const told = events.flatMap((event) => {
    const nodes = nodesByEvent.get(event);
    return nodes ? [{ ...event, nodes: compressHostlist(nodes) }] : [];
  });
  return [...told, ...requeues.flat(), ...startOf(job)].sort((a, b) => a.atMs - b.atMs);
}

interface Life {
  node: string;
  /** Minus infinity if the power-up is older than the events. */
  sinceMs: number;
  events: DatedEvent[];
}

function livesOf(nodes: Set<string>, events: DatedEvent[]): Map<string, Life[]> {
  const lives = new Map<string, Life[]>();
  for (const event of nodes.size > 0 ? events : []) {
    for (const node of namesAmong(event.nodes, nodes)) {
      const life = lives.get(node)?.at(-1);
      if (life && event.kind !== "wanted") life.events.push(event);
      else append(lives, node, { node, sinceMs: event.kind === "wanted" ? event.atMs : -Infinity, events: [event] });
    }
  }
  return lives;
}

function isOverBefore({ events }: Life, job: JobFacts | undefined): boolean {
  const last = events.findLast(({ kind }) => ["failed", "deleting", "made", "adopted"].includes(kind));
  return (last?.kind === "failed" || last?.kind === "deleting") && last.atMs < (job?.startMs ?? Infinity);
}

function isFailureNear(event: DatedEvent, loss: Loss): boolean {
  return event.kind === "failed" && Math.abs(event.atMs - loss.atMs) <= SAME_FAILURE_MS && !isOtherFailure(event, loss);
}

/** A guess is corrected only to an end of the VM. Any other Reason of ours has the words of the event that led to it. */
function isOtherFailure({ code = "", text }: DatedEvent, { reason = "" }: Loss): boolean {
  if (isGuessedReason(reason)) return !isEndOfVm(code);
  const cause = causeIn(reason);
  if (code !== cause.code || NODES_OWN_CODES.has(code)) return false;
  const wordsOf = (each: string): string => each.replace(/\W/g, "");
  return !wordsOf(text).includes(wordsOf(partsOf(cause.text)[0] ?? ""));
}

/** The failure of a VM that was made after the loss is not its cause, whatever the Reason says. */
function failuresBehind(loss: Loss, { events }: Life): DatedEvent[] {
  const next = events.find(({ kind, atMs }) => kind === "made" && atMs > loss.atMs);
  return events.filter((event) => isFailureNear(event, loss) && event.atMs < (next?.atMs ?? Infinity));
}

/** A loss is noted a little after it happened, when the node may already be wanted again. */
function lifeOfLoss(loss: Loss, lives: Life[]): Life | undefined {
  const begun = lives.filter(({ sinceMs }) => sinceMs <= loss.atMs);
  const isOurs = causeIn(loss.reason ?? "").code !== undefined;
  return (isOurs && begun.findLast(({ events }) => events.some((each) => isFailureNear(each, loss)))) || begun.at(-1);
}

/** An event's account of a failure is preferred to the Reason that was made from it, since it may have been corrected. */
function stepOfLoss(loss: Loss, failures: DatedEvent[], isRequeue: boolean): Step[] {
  const { nodes, reason } = loss;
  const atMs = Math.max(loss.atMs, ...failures.map((each) => each.atMs));
  const requeue: Step[] = isRequeue ? [{ atMs, kind: "requeued", nodes, text: "Slurm requeued the job" }] : [];
  if (reason === undefined) return requeue;
  const cause = causeIn(reason);
  // An event that is still a guess says no more than the Reason, and may be of another node or a later pass.
  const isTold = failures.some(
    ({ code, text }) =>
      text.includes(cause.text) ||
      (!isGuessedReason(`slurmburst:${code} ${text}`) && ((code && code === cause.code) || isGuessedReason(reason))),
  );
  if (isTold) return requeue;
  const text = cause.code ? cause.text : `Slurm took the node out of service: ${reason}`;
  return [{ atMs, kind: "failed", nodes, code: cause.code, text }, ...requeue];
}

/** The first start is left out, since the node's own steps show it. */
function startOf(job: JobFacts | undefined): Step[] {
  if (!job?.requeues || !job.nodes || job.startMs === undefined) return [];
  if (job.state !== "RUNNING" && (!hasEnded(job) || job.state === "CANCELLED")) return [];
  // Slurm counts whole seconds, so the start could seem to come before the requeue.
  const atMs = Math.max(job.startMs, ...(job.state === "NODE_FAIL" ? [] : (job.losses ?? [])).map((each) => each.atMs));
  return [{ atMs, kind: "started", nodes: job.nodes, text: "Slurm started the job again" }];
}
