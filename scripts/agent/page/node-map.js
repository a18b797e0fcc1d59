import { count, element, show, whyLink } from "./elements.js";
import { namesOf } from "./hostlist.js";

/** In the map's order: what needs a person comes first. Each has a shape of its own in page.css. */
const STATES = {
  failing: "failing",
  down: "down or drained",
  held: "on hold",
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

/** Each node with `shownAs`, one of STATES, from Slurm's side and the cloud's. */
export function classify(nodes, fleet) {
  const [failing, held, booting] = ["failing", "held", "booting"].map((list) => new Set(namesOf(fleet?.[list])));
  const stateOf = ({ name, state, flags, reason, isSchedulable }) => {
    const has = (...words) => words.some((word) => state === word || flags.includes(word));
    if (failing.has(name) || (!isSchedulable && reason?.startsWith("slurmburst:"))) return "failing";
    if (held.has(name)) return "held";
    if (!isSchedulable) return "down";
    if (has("POWERING_UP")) return "booting";
    if (has("POWERING_DOWN")) return "stopping";
    if (has("POWERED_DOWN", "POWER", "FUTURE")) return booting.has(name) ? "booting" : "off";
    return has("ALLOCATED", "MIXED", "COMPLETING") ? "busy" : "idle";
  };
  return nodes.map((node) => ({ ...node, shownAs: stateOf(node) }));
}

function mark(state) {
  return element("i", `mark ${state}`);
}

function describe({ name, shownAs, state, flags, vm, reason }) {
  const machine = vm && `${vm.spot ? "Spot " : ""}${vm.machineType} in ${vm.zone}`;
  return [`${name}: ${STATES[shownAs]}`, [state, ...flags].join("+"), machine, reason].filter(Boolean).join("\n");
}

function cell(node, isNamed) {
  const { name, shownAs } = node;
  const link = isNamed
    ? whyLink(name, "tile", mark(shownAs), name, element("span", "quiet", STATES[shownAs]))
    : whyLink(name, `mark ${shownAs}`, "");
  link.title = describe(node);
  // Thousands of tab stops would trap a keyboard; the search box reaches every node.
  if (!isNamed) link.tabIndex = -1;
  return link;
}

function nodesetBlock(name, nodes, size) {
  const byState = Map.groupBy(nodes, (node) => node.shownAs);
  const states = Object.keys(STATES).filter((state) => byState.has(state));
  const counts = states.map((state) =>
    element("span", "", mark(state), `${count(byState.get(state).length)} ${STATES[state]}`),
  );
  const cells = states.flatMap((state) => byState.get(state)).map((node) => cell(node, size === "named"));
  const total = element("span", "quiet", `${count(nodes.length)} ${nodes.length === 1 ? "node" : "nodes"}`);
  const heading = element("h3", "", name, total, size !== "named" && element("span", "legend", counts));
  return element("div", "nodeset", heading, element("div", `cells ${size}`, cells));
}

export function showNodeMap(nodes) {
  show(
    "legend",
    Object.entries(STATES).map(([state, label]) => element("span", "", mark(state), label)),
  );
  const size = nodes.length <= MAX_NAMED_NODES ? "named" : nodes.length <= MAX_LARGE_MARKS ? "large" : "small";
  const nodesets = Map.groupBy(nodes, (node) => node.nodeset ?? "Not in a nodeset");
  const blocks = [...nodesets].map(([name, members]) => nodesetBlock(name, members, size));
  show("map", blocks.length > 0 ? blocks : [element("p", "quiet", "Slurm has no nodes.")]);
}
