/**
 * Repairs of Slurm's own state. A sync pass looks at each node in the report, and has the agent power it down, return
 * it to service, power it up, or set it DOWN for a cool-down (`rest`).
 */
import type { Command } from "../controller/commands.ts";
import { isPersons } from "../controller/reason-memory.ts";
import type { ReportedNode, SlurmView } from "../controller/report.ts";
import { compressHostlist } from "../slurm/hostlist.ts";
import { type ConfiguredNode, findNode, groupOf } from "../slurm/names.ts";
import {
  hasRebootPending,
  isAllocated,
  isDown,
  isOut,
  isPowerDownPending,
  isStranded,
  isStuckCompleting,
  powerPhase,
} from "../slurm/node-state.ts";
import { countAgainstBrake } from "./removal/brake.ts";
import { hasForgottenVm } from "./removal/lost-state.ts";
import type { FleetDraft } from "./records/draft.ts";
import { isUnderMaintenance } from "./maintenance/hosts.ts";
import { waitsForNoJob } from "./flex/cancels.ts";
import { cooldownCommands } from "./due-commands.ts";
import type { Situation } from "./situation.ts";
import { cooldownOf } from "./failure/cooldown.ts";
import { isEmpty, workingVms } from "./records/vm-state.ts";

type Repair = "powerDown" | "returnToService" | "powerUp" | "rest";

const TEXTS: Record<Repair, string> = {
  powerDown: "Powering the node down: Slurm or slurmburst took it out of service, or no job waits for it any more",
  returnToService: "Returning the node to service: its VM or pilot is gone",
  powerUp: "Powering the node up: it is static",
  rest: "Setting the idle node DOWN while its nodeset can get no VMs, so that Slurm chooses other nodes",
};

const BRAKED_TEXT =
  "Slurm has taken out more nodes than one pass may replace, so these wait. To keep their VMs, run: slurmburst pause";

export interface RepairFacts {
  /** The node has no VM and no claim, and the cloud was listed in this pass. */
  isClear: boolean;
  /** The node is to stay DOWN for now, for its nodeset's cool-down or for a fault of its own. */
  isCoolingDown: boolean;
  isNodesetCoolingDown: boolean;
  isStatic: boolean;
  /** The node waits for flex-start capacity, and the job that it was powered up for has gone. */
  waitsForNoJob: boolean;
  /** A job is on its machine, if only a suspended or completing one, or a person holds the machine. */
  isInUse: boolean;
  /**
   * Its machine also backs a node that was taken out for a fault, and goes only when all its nodes are powered down.
   */
  sharesFault: boolean;
}

/** The repair that a node needs, if any. A node that a person took out gets none. */
export function repairFor(node: ReportedNode, facts: RepairFacts): Repair | undefined {
  const { state, life } = node;
  if (isPersons(node)) return undefined;
  // A pending power-down or reboot would wait for the same job, so only force helps.
  if (isStuckCompleting(state)) return "powerDown";
  // A pending power-down needs no help, and a power-down of ours would cancel a pending reboot.
  if (isPowerDownPending(state) || hasRebootPending(state)) return undefined;
  switch (powerPhase(state)) {
    case "poweringUp":
      return isDown(state) || (facts.waitsForNoJob && !isAllocated(state)) ? "powerDown" : undefined;
    case "up": {
      // No person set this drain. Slurm did, for a fault, or a VM that began to shut down and came back. A power-down
      // clears it.
      const isSpent = (isOut(state) || facts.sharesFault) && state.base === "IDLE" && !facts.isInUse;
      return isDown(state) || isSpent ? "powerDown" : undefined;
    }
    // Stryker disable next-line StringLiteral: a phase without a case gets no repair either
    case "aboutToResume":
      return undefined;
    case "poweringDown":
      // Wait for the suspend hook's call. Slurm may give a returned node to a job at once, and a later call would
      // delete that job's VM.
      return facts.isClear && !facts.isCoolingDown && life.call?.kind === "suspend" ? "returnToService" : undefined;
    case "poweredDown":
      if (facts.isNodesetCoolingDown && !isOut(state)) return "rest";
      // The node may have a VM. A power-down would call the suspend hook, whose deletes the brake does not limit.
      if (!facts.isClear) return undefined;
      if (isStranded(state)) return "powerDown";
      if (isOut(state)) return facts.isCoolingDown ? undefined : "returnToService";
      return facts.isStatic ? "powerUp" : undefined;
  }
}

/**
 * All nodes of each machine that has a node which is DOWN or drained, and not by a person. A TPU slice has several
 * nodes.
 */
function nodesSharingFault(fleet: FleetDraft, report: SlurmView, { config }: Situation): Set<string> {
  const names = new Set<string>();
  for (const [name, node] of report.nodes) {
    if (!isOut(node.state) || hasRebootPending(node.state) || isEmpty(fleet.get(name)) || isPersons(node)) continue;
    for (const member of groupOf(config, name)) names.add(member);
  }
  return names;
}

/**
 * The commands for every repair that the report calls for. `isListed`: this pass could list the cloud. `withheld`:
 * drained nodes that are to keep their VMs for now.
 */
export function repairSlurm(
  fleet: FleetDraft,
  report: SlurmView,
  isListed: boolean,
  situation: Situation,
  withheld: ReadonlySet<string> = new Set(),
): Command[] {
  const coolingDown = new Set(
    Object.keys(situation.config.nodeset).filter((name) => cooldownOf(fleet, name, situation)),
  );
  const sharingFault = nodesSharingFault(fleet, report, situation);
  const isInUse = (name: string): boolean => report.jobs.has(name) || situation.held.has(name) || withheld.has(name);
  const groups = new Map<ReportedNode, Map<Repair, string[]>>();
  const toRest: ConfiguredNode[] = [];
  const braked: string[] = [];
  for (const [name, node] of report.nodes) {
    const isUp = powerPhase(node.state) === "up";
    // A shortcut for most nodes of a busy cluster: one that is up and in service needs no repair.
    // Stryker disable next-line ConditionalExpression: this only spares the work below
    if (isUp && !isOut(node.state) && !sharingFault.has(name)) continue;
    const configured = findNode(situation.config, name);
    if (!configured || fleet.isFrozen(name) || (node.life.call?.stamp ?? 0) > report.stamp) continue;
    const record = fleet.get(name);
    if (hasForgottenVm(name, record, situation)) continue;
    const vms = record && isUp ? workingVms(record) : [];
    if (vms.some((vm) => isUnderMaintenance(vm, situation.nowMs))) continue;
    const isNodesetCoolingDown = coolingDown.has(configured.nodeset.nodeset_name);
    const repair = repairFor(node, {
      isClear: isListed && isEmpty(record) && record?.wish.want !== "boot",
      isCoolingDown: isNodesetCoolingDown || (record?.restUntilMs ?? 0) > situation.nowMs,
      isNodesetCoolingDown,
      isStatic: configured.isStatic,
      waitsForNoJob: !configured.isStatic && waitsForNoJob(fleet, name),
      isInUse: isUp && groupOf(situation.config, name).some(isInUse),
      sharesFault: sharingFault.has(name),
    });
    if (repair === undefined) continue;
    // This power-down is our decision and not Slurm's, so the VM that it costs counts against the brake. Records that
    // are being rebuilt may not have that VM yet.
    const mayHaveVm = vms.length > 0 || (isUp && isEmpty(record) && !fleet.head.isSurveyed);
    if (mayHaveVm && !situation.held.has(name) && !countAgainstBrake(fleet, vms[0], situation)) {
      braked.push(name);
      continue;
    }
    fleet.note([name], { kind: "repair", text: TEXTS[repair] });
    if (repair === "rest") toRest.push(configured);
    const byRepair = groups.get(node) ?? new Map<Repair, string[]>();
    const names = byRepair.get(repair) ?? [];
    names.push(name);
    groups.set(node, byRepair.set(repair, names));
  }
  if (braked.length > 0) fleet.note(braked, { kind: "alert", code: "brake", text: BRAKED_TEXT });
  const rests = [...Map.groupBy(toRest, ({ nodeset }) => nodeset.nodeset_name)].flatMap(([nodeset, nodes]) =>
    cooldownCommands(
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
