import assert from "node:assert/strict";
import { viewOf } from "../../../shared/core/controller/report.ts";
import { dueWorkIn } from "../../../shared/core/fleet/due-work.ts";
import { applyLackingJobs } from "../../../shared/core/fleet/intake/apply-wish.ts";
import { readyUnits } from "../../../shared/core/fleet/launch/plan.ts";
import { testConfig } from "../../support/config.ts";
import { BOOT, fleetOf, manyOf, NOW_MS, SLICE_CONFIG, STAMP, situationOf, vmWith } from "./draft.ts";

const COUNT = 9000;
const config = testConfig({ nodeset: { cpu: { node_count_dynamic_max: COUNT } } });
const waiting = (change = {}) => ({
  wish: BOOT,
  vms: [],
  attempt: { sinceMs: NOW_MS, check: "done", refusals: [], faults: 0, ...change },
});
const readyIn = (fleet, situation) => readyUnits(fleet, situation).flatMap(({ booting }) => booting);

describe("a backlog of more nodes than one plan can launch", () => {
  const situation = situationOf({ config, hasReport: false });

  it("gives a plan its oldest 8,000, and hides no node that has a job or a name to check", () => {
    const fleet = fleetOf({
      ...manyOf(COUNT, waiting()),
      "lab-cpu-8997": waiting({ sinceMs: NOW_MS - 1 }),
      "lab-cpu-8998": waiting({ check: "forced" }),
      "lab-cpu-8999": { ...waiting(), wish: { ...BOOT, jobs: [7] } },
    });
    const ready = readyIn(fleet, situation);
    assert.deepEqual(
      [ready.length, ready[0], ready.slice(-3)],
      [8002, "lab-cpu-8997", ["lab-cpu-7998", "lab-cpu-8998", "lab-cpu-8999"]],
    );
  });

  it("is not hidden by older nodes that are claimed or postponed", () => {
    for (const older of [{ ...waiting(), claim: "launch" }, waiting({ notBeforeMs: NOW_MS + 1 })]) {
      const fleet = fleetOf({ ...manyOf(COUNT, older), "lab-cpu-8999": waiting() });
      assert.deepEqual([readyIn(fleet, situation), dueWorkIn(fleet, situation).isCreateDue], [["lab-cpu-8999"], true]);
    }
  });

  it("is not hidden by a node that waits for its TPU slice", () => {
    const fleet = fleetOf({
      "lab-t-0": waiting({ sinceMs: 0 }),
      "lab-t-1": { wish: { ...BOOT, want: "gone" }, vms: [vmWith({ isDeleting: true, generation: 0 })] },
      "lab-cpu-0": waiting(),
    });
    const withSlices = situationOf({ config: SLICE_CONFIG, hasReport: false });
    assert.deepEqual([readyIn(fleet, withSlices), dueWorkIn(fleet, withSlices).isCreateDue], [["lab-cpu-0"], true]);
  });

  it("launches no node that the report shows as let go, however far the front moves", () => {
    const group = (nodes, flag) => ({ nodes, state: { base: "IDLE", flags: [flag] }, life: { endedAt: 10 } });
    const groups = [
      group("lab-cpu-[0-499,8000-8899]", "POWERED_DOWN"),
      group("lab-cpu-[500-7999,8900-8999]", "POWERING_UP"),
    ];
    const report = viewOf({ stamp: STAMP, configVersion: "other", groups, jobs: [], addresses: [], answers: [] });
    const reported = { ...situationOf({ config }), report };
    const fleet = fleetOf(manyOf(COUNT, { ...waiting(), wish: { ...BOOT, isAsked: undefined } }));
    applyLackingJobs(fleet, reported);
    assert.equal(readyIn(fleet, reported).length, 7600);
  });
});
