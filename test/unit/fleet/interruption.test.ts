import assert from "node:assert/strict";
import { basisOf } from "../../../shared/core/fleet/intake/sighting.ts";
import {
  applyBootFailure,
  applyInterruption,
  mayHaveFailedBoot,
  mayMissVms,
  responseTo,
} from "../../../shared/core/fleet/intake/interruption.ts";
import { settleLaunch } from "../../../shared/core/fleet/launch/settle.ts";
import { BOOT, fleetOf, LET_GO, NODE, NOW_MS, SUSPENDED, situationOf, UP, verdictWith, vmWith, ZONE } from "./draft.ts";

const recordOf = (change) => ({ wish: UP, vms: [], ...change });
const one = (change = {}) => recordOf({ vms: [vmWith(change)] });
const machineWith = (change = {}) => {
  const { isClaimed: _, ...vm } = vmWith({ createdAtMs: NOW_MS, ...change });
  return { name: NODE, ...vm };
};

describe("an audit event for VM 1", () => {
  for (const [what, record, isByGuest, isExpected] of [
    ["powered itself off before it joined", one(), true, true],
    ["powered itself off, and is not recorded", undefined, true, true],
    ["powered itself off after it joined", one({ hasJoined: true }), true, false],
    ["powered itself off, beside another that joined", one({ id: "2", hasJoined: true }), true, true],
    ["was stopped from outside", one(), undefined, false],
  ] as const) {
    it(`${isExpected ? "has" : "does not have"} the boot report read if the VM ${what}`, () =>
      assert.equal(mayHaveFailedBoot(record, { machine: { id: "1" }, isByGuest }), isExpected));
  }

  for (const [what, record, hasFailedBoot, expected] of [
    ["a claim made it", one(), false, "readRecorded"],
    ["a listing found it", one({ isClaimed: undefined }), false, "readRegion"],
    ["the node has no record", undefined, false, "readRegion"],
    ["the node has no record, and its boot failed", undefined, true, "readRegion"],
    ["the node has another VM, which a listing found", one({ id: "2", isClaimed: undefined }), false, "readRegion"],
    ["the node has another VM, which a claim made", one({ id: "2" }), true, "ignore"],
    ["it is being deleted", one({ deleteAfterMs: 1 }), false, "ignore"],
    ["it is being deleted, and its boot failed", one({ deleteAfterMs: 1 }), true, "readRecorded"],
    ["its create still runs", recordOf({ claim: "launch" }), false, "readRegion"],
    ["its create still runs, and its boot failed", recordOf({ claim: "launch" }), true, "keep"],
  ] as const) {
    it(`leads to ${expected} if ${what}`, () => assert.equal(responseTo(record, "1", hasFailedBoot), expected));
  }

  it("is ignored during a delete for the controller's silence only if it is that of a delete", () => {
    const record = one({ deleteAfterMs: 1, silentSince: 100 });
    const responses = [true, false, undefined].map((isDelete) => responseTo(record, "1", false, false, isDelete));
    assert.deepEqual(responses, ["ignore", "readRecorded", "readRecorded"]);
  });

  for (const [what, head, expected] of [
    ["just begun", { begunAtMs: NOW_MS - 299_999 }, "readRegion"],
    ["five minutes old", { begunAtMs: NOW_MS - 300_000 }, "readRecorded"],
    ["an earlier release's", {}, "readRecorded"],
  ] as const) {
    it(`leads to ${expected} if a claim made it, and the records are ${what}`, () =>
      assert.equal(responseTo(one(), "1", false, mayMissVms(head, NOW_MS)), expected));
  }

  for (const [what, given, code] of [
    ["is stopping", { present: [machineWith({ state: "stopping" })] }, "preempted"],
    ["is gone", {}, "preempted"],
    ["reported a failed boot", { present: [machineWith()], bootFailure: "No munge" }, "boot-failed"],
    ["was neither recorded nor read", { wasRecorded: false }, undefined],
    ["was not recorded, but was read", { wasRecorded: false, present: [machineWith()] }, "preempted"],
    ["was not recorded, and another was read", { wasRecorded: false, present: [machineWith({ id: "2" })] }, undefined],
  ] as const) {
    it(`${code ? `fails the node as ${code}` : "changes nothing"} if the VM ${what}`, () => {
      const { present = [], wasRecorded = true, bootFailure } = given;
      const fleet = fleetOf({ [NODE]: {} });
      const sightings = [{ name: NODE, basis: basisOf(fleet, NODE), present, certainZones: [ZONE], isWhole: true }];
      const event = { machine: machineWith(), cause: { code: "preempted", text: "Preempted" } };
      applyInterruption(fleet, { ...event, bootFailure, wasRecorded, sightings }, situationOf({ hasReport: false }));
      assert.equal(fleet.get(NODE).verdict?.code, code);
      assert.equal(fleet.get(NODE).vms[0]?.hasFailedBoot, bootFailure && true);
      if (!code) assert.deepEqual(fleet.get(NODE).vms, [vmWith()]);
    });
  }

  it("must be read again if the node's record has changed since any of its reads", () => {
    const isCurrent = (...stale) => {
      const fleet = fleetOf({ [NODE]: {} });
      const read = { name: NODE, present: [machineWith()], certainZones: [ZONE], isWhole: true };
      const sightings = stale.map((isStale) => ({ ...read, basis: isStale ? "earlier" : basisOf(fleet, NODE) }));
      const event = { machine: machineWith(), cause: { code: "vm-stopped", text: "Stopped" }, wasRecorded: true };
      return applyInterruption(fleet, { ...event, sightings }, situationOf({ hasReport: false }));
    };
    assert.deepEqual([isCurrent(false), isCurrent(true), isCurrent(false, true)], [true, false, false]);
  });

  const stopped = [vmWith({ state: "stopped" })];
  for (const [what, record, kept] of [
    ["is kept for a node that Slurm has only forgotten", { wish: LET_GO, vms: stopped }, "vm-stopped"],
    ["is kept for such a node whose create still runs", { wish: LET_GO, vms: [], claim: "launch" }, "vm-stopped"],
    [
      "is kept for a node whose boot was failed, since it may have come up first",
      { wish: BOOT, vms: stopped, verdict: verdictWith({ code: "no-capacity", evenIfUp: false }) },
      "vm-stopped",
    ],
    ["is not kept for a node that was failed for its VM", { vms: stopped, verdict: verdictWith() }, undefined],
    ["is not kept for a suspended node", { wish: SUSPENDED, vms: stopped }, undefined],
  ] as const) {
    it(what, () => {
      const fleet = fleetOf({ [NODE]: record });
      const event = { machine: machineWith(), cause: { code: "vm-stopped", text: "Stopped" }, wasRecorded: true };
      applyInterruption(fleet, { ...event, sightings: [] }, situationOf({ hasReport: false }));
      assert.equal(fleet.head.vmEnds?.["1"]?.cause.code, kept);
    });
  }

  it("does not fail a node that Slurm has powered down since its record was written", () => {
    const fleet = fleetOf({ [NODE]: {} });
    const sightings = [{ name: NODE, basis: basisOf(fleet, NODE), present: [], certainZones: [ZONE], isWhole: true }];
    const event = { machine: machineWith(), cause: { code: "preempted", text: "Preempted" }, wasRecorded: true };
    applyInterruption(fleet, { ...event, sightings }, situationOf({ flags: ["CLOUD", "POWERED_DOWN"] }));
    assert.deepEqual([fleet.get(NODE).wish.want, fleet.get(NODE).verdict], ["gone", undefined]);
  });
});

describe("a boot failure that is reported while the create still runs", () => {
  const situation = situationOf({ hasReport: false });
  const launch = { id: "launch", nodeset: "cpu", nodes: NODE, purchase: { machineType: "n2-standard-4", spot: false } };
  const report = (id) => (fleet) => applyBootFailure(fleet, NODE, id, "No munge", situation);
  const settle = (state) => (fleet) => settleLaunch(fleet, "launch", { made: [machineWith({ state })] }, situation);

  for (const [what, steps, isFailed] of [
    ["the create ends with the VM stopped", [report("1"), settle("stopped")], true],
    ["the create last saw the VM running", [report("1"), settle("running")], true],
    ["the create ends just before the event is recorded", [settle("running"), report("1")], true],
    ["the event comes three times", [report("1"), report("1"), settle("running"), report("1")], true],
    ["an event of an earlier VM follows", [report("1"), report("0"), settle("running")], true],
    ["the report is an earlier VM's", [report("0"), settle("running"), report("0")], false],
  ] as const) {
    it(`${isFailed ? "fails the node and counts once" : "is dropped"} if ${what}`, () => {
      const fleet = fleetOf(
        { [NODE]: { wish: BOOT, vms: [], claim: "launch" } },
        { operations: { launch: { launch } } },
      );
      for (const step of steps) step(fleet);
      const { verdict, bootFailures } = fleet.get(NODE);
      assert.deepEqual(
        [verdict?.code, fleet.head.breakers.cpu?.failures, bootFailures],
        isFailed ? ["boot-failed", 1, undefined] : [undefined, undefined, undefined],
      );
    });
  }

  it("is dropped for a node that has no record", () => {
    const fleet = fleetOf({});
    report("1")(fleet);
    assert.deepEqual(fleet.records(), []);
  });

  it("is kept for the create, although an earlier VM of the node is still recorded", () => {
    const fleet = fleetOf({ [NODE]: { wish: BOOT, vms: [vmWith({ id: "0", generation: 9 })], claim: "launch" } });
    report("1")(fleet);
    assert.deepEqual(fleet.get(NODE).bootFailures, { 1: "No munge" });
  });

  it("does not fail the node for a VM that only a listing found, since its real one may be in another zone", () => {
    const fleet = fleetOf({ [NODE]: { wish: BOOT, vms: [vmWith({ isClaimed: undefined })] } });
    report("1")(fleet);
    assert.deepEqual([fleet.get(NODE).vms[0].doom, fleet.get(NODE).verdict], ["lost", undefined]);
  });

  it("is dropped if the VM has joined, as only a user can have written it", () => {
    const fleet = fleetOf({ [NODE]: one({ hasJoined: true }) });
    report("1")(fleet);
    assert.equal(fleet.get(NODE).verdict, undefined);
  });
});
