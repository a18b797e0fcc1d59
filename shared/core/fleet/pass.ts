import type { Command } from "../controller/commands.ts";
import type { ReportedNode, SlurmView } from "../controller/report.ts";
import { hasLowMemory, hasTimedOut } from "../reasons.ts";
import { isDown, powerPhase } from "../slurm-state.ts";
import { closeOldAccounts, nameJobs } from "./billing.ts";
import { applyBrake } from "./brake.ts";
import { noteBootFailure } from "./breaker.ts";
import { resolveDoubles } from "./doubles.ts";
import type { Fleet } from "./fleet.ts";
import { hear, hearIfNew } from "./hear.ts";
import { DAY_MS } from "./history.ts";
import type { Hosted } from "./hosts.ts";
import { learn, type Sighting } from "./learn.ts";
import type { NodeRecord, Wish } from "./records.ts";
import { repairSlurm } from "./repairs.ts";
import { freshReport, isAbandoned, reportAgeMs, type Situation } from "./situation.ts";
import { failLostNode } from "./verdicts.ts";
import { hasLeavingVm, isEmpty, workingVms } from "./vms.ts";
import { reportedWish, wantOf } from "./wish.ts";
import { endCommands } from "./ends.ts";
import { failLateBoots } from "./late-boots.ts";

/** What a pass saw of the cloud. */
export interface Survey {
  sightings: Sighting[];
  /** `none`: the listing failed. `partial`: it lacked a zone. */
  coverage: "none" | "partial" | "whole";
  /** Absent unless the listing was asked for hosts. */
  hosted?: Hosted;
}

/** One sync pass over report, listing, records, configuration and time. Creates and deletes follow from the records. */
export function decidePass(fleet: Fleet, survey: Survey, situation: Situation): Command[] {
  const report = freshReport(situation);
  if (report) hearEveryNode(fleet, report, situation);
  takeSurvey(fleet, survey, situation);
  heedSilence(fleet, situation);
  retryLingeringDeletes(fleet, survey, situation);
  expire(fleet, situation);
  closeOldAccounts(fleet, situation);
  nameJobs(fleet, situation);
  if (!report) return [];

  for (const [name, record] of fleet.records()) {
    const node = report.nodes.get(name);
    if (!node || record.wish.stamp > report.stamp) continue;
    noteFailedBoot(fleet, name, record, node, situation);
    if (record.verdict || powerPhase(node.state) === "poweringUp") repeatLostCommands(fleet, name, node);
  }
  failLateBoots(fleet, situation);
  const questions = [...resolveDoubles(fleet, situation), ...checkCounter(fleet, report)];
  if (survey.coverage !== "none") applyBrake(fleet, report, situation);
  const repairs = repairSlurm(fleet, report, survey.coverage !== "none", situation);
  prune(fleet, report, situation);
  return [...questions, ...repairs, ...endCommands(fleet, situation)];
}

export function takeSurvey(fleet: Fleet, { sightings, coverage }: Survey, situation: Situation): void {
  for (const sighting of sightings) learn(fleet, sighting, situation);
  if (coverage === "whole" && !fleet.head.isSurveyed) fleet.updateHead({ isSurveyed: true });
}

function hearEveryNode(fleet: Fleet, report: SlurmView, situation: Situation): void {
  for (const [name, record] of fleet.records()) hearIfNew(fleet, name, record, situation);
  for (const [name, { state, life }] of report.nodes) {
    if (fleet.get(name) || !(isWanted(wantOf(state)) || life.call?.kind === "resume")) continue;
    const wish = reportedWish(situation, name);
    if (wish && isWanted(wish.want)) hear(fleet, name, wish, situation);
  }
}

function isWanted(want: Wish["want"]): boolean {
  return want === "boot" || want === "up";
}

/** Usually a hook has merely overtaken the report. Only the agent can tell that from a counter that began again. */
function checkCounter(fleet: Fleet, report: SlurmView): Command[] {
  let after = Math.max(fleet.head.prunedAt, fleet.head.brakedAt);
  for (const [, { wish, vms }] of fleet.records()) {
    after = vms.reduce((newest, vm) => Math.max(newest, vm.generation ?? 0), Math.max(after, wish.stamp));
  }
  return after > report.stamp ? [{ kind: "report", nodes: "", after }] : [];
}

/** A node that still powers up lacks its address, and one that is not DOWN has not been failed. */
function repeatLostCommands(fleet: Fleet, name: string, { state }: ReportedNode): void {
  const record = fleet.get(name);
  if (!record || isDown(state)) return;
  if (record.verdict?.isSent) fleet.update(name, { verdict: { ...record.verdict, isSent: undefined } });
  const [vm, double] = workingVms(record);
  if (powerPhase(state) !== "poweringUp" || !vm?.isRegistered || double) return;
  fleet.updateVm(name, vm.id, { isRegistered: undefined });
  fleet.note([name], { kind: "repair", text: "The node is still powering up, so its address is sent again" });
}

function noteFailedBoot(
  fleet: Fleet,
  name: string,
  record: NodeRecord,
  { state }: ReportedNode,
  situation: Situation,
): void {
  if (!record.unjoined && !hasLowMemory(state)) return;
  const lowMemory = `registered with too little memory (${state.reason})`;
  if (record.unjoined) {
    fleet.update(name, { unjoined: undefined });
    if (hasTimedOut(state) && record.unjoined.hadTime)
      noteBootFailure(fleet, name, { ...record.unjoined, symptom: "never joined Slurm" }, situation);
    else if (hasLowMemory(state)) noteBootFailure(fleet, name, { ...record.unjoined, symptom: lowMemory }, situation);
    return;
  }
  const [vm] = powerPhase(state) === "up" && !isDown(state) ? workingVms(record) : [];
  if (!vm) return;
  fleet.updateVm(name, vm.id, { doom: "lost", keepsConsole: true });
  failLostNode(fleet, name, { code: "low-memory", text: `The VM ${lowMemory}` });
  noteBootFailure(fleet, name, { createdAtMs: vm.createdAtMs, symptom: lowMemory }, situation);
}

/** Deleting a silent controller's VMs is opt-in, and is called off for those that are left when it speaks again. */
function heedSilence(fleet: Fleet, situation: Situation): void {
  const { silent_controller_seconds, delete_when_silent_seconds = Infinity } = situation.config.tuning;
  const ageSeconds = (reportAgeMs(situation) ?? 0) / 1000;
  const isGivenUp = isAbandoned(situation);
  for (const [name, { vms }] of isGivenUp ? fleet.records() : fleet.records(hasLeavingVm)) {
    for (const vm of vms) {
      if (isGivenUp && vm.doom === undefined) fleet.updateVm(name, vm.id, { doom: "silent" });
      if (!isGivenUp && vm.doom === "silent") fleet.updateVm(name, vm.id, { doom: undefined });
    }
  }
  if (situation.report && ageSeconds <= Math.min(silent_controller_seconds, delete_when_silent_seconds)) return;
  const count = fleet.records().reduce((sum, [, { vms }]) => sum + vms.length, 0);
  if (!situation.report && count === 0) return;
  const since = situation.report ? `for ${Math.round(ageSeconds)} s` : "at all";
  const fate = isGivenUp ? "are being deleted" : "are left as they are";
  const text = `The controller has not reported ${since}. Its ${count} VMs ${fate}. Check slurmctld and the agent`;
  fleet.note([], { kind: "alert", code: "controller-silent", text });
}

/** A delete can be accepted and then fail. */
function retryLingeringDeletes(fleet: Fleet, { coverage }: Survey, { nowMs }: Situation): void {
  if (coverage === "none") return;
  for (const [name, { vms }] of fleet.records(hasLeavingVm)) {
    for (const vm of vms) {
      if (vm.isDeleting && (vm.deleteAfterMs ?? 0) <= nowMs)
        fleet.updateVm(name, vm.id, { isDeleting: undefined, doom: vm.doom ?? "lost" });
    }
  }
}

function expire(fleet: Fleet, { nowMs, config }: Situation): void {
  const { shortages, cooldowns, preemptions, jobFailures } = fleet.head;
  for (const [key, { untilMs }] of Object.entries(shortages))
    if (untilMs <= nowMs) fleet.put("shortages", key, undefined);
  for (const [key, { untilMs }] of Object.entries(cooldowns))
    if (untilMs <= nowMs) fleet.put("cooldowns", key, undefined);
  for (const [key, { sinceMs }] of Object.entries(preemptions)) {
    if (nowMs - sinceMs > config.tuning.shortage_seconds * 1000) fleet.put("preemptions", key, undefined);
  }
  for (const [key, { atMs }] of Object.entries(jobFailures))
    if (nowMs - atMs > DAY_MS) fleet.put("jobFailures", key, undefined);
}

/** The report says of a powered-down node all that its record would, so only activity takes up room. */
function prune(fleet: Fleet, report: SlurmView, { nowMs }: Situation): void {
  for (const [name, record] of fleet.records(isEmpty)) {
    const { wish, restUntilMs = 0 } = record;
    const isIdle = wish.want === "gone" || (wish.want === "wait" && !record.verdict);
    if (!isIdle || wish.stamp > report.stamp || restUntilMs > nowMs) continue;
    fleet.drop(name);
    if (fleet.head.prunedAt < report.stamp) fleet.updateHead({ prunedAt: report.stamp });
  }
}
