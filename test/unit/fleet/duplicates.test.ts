import assert from "node:assert/strict";
import { resolveDuplicates } from "../../../shared/core/fleet/removal/duplicates.ts";
import { eventsOf, fleetOf, LET_GO, NODE, NOW_MS, situationOf, vmWith, ZONE } from "./draft.ts";

describe("of two VMs for one node", () => {
  const YOUNG = { createdAtMs: NOW_MS - 119_999 };
  const SECOND = { flags: [], address: "10.0.0.2" };
  const NEITHER = { flags: [], address: NODE };
  const BOOTING = { ...SECOND, flags: ["POWERING_UP"] };
  const STARTING = { state: "starting" };
  const CASES = [
    ["the one that Slurm does not know goes", { isRegistered: true }, {}, SECOND, "1"],
    ["neither goes until Slurm has said which it knows", { isRegistered: true }, {}, { flags: [] }],
    ["neither goes on a stale report", {}, {}, { ...SECOND, ageSeconds: 61 }],
    ["neither goes while either may yet register", YOUNG, {}, BOOTING],
    ["neither goes while the report lacks the node", YOUNG, {}, { address: "10.0.0.2" }],
    ["a young one goes once the node is up", YOUNG, {}, SECOND, "1"],
    ["one goes after two minutes of boot", { createdAtMs: NOW_MS - 120_000 }, {}, BOOTING, "1"],
    ["one that has yet to run goes at once, beside a registered one", STARTING, { isRegistered: true }, {}, "1"],
    ["one that has yet to run stays, beside one that is not registered", STARTING, {}, {}],
    ["the unregistered one goes, if Slurm has neither address", {}, { isRegistered: true }, NEITHER, "1"],
    ["neither goes under a running job, if Slurm has neither address", {}, {}, { ...NEITHER, job: "RUNNING" }],
    ["the one that Slurm does not know goes under a running job", {}, {}, { ...SECOND, job: "RUNNING" }, "1"],
    ["or else the younger, if that is the first", { createdAtMs: 9 }, {}, NEITHER, "1"],
    ["or else the younger, if that is the second", {}, {}, NEITHER, "2"],
    ["or else the second, if they are as old", { createdAtMs: 5 }, {}, NEITHER, "2"],
    ["or else the one that has yet to run", STARTING, {}, NEITHER, "1"],
    ["or else the younger of two that have yet to run", STARTING, STARTING, NEITHER, "2"],
  ] as const;
  const pair = (first, second) => [vmWith(first), vmWith({ id: "2", address: "10.0.0.2", createdAtMs: 5, ...second })];
  for (const [title, first, second, given, id] of CASES) {
    it(title, () => {
      const fleet = fleetOf({ [NODE]: { vms: pair(first, second) } });
      assert.deepEqual(resolveDuplicates(fleet, situationOf(given)), id ? [] : [{ kind: "report", nodes: NODE }]);
      assert.deepEqual(
        fleet.get(NODE).vms.flatMap((vm) => (vm.doom === "double" ? vm.id : [])),
        id ? [id] : [],
      );
      const alerts = eventsOf(fleet, "alert").map(({ code, nodes, text }) => [code, nodes, text]);
      assert.deepEqual(alerts, id ? [["double", NODE, `The node has a second VM, in ${ZONE}`]] : []);
    });
  }

  it("neither goes if Slurm has forgotten the node, and with it the address and any job", () => {
    const [fleet, situation] = [fleetOf({ [NODE]: { vms: pair({}, {}) } }), situationOf(NEITHER)];
    situation.report.forgotten = new Map([[NODE, { at: 60 }]]);
    resolveDuplicates(fleet, situation);
    assert.deepEqual(eventsOf(fleet, "alert"), []);
  });

  it("neither is a double if one has stopped, or Slurm has let the node go", () => {
    const fleet = fleetOf({ [NODE]: { vms: pair({ state: "stopped" }) }, "lab-cpu-1": { wish: LET_GO, vms: pair() } });
    assert.deepEqual([resolveDuplicates(fleet, situationOf()), eventsOf(fleet, "alert")], [[], []]);
  });
});
