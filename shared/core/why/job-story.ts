/** Joins what Slurm shows of a job, what the agent remembers of it, and the events of its nodes. */
import { splitComment } from "../budgets/note.ts";
import { endedForNode, hasEnded, lossesOf, type JobFacts, withFoldedTasks } from "../controller/job-memory.ts";
import { blameAmong } from "../controller/blame.ts";
import { jobsKnownTo } from "../controller/report.ts";
import { taskCountOf } from "../slurm/array-tasks.ts";
import { compressHostlist, expandHostlist, namesAmong } from "../slurm/hostlist.ts";
import { nodeNames } from "../slurm/names.ts";
import { isOut, type NodeGroup } from "../slurm/node-state.ts";
import { causeIn } from "../slurm/reasons.ts";
import {
  afterFailure,
  causeText,
  cureOf,
  ended,
  endText,
  type Failure,
  type JobCase,
  lossText,
  running,
  waiting,
} from "./job-outlook.ts";
import { stepsOfJob } from "./job-steps.ts";
import { isNewerThan, nodeOutlookOf, nodeStatesOf, slowestOf, withChange } from "./node-story.ts";
import { sentence } from "./outlook.ts";
import { jobsMeantBy, UnknownSubjectError } from "./subject.ts";
import type { Evidence, Outlook, Step, Told } from "./types.ts";
import { waitReasonOf } from "./wait-reasons.ts";

/** The most tasks of an array that get a line of their own. */
const MAX_PARTS = 20;
/** Well under Slurm's usual `MinJobAge`. */
const FRESH_REPORT_MS = 120_000;

export function storyOfJobs(question: { job: number; label?: string }, evidence: Evidence): Told & { id?: number } {
  const name = question.label ?? String(question.job);
  const jobs = jobsMeantBy(question, knownJobs(evidence));
  const [only] = jobs;
  if (only && jobs.length === 1) {
    const isTask = question.label !== undefined && only.label?.includes("[") === true;
    return { ...storyOfJob(isTask ? name : (only.label ?? name), only, evidence), id: only.id };
  }
  if (only) return storyOfMany(name, jobs, evidence);
  const steps = question.label === undefined ? stepsOfJob(question.job, undefined, evidence.fleet?.events ?? []) : [];
  if (steps.length > 0) return { steps, outlook: unlisted(question.job, steps, evidence) };
  const where = evidence.live
    ? `Slurm shows no job ${name}, and ${evidence.config ? "no recent event names it" : "forgets one minutes after its end"}.`
    : `Job ${name} is not in Slurm's last report, and no recent event names it. If it is new, \`squeue -j ${name}\` has it.`;
  throw new UnknownSubjectError(`${where} With accounting, \`sacct -j ${name}\` knows older jobs.`);
}

/** Slurm's own answer is the newest, but only the report has a job's losses, and the jobs that Slurm has forgotten. */
function knownJobs({ slurm, live }: Evidence): JobFacts[] {
  const reported = new Map(jobsKnownTo(slurm?.report).map((job) => [job.id, job]));
  // Slurm lists a job for minutes after its end, so one that only a fresh report has is hidden by PrivateData.
  const isHidden = live?.jobs.length === 0 && slurm !== undefined && live.atMs - slurm.atMs < FRESH_REPORT_MS;
  if (!live || isHidden) return [...reported.values()];
  const blame = blameAmong(live.nodes);
  const present = withFoldedTasks([...reported.values()], live.jobs).map((job) => {
    const { losses } = lossesOf(reported.get(job.id), job, blame, { failed: new Map(), nowMs: job.endMs ?? live.atMs });
    // With no report, a requeue has neither a time nor a node to be told with.
    return { ...job, losses: slurm ? losses : losses?.filter(({ nodes }) => nodes !== "") };
  });
  const listed = new Set(present.map(({ id }) => id));
  return [...present, ...[...reported.values()].filter((job) => hasEnded(job) && !listed.has(job.id))];
}

function storyOfJob(name: string, job: JobFacts, evidence: Evidence): Told {
  // Tasks that wait as one have the array's number, which no node has had yet.
  const steps = job.label?.includes("[") ? [] : stepsOfJob(job.id, job, evidence.fleet?.events ?? []);
  const outlook = outlookOfJob({ name, job, failure: failureOf(job, steps), config: evidence.config }, steps, evidence);
  const { own } = splitComment(job.comment ?? "");
  const cause = causeIn(own);
  const isTold = cause.code !== undefined && (hasEnded(job) || outlook.now.includes(causeText(cause)));
  if (own !== "" && !isTold && !evidence.config) outlook.now += ` ${sentence(`Its comment: ${own}`)}`;
  if (job.endMs !== undefined && hasEnded(job)) {
    const atMs = Math.max(job.endMs, steps.findLast(({ kind }) => kind === "failed" || kind === "started")?.atMs ?? 0);
    const at = steps.findLastIndex((step) => step.atMs <= atMs) + 1;
    steps.splice(at, 0, { atMs, kind: "ended", nodes: job.nodes ?? "", text: `The job ended: ${endText(job)}` });
  }
  const { state, reason, requeues = 0 } = job;
  return { steps, outlook, more: { job: { state, reason, requeues, hasEnded: hasEnded(job) } } };
}

/** Without a step that tells of it, the comment that the agent left on the job does. */
function failureOf(job: JobFacts, steps: Step[]): Failure | undefined {
  const step = steps.findLast(({ kind }) => kind === "failed") ?? steps.findLast(({ kind }) => kind === "lost");
  const cause = causeIn(splitComment(job.comment ?? "").own);
  const hasLost = Boolean(job.requeues) || endedForNode(job);
  const nodes = job.state === "NODE_FAIL" ? (job.nodes ?? "") : "";
  if (!step) return cause.code !== undefined && hasLost ? { nodes, ...cause } : undefined;
  // Nodes that fail together can each have an event of their own.
  const alike = steps.filter(({ kind, atMs, text }) => kind === step.kind && atMs === step.atMs && text === step.text);
  return { ...step, nodes: compressHostlist(new Set(alike.flatMap((each) => expandHostlist(each.nodes)))) };
}

function outlookOfJob(subject: JobCase, steps: Step[], evidence: Evidence): Outlook {
  const { name, job, failure } = subject;
  if (hasEnded(job)) return ended(subject);
  const holding = expandHostlist(job.nodes ?? "");
  const turn = steps.findLast(({ kind }) => ["wanted", "failed", "requeued"].includes(kind));
  const isOnIt = turn !== undefined && namesAmong(turn.nodes, new Set(holding)).length > 0;
  const slurmAtMs = evidence.live?.atMs ?? evidence.slurm?.atMs;
  const isNews = turn !== undefined && isNewerThan(slurmAtMs, turn, isOnIt);
  if (failure && turn?.kind === "failed" && isNews) return afterFailure(name, failure, subject);
  const nodes = turn?.kind === "wanted" && isNews && holding.length === 0 ? expandHostlist(turn.nodes) : holding;
  if (nodes.length === 0 && job.state !== "COMPLETING") {
    const outlook = waiting(subject, outNodesFor(job, evidence), slurmAtMs ?? 0);
    return waitReasonOf(job.reason)?.isAboutNodes ? withChange(outlook, nodesetsFor(job, evidence), evidence) : outlook;
  }
  if (job.state === "COMPLETING") {
    const now = `Job ${name} has stopped, and Slurm is cleaning up after it (COMPLETING).${lossText("Earlier it", failure)}`;
    return { now, next: "Then it has ended, or waits again if it was requeued." };
  }
  if (holding.length > 0 && job.state !== "CONFIGURING")
    return running({ ...subject, failure: job.requeues ? failure : undefined });
  const outlook = awaitingNodes(name, nodes, evidence);
  const earlier = failure && !outlook.now.includes(causeText(failure)) ? lossText("Earlier it", failure) : "";
  return { ...outlook, now: outlook.now + earlier, cure: outlook.cure ?? cureOf(failure, subject) };
}

function awaitingNodes(name: string, nodes: string[], evidence: Evidence): Outlook {
  const outlook = nodeOutlookOf(slowestOf(nodes, evidence), evidence);
  return { ...outlook, now: `Job ${name} waits for ${compressHostlist(nodes)}. ${outlook.now}` };
}

/** For a job that only events name: it is newer than the report, or Slurm and the agent have forgotten it. */
function unlisted(id: number, steps: Step[], evidence: Evidence): Outlook {
  const { live, slurm, config } = evidence;
  const name = String(id);
  const turn = steps.findLast(({ kind }) => kind === "wanted" || kind === "failed");
  const isNews = !live && turn !== undefined && isNewerThan(slurm?.atMs, turn, false);
  if (turn && isNews)
    return turn.kind === "failed"
      ? afterFailure(name, turn, { config })
      : awaitingNodes(name, expandHostlist(turn.nodes), evidence);
  const job = { id, state: "" };
  const failure = failureOf(job, steps);
  if (live || (slurm?.report.queue && !slurm.report.queue.isCut)) return ended({ name, job, failure, config });
  return {
    now: `Job ${id} holds no node.${lossText("Earlier it", failure)}`,
    next: `\`scontrol show job ${id}\` or \`sacct\` says whether it waits or has ended.`,
    cure: cureOf(failure, { config }),
  };
}

function nodesetsFor(job: JobFacts, { config }: Evidence): string[] {
  return Object.values(config?.partitions ?? {})
    .filter((each) => job.partition?.split(",").includes(each.partition_name))
    .flatMap((each) => each.partition_nodeset);
}

function outNodesFor(job: JobFacts, evidence: Evidence): NodeGroup[] {
  const { config } = evidence;
  const out = nodeStatesOf(evidence).filter(isOut);
  if (out.length === 0) return out;
  const nodesets = nodesetsFor(job, evidence).flatMap((name) => config?.nodeset[name] ?? []);
  const usable = new Set(
    job.required ? expandHostlist(job.required) : nodesets.flatMap((each) => (config ? nodeNames(config, each) : [])),
  );
  return out
    .map((group) => ({ ...group, nodes: compressHostlist(namesAmong(group.nodes, usable)) }))
    .filter(({ nodes }) => nodes !== "");
}

/** An array or a heterogeneous job. The parts that most need a look come first, and the first gives the advice. */
function storyOfMany(name: string, jobs: JobFacts[], evidence: Evidence): Told {
  const rank = ({ state, losses }: JobFacts): number =>
    losses?.length ? 0 : state === "COMPLETED" ? 3 : state === "RUNNING" ? 2 : 1;
  const shown = jobs.toSorted((a, b) => rank(a) - rank(b) || a.id - b.id).slice(0, MAX_PARTS);
  const parts = shown.map((job) => {
    const subject = job.label ?? String(job.id);
    return { subject, ...storyOfJob(subject, job, evidence) };
  });
  const counts = [...Map.groupBy(jobs, ({ state }) => state || "ended")].map(
    ([state, alike]) => `${alike.reduce((sum, job) => sum + taskCountOf(job.label), 0)} ${state}`,
  );
  const what = jobs.some(({ label }) => label?.includes("+")) ? "parts" : "tasks";
  const steps = new Map(
    parts.flatMap((part) =>
      part.steps.map((step) => {
        const text = step.text.replace(
          /\b([Tt]he) job\b(?= ended|$| again)/,
          (_, the) => `${the === "The" ? "Job" : "job"} ${part.subject}`,
        );
        return [`${step.atMs} ${step.nodes} ${text}`, { ...step, text }] as const;
      }),
    ),
  );
  const lead = parts.find(({ more }) => !more?.job?.hasEnded) ?? parts[0];
  return {
    steps: [...steps.values()].sort((a, b) => a.atMs - b.atMs),
    outlook: {
      now: `Job ${name} has these ${what}: ${counts.join(", ")}.`,
      next: `For ${lead?.subject}: ${lead?.outlook.next}`,
      cure: parts.find(({ outlook }) => outlook.cure)?.outlook.cure,
    },
    more: { parts: parts.map(({ subject, outlook }) => ({ subject, now: outlook.now })) },
  };
}
