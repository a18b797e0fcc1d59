import { element, keyed, prose, whyLink } from "./elements.js";
import { show } from "./show.js";
import { clockTime, count } from "./text.js";

/** @import { Story } from "./api" */
/** @import { Child } from "./elements.js" */

/** @type {(step: Story["timeline"][number]) => HTMLElement} */
function step({ atMs, source, text, nodes, count: times }) {
  const repeats = times !== undefined && ` (${count(times)} times)`;
  const body = element("div", "", prose(text), repeats, nodes && element("div", "quiet", nodes));
  return element("li", "", element("time", "", clockTime(atMs)), element("span", "source quiet", source), body);
}

/** @type {(key: string | number, summary: Child[], content: HTMLElement, isOpen?: boolean) => HTMLElement} */
function fold(key, summary, content, isOpen = false) {
  const details = element("details", "", element("summary", "", summary), content);
  details.open = isOpen;
  return keyed(key, details);
}

/**
 * A fold for each group of tries that failed alike. Only the last is open.
 * @type {(tries: Story["tries"]) => HTMLElement[]}
 */
function triesFolds(tries) {
  return tries.map(({ count: times, sinceMs, untilMs, cause, steps }, at) => {
    const which = times > 1 ? `${count(times)} tries failed alike` : cause ? "1 try failed" : "1 try";
    const span = [...new Set([clockTime(sinceMs), clockTime(untilMs)])].join(" to ");
    const summary = [
      element("b", "", which),
      " ",
      element("span", "quiet", span),
      cause && element("div", "", prose(cause)),
    ];
    const note = times > 1 && element("p", "quiet", "The last of them:");
    const content = element("div", "", note, element("ol", "rows", steps.map(step)));
    return fold(sinceMs, summary, content, at === tries.length - 1);
  });
}

/** @type {(part: { subject: string, now: string }) => HTMLElement} */
function partRow({ subject, now }) {
  return keyed(subject, element("li", "", whyLink(subject), element("div", "", prose(now))));
}

/**
 * The answer and the advice come first, so that a phone shows them without scrolling.
 * @type {(story: Story) => void}
 */
export function showStory({ title, now, next, cure, parts = [], tries, traces, basis, unreadable = [] }) {
  /** @type {(heading: string, content: HTMLElement[]) => HTMLElement[]} */
  const block = (heading, content) =>
    content.length > 0 ? [keyed(heading, element("div", "", element("h3", "", heading), content))] : [];
  /** @type {(text?: string) => HTMLElement[]} */
  const said = (text) => (text ? [element("p", "", prose(text))] : []);
  const ids = element(
    "ul",
    "",
    traces.map((trace) => element("li", "", element("code", "", trace))),
  );
  const asOf = basis?.eventsAtMs !== undefined && `The cloud's events are as of ${clockTime(basis.eventsAtMs)}.`;
  show("story", [
    element("h2", "", title),
    element("p", "now", prose(now)),
    ...block("What you can do", said(cure)),
    ...block("What happens next", said(next)),
    ...block("What could not be read", unreadable.flatMap(said)),
    ...block("One by one", parts.length > 0 ? [element("ul", "rows", parts.map(partRow))] : []),
    ...block("What has happened", triesFolds(tries)),
    ...(traces.length > 0 ? [fold("traces", ["Trace ids"], ids)] : []),
    element("p", "quiet", asOf),
  ]);
}

/** @type {(subject: string, text: string) => void} */
export function showNoStory(subject, text) {
  show("story", [element("h2", "", subject), element("p", "now", prose(text))]);
}
