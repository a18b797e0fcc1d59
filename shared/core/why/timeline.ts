import { compressHostlist, namesAmong } from "../slurm/hostlist.ts";
import type { Story, StoryStep } from "../status/types.ts";
import type { DatedEvent, Step } from "./types.ts";

/** The most steps in a timeline: enough for several power-ups of a node, each with all its fallbacks. */
const MAX_STEPS = 100;
/** The most kinds of try, and steps of each, in the folded form. */
const MAX_FOLDED = { tries: 10, steps: 30 } as const;

/** Where each kind of step comes from, as the timeline shows it. */
const SOURCES: Record<Step["kind"], string> = {
  wanted: "hook",
  launched: "create",
  refused: "cloud",
  made: "cloud",
  adopted: "cloud",
  waiting: "create",
  rolledBack: "create",
  joined: "slurmd",
  stale: "sync",
  lost: "cloud",
  failed: "failure",
  corrected: "cloud",
  suspected: "sync",
  doomed: "sync",
  deleting: "delete",
  gone: "cloud",
  alert: "alert",
  repair: "sync",
  requeued: "slurm",
  started: "slurm",
  ended: "slurm",
};

export function eventsOfNodes(events: DatedEvent[], nodes: ReadonlySet<string>, nodesets: string[]): DatedEvent[] {
  return events.flatMap((event) => {
    if (nodesets.some((nodeset) => isBreakerOf(event, nodeset))) return [event];
    const own = namesAmong(event.nodes, nodes);
    return own.length > 0 ? [{ ...event, nodes: compressHostlist(own) }] : [];
  });
}

function isBreakerOf({ kind, code, text }: DatedEvent, nodeset: string): boolean {
  return kind === "alert" && code === "breaker-open" && text.startsWith(`Nodeset ${nodeset} `);
}

function shown({ atMs, kind, text, nodes }: Step): StoryStep {
  return { atMs, source: SOURCES[kind], text, ...(nodes && { nodes }) };
}

export function timelineOf(steps: Step[]): Pick<Story, "timeline" | "tries"> & { calls: number[] } {
  const newest = steps.slice(-MAX_STEPS);
  return {
    timeline: newest.map(shown),
    tries: fold(steps),
    calls: [...new Set(newest.flatMap(({ call }) => call ?? []))],
  };
}

/** Tries that failed with the same cause become one, which has the steps and the place of the last. */
function fold(steps: Step[]): Story["tries"] {
  const folded = new Map<string | number, Story["tries"][number]>();
  for (const [index, own] of triesIn(steps).entries()) {
    const failure = own.findLast(({ kind }) => kind === "failed") ?? own.findLast(({ kind }) => kind === "lost");
    const key = failure?.code ?? failure?.text ?? index;
    const earlier = folded.get(key);
    folded.delete(key);
    folded.set(key, {
      count: (earlier?.count ?? 0) + 1,
      sinceMs: earlier?.sinceMs ?? own[0]?.atMs ?? 0,
      untilMs: own.at(-1)?.atMs ?? 0,
      ...(failure && { cause: failure.text }),
      steps: withoutRepeats(own).slice(-MAX_FOLDED.steps),
    });
  }
  return [...folded.values()].slice(-MAX_FOLDED.tries);
}

/** A try begins when a node is wanted after a failure or a requeue, or after a VM has gone. */
function triesIn(steps: Step[]): Step[][] {
  const tries: Step[][] = [];
  let isOver = true;
  for (const step of steps) {
    if (tries.length === 0 || (isOver && step.kind === "wanted")) {
      tries.push([]);
      isOver = false;
    }
    tries.at(-1)?.push(step);
    const hasJoined = step.kind === "gone" && tries.at(-1)?.some(({ kind }) => kind === "joined") === true;
    isOver ||= hasJoined || ["failed", "lost", "requeued"].includes(step.kind);
  }
  return tries;
}

/** A wait for quota repeats the same few steps. Each is kept once, at the time of its last. */
function withoutRepeats(steps: Step[]): StoryStep[] {
  const alike = Map.groupBy(steps, ({ kind, text, nodes }) => `${kind} ${nodes} ${text}`);
  const counts = new Map([...alike.values()].map((members) => [members.at(-1), members.length]));
  return steps.flatMap((step) => {
    const count = counts.get(step);
    return count === undefined ? [] : { ...shown(step), ...(count > 1 && { count }) };
  });
}
