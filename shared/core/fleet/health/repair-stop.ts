/**
 * Stops the repairs of a nodeset in which many nodes fail their health check. The image or the check is then a likelier
 * cause than the hosts, a new VM would fail too, and a reported host can be away for days.
 */
import { isPersons } from "../../controller/reason-memory.ts";
import type { SlurmView } from "../../controller/report.ts";
import { compressHostlist, expandHostlist } from "../../slurm/hostlist.ts";
import { findNode, nodesetNameOf } from "../../slurm/names.ts";
import { powerPhase } from "../../slurm/node-state.ts";
import { failedCheckOf } from "../../slurm/reasons.ts";
import { releasesOf } from "../../formats/controls.ts";
import { entryOf, type FleetDraft } from "../records/draft.ts";
import type { Head } from "../records/head-schema.ts";
import type { Situation } from "../situation.ts";

/** Repairs stop when more than one in this many nodes has failed. */
const ONE_IN = 5;

type Health = NonNullable<Head["unhealthy"]>[string];

function areTooMany(failed: number, inUse: number): boolean {
  return failed > 1 && failed * ONE_IN > inUse;
}

export function unhealthyNodes(report: SlurmView, { config }: Situation): Set<string> {
  const names = new Set<string>();
  for (const [name, node] of report.nodes)
    if (failedCheckOf(node.state) && !isPersons(node) && findNode(config, name)) names.add(name);
  return names;
}

/** Why the nodeset's repairs are stopped, if they are. `slurmburst release` ends a stop, as it closes a breaker. */
export function repairStopOf({ head }: FleetDraft, nodeset: string, { controls }: Situation): string | undefined {
  const stop = entryOf(head.unhealthy ?? {}, nodeset)?.stop;
  return stop?.releases === releasesOf(controls, nodeset) ? stop.text : undefined;
}

/**
 * Records the nodes that are drained as unhealthy, and returns those whose repair is stopped. Only a new failure stops
 * repairs: healthy nodes that power down do not, and after a release the nodes that had failed are repaired.
 */
export function decideRepairStops(
  fleet: FleetDraft,
  failed: string[],
  report: SlurmView,
  situation: Situation,
): Set<string> {
  const { config, controls } = situation;
  const before = fleet.head.unhealthy ?? {};
  const after = new Map<string, Health>();
  const stopped: string[][] = [];
  // Stryker disable next-line StringLiteral: only configured nodes count as failed, and each has a nodeset
  for (const [nodeset, names] of Map.groupBy(failed, (name) => nodesetNameOf(config, name) ?? "")) {
    // Stryker disable next-line StringLiteral: any name that is no node is the same as none
    const known = new Set(expandHostlist(entryOf(before, nodeset)?.nodes ?? ""));
    let text = repairStopOf(fleet, nodeset, situation);
    const inUse = names.some((name) => !known.has(name)) ? countInUse(nodeset, names, report, situation) : Infinity;
    const isNews = areTooMany(names.length, inUse);
    if (isNews)
      text = `Repairs of nodeset ${nodeset} are stopped: ${names.length} of its ${inUse} nodes in use are unhealthy, so the image or the check is a likelier cause than their hosts`;
    // Each pass alerts, since only a person can end a stop. Only the first alert goes into the nodes' timelines.
    const alert = `${text}. To go on, run: slurmburst release ${nodeset}`;
    if (text) fleet.note(isNews ? names : [], { kind: "alert", code: "repairs-stopped", text: alert });
    const stop = text === undefined ? undefined : { text, releases: releasesOf(controls, nodeset) };
    after.set(nodeset, { nodes: compressHostlist(names), stop });
    if (stop) stopped.push(names);
  }
  const unhealthy = Object.fromEntries(after);
  if (JSON.stringify(unhealthy) !== JSON.stringify(before)) fleet.updateHead({ unhealthy });
  return new Set(stopped.flat());
}

/** The nodesets of these nodes whose repairs are stopped, or will be once the nodes are drained as unhealthy. */
export function stopsAfterDrain(fleet: FleetDraft, names: string[], situation: Situation): string[] {
  const { config, report } = situation;
  if (!report) return [];
  const failed = [...unhealthyNodes(report, situation).union(new Set(names))];
  // Stryker disable next-line ArrayDeclaration: any name that is no nodeset has no failed nodes
  return [...new Set(names.flatMap((name) => nodesetNameOf(config, name) ?? []))].filter((nodeset) => {
    const own = failed.filter((name) => nodesetNameOf(config, name) === nodeset);
    return (
      repairStopOf(fleet, nodeset, situation) ?? areTooMany(own.length, countInUse(nodeset, own, report, situation))
    );
  });
}

/** A node that is powered down shows nothing of the image, so it counts only if it has failed. */
function countInUse(nodeset: string, failed: string[], report: SlurmView, { config }: Situation): number {
  const names = new Set(failed);
  for (const [name, { state }] of report.nodes)
    if (powerPhase(state) === "up" && nodesetNameOf(config, name) === nodeset) names.add(name);
  return names.size;
}
