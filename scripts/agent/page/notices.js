/** The lines under the headline: what keeps nodes from jobs, and what is under way. The worst come first. */
import { element, keyed, nodeLinks, prose, whyLink } from "./elements.js";
import { namesOf } from "./hostlist.js";
import { show } from "./show.js";
import { clockTime, count } from "./text.js";

/** @import { Answers, ApiNode, Fleet } from "./api" */
/** @typedef {{ look?: "bad" | "calm", label: string, text: string, nodes?: string[], job?: number }} Notice */

/** @type {(fleet: Fleet, nowMs: number) => Notice[]} */
function fleetNotices({ lostState, rests, repairStops = [], rollouts = [], shortages }, nowMs) {
  /** @type {Notice[]} */
  const notices = [];
  if (lostState)
    notices.push({ look: "bad", label: "Lost state", text: lostState.text, nodes: namesOf(lostState.nodes) });
  for (const { nodeset, code, text, untilMs } of rests) {
    if (untilMs === undefined) {
      const advice = `Mend the cause, then run: \`slurmburst release ${nodeset}\``;
      notices.push({ look: "bad", label: "Breaker open", text: `${nodeset}: ${text}. ${advice}` });
    } else if (untilMs > nowMs) {
      const until = untilMs === Number.MAX_SAFE_INTEGER ? "" : ` until ${clockTime(untilMs)}`;
      notices.push({ label: "Cooling down", text: `${nodeset}${until} (${code}): ${text}` });
    }
  }
  for (const { nodeset, text } of repairStops)
    notices.push({
      look: "bad",
      label: "Repairs stopped",
      text: `${text}. To go on, run: \`slurmburst release ${nodeset}\``,
    });
  for (const { nodeset, state, left, text } of rollouts) {
    const look = state === "stopped" ? "bad" : undefined;
    notices.push({ look, label: "Rollout", text: `${nodeset}: ${state}, ${count(left)} left. ${text}` });
  }
  const present = shortages.filter(({ untilMs }) => untilMs > nowMs);
  for (const [kind, alike] of Map.groupBy(present, ({ spot, machineType }) => `${spot ? "Spot " : ""}${machineType}`)) {
    const places = [...Map.groupBy(alike, ({ untilMs }) => clockTime(untilMs))].map(
      ([time, those]) => `in ${those.map(({ zone }) => zone).join(", ")}, until ${time}`,
    );
    notices.push({ label: "Shortage", text: `${kind} ${places.join("; ")}` });
  }
  return notices;
}

/** @type {(nodes: ApiNode[]) => Notice[]} */
function healthNotices(nodes) {
  const names = nodes.filter(({ condition }) => condition.cause?.code === "unhealthy").map(({ name }) => name);
  return names.length > 0
    ? [{ look: "bad", label: "Unhealthy", text: "Drained by the health check.", nodes: names }]
    : [];
}

/** @type {(answers: Partial<Answers>) => Notice[]} */
function plannedNotices({ changes, counts, spares }) {
  /** @type {Notice[]} */
  const notices = [];
  for (const { summary, jobs } of changes?.waiting ?? [])
    notices.push({ label: "Change waits", text: `${summary}.`, job: jobs[0] });
  for (const { summary } of changes?.kept ?? []) notices.push({ look: "calm", label: "Old settings", text: summary });
  if (counts?.stale?.count) {
    const text = "A new VM would differ. To replace them, run `slurmburst replace --stale`.";
    notices.push({ look: "calm", label: "Stale VMs", text, nodes: namesOf(counts.stale.nodes) });
  }
  if (spares?.count)
    notices.push({
      look: "calm",
      label: "Warm spares",
      text: "Kept on for the next jobs.",
      nodes: namesOf(spares.nodes),
    });
  return notices;
}

/** @type {(notice: Notice) => HTMLElement} */
function line({ look = "", label, text, nodes, job }) {
  // The nodes come first: after a command, they would read as its arguments.
  const words = [nodes && nodeLinks(nodes), nodes && ": ", prose(text)];
  const link = job !== undefined && whyLink(job, "", `See job ${job}`);
  return keyed(label, element("li", `notice ${look}`, element("b", "", label), " ", words, link && [" ", link]));
}

/** @type {(answers: Partial<Answers>) => void} */
export function showNotices(answers) {
  const { fleet: cloud, nodes = [] } = answers;
  const notices = [
    ...(cloud?.fleet ? fleetNotices(cloud.fleet, cloud.nowMs) : []),
    ...healthNotices(nodes),
    ...plannedNotices(answers),
  ];
  show("limits", notices.sort((a, b) => Number(b.look === "bad") - Number(a.look === "bad")).map(line));
}
