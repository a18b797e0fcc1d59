import { element, jobLink, keyed, nodeLinks, prose } from "./elements.js";
import { namesOf } from "./hostlist.js";
import { showRows } from "./show.js";
import { clockTime } from "./text.js";

/** @import { ApiNode, Cloud, JobNames } from "./api" */
/** @typedef {{ atMs?: number, code: string, text: string, names: string[], job?: number, isVerbatim?: boolean }} Failure */

const SHOWN_FAILURES = 50;

/**
 * The fleet's failures, newest first, after the nodes that are out of service now and that no event explains.
 * @type {(nodes: ApiNode[], cloud: Cloud | undefined) => Failure[]}
 */
function failuresOf(nodes, cloud) {
  const failures = (cloud?.failures ?? []).filter(({ kind }) => kind !== "refused");
  const alerts = (cloud?.fleet?.events ?? []).filter(({ kind }) => kind === "alert");
  const past = [...failures, ...alerts.map((alert) => ({ ...alert, reason: alert.code ?? alert.kind }))]
    .map((event) => ({ ...event, code: event.reason, names: namesOf(event.nodes) }))
    .sort((a, b) => a.atMs - b.atMs)
    .reverse();
  const explained = new Set(past.slice(0, SHOWN_FAILURES).flatMap(({ names }) => names));
  const out = nodes.filter(
    ({ name, condition: { phase } }) => phase === "down" || (phase === "failing" && !explained.has(name)),
  );
  const groups = Map.groupBy(out, ({ condition, reason }) => `${condition.phase} ${reason}`);
  const present = [...groups.values()].map((alike) => ({
    code: alike[0]?.condition.phase === "down" ? "out of service" : "failing",
    text: alike[0]?.reason ?? "Slurm gives no reason",
    names: alike.map(({ name }) => name),
    isVerbatim: alike[0]?.condition.cause?.by !== "slurmburst",
  }));
  return [...present.slice(0, SHOWN_FAILURES), ...past.slice(0, SHOWN_FAILURES)];
}

/** @type {(failure: Failure, jobNames: JobNames) => HTMLElement} */
function row({ atMs, code, text, names, job, isVerbatim }, jobNames) {
  const line = [element("b", "alarm", code), nodeLinks(names), job !== undefined && jobLink(job, jobNames)];
  const body = element(
    "div",
    "",
    element("div", "line", line),
    element("div", "quiet", isVerbatim ? text : prose(text)),
  );
  const time = element("time", "", atMs === undefined ? "now" : clockTime(atMs));
  return keyed(`${atMs} ${code} ${text}`, element("li", "", time, body));
}

/** @type {(nodes: ApiNode[], cloud: Cloud | undefined, jobNames: JobNames) => void} */
export function showFailures(nodes, cloud, jobNames) {
  const rows = failuresOf(nodes, cloud).map((failure) => row(failure, jobNames));
  showRows("failures", rows);
}
