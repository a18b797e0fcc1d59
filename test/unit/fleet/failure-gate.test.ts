import assert from "node:assert/strict";
import { correctVerdict, failNode, takeUnsentVerdicts } from "../../../shared/core/fleet/failure/failure-gate.ts";
import { REASON_CODES } from "../../../shared/core/slurm/reasons.ts";
import { BOOT, eventsOf, fleetOf, NODE, situationOf, verdictWith, vmWith } from "./draft.ts";

const BUSY = { job: "RUNNING" };
const HELD = { held: [NODE] };
const LOST = { code: "vm-vanished", text: "It is gone", evenIfUp: true };
const NO_VM = { code: "no-capacity", text: "There is none", evenIfUp: false };
const one = (change) => ({ vms: [vmWith(change)] });

function isFailed(record, verdict, given) {
  const fleet = fleetOf({ [NODE]: record });
  failNode(fleet, NODE, verdict, 7, situationOf(given));
  return fleet.get(NODE).verdict?.code === verdict.code;
}

describe("the failure gate", () => {
  const CASES = [
    ["with no VM", { vms: [] }, LOST, {}, true],
    ["with no VM, under a job and a hold", { vms: [] }, LOST, { ...BUSY, ...HELD }, true],
    ["whose VM has stopped under a job", one({ state: "stopped" }), LOST, BUSY, true],
    ["with only a double left", one({ doom: "double" }), LOST, BUSY, true],
    ["whose VM works", {}, LOST, {}, false],
    ["with one VM that works and one that is lost", { vms: [vmWith({ doom: "lost" }), vmWith()] }, LOST, {}, false],
    ["whose VM runs on after its delete was accepted", one({ isDeleting: true }), LOST, {}, false],
    ["whose VM the last release marked in a silence", one({ doom: "silent" }), LOST, {}, false],
    ["whose VM is being made", { vms: [], claim: "launch" }, LOST, {}, false],
    ["whose idle VM is to go", one({ doom: "lost" }), LOST, {}, true],
    ["that gets no VM", { wish: BOOT, vms: [], claim: "launch" }, NO_VM, {}, true],
    ["whose job gets no other VM", { wish: BOOT }, NO_VM, { job: "CONFIGURING", ...HELD }, true],
    ["that is powered up again under a job", { wish: { ...BOOT, wasUp: true } }, NO_VM, BUSY, false],
    [
      "that is powered up again under a job, without a VM",
      { wish: { ...BOOT, wasUp: true }, vms: [] },
      NO_VM,
      BUSY,
      true,
    ],
    ["that has lost its VM while it was being failed", { vms: [], verdict: verdictWith(NO_VM) }, LOST, {}, true],
    ["a second time for a loss", { vms: [], verdict: verdictWith() }, LOST, {}, false],
    ["for its boot after a loss", { vms: [], verdict: verdictWith() }, NO_VM, {}, false],
    ["a second time for its boot", { vms: [], verdict: verdictWith({ evenIfUp: false }) }, NO_VM, {}, false],
  ] as const;
  for (const [what, record, verdict, given, isExpected] of CASES) {
    it(`${isExpected ? "fails" : "does not fail"} a node ${what}`, () =>
      assert.equal(isFailed(record, verdict, given), isExpected));
  }

  for (const [what, given] of [
    ["a job", BUSY],
    ["a hold", HELD],
  ] as const) {
    it(`overrides ${what} on a VM that is still on only for the listed causes`, () => {
      const codes = REASON_CODES.filter((code) => isFailed(one({ doom: "lost" }), { ...LOST, code }, given));
      assert.deepEqual(codes.sort(), ["boot-failed", "host-error", "preempted", "reservation-closed", "vm-deleted"]);
    });
  }

  it("gives a verdict on the present life, keeps the job to hold, and has it sent anew", () => {
    const fleet = fleetOf({ [NODE]: { vms: [], verdict: { ...NO_VM, life: 1, holdJob: 7, isSent: true } } });
    for (const name of [NODE, "lab-cpu-1"]) failNode(fleet, name, LOST, 7, situationOf());
    assert.deepEqual(fleet.get(NODE).verdict, { ...LOST, life: 50, holdJob: 7, isSent: undefined });
    assert.deepEqual(eventsOf(fleet, "failed"), [
      { kind: "failed", code: LOST.code, text: LOST.text, job: 7, nodes: NODE },
    ]);
  });

  const HOLD = "Job 7 is held, after 3 tries (scontrol release 7 tries again): ";
  const HOLDING = { ...NO_VM, text: `${HOLD}No zone has one`, holdJob: 7 };

  it("still says that the job is held when a lost VM replaces the cause, and when that cause is corrected", () => {
    const fleet = fleetOf({ [NODE]: { vms: [], verdict: { ...HOLDING, life: 1 } } });
    failNode(fleet, NODE, { ...LOST, guessedAtMs: 5 }, 7, situationOf());
    assert.equal(fleet.get(NODE).verdict.text, `${HOLD}${LOST.text}`);
    assert.equal(eventsOf(fleet, "failed")[0].text, `${HOLD}${LOST.text}`);
    correctVerdict(fleet, NODE, 5, { code: "preempted", text: "Taken" });
    assert.equal(fleet.get(NODE).verdict.text, `${HOLD}Taken`);
  });

  it("says it once if both verdicts hold the job", () => {
    const fleet = fleetOf({ [NODE]: { vms: [], verdict: { ...HOLDING, life: 1 } } });
    failNode(fleet, NODE, { ...HOLDING, evenIfUp: true }, 7, situationOf());
    assert.equal(fleet.get(NODE).verdict.text, HOLDING.text);
  });

  it("notes when a cause was guessed, and corrects only that guess", () => {
    const fleet = fleetOf({ [NODE]: { vms: [] }, "lab-cpu-1": {} });
    failNode(fleet, NODE, { ...LOST, guessedAtMs: 5 }, 7, situationOf());
    assert.equal(eventsOf(fleet, "failed")[0].guessedAtMs, 5);
    const codesAfter = (guessedAtMs, code) =>
      [NODE, "lab-cpu-1", "lab-cpu-2"].map((name) => {
        correctVerdict(fleet, name, guessedAtMs, { code, text: "It ended" });
        return fleet.get(name)?.verdict?.code;
      });
    assert.deepEqual(codesAfter(4, "host-error"), [LOST.code, undefined, undefined]);
    assert.deepEqual(codesAfter(5, "preempted"), ["preempted", undefined, undefined]);
    assert.deepEqual(codesAfter(5, "host-error"), ["preempted", undefined, undefined]);
  });

  const SENDING = [
    ["sends a verdict that still holds", { vms: [], verdict: verdictWith() }, [NODE], true],
    ["sends no verdict twice", { vms: [], verdict: verdictWith({ isSent: true }) }, [], true],
    ["withdraws a verdict on a node that has got a VM", { verdict: verdictWith() }, [], undefined],
    [
      "withdraws a verdict on a node that is getting one",
      { vms: [], claim: "launch", verdict: verdictWith() },
      [],
      undefined,
    ],
    ["sends nothing without a verdict", {}, [], undefined],
  ] as const;
  for (const [title, record, sent, isSent] of SENDING) {
    it(title, () => {
      const fleet = fleetOf({ [NODE]: record });
      assert.deepEqual(
        takeUnsentVerdicts(fleet, situationOf()).map(([name]) => name),
        sent,
      );
      assert.deepEqual(fleet.get(NODE).verdict, isSent && verdictWith({ isSent }));
    });
  }
});
