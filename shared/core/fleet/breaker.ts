import { consoleFolder } from "../deployment.ts";
import { nodesetNameOf, nounOf } from "../names.ts";
import { entryOf, type Fleet } from "./fleet.ts";
import type { Cause, Head, Vm } from "./records.ts";
import type { Situation } from "./situation.ts";

type Breaker = Head["breakers"][string];

const CLOSED: Breaker = { failures: 0, goodAtMs: 0 };
/** VMs made this close together boot the same way. If one of them joins, the others' fault is their own. */
const SAME_WAVE_MS = 30_000;

function breakerOf({ head }: Fleet, nodeset: string, { controls }: Situation): Breaker {
  const breaker = entryOf(head.breakers, nodeset) ?? CLOSED;
  const isReleased = breaker.open && breaker.open.releases !== (entryOf(controls.releases, nodeset) ?? 0);
  return isReleased ? CLOSED : breaker;
}

/** Why nothing is launched for this nodeset until a person releases it. */
export function openBreaker(fleet: Fleet, nodeset: string, situation: Situation): Cause | undefined {
  const { open } = breakerOf(fleet, nodeset, situation);
  return open && { code: "breaker-open", text: `${open.text} (then run: slurmburst release ${nodeset})` };
}

export function trip(fleet: Fleet, nodeset: string, text: string, situation: Situation): void {
  const breaker = breakerOf(fleet, nodeset, situation);
  if (breaker.open) return;
  const releases = entryOf(situation.controls.releases, nodeset) ?? 0;
  fleet.put("breakers", nodeset, { ...breaker, open: { text, releases } });
  fleet.note([], { kind: "alert", code: "breaker-open", text: `Nodeset ${nodeset} is paused: ${text}` });
}

export function noteJoin(fleet: Fleet, name: string, vm: Vm, situation: Situation): void {
  const nodeset = nodesetNameOf(situation.config, name);
  if (nodeset === undefined) return;
  const breaker = breakerOf(fleet, nodeset, situation);
  if (breaker.open || (breaker.failures === 0 && breaker.goodAtMs >= vm.createdAtMs)) return;
  fleet.put("breakers", nodeset, { failures: 0, goodAtMs: Math.max(breaker.goodAtMs, vm.createdAtMs) });
}

export interface BootFailure {
  createdAtMs: number;
  symptom: string;
}

export function noteBootFailure(fleet: Fleet, name: string, failure: BootFailure, situation: Situation): void {
  const nodeset = nodesetNameOf(situation.config, name);
  if (nodeset === undefined) return;
  const noun = nounOf(situation.config, name);
  fleet.note([name], { kind: "lost", text: `The ${noun} ran but ${failure.symptom}` });
  const breaker = breakerOf(fleet, nodeset, situation);
  if (breaker.open || failure.createdAtMs <= breaker.goodAtMs + SAME_WAVE_MS) return;
  const failures = breaker.failures + 1;
  fleet.put("breakers", nodeset, { ...breaker, failures });
  if (failures < situation.config.tuning.boot_failures) return;
  const text = `${failures} ${noun}s in a row failed to join; the last ${failure.symptom}. See ${consoleFolder(nodeset)} in the bucket`;
  trip(fleet, nodeset, text, situation);
}

/** Counts a VM's own report, once however often its event is delivered. */
export function noteReportedFailure(fleet: Fleet, name: string, id: string, text: string, situation: Situation): void {
  const vm = fleet.get(name)?.vms.find((each) => each.id === id);
  if (!vm || vm.hasFailedBoot) return;
  fleet.updateVm(name, id, { hasFailedBoot: true, keepsConsole: true });
  noteBootFailure(fleet, name, { createdAtMs: vm.createdAtMs, symptom: `did not boot: ${text}` }, situation);
}
