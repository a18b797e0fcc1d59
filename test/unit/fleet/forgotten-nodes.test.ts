/** What a sync pass and an edit do about the nodes that Slurm has forgotten. lost-state.test.ts says which those are. */
import assert from "node:assert/strict";
import { guardedNodes } from "../../../shared/core/controller/lost-state.ts";
import { viewOf } from "../../../shared/core/controller/report.ts";
import {
  describeLostState,
  guardForgottenVms,
  markForgottenVms,
} from "../../../shared/core/fleet/removal/lost-state.ts";
import { testConfig } from "../../support/config.ts";
import { BOOT, eventsOf, fleetOf, LET_GO, NODE, NOW_MS, STAMP, situationOf, UP, vmWith } from "./draft.ts";
import { BOOTING, OFF, stateOf } from "./node-states.ts";

const OTHER = "lab-cpu-1";
const FORGOTTEN = { nodes: NODE, at: 60 };

/** `state` is that of `NODE`, which without it is not in the report. */
function situationWith({ state, forgotten = [FORGOTTEN], ...given } = {}) {
  const groups = state ? [{ nodes: NODE, state: stateOf(state), life: { endedAt: 60, stage: "ended" } }] : [];
  return { ...situationOf(given), report: viewOf({ stamp: STAMP, groups, jobs: [], addresses: [], forgotten }) };
}

describe("the alert for forgotten nodes", () => {
  it("covers a node whose record is from a newer release, since it may have a VM", () => {
    assert.equal(describeLostState(fleetOf({}, {}, [NODE]), situationWith())?.nodes, NODE);
  });

  it("is not raised for a node that has no VM, or without a report", () => {
    assert.equal(describeLostState(fleetOf({}), situationWith()), undefined);
    assert.equal(describeLostState(fleetOf({ [NODE]: {} }), situationOf({ hasReport: false })), undefined);
  });

  const SHORT = testConfig({ tuning: { lost_state_seconds: 1200 } });
  // The report is from 02:46:40.
  for (const [when, sinceMs, config, end] of [
    ["six hours after the first report that lists a node", [], undefined, "08:46"],
    ["six hours after the earliest wait began", [7_200_000, 3_600_000], undefined, "07:00"],
    ["after lost_state_seconds", [3_600_000], SHORT, "01:20"],
  ] as const) {
    it(`says that the VMs go ${when}, and what a person can do`, () => {
      const forgotten = [NODE, OTHER].map((nodes, at) => ({ nodes, at: 60, sinceMs: sinceMs[at] }));
      const { text } = describeLostState(fleetOf({ [NODE]: {}, [OTHER]: {} }), situationWith({ forgotten, config }));
      assert.match(text, new RegExp(`^Slurm has lost its state.* until 1970-01-01 ${end} UTC.* release-forgotten$`));
    });
  }

  it("is raised by every pass, and names a node only in the pass that marks its VM", () => {
    const alertsFor = (vm) => {
      const fleet = fleetOf({ [NODE]: { wish: LET_GO, vms: [vmWith(vm)] }, [OTHER]: {} });
      guardForgottenVms(fleet, situationWith());
      assert.deepEqual(
        [NODE, OTHER].map((name) => fleet.get(name).vms),
        [[vmWith({ isForgotten: true })], [vmWith()]],
      );
      return eventsOf(fleet, "alert").map(({ code, nodes }) => [code, nodes]);
    };
    assert.deepEqual([alertsFor({}), alertsFor({ isForgotten: true })], [[["lost-state", NODE]], [["lost-state", ""]]]);
  });
});

describe("the mark of a forgotten node's VM", () => {
  for (const [title, situation, isKept] of [
    ["goes once the report lists no node", situationWith({ forgotten: [] }), undefined],
    ["goes once the report has no such list", { ...situationOf(), report: { nodes: new Map() } }, undefined],
    ["stays while the report is missing", situationOf({ hasReport: false }), true],
  ] as const) {
    it(title, () => {
      const fleet = fleetOf({ [NODE]: { vms: [vmWith({ isForgotten: true }), vmWith({ id: "2" })] } });
      assert.deepEqual(guardForgottenVms(fleet, situation), { commands: [], taken: [] });
      assert.deepEqual([fleet.get(NODE).vms[0].isForgotten, eventsOf(fleet, "alert")], [isKept, []]);
    });
  }

  it("makes no record for a node that has none", () => {
    const fleet = fleetOf({});
    markForgottenVms(fleet, [NODE], situationWith());
    assert.deepEqual([fleet.records(), eventsOf(fleet, "alert")], [[], []]);
  });
});

describe("new jobs on a forgotten node", () => {
  const RESUMED = { ...BOOT, stamp: 70, endedAt: 70 };
  for (const [title, state, record, outcome, given] of [
    ["are kept off it while it is powered down", OFF, { wish: LET_GO }, "rest"],
    ["are failed if one has taken it", BOOTING, { wish: RESUMED }, "taken"],
    ["need no command if it is DOWN already", "DOWN+POWERED_DOWN: mine", { wish: LET_GO }],
    ["may run if old state shows it up", "IDLE", { wish: UP }],
    ["may run if its VM is gone", OFF, { wish: LET_GO, vms: [] }],
    ["are not judged if Slurm does not know it", undefined, { wish: RESUMED }],
    ["are not judged by an old report", OFF, { wish: LET_GO }, undefined, { ageSeconds: 3600 }],
  ] as const) {
    it(title, () => {
      const { commands, taken } = guardForgottenVms(fleetOf({ [NODE]: record }), situationWith({ state, ...given }));
      const rests = commands.map(({ kind, nodes, reason, untilMs }) => [kind, nodes, reason.split(" ")[0], untilMs]);
      assert.deepEqual(rests, outcome === "rest" ? [["rest", NODE, "slurmburst:lost-state", NOW_MS + 120_000]] : []);
      assert.deepEqual(taken, outcome === "taken" ? [NODE] : []);
    });
  }
});

describe("an edit that affects a node", () => {
  /** The stage of its life in the last report and in the ledger, and its state now. */
  for (const [title, reported, stage, state, isGuarded, forgotten] of [
    ["waits if the report lists it as forgotten", "ended", "ended", OFF, true, [FORGOTTEN]],
    ["waits if it was up, and is off with no suspend", "up", "up", OFF, true],
    ["waits if it was up, is off, and the ledger lacks it", "up", undefined, OFF, true],
    ["goes on if it was suspended since", "up", "ended", OFF, false],
    ["goes on if it was only booting", "waking", "waking", OFF, false],
    ["goes by its jobs if it is still up", "up", "up", "IDLE", false],
  ] as const) {
    it(title, () => {
      const report = { groups: [{ nodes: NODE, life: { stage: reported } }], forgotten };
      const lives = new Map(stage ? [[NODE, { stage }]] : []);
      const guarded = guardedNodes(report, lives, [{ nodes: NODE, ...stateOf(state) }]);
      assert.deepEqual([...guarded], isGuarded ? [NODE] : []);
    });
  }
});
