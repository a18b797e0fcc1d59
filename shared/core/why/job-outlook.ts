/** How a job stands. Slurm's state of it decides, and the steps only add what led there. */
import { splitComment } from "../budgets/note.ts";
import { FAULT_CURE, isFaultText } from "../config/faults.ts";
import { endedForNode, type JobFacts } from "../controller/job-memory.ts";
import { DAY_MS } from "../fleet/records/history.ts";
import { whyHeldIn, withoutHold } from "../slurm/held-text.ts";
import { compressHostlist, expandHostlist } from "../slurm/hostlist.ts";
import { nodesetNameOf, nounOf } from "../slurm/names.ts";
import type { NodeGroup } from "../slurm/node-state.ts";
import { causeIn } from "../slurm/reasons.ts";
import { cureFor } from "./cures.ts";
import { briefOf, sentence, timeText } from "./outlook.ts";
import type { Evidence, Outlook, Step } from "./types.ts";
import { waitReasonOf } from "./wait-reasons.ts";

/** `nodes` is empty if only the job's comment tells of the failure. */
export type Failure = Pick<Step, "nodes" | "code" | "text">;

export interface JobCase {
  /** As Slurm's commands take it: `4`, `3_1` or `5+0`. */
  name: string;
  job: JobFacts;
  /** The last that the job suffered. */
  failure: Failure | undefined;
  config: Evidence["config"];
}

/** More Reasons than this would bury the answer. */
const SHOWN_NODE_REASONS = 3;
/** Slurm takes a job without a time limit to run for a year, so a start this far off, behind other jobs, is no forecast. */
const MAX_FORECAST_MS = 180 * DAY_MS;

const ENDS: Record<string, string> = {
  COMPLETED: "it completed",
  CANCELLED: "it was cancelled",
  FAILED: "it failed",
  TIMEOUT: "it reached its time limit",
  NODE_FAIL: "a node failed under it, and Slurm did not requeue it",
  BOOT_FAIL: "a node did not boot, and Slurm did not requeue it",
  OUT_OF_MEMORY: "it ran out of memory",
  DEADLINE: "it could not end before its deadline",
  PREEMPTED: "Slurm gave its nodes to a job with a higher priority",
  REVOKED: "another cluster of the federation started it",
};
const END_CURES: Record<string, string> = {
  FAILED: "Read the job's output.",
  TIMEOUT: "Submit it again with a longer `--time`.",
  OUT_OF_MEMORY: "Submit it again with more `--mem`.",
  NODE_FAIL: "Submit it again. Slurm does that by itself for a batch job with `--requeue`.",
  BOOT_FAIL: "Submit it again.",
};

export function endText({ state, exitStatus = 0 }: JobFacts): string {
  if (state === "") return "Slurm no longer lists it";
  const exit = exitStatus % 128 === 0 ? ` with exit code ${exitStatus >> 8}` : ` on signal ${exitStatus % 128}`;
  return `${ENDS[state] ?? "Slurm ended it"}${state === "FAILED" && exitStatus > 0 ? exit : ""} (${state})`;
}

export function ended(subject: JobCase): Outlook {
  const { name, job, failure } = subject;
  const isCause = endedForNode(job);
  const more = job.state === "" ? ` With accounting, \`sacct -j ${name}\` says how it ended.` : "";
  return {
    now: `Job ${name} has ended: ${endText(job)}.${lossText(isCause ? "It" : "Earlier it", failure)}`,
    next: `Nothing more happens to it.${more}`,
    cure: joined(job.state !== "COMPLETED" && cureOf(failure, subject), END_CURES[job.state]),
  };
}

/** `out` are the nodes that the job could use and that are out of service. */
export function waiting(subject: JobCase, out: NodeGroup[], nowMs: number): Outlook {
  const { name, job, failure } = subject;
  const { note } = splitComment(job.comment ?? "");
  if (note !== undefined && job.reason === "JobHeldUser") {
    return {
      now: `Job ${name} is held by a budget: ${note.slice(note.indexOf(":") + 2, -1)}.${lossText("Earlier it", failure)}`,
      next: "slurmburst releases it when the budget's period ends, or its limit is raised.",
      cure: "Wait, or ask an administrator to raise the budget. On the controller, `slurmburst budget` shows them all.",
    };
  }
  const known = waitReasonOf(job.reason);
  const advice = known?.cure?.replaceAll("JOB", name.replace(/%\d+/, ""));
  // Slurm can turn the hold of a job that it requeues into an administrator's.
  if (job.reason?.startsWith("JobHeld") && failure && isHold(failure))
    return {
      ...afterFailure(name, failure, subject),
      ...(job.reason === "JobHeldAdmin" && { cure: joined(cureOf(failure, subject), advice) }),
    };
  const detail = job.reason?.startsWith("Dependency") && job.dependency ? `: ${job.dependency}` : "";
  // A Reason that is a sentence would only say the same again.
  const word = /^[A-Za-z]+(?=,|$)/.exec(job.reason ?? "None")?.[0];
  const why = known
    ? `${known.text}${word ? ` (${word}${detail})` : ""}`
    : `Slurm gives the reason ${JSON.stringify(job.reason)}`;
  const blocking = known?.isAboutNodes ? out : [];
  const obstacles = blocking.map(({ nodes, reason = "no reason is given" }) => ({ nodes, ...causeIn(reason) }));
  const isGuess = known?.isAboutNodes && (job.startMs ?? 0) - nowMs > MAX_FORECAST_MS;
  const start = job.startMs === undefined || isGuess ? "" : ` It expects that at ${timeText(job.startMs)}.`;
  const cause = obstacles.find(({ code }) => code) ?? failure;
  return {
    now: `Job ${name} waits in Slurm's queue: ${why}.${lossText("It was requeued after it", failure)}${outText(obstacles, failure)}`,
    next: known?.cure?.includes("release")
      ? "The job stays pending until a person releases it."
      : `Slurm gives it nodes once that has changed.${start}`,
    cure: joined(cureOf(cause, subject), advice),
  };
}

function outText(obstacles: Failure[], failure: Failure | undefined): string {
  const byCause = [...Map.groupBy(obstacles, causeText)].slice(0, SHOWN_NODE_REASONS);
  const texts = byCause.map(([cause, alike]) => {
    const nodes = compressHostlist(alike.flatMap((each) => expandHostlist(each.nodes)));
    const isTold = failure !== undefined && ` ${causeText(failure)}`.endsWith(` ${cause}`);
    return ` ${sentence(isTold ? `Out of service for the same cause: ${nodes}` : `Out of service: ${nodes}: ${cause}`)}`;
  });
  return texts.join("");
}

export function running({ name, job, failure, config }: JobCase): Outlook {
  const noun = config ? nounOf(config, expandHostlist(job.nodes ?? "")[0] ?? "") : "VM";
  return {
    now: `Job ${name} is ${job.state}${job.nodes ? ` on ${job.nodes}` : ""}.${lossText("It was requeued after it", failure)}`,
    next: `After the job, its ${noun}s are deleted when Slurm suspends their nodes.`,
  };
}

/** For a failure that Slurm has not acted on yet, or after which the job is held. */
export function afterFailure(name: string, failure: Failure, subject: Pick<JobCase, "config">): Outlook {
  const cure = cureOf(failure, subject);
  if (!isHold(failure))
    return {
      now: lossText(`Job ${name}`, failure).trim(),
      next: "Slurm requeues a batch job that allows it, and gives it nodes again. Any other job ends.",
      cure,
    };
  const now = `Job ${name} is held, ${whyHeldIn(failure.text)}.${lossText("It", failure)}`;
  const release = `Then run \`scontrol release ${name}\`.`;
  return { now, next: "The job stays pending until a person releases it.", cure: joined(cure, release) };
}

function isHold({ text }: Failure): boolean {
  return whyHeldIn(text) !== undefined;
}

/** Leaves out a hold, which may be over, and its advice with it. */
export function causeText({ text }: Pick<Failure, "text">): string {
  return withoutHold(briefOf(text));
}

export function lossText(who: string, failure: Failure | undefined): string {
  if (!failure) return "";
  return ` ${sentence(`${who} lost ${failure.nodes || "a node"}: ${causeText(failure)}`)}`;
}

export function cureOf(failure: Failure | undefined, { config }: Pick<JobCase, "config">): string | undefined {
  if (!failure) return undefined;
  if (isFaultText(failure.text)) return FAULT_CURE;
  const [node = "NODE"] = expandHostlist(failure.nodes);
  const nodeset = (config ? nodesetNameOf(config, node) : /^[^-]+-(.+)-\d+$/.exec(node)?.[1]) ?? "NODESET";
  const code = failure.code ?? (/ResumeTimeout|never joined/.test(failure.text) ? "resume-timeout" : undefined);
  const cure = cureFor(code, node, nodeset, config && nounOf(config, node));
  return cure && !config ? `For an administrator: ${cure}` : cure;
}

function joined(...sentences: (string | false | undefined)[]): string | undefined {
  return sentences.filter(Boolean).join(" ") || undefined;
}
