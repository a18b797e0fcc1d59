import { showBursts } from "./bursts.js";
import { byId, clockTime, element, show } from "./elements.js";
import { showFailures } from "./failures.js";
import { fleetWarnings, showHeadline, showLimits } from "./headline.js";
import { showNodeMap } from "./node-map.js";
import { showNoStory, showStory } from "./story.js";

/** @import { Answers, Story } from "./api" */
/** @typedef {{ source: keyof Answers, message: string }} Failure */

/** Often enough to watch a boot, and each refresh may cost slurmctld a listing. */
const REFRESH_MS = 15_000;
/** A hung agent must show as a failure, not as a page that looks current. */
const ANSWER_TIMEOUT_MS = 30_000;

/** @type {(keyof Answers)[]} */
const SOURCES = ["fleet", "counts", "nodes", "jobs"];

/**
 * The last good answer of each source, which stays on show, marked as old, while the source fails.
 * @type {Partial<Answers>}
 */
const answers = {};
/** @type {Map<keyof Answers, number>} */
const answeredAtMs = new Map();
/** The agent's clock minus the browser's, so that a wrong clock here does not make the data look old or fresh. */
let clockOffsetMs = 0;
let timer = 0;
let latestRefresh = 0;

/** @type {(path: string) => Promise<unknown>} */
async function ask(path) {
  const signal = AbortSignal.timeout(ANSWER_TIMEOUT_MS);
  const response = await fetch(`api/${path}`, { cache: "no-store", signal }).catch(() => {
    throw new Error("the agent does not answer");
  });
  if (response.ok) return response.json();
  const { error } = await /** @type {Promise<{ error?: string }>} */ (response.json().catch(() => ({})));
  throw new Error(error ?? `HTTP ${response.status}`);
}

/** @type {(error: unknown) => string} */
function messageOf(error) {
  return error instanceof Error ? error.message : String(error);
}

function whySubject() {
  const [, subject] = /^#why\/(.+)$/.exec(location.hash) ?? [];
  try {
    return subject && decodeURIComponent(subject);
  } catch {
    return subject;
  }
}

/** @type {(failures: Failure[]) => string[]} */
function failureWarnings(failures) {
  return [...Map.groupBy(failures, ({ message }) => message)].map(([message, alike]) => {
    const sources = alike.map(({ source }) => source);
    const times = sources.flatMap((source) => answeredAtMs.get(source) ?? []);
    const shown = times.length > 0 ? ` What is shown is old, from ${clockTime(Math.min(...times))}.` : "";
    return `Cannot read ${sources.join(", ")}: ${message.replace(/\.$/, "")}.${shown} Trying again.`;
  });
}

/** @type {(texts: string[]) => void} */
function showWarnings(texts) {
  show(
    "warnings",
    texts.map((text) => element("p", "notice bad", text)),
  );
}

/** @type {(failures: Failure[]) => void} */
function showOverview(failures) {
  const nowMs = Date.now() + clockOffsetMs;
  const cloud = answers.fleet;
  const jobNames = new Map(answers.jobs?.map(({ id, name }) => [id, name]));
  const nodes = answers.nodes ?? [];
  showWarnings([...failureWarnings(failures), ...(cloud ? fleetWarnings(cloud, nowMs) : [])]);
  byId("updated").textContent = failures.length > 0 ? "Not up to date" : `Updated ${clockTime(nowMs)}`;
  if (cloud) {
    byId("cluster").textContent = cloud.cluster;
    document.title = `${cloud.cluster} · slurmburst`;
    showHeadline(cloud, answers.counts, nowMs);
    showLimits(cloud, nowMs);
    showBursts(cloud.fleet, jobNames, nowMs);
  }
  if (answers.nodes) showNodeMap(nodes);
  if (cloud || answers.nodes) showFailures(nodes, cloud, jobNames);
}

/** @type {(isLatest: () => boolean) => Promise<void>} */
async function refreshOverview(isLatest) {
  const results = await Promise.allSettled(SOURCES.map(ask));
  if (!isLatest()) return;
  /** @type {Failure[]} */
  const failures = [];
  for (const [index, source] of SOURCES.entries()) {
    const result = results[index];
    if (result?.status === "fulfilled") {
      Object.assign(answers, { [source]: result.value });
      if (source === "fleet" && answers.fleet) clockOffsetMs = answers.fleet.nowMs - Date.now();
      answeredAtMs.set(source, Date.now() + clockOffsetMs);
    } else failures.push({ source, message: messageOf(result?.reason) });
  }
  showOverview(failures);
}

/** @type {(isLatest: () => boolean) => Promise<void>} */
async function refreshStory(isLatest) {
  const subject = whySubject();
  if (!subject) return;
  try {
    const story = await ask(`why/${encodeURIComponent(subject)}`);
    if (isLatest()) showStory(/** @type {Story} */ (story));
  } catch (error) {
    if (isLatest()) showNoStory(subject, `Cannot tell: ${messageOf(error)}`);
  }
}

async function refresh() {
  clearTimeout(timer);
  const mine = ++latestRefresh;
  const isLatest = () => mine === latestRefresh;
  try {
    await Promise.all([refreshOverview(isLatest), refreshStory(isLatest)]);
  } catch (error) {
    showWarnings([`Cannot show the agent's answer: ${messageOf(error)}. Reload the page.`]);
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
  const subject = /** @type {HTMLInputElement} */ (byId("subject")).value.trim();
  if (subject) location.hash = `why/${encodeURIComponent(subject)}`;
}

byId("ask").addEventListener("click", openTypedSubject);
byId("subject").addEventListener("keydown", ({ key }) => key === "Enter" && openTypedSubject());
addEventListener("hashchange", route);
document.addEventListener("visibilitychange", () => document.hidden || void refresh());
route();
