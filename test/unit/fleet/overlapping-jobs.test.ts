import assert from "node:assert/strict";
import { isBlocked, unitsOf } from "../../../shared/core/fleet/launch/units.ts";
import { BOOT, fleetOf, situationOf, UP, verdictWith } from "./draft.ts";

const ATTEMPT = { sinceMs: 0, check: "done", refusals: [], faults: 0 };
const claimed = (wish, jobs) => ({ wish: { ...wish, call: 1, jobs }, vms: [], claim: "running" });
const failed = (evenIfUp) => ({ ...claimed(BOOT, [4, 5]), verdict: verdictWith({ evenIfUp }) });

describe("a launch for job 5, while another node's create still runs", () => {
  for (const [title, other, waits] of [
    ["that node boots for it, with another job first", claimed(BOOT, [4, 5]), true],
    ["that node is already up for it, with another job first", claimed(UP, [4, 5]), true],
    ["that node is failed with its first job, and may yet come up", failed(false), true],
    ["that node is failed for good", failed(true), false],
    ["that node is already up for it alone", claimed(UP, [5]), true],
    ["that node is already up for another job", claimed(UP, [4]), false],
  ] as const) {
    it(`${waits ? "waits to learn the zone" : "goes ahead"} if ${title}`, () => {
      const lacking = { wish: { ...BOOT, call: 1, jobs: [5] }, vms: [], attempt: ATTEMPT };
      const [fleet, situation] = [fleetOf({ "lab-cpu-0": other, "lab-cpu-1": lacking }), situationOf()];
      const unit = unitsOf(fleet, situation).find(({ job }) => job === 5);
      assert.equal(isBlocked(fleet, unit, situation), waits);
    });
  }
});

describe("a launch for job 5, after the job that its other new node was made for has ended", () => {
  for (const [title, wish, call, zones] of [
    ["goes to that node's zone", UP, 1, ["us-central1-b"]],
    ["goes to that node's zone if it still boots", BOOT, 1, ["us-central1-b"]],
    ["is not bound by a node of an earlier resume call", UP, 0, []],
    ["is not bound by a booting node of an earlier resume call", BOOT, 0, []],
  ] as const) {
    it(title, () => {
      const vm = { id: "1", zone: "us-central1-b", state: "running", createdAtMs: 5, generation: 20, isClaimed: true };
      const fleet = fleetOf({
        "lab-cpu-0": { wish: { ...wish, call, jobs: [5] }, vms: [{ ...vm, hasJoined: wish.wasUp }] },
        "lab-cpu-1": { wish: { ...BOOT, call: 1, jobs: [5] }, vms: [], attempt: ATTEMPT },
      });
      const [{ joined }] = unitsOf(fleet, situationOf());
      assert.deepEqual(
        joined.map(([, { zone }]) => zone),
        zones,
      );
    });
  }
});
