import assert from "node:assert/strict";
import { continueWait, isAheadOf, remembersRun, signOfLoss } from "../../../shared/core/controller/lost-state.ts";
import { recordVm } from "../../../shared/core/fleet/intake/apply-sighting.ts";
import { applyHookMessage } from "../../../shared/core/fleet/intake/apply-wish.ts";
import { dueCauseOf } from "../../../shared/core/fleet/removal/removal-gate.ts";
import { isForgottenVm } from "../../../shared/core/fleet/removal/lost-state.ts";
import { BOOT, fleetOf, LET_GO, NODE, SILENT_CONFIG, SUSPENDED, situationOf, UP, vmWith } from "./draft.ts";

function state(text) {
  const [words, reason] = text?.split(": ") ?? [];
  const [base, ...flags] = words?.split("+") ?? [];
  return base && { base, flags, reason };
}
const [BUSY, OFF, BOOTING] = ["ALLOCATED", "IDLE+POWERED_DOWN", "ALLOCATED+POWERING_UP"];

describe("a node's change between two reports", () => {
  for (const [title, before, now, facts, sign] of [
    ["from busy to powered down", BUSY, OFF, { isJobLost: true }, "proof"],
    ["from idle to powered down", "IDLE", OFF, {}, "proof"],
    ["to unknown, on a controller without its nodes", BUSY, undefined, {}, "proof"],
    ["to a new job's boot", BUSY, BOOTING, { isJobLost: true, isResumed: true }, "proof"],
    ["to an old snapshot in which it is up", BUSY, "IDLE", { isJobFromFuture: true }, "proof"],
    ["by a person's power_up under a job", BUSY, BOOTING, { isResumed: true }, "hint"],
    ["by a person's power_up while idle", "IDLE", "IDLE+POWERED_DOWN+POWER_UP", {}, "hint"],
    ["by a job's reboot whose hook has yet to run", BUSY, BOOTING, {}, "hint"],
    ["to a new job's boot whose hook has yet to run", BUSY, BOOTING, { isJobLost: true }, "proof"],
    ["by a timeout whose hook has yet to run", "IDLE", "DOWN+POWERED_DOWN: ResumeTimeout reached", {}, "hint"],
    ["to powered down, and DOWN for a cool-down", BUSY, "DOWN+POWERED_DOWN: slurmburst:quota", {}, "proof"],
    ["from booting to powered down", BOOTING, OFF, {}, "hint"],
    ["to powered down after a resume that no report showed", undefined, OFF, { isResumed: true }, "hint"],
    ["through a restart or a takeover", BUSY, BUSY, {}, undefined],
    ["by the end of its job", BUSY, "IDLE", { isJobLost: true }, undefined],
    ["by a suspend whose hook is lost", "IDLE", "IDLE+POWERING_DOWN", {}, undefined],
    ["to unknown, after a resume", BUSY, undefined, { isResumed: true }, "hint"],
    ["by a suspend", BUSY, OFF, { isJobLost: true, hasEnded: true }, undefined],
    ["by a suspend and then a resume", BUSY, BOOTING, { isJobLost: true, hasEnded: true }, undefined],
    ["by a resume and then a suspend", BUSY, OFF, { isJobLost: true, hasEnded: true, isResumed: true }, "proof"],
    [
      "by a resume and a power-down that is pending",
      BUSY,
      "IDLE+POWER_DOWN",
      { isJobLost: true, isResumed: true },
      "proof",
    ],
    ["by a resume whose hook came late", BUSY, "IDLE", { isJobLost: true, isResumed: true }, undefined],
    ["by a whole life", undefined, OFF, { hasEnded: true, isResumed: true }, undefined],
    ["by the end of a power-down", "IDLE+POWERING_DOWN", OFF, {}, undefined],
    ["in a boot that goes on", BOOTING, BOOTING, {}, undefined],
  ] as const) {
    it(`${title} is ${sign ?? "no sign"} of lost state`, () => {
      assert.equal(signOfLoss({ before: state(before), now: state(now), ...facts }), sign);
    });
  }
});

describe("a job that the last report showed as running", () => {
  const RAN = { id: 7, state: "RUNNING", nodes: NODE, user: "ada" };
  for (const [title, now, isRemembered] of [
    ["is remembered while it runs", RAN, true],
    ["is remembered after its end", { ...RAN, state: "COMPLETED" }, true],
    ["is remembered after a requeue", { ...RAN, state: "PENDING", facts: { requeues: 1 } }, true],
    ["is lost if Slurm does not list it", undefined, false],
    ["is lost if it waits for its first run", { ...RAN, state: "PENDING" }, false],
    ["is lost if it boots for its first run", { ...RAN, state: "CONFIGURING", facts: {} }, false],
    ["is lost if its id is another user's", { ...RAN, user: "other" }, false],
  ] as const) {
    it(title, () => assert.equal(remembersRun(RAN, now), isRemembered));
  }
});

describe("Slurm's job counter", () => {
  for (const [title, next, id, isAhead] of [
    ["is past an earlier job", 501, 500, false],
    ["has gone back to the job's id", 500, 500, true],
    ["has gone back to the start", 100, 500, true],
    ["has wrapped", 103, 9990, false],
    ["has gone back if that way is shorter", 1100, 6049, true],
    ["has wrapped if that way is as short", 1100, 6050, false],
    ["has gone back to the last id", 10_000, 10_000, true],
    ["says nothing of an id just past its range", 9999, 10_001, false],
    ["says nothing of an id outside its range", 200, 67_108_900, false],
  ] as const) {
    it(title, () => assert.equal(isAheadOf({ next, first: 100, max: 10_000 }, id), isAhead));
  }
});

describe("the wait of a forgotten node", () => {
  const [IDLE, RAN] = [
    { at: 60, sinceMs: 0 },
    { at: 60, sinceMs: 0, job: 7 },
  ];
  for (const [title, forgotten, before, now, facts, outcome] of [
    ["counts from when the bucket stored its first report", { at: 60 }, OFF, OFF, {}, { sinceMs: 500_000 }],
    ["goes on until its limit", RAN, OFF, OFF, { waitMs: 500_001 }, RAN],
    ["goes on when the last report's time is unknown", RAN, OFF, OFF, { waitMs: 1, reportedAtMs: undefined }, RAN],
    ["ends at its limit", RAN, OFF, OFF, { waitMs: 500_000 }, "expired"],
    ["ends with a release", RAN, OFF, OFF, { isReleased: true }, "released"],
    ["ends when its job is back", RAN, OFF, BUSY, { isJobBack: true }, "back"],
    ["ends when it is up, if it ran no job", IDLE, OFF, "IDLE", {}, "back"],
    ["goes on while it does not answer", RAN, OFF, `${BUSY}+NOT_RESPONDING`, { isJobBack: true }, RAN],
    ["goes on while it is DOWN", IDLE, OFF, "DOWN", {}, IDLE],
    ["goes on when it is first up without its job", RAN, OFF, "IDLE", {}, { upSinceMs: undefined }],
    ["notes since when it answers", RAN, "IDLE", "IDLE", {}, { upSinceMs: 500_000 }],
    ["ends once it has answered for two minutes", { ...RAN, upSinceMs: 380_000 }, "IDLE", "IDLE", {}, "back"],
    ["ends with a late suspend, if it ran no job", IDLE, OFF, OFF, { isSuspended: true }, "released"],
    ["outlasts a suspend, if it ran a job", RAN, OFF, OFF, { isSuspended: true }, RAN],
    ["goes on while Slurm does not know the node", IDLE, OFF, undefined, {}, { ...IDLE, isResumed: undefined }],
    ["remembers a resume that no state showed", IDLE, OFF, OFF, { isResumed: true }, { isResumed: true }],
    ["still remembers it later", { ...IDLE, isResumed: true }, OFF, OFF, {}, { isResumed: true }],
    ["remembers a resume", IDLE, OFF, BOOTING, { isResumed: true }, { isResumed: true }],
    ["remembers a resume whose hook call was lost", IDLE, OFF, BOOTING, {}, { isResumed: true }],
    ["outlasts the suspend after such a resume", IDLE, BOOTING, OFF, { isSuspended: true }, IDLE],
    ["outlasts the suspend after a resume", { ...IDLE, isResumed: true }, BOOTING, OFF, { isSuspended: true }, IDLE],
  ] as const) {
    it(title, () => {
      const given = { before: state(before), now: state(now), reportedAtMs: 500_000, waitMs: 1e9, ...facts };
      const next = continueWait(forgotten, given);
      assert.deepEqual(next, typeof outcome === "string" ? outcome : { ...next, at: 60, ...outcome });
    });
  }
});

describe("a forgotten node's VM", () => {
  function situationAfterLoss(given = {}) {
    const situation = situationOf(given);
    return {
      ...situation,
      report: situation.report && {
        ...situation.report,
        forgotten: new Map([[NODE, { at: 60, isResumed: given.isResumed }]]),
      },
    };
  }
  const LATER = { stamp: 70, endedAt: 70 };

  for (const [title, vm, wish, isKept, given] of [
    ["is kept", {}, LET_GO, true],
    ["is kept if slurm-gcp made it", { generation: undefined }, LET_GO, true],
    ["is kept while old state shows the node up", {}, UP, true],
    ["is kept through a suspend after the loss", {}, { ...SUSPENDED, ...LATER }, true],
    ["is kept through a resume after that", {}, { ...BOOT, ...LATER }, true],
    ["is kept through a suspend at the very stamp of the loss", {}, { ...SUSPENDED, endedAt: 60 }, true],
    ["is kept after an earlier suspend if the node was resumed", {}, SUSPENDED, true, { isResumed: true }],
    ["is not kept if it is a second VM", { doom: "double" }, { ...SUSPENDED, ...LATER }, false],
    ["is not kept if it was suspended before the loss", {}, SUSPENDED, false],
    ["is not kept if it was made after the loss", { generation: 60 }, LET_GO, false],
    ["is not kept if it has stopped", { state: "stopped" }, LET_GO, false],
    ["is not kept if it has lost its host", { doom: "lost" }, LET_GO, false],
    ["is not kept if its delete was called", { deleteAfterMs: 1 }, LET_GO, false],
    ["is kept if its delete was called for silence", { deleteAfterMs: 1, silentSince: 50 }, LET_GO, true],
    ["is kept by its mark while the report is missing", { isForgotten: true }, LET_GO, true, { hasReport: false }],
  ] as const) {
    it(title, () => assert.equal(isForgottenVm(NODE, vmWith(vm), wish, situationAfterLoss(given)), isKept));
  }

  it("gets its mark as soon as rebuilt records find it, and so outlasts the report", () => {
    const fleet = fleetOf({ [NODE]: { wish: { ...SUSPENDED, ...LATER }, vms: [] } });
    const { id, zone, machineType, spot, generation, createdAtMs } = vmWith();
    const machine = { name: NODE, id, zone, state: "running", machineType, spot, generation, createdAtMs };
    recordVm(fleet, machine, situationAfterLoss({}));
    const record = fleet.get(NODE);
    assert.equal(dueCauseOf(fleet, NODE, record, record.vms[0], situationOf({ hasReport: false })), undefined);
  });

  it("gets its mark from a suspend that comes before any sync pass, and so outlasts the report", () => {
    const fleet = fleetOf({ [NODE]: {} });
    const situation = situationAfterLoss({ stamp: 60, flags: ["POWERED_DOWN"] });
    applyHookMessage(fleet, { kind: "suspend", nodes: NODE, stamp: 70 }, situation);
    const record = fleet.get(NODE);
    assert.equal(record.wish.want, "gone");
    assert.equal(dueCauseOf(fleet, NODE, record, record.vms[0], situationOf({ hasReport: false })), undefined);
  });

  for (const [title, wish, given, cause] of [
    ["does not pass the gate for a suspend", { ...SUSPENDED, ...LATER }, {}, undefined],
    ["does not pass the gate for a fresh boot", { ...BOOT, ...LATER }, {}, undefined],
    ["passes the gate after delete_when_silent_seconds", LET_GO, { config: SILENT_CONFIG, ageSeconds: 601 }, "silent"],
  ] as const) {
    it(title, () => {
      const fleet = fleetOf({ [NODE]: { wish } });
      assert.equal(dueCauseOf(fleet, NODE, fleet.get(NODE), vmWith(), situationAfterLoss(given)), cause);
    });
  }
});
