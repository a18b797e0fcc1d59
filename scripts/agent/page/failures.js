import { clockTime, element, jobLink, nodeLinks, show } from "./elements.js";
import { namesOf } from "./hostlist.js";

/** @import { Fleet, JobNames } from "./api" */
/** @import { MapNode } from "./node-map.js" */
/** @typedef {{ atMs?: number, code: string, text: string, names: string[], job?: number }} Failure */

const SHOWN_FAILURES = 50;
const FAILURE_KINDS = ["failed", "lost", "alert"];

/**
 * The fleet's failures, newest first, after the nodes that are out of service now and that no event explains.
 * @type {(nodes: MapNode[], events: Fleet["events"]) => Failure[]}
 */
function failuresOf(nodes, events) {
  const past = events
    .filter(({ kind }) => FAILURE_KINDS.includes(kind))
    .map((event) => ({ ...event, code: event.code ?? event.kind, names: namesOf(event.nodes) }))
    .reverse();
  const explained = new Set(past.slice(0, SHOWN_FAILURES).flatMap(({ names }) => names));
  const out = nodes.filter(
    ({ name, shownAs }) => shownAs === "down" || (shownAs === "failing" && !explained.has(name)),
  );
  const present = [...Map.groupBy(out, ({ shownAs, reason }) => `${shownAs} ${reason}`).values()].map((alike) => ({
    code: alike[0]?.shownAs === "down" ? "out of service" : "failing",
    text: alike[0]?.reason ?? "Slurm gives no reason",
    names: alike.map(({ name }) => name),
  }));
  return [...present.slice(0, SHOWN_FAILURES), ...past.slice(0, SHOWN_FAILURES)];
}

/** @type {(failure: Failure, jobNames: JobNames) => HTMLElement} */
function row({ atMs, code, text, names, job }, jobNames) {
  const line = [element("b", "alarm", code), nodeLinks(names), job !== undefined && jobLink(job, jobNames)];
  const body = element("div", "", element("div", "line", line), element("div", "quiet", text));
  return element("li", "", element("time", "", atMs === undefined ? "now" : clockTime(atMs)), body);
}

/** @type {(nodes: MapNode[], fleet: Fleet | null | undefined, jobNames: JobNames) => void} */
export function showFailures(nodes, fleet, jobNames) {
  const rows = failuresOf(nodes, fleet?.events ?? []).map((failure) => row(failure, jobNames));
  show("failures", rows.length > 0 ? rows : [element("li", "quiet", "None lately.")]);
}
