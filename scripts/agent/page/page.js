import { showBursts } from "./bursts.js";
import { clockTime, element, show } from "./elements.js";
import { showFailures } from "./failures.js";
import { fleetWarnings, showHeadline, showLimits } from "./headline.js";
import { classify, showNodeMap } from "./node-map.js";
import { showNoStory, showStory } from "./story.js";

/** Often enough to watch a boot, and each refresh may cost slurmctld a listing. */
const REFRESH_MS = 15_000;
/** A hung agent must show as a failure, not as a page that looks current. */
const ANSWER_TIMEOUT_MS = 30_000;

const byId = (id) => document.getElementById(id);
/** The last good answer of each source, which stays on show, marked as old, while the source fails. */
const answers = {};
/** The agent's clock less the browser's, so that a wrong clock here does not make the data look old or fresh. */
let clockOffsetMs = 0;
let timer;
let latestRefresh = 0;

async function ask(path) {
  const signal = AbortSignal.timeout(ANSWER_TIMEOUT_MS);
  const response = await fetch(`api/${path}`, { cache: "no-store", signal }).catch(() => {
    throw new Error("the agent does not answer");
  });
  if (response.ok) return response.json();
  const body = await response.json().catch(() => ({}));
  throw new Error(body.error ?? `HTTP ${response.status}`);
}

function whySubject() {
  const [, subject] = /^#why\/(.+)$/.exec(location.hash) ?? [];
  try {
    return subject && decodeURIComponent(subject);
  } catch {
    return subject;
  }
}

function failureWarnings(failures) {
  return [...Map.groupBy(failures, ({ message }) => message)].map(([message, alike]) => {
    const sources = alike.map(({ source }) => source);
    const times = sources.flatMap((source) => answers[source]?.atMs ?? []);
    const shown = times.length > 0 ? ` What is shown is old, from ${clockTime(Math.min(...times))}.` : "";
    return `Cannot read ${sources.join(", ")}: ${message.replace(/\.$/, "")}.${shown} Trying again.`;
  });
}

function showWarnings(texts) {
  show(
    "warnings",
    texts.map((text) => element("p", "notice bad", text)),
  );
}

function showOverview(failures) {
  const nowMs = Date.now() + clockOffsetMs;
  const cloud = answers.fleet?.value;
  const jobNames = new Map(answers.jobs?.value.map(({ id, name }) => [id, name]));
  const nodes = classify(answers.nodes?.value ?? [], cloud?.fleet);
  showWarnings([...failureWarnings(failures), ...(cloud ? fleetWarnings(cloud, nowMs) : [])]);
  byId("updated").textContent = failures.length > 0 ? "Not up to date" : `Updated ${clockTime(nowMs)}`;
  if (cloud) {
    byId("cluster").textContent = cloud.cluster;
    document.title = `${cloud.cluster} · slurmburst`;
    showHeadline(cloud, nowMs);
    showLimits(cloud, nowMs);
    showBursts(cloud.fleet, jobNames, nowMs);
  }
  if (answers.nodes) showNodeMap(nodes);
  if (cloud || answers.nodes) showFailures(nodes, cloud?.fleet, jobNames);
}

async function refreshOverview(isLatest) {
  const sources = ["fleet", "nodes", "jobs"];
  const results = await Promise.allSettled(sources.map(ask));
  if (!isLatest()) return;
  if (results[0].status === "fulfilled") clockOffsetMs = results[0].value.nowMs - Date.now();
  const failures = [];
  for (const [index, result] of results.entries()) {
    const source = sources[index];
    if (result.status === "fulfilled") answers[source] = { value: result.value, atMs: Date.now() + clockOffsetMs };
    else failures.push({ source, message: result.reason.message });
  }
  showOverview(failures);
}

async function refreshStory(isLatest) {
  const subject = whySubject();
  if (!subject) return;
  try {
    const story = await ask(`why/${encodeURIComponent(subject)}`);
    if (isLatest()) showStory(story);
  } catch (error) {
    if (isLatest()) showNoStory(subject, `Cannot tell: ${error.message}`);
  }
}

async function refresh() {
  clearTimeout(timer);
  const mine = ++latestRefresh;
  const isLatest = () => mine === latestRefresh;
  try {
    await Promise.all([refreshOverview(isLatest), refreshStory(isLatest)]);
  } catch (error) {
    showWarnings([`Cannot show the agent's answer: ${error.message}. Reload the page.`]);
  }
  if (isLatest() && !document.hidden) timer = setTimeout(() => void refresh(), REFRESH_MS);
}

function route() {
  const subject = whySubject();
  byId("overview").hidden = Boolean(subject);
  byId("why").hidden = !subject;
  if (subject) showNoStory(subject, "Loading…");
  void refresh();
}

function openTypedSubject() {
  const subject = byId("subject").value.trim();
  if (subject) location.hash = `why/${encodeURIComponent(subject)}`;
}

byId("ask").addEventListener("click", openTypedSubject);
byId("subject").addEventListener("keydown", ({ key }) => key === "Enter" && openTypedSubject());
addEventListener("hashchange", route);
document.addEventListener("visibilitychange", () => document.hidden || void refresh());
route();
