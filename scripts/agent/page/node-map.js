import { byId, element, keyed, whyLink } from "./elements.js";
import { namesOf } from "./hostlist.js";
import { keepOneTabStop } from "./map-keys.js";
import { show } from "./show.js";
import { count, inZone } from "./text.js";

/** @import { ApiNode, Phase } from "./api" */

/**
 * In the map's order: what needs a person comes first. Each has a shape of its own in page.css.
 * @type {Record<Phase, string>}
 */
const STATES = {
  failing: "failing",
  down: "down or drained",
  booting: "booting",
  busy: "busy",
  idle: "idle",
  stopping: "stopping",
  off: "off",
};
/** Beyond this many nodes, names no longer fit on a screen. */
const MAX_NAMED_NODES = 120;
/** Beyond this many, the marks shrink so that the map stays about one screen tall. */
const MAX_LARGE_MARKS = 2000;

/** @type {(state: string) => HTMLElement} */
function mark(state) {
  return element("i", `mark ${state}`);
}

/** @type {(node: ApiNode) => string} */
function describe({ name, condition, state, flags, vm, reason }) {
  const machine = vm && `${vm.spot ? "Spot " : ""}${vm.machineType} in ${vm.zone}${vm.isStale ? ", stale" : ""}`;
  const why = reason && condition.cause?.by === "slurmburst" ? inZone(reason) : reason;
  const lines = [`${name}: ${condition.label}`, [state, ...flags].join("+"), machine, condition.costNote, why];
  return lines.filter(Boolean).join("\n");
}

/** @type {(node: ApiNode, isNamed: boolean, isSpare: boolean) => HTMLElement} */
function cell(node, isNamed, isSpare) {
  const { name } = node;
  const { phase, label, isHeld, isVmUnused } = node.condition;
  const look = isHeld ? `${phase} held` : phase;
  const words = [label, isVmUnused && "costs money", isSpare && "spare", node.vm?.isStale && "stale"];
  const link = isNamed
    ? whyLink(name, "tile", mark(look), name, element("span", "quiet", words.filter(Boolean).join(", ")))
    : whyLink(name, `mark ${look}`, "");
  link.title = describe(node);
  link.tabIndex = -1;
  return link;
}

/** @type {(name: string, nodes: ApiNode[], size: string, spares: Set<string>) => HTMLElement} */
function nodesetBlock(name, nodes, size, spares) {
  const byState = Map.groupBy(nodes, (node) => node.condition.phase);
  const states = /** @type {Phase[]} */ (Object.keys(STATES)).filter((state) => byState.has(state));
  const counts = states.map((state) =>
    element("span", "", mark(state), `${count(byState.get(state)?.length ?? 0)} ${STATES[state]}`),
  );
  const cells = states
    .flatMap((state) => byState.get(state) ?? [])
    .map((node) => cell(node, size === "named", spares.has(node.name)));
  const total = element("span", "quiet", `${count(nodes.length)} ${nodes.length === 1 ? "node" : "nodes"}`);
  const heading = element("h3", "", name, total, size !== "named" && element("span", "legend", counts));
  return keyed(name, element("div", "nodeset", heading, element("div", `cells ${size}`, cells)));
}

/** @type {(nodes: ApiNode[], spareNodes?: string) => void} */
export function showNodeMap(nodes, spareNodes) {
  const spares = new Set(namesOf(spareNodes));
  show(
    "legend",
    Object.entries({ ...STATES, held: "on hold" }).map(([state, label]) => element("span", "", mark(state), label)),
  );
  const size = nodes.length <= MAX_NAMED_NODES ? "named" : nodes.length <= MAX_LARGE_MARKS ? "large" : "small";
  const nodesets = Map.groupBy(nodes, (node) => node.nodeset ?? "Not in a nodeset");
  const blocks = [...nodesets].map(([name, members]) => nodesetBlock(name, members, size, spares));
  show("map", blocks.length > 0 ? blocks : [element("p", "quiet", "Slurm has no nodes.")]);
  keepOneTabStop(byId("map"));
}
