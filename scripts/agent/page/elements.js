import { count, inZone } from "./text.js";

/** @import { JobNames } from "./api" */
/** @typedef {Node | string | false | null | undefined} Child */

/**
 * The only way that the page makes elements. Strings become text nodes, so no name or reason is ever read as markup.
 * @type {<Tag extends keyof HTMLElementTagNameMap>(tag: Tag, className: string, ...children: (Child | Child[])[])
 *   => HTMLElementTagNameMap[Tag]}
 */
export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  for (const child of children.flat()) if (child) made.append(child);
  return made;
}

/**
 * Names an element among its siblings, so that a refresh finds it again wherever it has moved.
 * @type {<Made extends HTMLElement>(key: string | number, made: Made) => Made}
 */
export function keyed(key, made) {
  made.dataset.key = String(key);
  return made;
}

/** A span in backticks, by the rule of scripts/cli/code-spans.ts, or a command that ends a message. */
const CODE = /(?<![\w`])`([^`\s](?:[^`\n]*[^`\s])?)`(?![\w`])|(?<=: )(slurmburst [a-z-]+(?: [\w-]+)?)$/;

/**
 * One of slurmburst's messages, with code shown as code and times in the page's zone. It is not for a job's name or a
 * person's Reason, which keep every character.
 * @type {(text: string) => HTMLElement}
 */
export function prose(text) {
  // `split` gives a piece of plain text, then the two groups, and so on.
  const pieces = text
    .split(CODE)
    .map((piece, at) => (at % 3 === 0 ? inZone(piece) : piece && element("code", "", piece)));
  return element("span", "", pieces);
}

/** @type {(subject: string | number, className?: string, ...children: Child[]) => HTMLAnchorElement} */
export function whyLink(subject, className = "", ...children) {
  const link = element("a", className, ...(children.length > 0 ? children : [String(subject)]));
  link.href = `#why/${encodeURIComponent(subject)}`;
  return keyed(subject, link);
}

/** A list of nodes links only this many. The node map has the rest. */
const LINKED_NODES = 3;

/** @type {(names: string[]) => HTMLElement} */
export function nodeLinks(names) {
  const links = names.slice(0, LINKED_NODES).flatMap((name, index) => [index > 0 && ", ", whyLink(name)]);
  const rest = names.length - LINKED_NODES;
  return element("span", "", links, rest > 0 && ` and ${count(rest)} more`);
}

/** @type {(id: number, jobNames: JobNames) => HTMLElement} */
export function jobLink(id, jobNames) {
  // `bdi` keeps a name's direction marks from turning the words around it.
  return element("span", "", whyLink(id, "", `job ${id}`), " ", element("bdi", "job-name", jobNames.get(id)));
}

/** @type {(id: string) => HTMLElement} */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}
