import { faultText } from "../config/faults.ts";
import type { Command } from "../controller/commands.ts";
import type { ReportedNode, SlurmView } from "../controller/report.ts";
import { isDown, powerPhase } from "../slurm/node-state.ts";
import { billBriefJobs, billOverdueVms, recordJobUsers } from "./records/billing.ts";
import { refillBrake } from "./removal/brake.ts";
import { dropUnusedBreakers, scheduleProbes } from "./failure/breaker.ts";
import { resolveDuplicates } from "./removal/duplicates.ts";
import type { FleetDraft } from "./records/draft.ts";
import { applyWish, applyReportIfNew } from "./intake/apply-wish.ts";
import { DAY_MS } from "./records/history.ts";
import type { Wish } from "./records/schema.ts";
import { reconsiderDeletes } from "./removal/deletes.ts";
import { decideHealth } from "./health/health-pass.ts";
import { repairSlurm } from "./repairs.ts";
import { decideRollouts } from "./replace/rollout.ts";
import { guardForgottenVms, hasForgottenVm, LOST_STATE_CAUSE } from "./removal/lost-state.ts";
import { failBoot } from "./failure/verdicts.ts";
import { alertOnSilence } from "./removal/silence.ts";
import { freshReport, type Situation } from "./situation.ts";
import { recordSlurmFault } from "./failure/slurm-faults.ts";
import { markUnwantedVms } from "./removal/unwanted.ts";
import { isEmpty, workingVms } from "./records/vm-state.ts";
import { reportedWish, wantOf } from "./intake/wish.ts";
import { endReservationCommands } from "./flex/end-reservations.ts";
import { dropOldVmEnds } from "./failure/late-causes.ts";
import { failLateBoots } from "./failure/late-boots.ts";
import { type Survey, applySurvey } from "./intake/survey.ts";

/**
 * The decisions of one sync pass, which brings the records up to date with Slurm and the cloud, and mends what differs.
 * It returns commands for the agent. Creates and deletes are not returned: they follow from the records (due-work.ts).
 */
export function decideSyncPass(fleet: FleetDraft, survey: Survey, situation: Situation): Command[] {
  const report = freshReport(situation);
  // Slurm's wishes come before the cloud's VMs, since what a sighting means depends on the wish: a VM that has gone
  // fails a node that is up, but not one that Slurm has powered down. Every later step reads the result of both.
  if (report) applyWholeReport(fleet, report, situation);
  applySurvey(fleet, survey, situation);
  // Before any step that counts VMs against the brake.
  refillBrake(fleet, situation);
  alertOnSilence(fleet, situation);
  const forgotten = guardForgottenVms(fleet, situation);
  for (const name of forgotten.taken)
    failBoot(fleet, [name], fleet.get(name)?.wish.jobs?.[0], { ...LOST_STATE_CAUSE, retry: "free" }, situation);
  for (const fault of situation.config.faults ?? [])
    fleet.note([], { kind: "alert", code: "bad-config", text: faultText(fault) });
  // After the survey, which has dropped the VMs that are gone. One that is left has outlived its delete.
  if (survey.coverage !== "none") reconsiderDeletes(fleet, situation);
  // Housekeeping, which goes on while the controller is silent.
  dropExpiredEntries(fleet, situation);
  dropOldVmEnds(fleet, situation);
  dropUnusedBreakers(fleet, situation);
  scheduleProbes(fleet, situation);
  billBriefJobs(fleet, situation);
  billOverdueVms(fleet, situation);
  recordJobUsers(fleet, situation);
  // The remaining steps compare the records with Slurm's state, so they need a fresh report.
  if (!report) return [];

  for (const [name, record] of fleet.records()) {
    const node = report.nodes.get(name);
    // A hook call that is newer than the report makes the report's state of that node out of date.
    if (!node || record.wish.stamp > report.stamp) continue;
    if (!hasForgottenVm(name, record, situation)) recordSlurmFault(fleet, name, record, node, situation);
    if (record.verdict || powerPhase(node.state) === "poweringUp") markLostCommandsUnsent(fleet, name, node);
  }
  failLateBoots(fleet, situation);
  const reportRequests = [...resolveDuplicates(fleet, situation), ...stampCheckCommands(fleet, report)];
  // Without a listing it is not known what exists, so no VM is found unwanted, and no node counts as free of VMs.
  if (survey.coverage !== "none") markUnwantedVms(fleet, report, situation);
  // These three come after `recordSlurmFault` and `failLateBoots`, which may open a breaker: the rollout then stops,
  // and the repairs begin the cool-down, in this pass.
  const rollouts = decideRollouts(fleet, report, survey.coverage === "whole", situation);
  const health = decideHealth(fleet, report, situation);
  const repairs = repairSlurm(fleet, health.repairable, survey.coverage !== "none", situation, rollouts.spared);
  // After `recordSlurmFault`, which judges a powered-down node's last VM by what is left in its record.
  dropIdleRecords(fleet, report, situation);
  return [
    ...reportRequests,
    ...forgotten.commands,
    ...repairs,
    ...health.commands,
    ...rollouts.commands,
    ...endReservationCommands(fleet, situation),
  ];
}

function applyWholeReport(fleet: FleetDraft, report: SlurmView, situation: Situation): void {
  for (const [name, record] of fleet.records()) applyReportIfNew(fleet, name, record, situation);
  for (const [name, { state, life }] of report.nodes) {
    if (fleet.get(name) || !(isWanted(wantOf(state)) || life.call?.kind === "resume")) continue;
    const wish = reportedWish(situation, name);
    if (wish && isWanted(wish.want)) applyWish(fleet, name, wish, situation);
  }
}

function isWanted(want: Wish["want"]): boolean {
  return want === "boot" || want === "up";
}

/**
 * If the records hold a stamp that is newer than the report, tells the agent. Usually a hook call has merely overtaken
 * the report, but the agent's counter may have been lost and begun again, and only the agent can tell.
 */
function stampCheckCommands(fleet: FleetDraft, report: SlurmView): Command[] {
  let after = Math.max(fleet.head.prunedAt, fleet.head.brakedAt);
  for (const [, { wish, vms }] of fleet.records()) {
    after = vms.reduce((newest, vm) => Math.max(newest, vm.generation ?? 0), Math.max(after, wish.stamp));
  }
  return after > report.stamp ? [{ kind: "report", nodes: "", after }] : [];
}

/**
 * Has commands sent again that show no effect: a node that still powers up may lack its address, and one that is not
 * DOWN has not been failed.
 */
function markLostCommandsUnsent(fleet: FleetDraft, name: string, { state }: ReportedNode): void {
  const record = fleet.get(name);
  if (!record || isDown(state)) return;
  if (record.verdict?.isSent) fleet.update(name, { verdict: { ...record.verdict, isSent: undefined } });
  const [vm, double] = workingVms(record);
  if (powerPhase(state) !== "poweringUp" || !vm?.isRegistered || vm.isForgotten || double) return;
  fleet.updateVm(name, vm.id, { isRegistered: undefined });
  fleet.note([name], { kind: "repair", text: "The node is still powering up, so its address is sent again" });
}

function dropExpiredEntries(fleet: FleetDraft, { nowMs, config }: Situation): void {
  const { shortages, cooldowns, preemptions, jobFailures, vmFaults = {} } = fleet.head;
  for (const [key, { untilMs }] of Object.entries(shortages))
    if (untilMs <= nowMs) fleet.put("shortages", key, undefined);
  for (const [key, { untilMs }] of Object.entries(cooldowns))
    if (untilMs <= nowMs) fleet.put("cooldowns", key, undefined);
  for (const [key, { sinceMs }] of Object.entries(preemptions)) {
    if (nowMs - sinceMs > config.tuning.shortage_seconds * 1000) fleet.put("preemptions", key, undefined);
  }
  for (const [key, { atMs }] of Object.entries(jobFailures))
    if (nowMs - atMs > DAY_MS) fleet.put("jobFailures", key, undefined);
  for (const key of Object.keys(vmFaults))
    if (!Object.hasOwn(config.nodeset, key)) fleet.put("vmFaults", key, undefined);
}

/**
 * Drops the records of nodes with no VM and nothing under way. The report says all that they would, so the records grow
 * only with activity.
 */
function dropIdleRecords(fleet: FleetDraft, report: SlurmView, { nowMs }: Situation): void {
  for (const [name, record] of fleet.records(isEmpty)) {
    const { wish, restUntilMs = 0 } = record;
    const isIdle = wish.want === "gone" || (wish.want === "wait" && !record.verdict);
    if (!isIdle || wish.stamp > report.stamp || restUntilMs > nowMs) continue;
    fleet.drop(name);
    if (fleet.head.prunedAt < report.stamp) fleet.updateHead({ prunedAt: report.stamp });
  }
}
