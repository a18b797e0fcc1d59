import { traceOf, traceScopeOf } from "../deployment/trace.ts";
import { countHostlist } from "../slurm/hostlist.ts";
import type { Story } from "../status/types.ts";
import { storyOfJobs } from "./job-story.ts";
import { storyOfNodes } from "./node-story.ts";
import type { Question } from "./subject.ts";
import { timelineOf } from "./timeline.ts";
import type { Evidence, Told } from "./types.ts";

export { UnknownSubjectError } from "./subject.ts";

export function storyOf(question: Question, evidence: Evidence): Story {
  if ("node" in question) {
    const title = `${countHostlist(question.node) > 1 ? "Nodes" : "Node"} ${question.node}`;
    return { subject: question, title, ...bodyOf(storyOfNodes(question.node, evidence), evidence) };
  }
  const told = storyOfJobs(question, evidence);
  const title = `Job ${question.label ?? question.job}`;
  return { subject: { ...question, job: told.id ?? question.job }, title, ...bodyOf(told, evidence) };
}

function bodyOf({ steps, outlook, more }: Told, { config }: Evidence): Omit<Story, "subject" | "title"> {
  const { calls, ...timeline } = timelineOf(steps);
  const traces = config ? calls.map((call) => traceOf(traceScopeOf(config), call)) : [];
  return { ...outlook, ...more, ...timeline, traces };
}
