/** Plots the last day's VMs and cost. The SVG stretches to any width, so its labels are HTML and keep their size. */
import { byId, element } from "./elements.js";
import { show } from "./show.js";
import { clockTime, count, price } from "./text.js";

/** @import { Cloud, Trend } from "./api" */
/** @typedef {{ key: "vms" | "hourlyCost", title: string, format: (value: number) => string }} Series */

const HOUR_MS = 3_600_000;
const DAY_MS = 24 * HOUR_MS;
/** @type {Series[]} */
const SERIES = [
  { key: "vms", title: "Nodes on", format: count },
  { key: "hourlyCost", title: "Cost per hour", format: price },
];

/** @type {(tag: string, attributes: Record<string, string>, ...children: Element[]) => Element} */
function svg(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

/**
 * The points that hold between two moments. The first may be older, and is then moved up to `sinceMs`.
 * @type {(trend: Trend, sinceMs: number, untilMs: number) => Trend}
 */
function between(trend, sinceMs, untilMs) {
  return trend
    .filter(({ atMs }, at) => atMs <= untilMs && (trend[at + 1]?.atMs ?? Infinity) > sinceMs)
    .map((point) => ({ ...point, atMs: Math.max(point.atMs, sinceMs) }));
}

/** @type {(series: Series, points: Trend) => { atMs: number, value: number }} */
function peakOf({ key }, points) {
  const values = points.map((point) => ({ atMs: point.atMs, value: point[key] ?? 0 }));
  return values.reduce((peak, each) => (each.value > peak.value ? each : peak));
}

/** @type {(series: Series, points: Trend, sinceMs: number, untilMs: number) => HTMLElement} */
function figure(series, points, sinceMs, untilMs) {
  const { key, title, format } = series;
  const peak = peakOf(series, points);
  const top = peak.value || 1;
  const spanMs = Math.max(1, untilMs - sinceMs);
  const line = points
    .flatMap((point, at) =>
      [point.atMs, points[at + 1]?.atMs ?? sinceMs + spanMs].map(
        (atMs) =>
          `${((100 * (atMs - sinceMs)) / spanMs).toFixed(2)},${(100 - (100 * (point[key] ?? 0)) / top).toFixed(2)}`,
      ),
    )
    .join(" ");
  const highest = peak.value > 0 ? `, at most ${format(peak.value)} at ${clockTime(peak.atMs, "short")}` : "";
  const summary = `${format(points.at(-1)?.[key] ?? 0)} at the last sync${highest}`;
  const picture = svg(
    "svg",
    { viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img", "aria-label": `${title}: ${summary}` },
    svg("polygon", { points: `0,100 ${line} 100,100` }),
    svg("polyline", { points: line }),
  );
  /** @type {(className: string, labels: string[]) => HTMLElement} */
  const axis = (className, labels) =>
    element(
      "div",
      `axis ${className}`,
      labels.map((label) => element("span", "", label)),
    );
  const times = [0, 0.5, 1].map((share) => clockTime(sinceMs + share * spanMs, spanMs < HOUR_MS ? "medium" : "short"));
  return element(
    "figure",
    key,
    element("figcaption", "line", element("b", "", title), element("span", "quiet", summary)),
    element("div", "plot", axis("y", [format(top), "0"]), picture, axis("x", times)),
  );
}

/** @type {(shown: Series[], points: Trend, sinceMs: number, untilMs: number) => HTMLElement} */
function table(shown, points, sinceMs, untilMs) {
  /** @type {(tag: "th" | "td", texts: string[]) => HTMLElement} */
  const row = (tag, texts) =>
    element(
      "tr",
      "",
      texts.map((text) => element(tag, "", text)),
    );
  const rows = [];
  let fromMs = sinceMs;
  while (fromMs <= untilMs) {
    const nextMs = (Math.floor(fromMs / HOUR_MS) + 1) * HOUR_MS;
    const hour = between(points, fromMs, nextMs - 1);
    rows.unshift(
      row("td", [clockTime(fromMs, "short"), ...shown.map((each) => each.format(peakOf(each, hour).value))]),
    );
    fromMs = nextMs;
  }
  return element(
    "details",
    "",
    element("summary", "quiet", "Each hour's peak, as a table"),
    element("table", "", row("th", ["From", ...shown.map(({ title }) => title)]), rows),
  );
}

/**
 * It ends at the last sync, since nothing is known of the time after. A cluster younger than a day fills the width too.
 * @type {(cloud: Cloud) => void}
 */
export function showTrend({ trend = [], syncedAtMs }) {
  const [first, last] = [trend[0], trend.at(-1)];
  byId("trend-panel").hidden = !first;
  if (!first || !last) return;
  const untilMs = Math.max(syncedAtMs ?? 0, last.atMs);
  const sinceMs = Math.max(first.atMs, untilMs - DAY_MS);
  const points = between(trend, sinceMs, untilMs);
  const shown = SERIES.filter(({ key }) => last[key] !== undefined);
  const figures = shown.map((series) => figure(series, points, sinceMs, untilMs));
  show("trend", [element("div", "plots", figures), table(shown, points, sinceMs, untilMs)]);
}
