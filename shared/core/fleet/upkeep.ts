/**
 * Opportunistic maintenance. An idle node is first fenced with a reservation. Only a report that shows it fenced and
 * still idle lets the maintenance begin, and the fence stands until the node is back.
 */
import type { Command } from "../controller/commands.ts";
import type { ReportedNode, SlurmView } from "../controller/report.ts";
import { reserveCommands, type Window } from "../controller/reservations.ts";
import { fingerprint } from "../deployment.ts";
import { describeFailure, type Failure } from "../failure.ts";
import type { Host, MaintenanceRequest } from "../host.ts";
import { findNode } from "../names.ts";
import { hasLowMemory, isOurReason, isSetByPerson } from "../reasons.ts";
import { isDown } from "../slurm-state.ts";
import type { Fleet } from "./fleet.ts";
import { hasUpkeep } from "./hosts.ts";
import type { Survey } from "./pass.ts";
import type { Upkeep, Vm } from "./records.ts";
import { freshReport, type Situation } from "./situation.ts";
import { workingVms } from "./vms.ts";

/** Longer than a maintenance window. The fence ends by itself then, should no pass be there to lift it. */
const FENCE_MS = 6 * 3_600_000;
/** A fence that is not up by then, or a maintenance that has not begun, is given up. */
const START_LIMIT_MS = 1_800_000;
/** A call whose answer is not recorded by then was lost. An overlapping pass leaves it alone until then. */
const CALL_LEASE_MS = 45_000;
/** What Slurm shows of a reserved node. Before the fence, these mean that someone else has plans for it. */
export const FENCE_FLAGS = new Set(["RESERVED", "MAINTENANCE", "MAINT", "PLANNED"]);
const FINAL_FAILURES = new Set<Failure["kind"]>(["invalid", "denied", "gone", "conflict"]);

interface Facts {
  /** Undefined: the listing did not show the VM. */
  host: Host | undefined;
  /** By that same listing. */
  isStopped: boolean;
  node: ReportedNode;
  /** The nodeset asks for it, and no one holds the node. */
  isAllowed: boolean;
  fenceEndMs: number | undefined;
  bootLimitMs: number;
  nowMs: number;
}

export interface UpkeepDecision {
  commands: Command[];
  /** To be sent once the decision is committed. */
  requests: MaintenanceRequest[];
  /** By request id, the steps of those requests that have never been sent. */
  unsent: Map<string, Upkeep>;
}

export function decideUpkeep(fleet: Fleet, { hosted, coverage }: Survey, situation: Situation): UpkeepDecision {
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
    // A word from Slurm that is newer than the report makes the report's state of no use.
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
      return upkeep.step === "asked" && isReady && waitedMs > CALL_LEASE_MS ? to("asked") : upkeep;
    case "over":
      if (isOngoing) return to("accepted");
      // Slurm may take this long to notice the reboot. A VM that was moved live never has one.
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
  // The records were lost, and the fence is all that tells of the call.
  if (fenceEndMs !== undefined && host?.maintenance?.isOngoing) {
    return { step: "accepted", atMs: nowMs, untilMs: fenceEndMs };
  }
  if (fenceEndMs !== undefined || !isDue(vm, facts) || !isIdle(facts.node, new Set())) return undefined;
  // The end tells this fence from an earlier one, and Slurm keeps whole seconds.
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

/** Slurm took the node DOWN for its silence or its reboot, and its slurmd answers again. */
function awaitsReturn({ state, life }: ReportedNode): boolean {
  const isSlurms = !isSetByPerson(state) && !life.isSetByPerson && !isOurReason(state) && !hasLowMemory(state);
  return isDown(state) && isSlurms && state.flags.every((flag) => flag === "CLOUD" || FENCE_FLAGS.has(flag));
}

function returnCommand(name: string, { state }: ReportedNode, report: SlurmView): Command {
  return { kind: "returnToService", nodes: name, life: report.stamp, expected: state };
}

function requestFor(name: string, { id, zone }: Vm, { untilMs }: Upkeep): MaintenanceRequest {
  const hex = [0, 1, 2, 3].map((part) => fingerprint(`${part} ${id} ${untilMs}`)).join("");
  return { name, zone, id, requestId: hex.replace(/^(.{8})(.{4}).(.{3}).(.{3})/, "$1-$2-4$3-8$4-") };
}

/** No call was made after all, so the fence need not stand until one could no longer take effect. */
export function withdrawRequest(fleet: Fleet, { name, id }: MaintenanceRequest, unsent: Upkeep): void {
  const upkeep = fleet.get(name)?.vms.find((vm) => vm.id === id)?.upkeep;
  // A later time means that another pass has taken the call over.
  if (upkeep?.step === "asked" && upkeep.atMs === unsent.atMs)
    fleet.updateVm(name, id, { upkeep: { ...upkeep, step: "fencing" } });
}

/** A refusal that a repeat cannot mend leaves the maintenance to its window. After any other, the call is repeated. */
export function noteAnswer(fleet: Fleet, { name, id }: MaintenanceRequest, failure: Failure | undefined): void {
  const upkeep = fleet.get(name)?.vms.find((vm) => vm.id === id)?.upkeep;
  if (upkeep?.step !== "asked") return;
  if (failure)
    fleet.note([name], { kind: "refused", text: `Could not begin maintenance: ${describeFailure(failure)}` });
  if (failure && !FINAL_FAILURES.has(failure.kind)) return;
  fleet.updateVm(name, id, { upkeep: { ...upkeep, step: failure ? "spent" : "accepted" } });
}
