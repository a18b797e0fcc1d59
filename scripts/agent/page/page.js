import { showBudgets } from "./budgets.js";
import { showBursts } from "./bursts.js";
import { byId, element, prose } from "./elements.js";
import { showFailures } from "./failures.js";
import { fleetWarnings, showHeadline } from "./headline.js";
import { followArrowKeys, keepOneTabStop } from "./map-keys.js";
import { showNodeMap } from "./node-map.js";
import { showNotices } from "./notices.js";
import { showTrend } from "./plot.js";
import { keepingPlace, show } from "./show.js";
import { showNoStory, showStory } from "./story.js";
import { clockTime, zoneName } from "./text.js";

/** @import { Answers, Story } from "./api" */
/** @typedef {{ source: keyof Answers, message: string }} Failure */

/** Often enough to watch a boot, and each refresh may cost slurmctld a listing. */
const REFRESH_MS = 15_000;
/** A hung agent must show as a failure, not as a page that looks current. */
const ANSWER_TIMEOUT_MS = 30_000;

/** @type {(keyof Answers)[]} */
const SOURCES = ["fleet", "counts", "nodes", "jobs", "changes", "spares", "budgets"];
/**
 * The parts of the overview, and the sources without which each is old.
 * @type {Record<string, (keyof Answers)[]>}
 */
const PANELS = {
  headline: ["fleet", "counts"],
  limits: ["fleet", "nodes", "changes", "spares"],
  "trend-panel": ["fleet"],
  "budgets-panel": ["budgets"],
  "failures-panel": ["fleet", "nodes"],
  "bursts-panel": ["fleet"],
  "map-panel": ["nodes"],
};

/**
 * The last good answer of each source, which stays on show, marked as old, while the source fails.
 * @type {Partial<Answers>}
 */
const answers = {};
/** @type {Map<keyof Answers, number>} */
const answeredAtMs = new Map();
/** The agent's clock minus the browser's, so that a wrong clock here does not make the data look old or fresh. */
let clockOffsetMs = 0;
/**
 * The last story that was answered, which likewise stays on show.
 * @type {{ subject: string, story: Story, atMs: number } | undefined}
 */
let told;
/**
 * Where the reader was in the overview before opening a story.
 * @type {{ focused: Element | null, top: number } | undefined}
 */
let place;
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

/**
 * The time of the oldest answer among these sources, if any has ever answered.
 * @type {(sources: (keyof Answers)[]) => string | undefined}
 */
function oldestTime(sources) {
  const times = sources.flatMap((source) => answeredAtMs.get(source) ?? []);
  return times.length > 0 ? clockTime(Math.min(...times)) : undefined;
}

/** @type {(id: string, time: string | undefined, why?: string) => void} */
function markOld(id, time, why = "") {
  if (time === undefined) delete byId(id).dataset.old;
  else byId(id).dataset.old = `Old, from ${time}${why && `: ${why}`}`;
}

/** @type {(failures: Failure[]) => string[]} */
function failureWarnings(failures) {
  return [...Map.groupBy(failures, ({ message }) => message)].map(([message, alike]) => {
    const sources = alike.map(({ source }) => source);
    const time = oldestTime(sources);
    const shown = time ? ` What is shown is old, from ${time}.` : "";
    const what = sources.length === SOURCES.length ? "the cluster" : sources.join(", ");
    return `Cannot read ${what}: ${message.replace(/\.$/, "")}.${shown} Trying again.`;
  });
}

/** @type {(texts: string[]) => void} */
function showWarnings(texts) {
  show(
    "warnings",
    texts.map((text) => element("p", "notice bad", prose(text))),
  );
}

/** @type {(failures: Failure[]) => void} */
function showOverview(failures) {
  const cloud = answers.fleet;
  const jobNames = new Map(answers.jobs?.map(({ id, name }) => [id, name]));
  const nodes = answers.nodes ?? [];
  showWarnings([...failureWarnings(failures), ...(cloud ? fleetWarnings(cloud) : [])]);
  const updated = failures.length > 0 ? "Not up to date" : `Updated ${clockTime(Date.now() + clockOffsetMs)}`;
  byId("updated").textContent = `${updated} · times in ${zoneName()}`;
  showHeadline(answers);
  showNotices(answers);
  showBudgets(answers.budgets ?? []);
  if (cloud) {
    byId("cluster").textContent = cloud.cluster;
    document.title = `${cloud.cluster} · slurmburst`;
    showTrend(cloud);
    showBursts(cloud.fleet, jobNames, cloud.nowMs);
  }
  if (answers.nodes) showNodeMap(nodes, answers.spares?.nodes);
  if (cloud || answers.nodes) showFailures(nodes, cloud, jobNames);
  const failed = failures.map(({ source }) => source);
  for (const [id, sources] of Object.entries(PANELS))
    markOld(id, oldestTime(sources.filter((source) => failed.includes(source))));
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
  keepingPlace(() => showOverview(failures));
}

/** @type {(isLatest: () => boolean) => Promise<void>} */
async function refreshStory(isLatest) {
  const subject = whySubject();
  if (!subject) return;
  try {
    const story = /** @type {Story} */ (await ask(`why/${encodeURIComponent(subject)}`));
    if (!isLatest()) return;
    keepingPlace(() => showStory(story));
    told = { subject, story, atMs: Date.now() + clockOffsetMs };
    markOld("story", undefined);
  } catch (error) {
    if (!isLatest()) return;
    if (told?.subject !== subject) return showNoStory(subject, `Cannot tell: ${messageOf(error)}`);
    showStory(told.story);
    markOld("story", clockTime(told.atMs), messageOf(error));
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
  if (subject && !byId("overview").hidden) place = { focused: document.activeElement, top: scrollY };
  byId("overview").hidden = Boolean(subject);
  byId("why").hidden = !subject;
  byId("skip").textContent = subject ? "Skip to the answer" : "Skip to the nodes";
  if (subject) {
    showNoStory(subject, "Loading…");
    markOld("story", undefined);
    byId("story").focus({ preventScroll: true });
    scrollTo(0, 0);
  } else if (place) {
    if (place.focused instanceof HTMLElement) place.focused.focus({ preventScroll: true });
    scrollTo(0, place.top);
    place = undefined;
  }
  void refresh();
}

/**
 * It moves the focus itself, since the address's fragment names the story.
 * @type {(event: Event) => void}
 */
function skip(event) {
  event.preventDefault();
  (whySubject() ? byId("story") : keepOneTabStop(byId("map")))?.focus();
}

function openTypedSubject() {
  const subject = /** @type {HTMLInputElement} */ (byId("subject")).value.trim();
  if (subject === whySubject()) void refresh();
  else if (subject) location.hash = `why/${encodeURIComponent(subject)}`;
}

history.scrollRestoration = "manual";
followArrowKeys(byId("map"));
byId("skip").addEventListener("click", skip);
byId("ask").addEventListener("click", openTypedSubject);
byId("subject").addEventListener("keydown", ({ key }) => key === "Enter" && openTypedSubject());
addEventListener("hashchange", route);
document.addEventListener("visibilitychange", () => document.hidden || void refresh());
route();
