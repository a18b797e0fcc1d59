import { element, jobLink, keyed, nodeLinks, prose } from "./elements.js";
import { namesOf } from "./hostlist.js";
import { showRows } from "./show.js";
import { clockTime, count, duration } from "./text.js";

/** @import { Fleet, JobNames } from "./api" */
/**
 * @typedef {object} Burst
 * @property {number} [job]
 * @property {Set<string>} nodes
 * @property {number} startMs
 * @property {number} [madeMs] When its last VM was made.
 * @property {number} endMs
 * @property {Map<string, string>} outcomes By node, how its last try stands: `joined`, `failed` or `booting`.
 * @property {string} [refusal] The cloud's last.
 */

/** Nodes that one job, or no job, asks for within this time are one burst. */
const BURST_WINDOW_MS = 30_000;
const SHOWN_BURSTS = 20;
/**
 * The events that extend a burst's time. Others, such as a deletion hours later, must not stretch a burst that was
 * given up.
 */
const STEP_KINDS = ["wanted", "launched", "refused", "waiting", "made", "joined", "failed", "lost"];

/**
 * Follows each node from being wanted until it joins or fails. Oldest first.
 * @type {(events: Fleet["events"], booting: string[]) => Burst[]}
 */
function burstsOf(events, booting) {
  /** @type {Burst[]} */
  const bursts = [];
  /** @type {Map<string, Burst>} */
  const openByNode = new Map();
  for (const { kind, nodes, atMs, job, text } of events) {
    const names = namesOf(nodes);
    if (kind === "wanted") {
      let burst = bursts.findLast((other) => other.job === job && atMs - other.startMs <= BURST_WINDOW_MS);
      if (!burst) {
        burst = { job, startMs: atMs, endMs: atMs, nodes: new Set(), outcomes: new Map() };
        bursts.push(burst);
      }
      for (const name of names) {
        burst.nodes.add(name);
        burst.outcomes.delete(name);
        openByNode.set(name, burst);
      }
    }
    for (const name of names) {
      const burst = openByNode.get(name);
      if (!burst) continue;
      if (STEP_KINDS.includes(kind)) burst.endMs = atMs;
      if (kind === "made") burst.madeMs = atMs;
      if (kind === "refused") burst.refusal = text;
      if (kind === "joined" || kind === "failed" || kind === "lost") {
        burst.outcomes.set(name, kind === "joined" ? kind : "failed");
        openByNode.delete(name);
      }
    }
  }
  for (const name of booting) openByNode.get(name)?.outcomes.set(name, "booting");
  return bursts;
}

/** @type {(burst: Burst, outcome: string) => number} */
function nodesThat({ outcomes }, wanted) {
  return [...outcomes.values()].filter((each) => each === wanted).length;
}

/** @type {(burst: Burst) => string} */
function outcome(burst) {
  const { nodes, startMs, endMs } = burst;
  const [joined, failed, coming] = [
    nodesThat(burst, "joined"),
    nodesThat(burst, "failed"),
    nodesThat(burst, "booting"),
  ];
  const parts = [`${count(joined)} of ${count(nodes.size)} up`];
  if (failed > 0) parts.push(`${count(failed)} failed`);
  if (coming > 0) parts.push(`${count(coming)} booting`);
  return `${parts.join(", ")} ${joined === nodes.size ? "in" : "after"} ${duration(endMs - startMs)}`;
}

/** @type {(burst: Burst, longestMs: number) => HTMLElement} */
function bar({ startMs, endMs, madeMs = endMs }, longestMs) {
  /** @type {(className: string, ms: number) => HTMLElement} */
  const part = (className, ms) => {
    const span = element("span", className);
    span.style.width = `${(100 * ms) / longestMs}%`;
    return span;
  };
  return element("div", "bar", part("placing", madeMs - startMs), part("joining", endMs - madeMs));
}

/** @type {(burst: Burst, longestMs: number, jobNames: JobNames) => HTMLElement} */
function row(burst, longestMs, jobNames) {
  const who = [burst.job !== undefined && jobLink(burst.job, jobNames), nodeLinks([...burst.nodes])];
  const result = element("b", nodesThat(burst, "failed") > 0 ? "alarm" : "", outcome(burst));
  const refusal = burst.refusal && element("div", "quiet", prose(burst.refusal));
  const body = element("div", "", element("div", "line", result, who), bar(burst, longestMs), refusal);
  return keyed(`${burst.startMs} ${burst.job}`, element("li", "", element("time", "", clockTime(burst.startMs)), body));
}

/** @type {(fleet: Fleet | null, jobNames: JobNames, nowMs: number) => void} */
export function showBursts(fleet, jobNames, nowMs) {
  const bursts = burstsOf(fleet?.events ?? [], namesOf(fleet?.booting))
    .slice(-SHOWN_BURSTS)
    .reverse()
    .map((burst) => (nodesThat(burst, "booting") > 0 ? { ...burst, endMs: Math.max(nowMs, burst.endMs) } : burst));
  const longestMs = Math.max(1, ...bursts.map(({ startMs, endMs }) => endMs - startMs));
  const rows = bursts.map((burst) => row(burst, longestMs, jobNames));
  showRows("bursts", rows);
}
