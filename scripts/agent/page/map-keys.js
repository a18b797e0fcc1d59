/** The map is one tab stop however many nodes it has, and the arrow keys move among them. */

/**
 * The stop is the node that has the focus, else the one that had it last, else the first.
 * @type {(map: HTMLElement) => HTMLElement | null}
 */
export function keepOneTabStop(map) {
  const last = /** @type {HTMLElement | null} */ (map.querySelector('a[tabindex="0"]'));
  const stop = /** @type {HTMLElement | null} */ (map.querySelector("a:focus")) ?? last ?? map.querySelector("a");
  if (last) last.tabIndex = -1;
  if (stop) stop.tabIndex = 0;
  return stop;
}

/**
 * `onward` are the nodes after `from`, or those before it with the closest first.
 * @type {(from: Element, onward: HTMLElement[]) => HTMLElement | undefined}
 */
function nearestInNextRow(from, onward) {
  const { top, left } = from.getBoundingClientRect();
  const boxes = onward.map((link) => ({ link, box: link.getBoundingClientRect() }));
  const rowTop = boxes.find(({ box }) => box.top !== top)?.box.top;
  const row = boxes.filter(({ box }) => box.top === rowTop);
  return row.sort((a, b) => Math.abs(a.box.left - left) - Math.abs(b.box.left - left))[0]?.link;
}

/** @type {(map: HTMLElement) => void} */
export function followArrowKeys(map) {
  map.addEventListener("focusin", () => keepOneTabStop(map));
  map.addEventListener("keydown", (event) => {
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    const links = [...map.querySelectorAll("a")];
    const from = /** @type {HTMLAnchorElement} */ (event.target);
    const at = links.indexOf(from);
    /** @type {Record<string, () => HTMLElement | undefined>} */
    const moves = {
      ArrowLeft: () => links[at - 1],
      ArrowRight: () => links[at + 1],
      ArrowUp: () => nearestInNextRow(from, links.slice(0, at).reverse()),
      ArrowDown: () => nearestInNextRow(from, links.slice(at + 1)),
      Home: () => links[0],
      End: () => links.at(-1),
    };
    const to = moves[event.key]?.();
    if (!to) return;
    event.preventDefault();
    to.focus();
  });
}
