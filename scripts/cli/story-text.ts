import type { Story, StoryStep } from "../../shared/core/status/types.ts";
import { timeText } from "../../shared/core/why/outlook.ts";
import { withCode } from "./code-spans.ts";
import { formatTable } from "./plain-table.ts";

/** The last try has a resume and a suspend. */
const SHOWN_TRACES = 2;

/**
 * Escapes control characters. Reasons and cloud errors are other people's text, and must not move the cursor, begin a
 * line or reverse its direction.
 */
function inert(text: string): string {
  return text.replace(/[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, (found) => `\\u{${found.codePointAt(0)?.toString(16)}}`);
}

function ageText(atMs: number, nowMs: number): string {
  const seconds = Math.max(0, Math.round((nowMs - atMs) / 1000));
  return seconds < 120 ? `${seconds} s old` : `${Math.round(seconds / 60)} min old`;
}

function basisLines({ basis }: Story, nowMs: number): string[] {
  if (!basis) return [];
  const { events, eventsAtMs, slurmAtMs, historyError } = basis;
  const slurm =
    slurmAtMs === undefined ? "Slurm has not been reported" : `Slurm's state is ${ageText(slurmAtMs, nowMs)}`;
  if (events === "none")
    return ["This is what Slurm shows you. With the cluster's configuration, it also tells the cloud's side."];
  if (events === "history") return [`${slurm}. The events are current.`];
  const published =
    eventsAtMs === undefined
      ? "No sync pass has published events yet"
      : `The events are those of the last sync pass, ${ageText(eventsAtMs, nowMs)}`;
  return [`${slurm}. ${published}.`, ...(historyError ? [`The history was not read: ${historyError}`] : [])];
}

function stepTable(steps: StoryStep[]): string {
  const rows = steps.map(({ atMs, source, nodes = "", text, count }) =>
    [timeText(atMs), source, nodes, count ? `${text} (${count} times)` : text].map(inert),
  );
  return formatTable(["TIME", "FROM", "NODES", "EVENT"], rows);
}

/** Tries that are not folded share a table. */
function foldedTables({ tries }: Story): string[] {
  const blocks: { heading: string; steps: StoryStep[] }[] = [];
  for (const { count, sinceMs, steps } of tries) {
    const heading = count > 1 ? `${count} tries failed alike, from ${timeText(sinceMs)}. The last:\n` : "";
    const last = blocks.at(-1);
    if (heading === "" && last?.heading === "") last.steps.push(...steps);
    else blocks.push({ heading, steps: [...steps] });
  }
  return blocks.map(({ heading, steps }) => heading + stepTable(steps));
}

/** The answer and the advice come before the steps. Every time is in UTC. */
export function formatStory(story: Story, nowMs: number, showsAllSteps = false): string {
  const { now, next, cure, parts = [], timeline, traces, basis, unreadable = [] } = story;
  const lines = (texts: string[]): string => texts.map(inert).join("\n");
  const tables = showsAllSteps ? [stepTable(timeline)] : foldedTables(story);
  return [
    withCode(lines([now, ...parts.map((part) => `  ${part.now}`)])),
    withCode(lines([`Next:  ${next}`, ...(cure ? [`To do: ${cure}`] : [])])),
    ...(timeline.length > 0 ? tables : basis?.events === "none" ? [] : ["There are no recent events."]),
    lines([
      ...traces.slice(showsAllSteps ? 0 : -SHOWN_TRACES).map((trace) => `Trace: ${trace}`),
      ...basisLines(story, nowMs),
      ...unreadable.map((text) => `Unreadable: ${text}`),
    ]),
  ]
    .join("\n\n")
    .trimEnd();
}
