import type { Command } from "../controller/commands.ts";
import type { ReportedNode, SlurmView } from "../controller/report.ts";
import { compressHostlist } from "../hostlist.ts";
import { type ConfiguredNode, findNode } from "../names.ts";
import { isSetByPerson } from "../reasons.ts";
import { isAllocated, isDown, isDrained, isPowerDownPending, isRebooting, powerPhase } from "../slurm-state.ts";
import type { Fleet } from "./fleet.ts";
import { isUnderMaintenance } from "./hosts.ts";
import { waitsForNoJob } from "./queue.ts";
import { restCommands } from "./review.ts";
import type { Situation } from "./situation.ts";
import { isResting, restOf } from "./verdicts.ts";
import { isEmpty, workingVms } from "./vms.ts";

type Repair = "powerDown" | "returnToService" | "powerUp" | "rest";

const TEXTS: Record<Repair, string> = {
  powerDown: "Powering the node down: it is DOWN and no person set that, or its job no longer waits for capacity",
  returnToService: "Returning the node to service: nothing is left of its machine",
  powerUp: "Powering the node up: it is static",
  rest: "Taking the idle node out of Slurm's choice while its nodeset rests",
};

interface Facts {
  /** It has no VM and no claim, and the cloud was listed in this pass. */
  isClear: boolean;
  isResting: boolean;
  isNodesetResting: boolean;
  isStatic: boolean;
  /** It waits for queued capacity on behalf of a job that has gone. */
  waitsForNoJob: boolean;
}

/** What Slurm's own state of a node needs. */
export function repairFor({ state, life }: ReportedNode, facts: Facts): Repair | undefined {
  if (isSetByPerson(state) || life.isSetByPerson || isPowerDownPending(state) || isRebooting(state)) return undefined;
  const phase = powerPhase(state);
  const isOut = isDown(state) || isDrained(state);
  // Slurm would give the node to a job at once, and a suspend hook that had yet to run would then take that job's VM.
  const isSuspendHeard = phase === "poweredDown" || life.call?.kind === "suspend";
  switch (phase) {
    case "poweringUp":
      return isDown(state) || (facts.waitsForNoJob && !isAllocated(state)) ? "powerDown" : undefined;
    case "up":
      return isDown(state) ? "powerDown" : undefined;
    case "aboutToResume":
      return undefined;
    case "poweringDown":
      return facts.isClear && !facts.isResting && isSuspendHeard ? "returnToService" : undefined;
    case "poweredDown":
      if (isOut) return facts.isClear && !facts.isResting ? "returnToService" : undefined;
      if (facts.isNodesetResting) return "rest";
      return facts.isStatic && facts.isClear ? "powerUp" : undefined;
  }
}

export function repairSlurm(fleet: Fleet, report: SlurmView, isListed: boolean, situation: Situation): Command[] {
  const resting = new Set(Object.keys(situation.config.nodeset).filter((name) => restOf(fleet, name, situation)));
  const groups = new Map<ReportedNode, Map<Repair, string[]>>();
  const toRest: ConfiguredNode[] = [];
  for (const [name, node] of report.nodes) {
    // Most nodes of a busy cluster, and nothing that the records say would call for a repair of these.
    if (powerPhase(node.state) === "up" && !isDown(node.state)) continue;
    const configured = findNode(situation.config, name);
    if (!configured || (node.life.call?.stamp ?? 0) > report.stamp) continue;
    const record = fleet.get(name);
    const isMaintained = record && workingVms(record).some((vm) => isUnderMaintenance(vm, situation.nowMs));
    if (isMaintained && powerPhase(node.state) === "up") continue;
    const isNodesetResting = resting.has(configured.nodeset.nodeset_name);
    const repair = repairFor(node, {
      isClear: isListed && isEmpty(record) && record?.wish.want !== "boot",
      isResting: isNodesetResting || (record !== undefined && isResting(fleet, name, situation)),
      isNodesetResting,
      isStatic: configured.isStatic,
      waitsForNoJob: !configured.isStatic && record !== undefined && waitsForNoJob(fleet, name),
    });
    if (repair === undefined) continue;
    fleet.note([name], { kind: "repair", text: TEXTS[repair] });
    if (repair === "rest") toRest.push(configured);
    const byRepair = groups.get(node) ?? new Map<Repair, string[]>();
    const names = byRepair.get(repair) ?? [];
    names.push(name);
    groups.set(node, byRepair.set(repair, names));
  }
  const rests = [...Map.groupBy(toRest, ({ nodeset }) => nodeset.nodeset_name)].flatMap(([nodeset, nodes]) =>
    restCommands(
      fleet,
      nodeset,
      nodes.map(({ name }) => name),
      situation,
    ),
  );
  const changes = [...groups].flatMap(([{ state }, byRepair]) =>
    [...byRepair].flatMap(([kind, names]): Command[] =>
      kind === "rest" ? [] : [{ kind, nodes: compressHostlist(names), life: report.stamp, expected: state }],
    ),
  );
  return [...rests, ...changes];
}
