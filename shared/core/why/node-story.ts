import { describeWait } from "../change/waits.ts";
import { GRACE_MS } from "../fleet/failure/shutdown-grace.ts";
import { compressHostlist, expandHostlist, namesAmong } from "../slurm/hostlist.ts";
import { findNode, nodesetNameOf, nounOf } from "../slurm/names.ts";
import { isOut, type NodeGroup, powerPhase } from "../slurm/node-state.ts";
import { causeIn } from "../slurm/reasons.ts";
import { conditionOf, phaseOf } from "../status/node-condition.ts";
import type { Config } from "../config/types.ts";
import { cureOf } from "./job-outlook.ts";
import { briefOf, type NodeCase, outlookOf, sentence } from "./outlook.ts";
import { MAX_ECHO_LENGTH, UnknownSubjectError } from "./subject.ts";
import { eventsOfNodes } from "./timeline.ts";
import type { Evidence, Outlook, Step, Told } from "./types.ts";

/** The most nodes of a hostlist that get a line of their own. */
const MAX_PARTS = 20;
/** Nodes in trouble come first. */
const PHASE_ORDER = ["failing", "down", "booting", "busy", "idle", "stopping", "off", "unknown to Slurm"];

export function nodeStatesOf({ live, slurm }: Evidence): NodeGroup[] {
  return live?.nodes ?? slurm?.report.groups.map(({ nodes, state }) => ({ nodes, ...state })) ?? [];
}

export function storyOfNodes(hostlist: string, evidence: Evidence): Told {
  const { config, fleet } = evidence;
  const names = new Set(expandHostlist(hostlist));
  const nodesets = new Set([...names].flatMap((name) => (config && nodesetNameOf(config, name)) ?? []));
  const steps = eventsOfNodes(fleet?.events ?? [], names, [...nodesets]);
  const phases = new Map<string, string>();
  for (const group of nodeStatesOf(evidence))
    for (const name of namesAmong(group.nodes, names)) phases.set(name, phaseOf(group));
  if (phases.size === 0 && steps.length === 0 && !names.values().some((name) => config && findNode(config, name))) {
    const where = config ? "in the configuration or in Slurm" : "in Slurm";
    throw new UnknownSubjectError(
      `There is no node ${hostlist.slice(0, MAX_ECHO_LENGTH)} ${where}. \`sinfo -N\` lists the nodes.`,
    );
  }
  if (names.size === 1) return { steps, outlook: nodeOutlookOf(hostlist, evidence) };
  const groups = [...Map.groupBy(names, (name) => phases.get(name) ?? "unknown to Slurm")].sort(
    ([a], [b]) => PHASE_ORDER.indexOf(a) - PHASE_ORDER.indexOf(b),
  );
  const shown = groups.flatMap(([, members]) => members.slice(0, MAX_PARTS)).slice(0, MAX_PARTS);
  const parts = shown.map((subject) => ({ subject, ...nodeOutlookOf(subject, evidence) }));
  const counts = groups.map(([phase, members]) => `${members.length} ${phase} (${compressHostlist(members)})`);
  return {
    steps,
    outlook: {
      now: `Of ${names.size} nodes: ${counts.join(", ")}.`,
      next: `For ${parts[0]?.subject}: ${parts[0]?.next}`,
      cure: parts.find(({ cure }) => cure)?.cure,
    },
    more: { parts: parts.map(({ subject, now }) => ({ subject, now })) },
  };
}

export function nodeOutlookOf(name: string, evidence: Evidence): Outlook {
  const { config, fleet } = evidence;
  if (!config) return fromSlurmAlone(name, evidence);
  if (!findNode(config, name))
    return {
      now: `${name} is in none of the nodesets that slurmburst powers.`,
      next: "slurmburst makes no VM for it.",
    };
  const node = caseOf(name, config, evidence);
  const outlook = withChange(outlookOf(node), [node.nodeset], evidence);
  const vm = fleet?.vms.find(({ nodes }) => holds(nodes, name));
  const costNote = node.reported && conditionOf(node.reported.state, { vm, isHeld: node.isHeld }).costNote;
  if (!node.isHeld) return outlook;
  const release = `Run \`slurmburst release ${name}\`.`;
  return {
    ...outlook,
    now: `${outlook.now} It is on hold. ${costNote ?? ""}`.trimEnd(),
    cure: outlook.cure?.includes(release) ? outlook.cure : `${outlook.cure ?? ""} ${release}`.trim(),
  };
}

function fromSlurmAlone(name: string, evidence: Evidence): Outlook {
  const state = nodeStatesOf(evidence).find(({ nodes }) => holds(nodes, name));
  if (!state) return { now: `Slurm shows no node ${name}.`, next: "No job can use it." };
  const { phase, label, cause } = conditionOf(state);
  const reason = causeIn(state.reason ?? "Slurm gives no reason");
  if (isOut(state)) {
    return {
      now: sentence(`${name} is out of service (${label}): ${briefOf(reason.text)}`),
      next:
        cause?.by === "person"
          ? "It stays out until an administrator returns it."
          : "slurmburst returns it to service once the cause has passed.",
      cure: cureOf({ nodes: name, ...reason }, { config: undefined }),
    };
  }
  const next: Partial<Record<string, string>> = {
    booting: "It is up once it has a VM and that has booted. If the cloud gives none, Slurm requeues its job.",
    off: "Slurm powers it up when a job needs it.",
    stopping: "Slurm can power it up again once it is off.",
  };
  return {
    now: `${name} is ${label}.`,
    next: next[phase] ?? "Slurm powers it down once it has been idle for a while.",
  };
}

function holds(hostlist: string, name: string): boolean {
  return namesAmong(hostlist, new Set([name])).length > 0;
}

/** A change of the configuration can keep jobs off nodes that are otherwise in order. */
export function withChange(outlook: Outlook, nodesets: string[], { slurm }: Evidence): Outlook {
  const wait = slurm?.report.waiting?.find(({ subject }) => {
    const [kind, names = ""] = subject.split(" ");
    return kind === "cluster" || (kind === "nodeset" && names.split(",").some((name) => nodesets.includes(name)));
  });
  if (!wait) return outlook;
  const change = `A change of the configuration is under way (${describeWait(wait)}). The nodes that it affects take no new job.`;
  return { ...outlook, next: `${outlook.next} ${change}` };
}

function caseOf(name: string, config: Config, { slurm, fleet }: Evidence): NodeCase {
  const nodeset = nodesetNameOf(config, name) ?? "";
  const events = eventsOfNodes(fleet?.events ?? [], new Set([name]), [nodeset]);
  const reported = slurm?.report.groups.find(({ nodes }) => holds(nodes, name));
  const isInService = reported !== undefined && powerPhase(reported.state) === "up";
  return {
    name,
    nodeset,
    noun: nounOf(config, name),
    reported,
    events,
    news: events.filter((event) => isNewerThan(slurm?.atMs, event, isInService)),
    rest: fleet?.rests.find((rest) => rest.nodeset === nodeset),
    repairStop: fleet?.repairStops?.find((stop) => stop.nodeset === nodeset)?.text,
    idleBecause: fleet?.idleBecause,
    isHeld: holds(fleet?.held ?? "", name),
    isStatic: findNode(config, name)?.isStatic === true,
  };
}

/**
 * Whether an event is too new for the report to show it. A node whose VM shuts down stays in use for `GRACE_MS`, so its
 * failure shows only in a report after that.
 */
export function isNewerThan(
  reportAtMs: number | undefined,
  { atMs, kind }: Pick<Step, "atMs" | "kind">,
  isStillInUse: boolean,
): boolean {
  return atMs + (kind === "failed" && isStillInUse ? GRACE_MS : 0) > (reportAtMs ?? 0);
}

/** The node that a job waits for longest: one without a VM, else one that is not up. */
export function slowestOf(nodes: string[], evidence: Evidence): string {
  const made = new Set(evidence.fleet?.vms.flatMap((vm) => (vm.state === "running" ? expandHostlist(vm.nodes) : [])));
  const up = new Set(
    nodeStatesOf(evidence).flatMap((group) => (powerPhase(group) === "up" ? expandHostlist(group.nodes) : [])),
  );
  const coming = nodes.filter((name) => !up.has(name));
  return coming.find((name) => !made.has(name)) ?? coming[0] ?? nodes[0] ?? "";
}
