import assert from "node:assert/strict";
import { viewOf } from "../../../shared/core/controller/report.ts";
import { applyHookMessage, applyLackingJobs, applyWish } from "../../../shared/core/fleet/intake/apply-wish.ts";
import { claimDeletes } from "../../../shared/core/fleet/removal/deletes.ts";
import { BOOT, eventsOf, fleetOf, NODE, NOW_MS, situationOf, verdictWith, vmWith } from "./draft.ts";

describe("a report that is ahead of the resume's message", () => {
  it("brings in the nodes of every job that shares a booting node, so that each job gets one zone", () => {
    const state = { base: "MIXED", flags: ["POWERING_UP"] };
    const report = viewOf({
      stamp: 100,
      configVersion: "other",
      groups: [{ nodes: "lab-cpu-[0-4]", state, life: { endedAt: 10, stage: "waking" } }],
      jobs: ["lab-cpu-[0-2]", "lab-cpu-[2-3]", "lab-cpu-4"].map((nodes, id) => ({ id, nodes, state: "CONFIGURING" })),
      addresses: [],
      answers: [],
    });
    const attempt = { sinceMs: NOW_MS, check: "due", refusals: [], faults: 0 };
    const fleet = fleetOf({ [NODE]: { wish: BOOT, vms: [], attempt } });
    applyLackingJobs(fleet, { ...situationOf(), report });
    assert.deepEqual(
      fleet
        .records()
        .map(([name]) => name)
        .sort(),
      [0, 1, 2, 3].map((index) => `lab-cpu-${index}`),
    );
  });
});

describe("a suspend, while there is no report", () => {
  const CASES = [
    ["counts for a VM that these records made", [vmWith()], "gone"],
    ["counts for a node that has no VM yet", [], "gone"],
    [
      "waits for a report if the VM was only found, as after a loss of the records",
      [vmWith({ isClaimed: undefined })],
      "boot",
    ],
  ] as const;
  for (const [title, vms, want] of CASES) {
    it(title, () => {
      const fleet = fleetOf({ [NODE]: { wish: BOOT, vms } });
      applyHookMessage(fleet, { kind: "suspend", nodes: NODE, stamp: 60 }, situationOf({ hasReport: false }));
      assert.equal(fleet.get(NODE).wish.want, want);
    });
  }

  for (const [title, situation, deletes] of [
    ["deletes nothing at first", situationOf({ hasReport: false }), 0],
    [
      "deletes the VM if none has come after two minutes",
      { ...situationOf({ hasReport: false }), nowMs: NOW_MS + 120_000 },
      1,
    ],
    ["deletes the VM as soon as a report confirms it", situationOf({ flags: ["POWERED_DOWN"] }), 1],
    ["deletes nothing if the next report shows that the node has come back", situationOf({ flags: [] }), 0],
  ] as const) {
    it(title, () => {
      const fleet = fleetOf({ [NODE]: {} });
      applyHookMessage(fleet, { kind: "suspend", nodes: NODE, stamp: 60 }, situationOf({ hasReport: false }));
      assert.equal(claimDeletes(fleet, situation).length, deletes);
    });
  }
});

describe("a change of a booting node's jobs", () => {
  const attempt = { sinceMs: 0, check: "done", refusals: [], faults: 0 };
  const CASES = [
    ["leaves the launch without a job if another takes the node", "launch", [7], [8], true],
    ["leaves the launch without a job if none does", "launch", [7], undefined, true],
    ["keeps the launch's job if another comes beside it", "launch", [7], [8, 7], undefined],
    ["gives a job to a launch that began before a report named it", "launch", undefined, [7], undefined],
    ["marks nothing before a launch", undefined, [7], [8], undefined],
  ] as const;
  for (const [title, claim, before, after, isJobless] of CASES) {
    it(title, () => {
      const fleet = fleetOf({ [NODE]: { wish: { ...BOOT, jobs: before }, vms: [], claim, attempt } });
      applyWish(fleet, NODE, { ...BOOT, stamp: BOOT.stamp + 1, jobs: after }, situationOf());
      assert.equal(fleet.get(NODE).attempt.isJobless, isJobless);
    });
  }
});

describe("a resume of a node that is still to be failed, as after Slurm has lost its state", () => {
  const attempt = { sinceMs: 0, check: "done", refusals: [], faults: 0 };
  for (const [title, call, jobs, told] of [
    ["puts the cause in the history of its new job", 60, [8], [[8, "vm-stopped"]]],
    ["adds nothing for the job that has been told", 60, [7], []],
    ["adds nothing without a new call", 50, [8], []],
  ] as const) {
    it(title, () => {
      const wish = { ...BOOT, call: 50, jobs: [7] };
      const fleet = fleetOf({ [NODE]: { wish, vms: [], attempt, verdict: verdictWith() } });
      applyWish(fleet, NODE, { ...BOOT, stamp: 60, call, jobs }, situationOf());
      assert.deepEqual(
        eventsOf(fleet, "failed").map(({ job, code }) => [job, code]),
        told,
      );
      assert.equal(eventsOf(fleet, "wanted").length, told.length);
    });
  }
});
