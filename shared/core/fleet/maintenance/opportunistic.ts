/**
 * Begins the announced host maintenance of an idle node early. The node is first fenced: a Slurm reservation keeps jobs
 * off it. The maintenance begins only when a report shows the node fenced and still idle, and the fence stands until
 * the node is back. The VM's `upkeep` holds the step that has been reached.
 */
import type { Command } from "../../controller/commands.ts";
import { isPersons } from "../../controller/reason-memory.ts";
import type { ReportedNode, SlurmView } from "../../controller/report.ts";
import { reserveCommands, type Window } from "../../controller/reservations.ts";
import { uuidOf } from "../../deployment/resources.ts";
import { describeFailure, type Failure } from "../../machines/failure.ts";
import type { Host } from "../../machines/host.ts";
import type { MaintenanceRequest } from "../../machines/machine.ts";
import { findNode } from "../../slurm/names.ts";
import { faultOf, isOurReason } from "../../slurm/reasons.ts";
import { isDown, RESERVATION_FLAGS } from "../../slurm/node-state.ts";
import type { FleetDraft } from "../records/draft.ts";
import { hasUpkeep } from "./hosts.ts";
import type { Survey } from "../intake/survey.ts";
import type { Upkeep, Vm } from "../records/schema.ts";
import { freshReport, type Situation } from "../situation.ts";
import { workingVms } from "../records/vm-state.ts";

/** Longer than a maintenance window. The fence ends by itself then, should no pass be there to lift it. */
const FENCE_MS = 6 * 3_600_000;
/** A fence that is not up by then, or a maintenance that has not begun, is given up. */
const START_LIMIT_MS = 1_800_000;
/** A call whose answer is not recorded by then was lost. An overlapping pass leaves it alone until then. */
const CALL_LEASE_MS = 45_000;
/** A call that got no answer, and has not shown as a maintenance under way by then, was never made. */
const UNANSWERED_LIMIT_MS = 300_000;
/** What Slurm shows of a reserved node. Before the fence, these mean that someone else has plans for it. */
export const FENCE_FLAGS = new Set([...RESERVATION_FLAGS, "PLANNED"]);
const FINAL_FAILURES = new Set<Failure["kind"]>(["invalid", "denied", "gone", "conflict"]);

interface Facts {
  /** Undefined: the listing did not show the VM. */
  host: Host | undefined;
  /** The listing showed the VM stopped. */
  isStopped: boolean;
  node: ReportedNode;
  /** The nodeset has `enable_opportunistic_maintenance`, and the node is not on hold. */
  isAllowed: boolean;
  fenceEndMs: number | undefined;
  bootLimitMs: number;
  nowMs: number;
}

export interface UpkeepDecision {
  commands: Command[];
  /** The calls that begin a maintenance. They are made once the decision is committed. */
  requests: MaintenanceRequest[];
  /** By request id, the `upkeep` of each request that is made for the first time. Only those can be withdrawn. */
  unsent: Map<string, Upkeep>;
}

export function decideUpkeep(fleet: FleetDraft, { hosted, coverage }: Survey, situation: Situation): UpkeepDecision {
  const { config, nowMs } = situation;
  const decision: UpkeepDecision = { commands: [], requests: [], unsent: new Map() };
  const report = freshReport(situation);
  if (!report?.reservations) return decision;
  const fences = report.reservations.filter(({ purpose }) => purpose === "maintenance_now");
  const fenceEnds = new Map(fences.map(({ node, endMs }) => [node, endMs]));
  const windows = new Map<string, Window>();
  const isAskedFor = Object.values(config.nodeset).some((nodeset) => nodeset.enable_opportunistic_maintenance);
  for (const [name, record] of isAskedFor ? fleet.records() : fleet.records(hasUpkeep)) {
    const [vm] = workingVms(record);
    const nodeset = findNode(config, name)?.nodeset;
    const node = (vm?.upkeep || nodeset?.enable_opportunistic_maintenance) && report.nodes.get(name);
    if (!vm || !node || !nodeset) continue;
    const facts: Facts = {
      host: hosted?.get(vm.id)?.host,
      isStopped: hosted?.get(vm.id)?.state === "stopped",
      node,
      isAllowed: nodeset.enable_opportunistic_maintenance === true && !situation.held.has(name),
      fenceEndMs: fenceEnds.get(name),
      bootLimitMs: config.cloud_parameters.resume_timeout * 1000,
      nowMs,
    };
    // If a hook call is newer than the report, the report's state of the node is out of date, and no step is taken.
    const upkeep = record.wish.stamp > report.stamp ? vm.upkeep : nextStep(vm, facts);
    if (upkeep !== vm.upkeep) {
      fleet.updateVm(name, vm.id, { upkeep });
      const text = upkeep && upkeep.step !== vm.upkeep?.step && TEXTS[upkeep.step];
      if (text) fleet.note([name], { kind: "repair", text });
      if (upkeep?.step === "asked") {
        const request = requestFor(name, vm, upkeep);
        decision.requests.push(request);
        if (vm.upkeep?.step === "fencing") decision.unsent.set(request.requestId, upkeep);
      }
    }
    if (upkeep?.step === "returning" && awaitsReturn(node)) decision.commands.push(returnCommand(name, node, report));
    if (upkeep && upkeep.step !== "spent") windows.set(name, { startMs: 0, endMs: upkeep.untilMs });
  }
  const isCertain = (name: string): boolean => coverage === "whole" && findNode(config, name) !== undefined;
  decision.commands.push(...reserveCommands({ purpose: "maintenance_now", windows, isCertain }, fences, nowMs));
  return decision;
}

const TEXTS: Partial<Record<Upkeep["step"], string>> = {
  fencing: "Reserving the idle node, to begin its host maintenance early",
  asked: "Beginning the host maintenance of the idle node",
  returning: "Returning the node to service: its host maintenance is over",
  spent: "The host maintenance did not run in time, and is left to its window",
};

function nextStep(vm: Vm, facts: Facts): Upkeep | undefined {
  const { upkeep } = vm;
  const { host, node, nowMs } = facts;
  if (!upkeep) return firstStep(vm, facts);
  const to = (step: Upkeep["step"]): Upkeep => ({ ...upkeep, step, atMs: nowMs });
  const waitedMs = nowMs - upkeep.atMs;
  const isLate = nowMs > upkeep.untilMs - FENCE_MS + START_LIMIT_MS;
  const isReady = facts.fenceEndMs === upkeep.untilMs && isIdle(node, FENCE_FLAGS) && isDue(vm, facts);
  const announcedMs = host?.maintenance?.window?.startMs;
  const isOngoing = host?.maintenance?.isOngoing;
  const isPast = host !== undefined && (!host.maintenance || (!isOngoing && announcedMs !== upkeep.announcedMs));
  switch (upkeep.step) {
    case "fencing":
      if (isLate || !facts.isAllowed || !isIdle(node, FENCE_FLAGS) || (host && !isDue(vm, facts))) return undefined;
      return isReady ? { ...to("asked"), announcedMs } : upkeep;
    case "asked":
    case "accepted":
      if (isPast) return to("over");
      // A VM that is stopped while its maintenance has yet to begin was stopped by something else.
      if (nowMs >= upkeep.untilMs || ((isLate || facts.isStopped) && isOngoing === false)) return to("spent");
      if (upkeep.step === "asked" && !isReady && waitedMs > UNANSWERED_LIMIT_MS && isOngoing === false)
        return undefined;
      return upkeep.step === "asked" && isReady && waitedMs > CALL_LEASE_MS ? to("asked") : upkeep;
    case "over":
      if (isOngoing) return to("accepted");
      // Slurm may take this long to notice the reboot. A VM that was migrated live does not reboot at all.
      if (waitedMs > facts.bootLimitMs) return undefined;
      return awaitsReturn(node) && vm.state === "running" ? to("returning") : upkeep;
    case "returning":
      return isDown(node.state) && waitedMs <= facts.bootLimitMs ? upkeep : undefined;
    case "spent":
      return isPast ? undefined : upkeep;
  }
}

function firstStep(vm: Vm, facts: Facts): Upkeep | undefined {
  const { host, fenceEndMs, nowMs } = facts;
  // A fence and a running maintenance without an `upkeep` mean that the records were lost after the call.
  if (fenceEndMs !== undefined && host?.maintenance?.isOngoing) {
    return { step: "accepted", atMs: nowMs, untilMs: fenceEndMs };
  }
  if (fenceEndMs !== undefined || !isDue(vm, facts) || !isIdle(facts.node, new Set())) return undefined;
  // The end time tells this fence from an earlier one. It is rounded, since Slurm keeps whole seconds.
  return { step: "fencing", atMs: nowMs, untilMs: Math.floor((nowMs + FENCE_MS) / 1000) * 1000 };
}

function isDue(vm: Vm, { host, isAllowed }: Facts): boolean {
  return (
    isAllowed && vm.state === "running" && host?.maintenance?.canReschedule === true && !host.maintenance.isOngoing
  );
}

function isIdle({ state }: ReportedNode, tolerated: ReadonlySet<string>): boolean {
  return state.base === "IDLE" && state.flags.every((flag) => flag === "CLOUD" || tolerated.has(flag));
}

/** Whether this report shows the node idle behind its fence. */
export function isFencedAndIdle(report: SlurmView, name: string): boolean {
  const node = report.nodes.get(name);
  const isFenced = report.reservations?.some((each) => each.node === name && each.purpose === "maintenance_now");
  return node !== undefined && isFenced === true && isIdle(node, FENCE_FLAGS);
}

/** Whether Slurm set the node DOWN for not responding or for its reboot, and its slurmd answers again. */
function awaitsReturn({ state, life }: ReportedNode): boolean {
  const isSlurms = !isPersons({ state, life }) && !isOurReason(state) && faultOf(state) !== "refused";
  return isDown(state) && isSlurms && state.flags.every((flag) => flag === "CLOUD" || FENCE_FLAGS.has(flag));
}

function returnCommand(name: string, { state }: ReportedNode, report: SlurmView): Command {
  return { kind: "returnToService", nodes: name, life: report.stamp, expected: state };
}

function requestFor(name: string, { id, zone }: Vm, { untilMs }: Upkeep): MaintenanceRequest {
  return { name, zone, id, requestId: uuidOf(`${id} ${untilMs}`) };
}

/**
 * Goes back to `fencing` for a request that was never sent. The fence can then be lifted without waiting for a call to
 * take effect.
 */
export function withdrawRequest(fleet: FleetDraft, { name, id }: MaintenanceRequest, unsent: Upkeep): void {
  const upkeep = fleet.get(name)?.vms.find((vm) => vm.id === id)?.upkeep;
  // A later time means that another pass has taken the call over.
  if (upkeep?.step === "asked" && upkeep.atMs === unsent.atMs)
    fleet.updateVm(name, id, { upkeep: { ...upkeep, step: "fencing" } });
}

/**
 * Records the provider's answer. After a final refusal the maintenance is left to its window, and after any other the
 * call is repeated.
 */
export function recordMaintenanceAnswer(
  fleet: FleetDraft,
  { name, id }: MaintenanceRequest,
  failure: Failure | undefined,
): void {
  const upkeep = fleet.get(name)?.vms.find((vm) => vm.id === id)?.upkeep;
  if (upkeep?.step !== "asked") return;
  if (failure)
    fleet.note([name], { kind: "refused", text: `Could not begin maintenance: ${describeFailure(failure)}` });
  if (failure && !FINAL_FAILURES.has(failure.kind)) return;
  fleet.updateVm(name, id, { upkeep: { ...upkeep, step: failure ? "spent" : "accepted" } });
}
