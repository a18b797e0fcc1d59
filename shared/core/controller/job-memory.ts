/**
 * What the agent's reports say of jobs for `why`. Slurm forgets a job minutes after its end, and at a requeue forgets
 * which nodes the job had, so each report carries both on from the one before.
 */
import { z } from "zod";
import { splitComment } from "../budgets/note.ts";
import { hostlistSchema, stampSchema } from "../formats/all-formats.ts";
import type { Stamp } from "../formats/stamp.ts";
import { shareTasks } from "../slurm/array-tasks.ts";
import { countHostlist } from "../slurm/hostlist.ts";
import { ENDED_STATES, type NodeGroup, type SlurmJob } from "../slurm/node-state.ts";
import { causeIn, isEndOfVm } from "../slurm/reasons.ts";
import { type Blame, blameAmong } from "./blame.ts";

/** Slurm requeued the job, or ended it for a node's failure. `nodes` is empty if no report had shown the job on any. */
const lossSchema = z.object({
  atMs: z.number(),
  nodes: hostlistSchema,
  reason: z.string().optional(),
  /** Only the job's comment told of it. `nodes` are then all that the job had, and any of them may be meant. */
  isVague: z.literal(true).optional(),
  /** The stamp of the first report that showed it. */
  seenAt: stampSchema.optional(),
  /** Its other nodes that were out of service by then, for other Reasons. */
  others: z.array(z.object({ nodes: hostlistSchema, reason: z.string() })).optional(),
});
export type Loss = z.infer<typeof lossSchema>;

const factsSchema = z.object({
  id: z.int(),
  /** Its name in an array or a heterogeneous job: `3_1`, `5+0`, or `3_[2-9]` for tasks that wait as one. */
  label: z.string().optional(),
  /** Empty if Slurm no longer lists it, and was not seen to end it. */
  state: z.string(),
  /** The nodes that it holds or, once it has ended, those that it last had. */
  nodes: hostlistSchema.optional(),
  /** Slurm's Reason. This and the next three are kept only while they explain a wait or an end. */
  reason: z.string().optional(),
  partition: z.string().optional(),
  /** The nodes that it asked for by name. Read live, it is otherwise the nodes of its partitions. */
  required: z.string().optional(),
  dependency: z.string().optional(),
  /** In a report, only what slurmburst wrote there. */
  comment: z.string().optional(),
  requeues: z.int().optional(),
  /** As `wait` gives it: the exit code times 256, or a signal. */
  exitStatus: z.int().optional(),
  /** By the controller's clock. While the job waits, `startMs` is when Slurm expects to start it. */
  startMs: z.number().optional(),
  endMs: z.number().optional(),
  /** While it is COMPLETING, which hides whether a node has ended it: the loss, should that turn out so. */
  stop: lossSchema.optional(),
  /** When a report first showed the comment, if the job ran then and it tells of the end of a VM or a pilot. */
  warnedAtMs: z.number().optional(),
  /** Oldest first. */
  losses: z.array(lossSchema).optional(),
});
export type JobFacts = z.infer<typeof factsSchema>;

/** `facts` are read only for reports. */
export type ListedJob = SlurmJob & { facts?: JobFacts };

/** `isCut`: more jobs wait than it lists. */
export const queueSchema = z.object({ jobs: z.array(factsSchema), isCut: z.literal(true).optional() });
export type JobMemory = z.infer<typeof queueSchema>;

/** Every function reads the report, so waiting, running and ended jobs each get only this much of it. */
export const KEPT_JOBS = { count: 1000, characters: 150_000 } as const;
/** Older losses are still told by the events that name the job. */
const KEPT_LOSSES = 12;
/** A node is failed within a pass or two of its jobs being told. A requeue that comes later has another cause. */
const WARNING_MS = 180_000;

export function hasEnded({ state }: Pick<JobFacts, "state">): boolean {
  return state === "" || ENDED_STATES.has(state);
}

export function heldNodesOf(job: JobFacts | undefined): string {
  return job && !hasEnded(job) ? (job.nodes ?? "") : "";
}

export interface JobSighting {
  /** Every job that Slurm lists. */
  jobs: JobFacts[];
  nodes: NodeGroup[];
  /** By job: the nodes that the agent has lately failed under it. */
  failed: ReadonlyMap<number, Loss>;
  nowMs: number;
  /** That of the report for which Slurm was read. */
  stamp?: Stamp;
}

/** `before` is every job as it was last known. The result is too, and has no bound on the jobs that Slurm lists. */
export function rememberJobs(before: JobFacts[], sighting: JobSighting): JobFacts[] {
  const unlisted = new Map(before.map((job) => [job.id, job]));
  const blame = blameAmong(sighting.nodes);
  // A folded task shows no comment of its own. If the agent has failed its node, it has put the cause there.
  const told = before.map((job) => {
    const comment = sighting.failed.get(job.id)?.reason;
    return comment === undefined ? job : { ...job, comment };
  });
  const listed = withFoldedTasks(told, sighting.jobs).map((job) => {
    const known = unlisted.get(job.id);
    unlisted.delete(job.id);
    return { ...job, comment: ownPartOf(job.comment), ...lossesOf(known, job, blame, sighting) };
  });
  const gone = [...unlisted.values()].flatMap((job): JobFacts[] => {
    if (hasEnded(job)) return [job];
    const { id, label, requeues, losses, stop = sighting.failed.get(id) } = job;
    return losses || stop ? [{ id, label, state: "", requeues, losses, ...(stop && { stop }) }] : [];
  });
  // Slurm can lose its state before any report has shown a job whose node the agent has failed.
  const ids = new Set([...listed, ...gone].map(({ id }) => id));
  const unseen = [...sighting.failed].flatMap(([id, stop]) => (ids.has(id) ? [] : { id, state: "", stop }));
  return [...listed, ...newestEnded([...gone, ...unseen])];
}

/** squeue folds a task that waits again into the row of its array's other waiting tasks. This gives it back its own. */
export function withFoldedTasks(before: JobFacts[], listed: JobFacts[]): JobFacts[] {
  const rows = listed.filter(({ label }) => label?.includes("["));
  const ids = new Set(listed.map(({ id }) => id));
  const folded = (rows.length > 0 ? before : []).flatMap((task) => {
    const { id, label, requeues = 0, comment } = task;
    const row = label && !ids.has(id) && !hasEnded(task) && rows.find((each) => shareTasks(label, each.label));
    return row ? [{ ...row, id, label, comment, requeues: requeues + (task.nodes ? 1 : 0) }] : [];
  });
  return [...listed, ...folded];
}

export function endedForNode(job: JobFacts | undefined): boolean {
  return job?.state === "NODE_FAIL" || job?.state === "BOOT_FAIL";
}

/** The job's losses, with one more if Slurm has requeued it or ended it for a node since it was `known`. */
export function lossesOf(
  known: JobFacts | undefined,
  job: JobFacts,
  blame: Blame,
  { failed, nowMs, stamp }: Pick<JobSighting, "failed" | "nowMs" | "stamp">,
): Pick<JobFacts, "losses" | "stop" | "warnedAtMs"> {
  // A Slurm that has lost its state gives out a number again. An ended job itself returns only by a requeue.
  if (known?.state && hasEnded(known) && !hasEnded(job) && !job.requeues) return {};
  const { losses, stop, requeues = 0 } = known ?? {};
  const had = (endedForNode(job) && job.nodes) || heldNodesOf(known);
  const warnedAtMs = warningOf(known, job, nowMs);
  const loss = (): Loss => {
    if (stop) return stop;
    const culprits = blame(job.id, had, known?.state === "CONFIGURING");
    // An agent that stopped after it failed a node has left its cause only in the job's comment.
    const comment = ownPartOf(splitComment(job.comment ?? "").own);
    const isFresh = known ? comment !== known.comment || warnedAtMs !== undefined : culprits.length === 0;
    const isNews = comment !== undefined && isFresh;
    const vague = { nodes: had, reason: comment, ...(countHostlist(had) > 1 && { isVague: true as const }) };
    const found = isNews ? (culprits.find(({ reason }) => reason === comment) ?? vague) : culprits[0];
    const first: Loss = failed.get(job.id) ?? { atMs: nowMs, nodes: had, ...found };
    const others = culprits.filter(({ reason }) => reason !== first.reason);
    return { ...first, ...(others.length > 0 && { others }), ...(stamp !== undefined && { seenAt: stamp }) };
  };
  if ((job.requeues ?? 0) > requeues || (endedForNode(job) && !endedForNode(known)))
    return { losses: [...(losses ?? []), loss()].slice(-KEPT_LOSSES) };
  const isStopping = job.state === "COMPLETING" && (stop !== undefined || known?.state !== "COMPLETING");
  const suspected = isStopping ? loss() : undefined;
  return {
    losses,
    stop: suspected?.reason === undefined ? undefined : suspected,
    ...(warnedAtMs !== undefined && { warnedAtMs }),
  };
}

/** A job is told of the end of its VM or pilot while it still runs, so a report can show that comment before the loss. */
function warningOf(known: JobFacts | undefined, job: JobFacts, nowMs: number): number | undefined {
  const comment = ownPartOf(job.comment);
  const { code = "" } = causeIn(comment ?? "");
  if (known?.state !== "RUNNING" || !(isEndOfVm(code) || code.startsWith("pilot-"))) return undefined;
  const atMs = comment === known.comment ? known.warnedAtMs : nowMs;
  return Math.abs(nowMs - (atMs ?? Infinity)) <= WARNING_MS ? atMs : undefined;
}

function ownPartOf(comment = ""): string | undefined {
  const { note, own } = splitComment(comment);
  return note ?? (own.startsWith("slurmburst:") ? own : undefined);
}

/** The part of the memory that goes into a report. A running job with nothing to tell is among the report's `jobs`. */
export function memoryToReport(all: JobFacts[]): JobMemory {
  const waiting = all.filter((job) => !hasEnded(job) && !job.nodes);
  const running = all.filter(
    (job) => heldNodesOf(job) !== "" && (job.label ?? job.requeues ?? job.stop ?? job.comment),
  );
  const kept = within(troubledFirst(waiting));
  return {
    jobs: [...kept, ...within(troubledFirst(running)), ...newestEnded(all.filter(hasEnded))],
    ...(kept.length < waiting.length && { isCut: true }),
  };
}

function troubledFirst(jobs: JobFacts[]): JobFacts[] {
  return jobs.toSorted((a, b) => Number(!a.losses) - Number(!b.losses));
}

/** Jobs that lost a node get up to half of the room, so that a stream of short jobs does not push them out. */
function newestEnded(jobs: JobFacts[]): JobFacts[] {
  const newest = jobs.toSorted((a, b) => b.id - a.id);
  const troubled = within(
    newest.filter(({ losses }) => losses),
    0.5,
  );
  return within([...new Set([...troubled, ...newest])]);
}

function within(jobs: JobFacts[], share = 1): JobFacts[] {
  let characters = 0;
  const first = jobs.slice(0, KEPT_JOBS.count * share);
  const end = first.findIndex((job) => (characters += JSON.stringify(job).length) > KEPT_JOBS.characters * share);
  return end < 0 ? first : first.slice(0, end);
}
