import { clockTime, element, show } from "./elements.js";

/** @import { Story } from "./api" */

/** @type {(step: Story["timeline"][number]) => HTMLElement} */
function step({ atMs, source, text, nodes }) {
  const body = element("div", "", text, nodes && element("div", "quiet", nodes));
  return element("li", "", element("time", "", clockTime(atMs)), element("span", "source quiet", source), body);
}

/** @type {(story: Story) => void} */
export function showStory({ subject, now, timeline, next, cure, traces, basis }) {
  /** @type {(title: string, text?: string) => HTMLElement[]} */
  const part = (title, text) => (text ? [element("h3", "", title), element("p", "", text)] : []);
  show("story", [
    element("h2", "", "node" in subject ? `Node ${subject.node}` : `Job ${subject.job}`),
    element("p", "now", now),
    element("ol", "rows", timeline.map(step)),
    ...part("What happens next", next),
    ...part("What you can do", cure),
    ...part("Trace ids", traces.join(", ")),
    element(
      "p",
      "quiet",
      basis?.eventsAtMs !== undefined && `The cloud's events are as of ${clockTime(basis.eventsAtMs)}.`,
    ),
  ]);
}

/** @type {(subject: string, text: string) => void} */
export function showNoStory(subject, text) {
  show("story", [element("h2", "", subject), element("p", "now", text)]);
}
