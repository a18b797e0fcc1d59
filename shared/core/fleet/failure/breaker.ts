/** Records the joins and failures of each nodeset's VMs, and opens and closes its breaker by breaker-rules.ts. */
import { faultOf, faultText } from "../../config/faults.ts";
import { resumeTimeoutSeconds } from "../../config/timeouts.ts";
import { consoleFolder } from "../../deployment/resources.ts";
import { describeFailure, type Failure } from "../../machines/failure.ts";
import type { Purchase } from "../../machines/machine.ts";
import { nodesetNameOf, nounOf } from "../../slurm/names.ts";
import { type Breaker, blameOf, countsAgainst, isProbe, nextProbe, type Probe, phaseOf } from "./breaker-rules.ts";
import { releasesOf } from "../../formats/controls.ts";
import { entryOf, type FleetDraft } from "../records/draft.ts";
import { keptText } from "../records/head-bounds.ts";
import { DAY_MS } from "../records/history.ts";
import type { Operation } from "../records/head-schema.ts";
import type { Cause, Vm } from "../records/schema.ts";
import { purchaseText } from "../launch/options.ts";
import { recordFailedCanary } from "../replace/canary.ts";
import type { Situation } from "../situation.ts";

const CLOSED: Breaker = { failures: 0, goodAtMs: 0 };

/** `slurmburst release` raises a count in the controls, and that closes a breaker which opened under another count. */
function breakerOf({ head }: FleetDraft, nodeset: string, { controls }: Situation, key = nodeset): Breaker {
  const breaker = entryOf(head.breakers, key) ?? CLOSED;
  const isReleased = breaker.open && breaker.open.releases !== releasesOf(controls, nodeset);
  return isReleased ? CLOSED : breaker;
}

/** If the nodeset's breaker is open, the cause to fail its nodes with. A fault in its configuration holds it open. */
export function openBreakerCause(fleet: FleetDraft, nodeset: string, situation: Situation): Cause | undefined {
  const fault = faultOf(situation.config, nodeset);
  if (fault) return { code: "breaker-open", text: faultText(fault) };
  const breaker = breakerOf(fleet, nodeset, situation);
  if (phaseOf(breaker, situation.nowMs) !== "open") return undefined;
  const text = `${breaker.open?.text} (it is tried again later, or at once after: slurmburst release ${nodeset})`;
  return { code: "breaker-open", text };
}

/** A fallback that Compute has refused gets a breaker of its own. No nodeset's name holds a space. */
function fallbackKey(nodeset: string, purchase: Purchase): string {
  return `${nodeset} ${purchaseText(purchase)}`;
}

/** If the fallback's breaker is open, why Compute refused it. */
export function fallbackRefusal(
  fleet: FleetDraft,
  nodeset: string,
  purchase: Purchase,
  situation: Situation,
): string | undefined {
  const breaker = breakerOf(fleet, nodeset, situation, fallbackKey(nodeset, purchase));
  return phaseOf(breaker, situation.nowMs) === "open" ? breaker.open?.text : undefined;
}

/** For a launch that has made VMs. */
export function closeFallbackBreaker(fleet: FleetDraft, nodeset: string, purchase: Purchase): void {
  const key = fallbackKey(nodeset, purchase);
  if (entryOf(fleet.head.breakers, key)) fleet.put("breakers", key, undefined);
}

function openFallbackBreaker(fleet: FleetDraft, { launch }: Operation, failure: Failure, situation: Situation): void {
  const { nodeset, purchase } = launch;
  const { controls, nowMs } = situation;
  if (fallbackRefusal(fleet, nodeset, purchase, situation)) return;
  const key = fallbackKey(nodeset, purchase);
  const last = breakerOf(fleet, nodeset, situation, key).open?.probe;
  const probe = nextProbe(failure.kind === "denied" ? "denial" : "other", last, nowMs, nowMs);
  const text = `The fallback ${purchaseText(purchase)} of nodeset ${nodeset} is refused: ${describeFailure(failure)}`;
  fleet.put("breakers", key, {
    ...CLOSED,
    open: { text: keptText(text), releases: releasesOf(controls, nodeset), probe },
  });
  fleet.note([], { kind: "alert", code: "bad-config", text });
}

export interface Denial {
  text: string;
  /** When the denied nodes began their search for VMs. */
  sinceMs: number;
}

/**
 * Opens the breaker after a denied permission, unless the permission may just have been granted and not be in effect
 * yet.
 */
export function recordDenial(
  fleet: FleetDraft,
  nodeset: string,
  { text, sinceMs }: Denial,
  situation: Situation,
): void {
  const { config, nowMs } = situation;
  const last = breakerOf(fleet, nodeset, situation).open?.probe;
  // Most grants take effect within the two minutes of a default cool-down. A VM must still have time to boot after
  // that.
  const graceMs = Math.min(config.tuning.cooldown_seconds, resumeTimeoutSeconds(config, nodeset) / 2) * 1000;
  if (!isProbe(last, nowMs) && nowMs < sinceMs + graceMs) return;
  openUntilProbe(fleet, nodeset, text, nextProbe("denial", last, nowMs, nowMs), situation);
}

/** Opens the breaker until its next probe. `triedAtMs` is when the launch that met the fault was made. */
export function openBreaker(
  fleet: FleetDraft,
  nodeset: string,
  text: string,
  situation: Situation,
  triedAtMs = situation.nowMs,
): void {
  const breaker = breakerOf(fleet, nodeset, situation);
  const probe = nextProbe("other", breaker.open?.probe ?? breaker.lastProbe, triedAtMs, situation.nowMs);
  openUntilProbe(fleet, nodeset, text, probe, situation);
}

function openUntilProbe(fleet: FleetDraft, nodeset: string, text: string, probe: Probe, situation: Situation): void {
  const breaker = breakerOf(fleet, nodeset, situation);
  if (phaseOf(breaker, situation.nowMs) === "open") return;
  const releases = releasesOf(situation.controls, nodeset);
  fleet.put("breakers", nodeset, { ...breaker, open: { text: keptText(text), releases, probe } });
  fleet.note([], { kind: "alert", code: "breaker-open", text: `Nodeset ${nodeset} is stopped: ${text}` });
}

/**
 * Gives a probe time to each open breaker that lacks one. Older releases opened breakers that only a person could
 * close.
 */
export function scheduleProbes(fleet: FleetDraft, { nowMs }: Situation): void {
  for (const [nodeset, breaker] of Object.entries(fleet.head.breakers)) {
    if (!breaker.open || breaker.open.probe) continue;
    const probe = nextProbe("other", undefined, nowMs, nowMs);
    fleet.put("breakers", nodeset, { ...breaker, open: { ...breaker.open, probe } });
  }
}

/**
 * Drops the breakers of nodesets that have left the configuration. A fallback's also goes once it has let launches through
 * for a day, as it may have been removed.
 */
export function dropUnusedBreakers(fleet: FleetDraft, { config, nowMs }: Situation): void {
  for (const [key, breaker] of Object.entries(fleet.head.breakers)) {
    const [nodeset = "", fallback] = key.split(" ");
    const isOutdated = fallback !== undefined && phaseOf(breaker, nowMs - DAY_MS) === "probing";
    if (isOutdated || !entryOf(config.nodeset, nodeset)) fleet.put("breakers", key, undefined);
  }
}

/**
 * For a create that a repeat cannot mend. If one fallback or job is to blame, and not the nodeset, records that and
 * returns true.
 */
export function blameFallbackOrJob(
  fleet: FleetDraft,
  operation: Operation,
  failure: Failure,
  situation: Situation,
): boolean {
  const { nodeset, jobId, runSeconds, placement } = operation.launch;
  const breaker = breakerOf(fleet, nodeset, situation);
  const shapedBy = (runSeconds ?? placement) === undefined ? undefined : jobId;
  const isFallback = operation.isFallback === true;
  const blame = blameOf({ kind: failure.kind, isFallback, shapedBy, suspect: breaker.suspectJob });
  if (blame === "job") fleet.put("breakers", nodeset, { ...breaker, suspectJob: jobId });
  if (blame === "fallback") openFallbackBreaker(fleet, operation, failure, situation);
  return blame !== "nodeset";
}

/** A VM has joined Slurm. That resets the count of failures, and closes a breaker that is probing. */
export function recordJoin(fleet: FleetDraft, name: string, vm: Vm, situation: Situation): void {
  const nodeset = nodesetNameOf(situation.config, name);
  if (nodeset === undefined) return;
  const breaker = breakerOf(fleet, nodeset, situation);
  if (phaseOf(breaker, situation.nowMs) === "open" || (breaker.failures === 0 && breaker.goodAtMs >= vm.createdAtMs))
    return;
  const { open, suspectJob: _cleared, ...closed } = breaker;
  const goodAtMs = Math.max(breaker.goodAtMs, vm.createdAtMs);
  fleet.put("breakers", nodeset, { ...closed, failures: 0, goodAtMs, ...(open && { lastProbe: open.probe }) });
}

/** What tells whether a VM was made as the nodeset's next one would be. */
interface Origin {
  createdAtMs: number;
  isStale?: true;
}

export function originOf({ createdAtMs, stale }: Vm): Origin {
  return { createdAtMs, ...(stale && { isStale: true }) };
}

export interface BootFailure extends Origin {
  symptom: string;
}

/**
 * The nodeset has got another image or other settings since the VM was made, which may be the cure. A VM that is stale
 * from its start does count: a zone may go on giving out a family's former image.
 */
function isSuperseded({ head }: FleetDraft, nodeset: string, { createdAtMs, isStale }: Origin): boolean {
  return isStale === true && createdAtMs < (entryOf(head.blueprints ?? {}, nodeset)?.sinceMs ?? -Infinity);
}

/** Counts a VM that ran and did not join. `tuning.boot_failures` of them in a row open the breaker. */
export function recordBootFailure(fleet: FleetDraft, name: string, failure: BootFailure, situation: Situation): void {
  const nodeset = nodesetNameOf(situation.config, name);
  if (nodeset === undefined) return;
  const noun = nounOf(situation.config, name);
  fleet.note([name], { kind: "lost", text: `The ${noun} ran but ${failure.symptom}` });
  recordFailedCanary(fleet, nodeset, { ...failure, text: `The new VM of ${name} ${failure.symptom}` }, situation);
  const breaker = breakerOf(fleet, nodeset, situation);
  if (!countsAgainst(breaker, failure.createdAtMs) || isSuperseded(fleet, nodeset, failure)) return;
  const failures = breaker.failures + 1;
  fleet.put("breakers", nodeset, { ...breaker, failures });
  if (failures < situation.config.tuning.boot_failures) return;
  const text = `${failures} ${noun}s in a row failed to join; the last ${failure.symptom}. See ${consoleFolder(nodeset)} in the bucket`;
  openBreaker(fleet, nodeset, text, situation, failure.createdAtMs);
}

/** Counts a VM that reported a failed boot. It counts once, however often its audit event is delivered. */
export function recordReportedFailure(
  fleet: FleetDraft,
  name: string,
  id: string,
  text: string,
  situation: Situation,
): void {
  const vm = fleet.get(name)?.vms.find((each) => each.id === id);
  if (!vm || vm.hasFailedBoot) return;
  fleet.updateVm(name, id, { hasFailedBoot: true, keepsConsole: true });
  recordBootFailure(fleet, name, { ...originOf(vm), symptom: `did not boot: ${text}` }, situation);
}
