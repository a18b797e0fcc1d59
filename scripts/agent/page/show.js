/**
 * Brings a part of the page up to date by changing only what differs. Elements that stay keep the reader's focus,
 * selection and open folds.
 */
import { byId, element } from "./elements.js";

/** @type {(id: string, children: Node[]) => void} */
export function show(id, children) {
  const part = byId(id);
  const focused = document.activeElement;
  const hadFocus = part.contains(focused);
  patchChildren(part, children);
  if (hadFocus && focused instanceof HTMLElement && document.activeElement !== focused) refocus(part, focused);
}

/**
 * Keeps the focused element at its height on the screen while `change` adds or removes rows above it. At the top of the
 * page nothing scrolls, so that a new warning is seen.
 * @type {(change: () => void) => void}
 */
export function keepingPlace(change) {
  const focused = document.activeElement;
  const top = focused?.getBoundingClientRect().top ?? 0;
  const isInView = scrollY > 0 && top > 0 && top < innerHeight;
  change();
  if (isInView && focused?.isConnected) scrollBy(0, focused.getBoundingClientRect().top - top);
}

/**
 * An element loses focus when it is moved. If it has gone, a link to the same place takes over, or else the part.
 * @type {(part: HTMLElement, focused: HTMLElement) => void}
 */
function refocus(part, focused) {
  const href = focused.getAttribute("href");
  const twin = [...part.querySelectorAll("a")].find((link) => link.getAttribute("href") === href);
  (focused.isConnected ? focused : twin)?.focus({ preventScroll: true });
  if (part.contains(document.activeElement)) return;
  part.tabIndex = -1;
  part.focus({ preventScroll: true });
}

/** @type {(node: Node) => string} */
function keyOf(node) {
  return node instanceof HTMLElement ? `${node.nodeName} ${node.dataset.key ?? ""}` : node.nodeName;
}

/** @type {(parent: Node, wanted: Node[]) => void} */
function patchChildren(parent, wanted) {
  const unused = Map.groupBy([...parent.childNodes].reverse(), keyOf);
  const children = wanted.map((node) => {
    const old = unused.get(keyOf(node))?.pop();
    if (old && !old.isEqualNode(node)) patch(old, node);
    return old ?? node;
  });
  for (const old of [...unused.values()].flat()) old.remove();
  let next = parent.firstChild;
  for (const child of children) {
    if (child === next) next = next.nextSibling;
    else parent.insertBefore(child, next);
  }
}

/** The reader sets these: by opening a fold, and by moving in the map. */
const READERS_ATTRIBUTES = ["open", "tabindex"];

/** @type {(old: Node, wanted: Node) => void} */
function patch(old, wanted) {
  if (!(old instanceof Element && wanted instanceof Element)) {
    old.nodeValue = wanted.nodeValue;
    return;
  }
  for (const name of new Set([...old.getAttributeNames(), ...wanted.getAttributeNames()])) {
    const value = wanted.getAttribute(name);
    if (READERS_ATTRIBUTES.includes(name) || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    // The Content-Security-Policy forbids setting a style as an attribute.
    else if (name === "style" && old instanceof HTMLElement) old.style.cssText = value;
    else old.setAttribute(name, value);
  }
  patchChildren(old, [...wanted.childNodes]);
}

/** More rows would put the map several screens, and many tab stops, down. */
const UNFOLDED_ROWS = 4;

/**
 * A list whose later rows are behind the button `ID-more`. A row that has the focus stays on show.
 * @type {(id: string, rows: HTMLElement[]) => void}
 */
export function showRows(id, rows) {
  show(id, rows.length > 0 ? rows : [element("li", "quiet", "None lately.")]);
  for (const row of [...byId(id).children].slice(UNFOLDED_ROWS))
    row.classList.toggle("extra", !row.contains(document.activeElement));
  const button = byId(`${id}-more`);
  const label = () => {
    const isOpen = byId(id).classList.contains("all");
    button.ariaExpanded = String(isOpen);
    button.textContent = isOpen ? "Show fewer" : `Show all ${rows.length}`;
  };
  label();
  button.hidden = rows.length <= UNFOLDED_ROWS && button !== document.activeElement;
  button.onclick = () => {
    byId(id).classList.toggle("all");
    label();
  };
}
