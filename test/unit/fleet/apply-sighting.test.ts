import assert from "node:assert/strict";
import { basisOf } from "../../../shared/core/fleet/intake/sighting.ts";
import { applySighting } from "../../../shared/core/fleet/intake/apply-sighting.ts";
import { BOOT, fleetOf, LET_GO, NODE, NOW_MS, situationOf, vmWith, WAIT, ZONE } from "./draft.ts";

function machineWith(change = {}) {
  const { isClaimed: _isClaimed, ...machine } = vmWith(change);
  return { name: NODE, ...machine };
}

describe("a direct read of a node's VM", () => {
  const GONE = { present: [] };
  const FOUND = { vms: [vmWith({ isClaimed: undefined })] };
  const showing = (state, more = {}) => ({ present: [machineWith({ state })], ...more });
  const event = (code, id = "1") => ({ event: { code, text: "So it was logged", id } });
  const ending = (kind) => ({ state: "stopped", ending: { kind, code: "pilot-ended", text: "It ended" } });
  const ended = (kind) => ({ present: [], former: [machineWith(ending(kind))] });

  // What is read, the record, the sighting, and then: the verdict, the VM's mark or "gone", and whether it has a grace.
  const CASES = [
    ["that it runs", {}, showing("running")],
    ["that it is being repaired", {}, showing("repairing")],
    ["that it is gone", {}, GONE, "vm-vanished", "gone"],
    ["that it is gone while it boots", { wish: BOOT }, GONE, "vm-vanished", "gone"],
    ["that it is gone from a node that is DOWN", { wish: WAIT }, GONE, undefined, "gone"],
    ["that it is gone from a node that is let go", { wish: LET_GO }, GONE, undefined, "gone"],
    ["nothing, as its zone does not answer", {}, { present: [], certainZones: [] }],
    ["an absence that the records have overtaken", {}, { present: [], basis: "id  " }],
    ["that an adopted VM is gone from one zone", FOUND, GONE, undefined, "gone"],
    ["that an adopted VM is gone from every zone", FOUND, { present: [], isWhole: true }, "vm-vanished", "gone"],
    ["that a node that is up has none", { vms: [] }, { present: [], isWhole: true }, "vm-vanished", "gone"],
    ["that a node that boots has none yet", { wish: BOOT, vms: [] }, { present: [], isWhole: true }, undefined, "gone"],
    ["that it is gone while another is being made", { claim: "launch" }, GONE, undefined, "gone"],
    [
      "what a running create has made",
      { vms: [], claim: "c" },
      { present: [machineWith({ launch: "c" })] },
      undefined,
      "gone",
    ],
    [
      "that it runs on after an accepted delete",
      { vms: [vmWith({ isDeleting: true })] },
      showing("running", { isWhole: true }),
    ],
    ["that it has stopped", {}, showing("stopped"), "vm-stopped", "lost"],
    ["that it is stopping", {}, showing("stopping"), "vm-stopped", "lost", true],
    ["that it has stopped on a node that is DOWN", { wish: WAIT }, showing("stopped")],
    ["its preemption", {}, showing("running", event("preempted")), "preempted", "lost", true],
    ["its delete by someone", {}, showing("stopping", event("vm-deleted")), "vm-deleted", "lost", true],
    ["its host's error", {}, showing("running", event("host-error")), "host-error", "lost"],
    ["its failed boot", { wish: BOOT }, showing("running", event("boot-failed")), "boot-failed", "lost"],
    ["a host error on a node that is DOWN", { wish: WAIT }, showing("running", event("host-error"))],
    ["a stop that it has not made", {}, showing("running", event("vm-stopped"))],
    ["an earlier VM's preemption", {}, showing("running", event("preempted", "0"))],
    [
      "an earlier VM's preemption, and its own stop",
      {},
      showing("stopped", event("preempted", "0")),
      "vm-stopped",
      "lost",
    ],
    ["that its pilot has ended", {}, ended("exited"), "pilot-ended", "gone"],
    ["that its pilot exited while it booted", { wish: BOOT }, ended("exited"), "pilot-ended", "lost"],
    ["that its pilot was reclaimed while it booted", { wish: BOOT }, ended("reclaimed"), "pilot-ended", "gone"],
  ] as const;
  for (const [what, record, sighting, code, mark, hasGrace] of CASES) {
    it(`${code ? `fails the node with ${code}` : "fails no node"} when it shows ${what}`, () => {
      const fleet = fleetOf({ [NODE]: record });
      const read = { name: NODE, basis: basisOf(fleet, NODE), certainZones: [ZONE], isWhole: false, ...sighting };
      assert.equal(applySighting(fleet, read, situationOf()), sighting.basis === undefined);
      const { verdict, vms } = fleet.get(NODE);
      assert.deepEqual([verdict?.code, vms[0] ? vms[0].doom : "gone"], [code, mark]);
      assert.equal(verdict?.graceUntilMs, hasGrace && NOW_MS + 30_000);
    });
  }

  const FIRST = { id: "1", zone: "first", createdAtMs: 1 };
  const SECOND = { id: "2", zone: "second", createdAtMs: 2 };
  const GIVEN = { ...SECOND, isRegistered: true };
  for (const [what, vms, sighting, told] of [
    ["both, if the records had neither", [], {}, /in first and second, and none of them works/],
    ["both, also at the event of one", [], event("preempted", "2"), /in first and second/],
    ["the one that Slurm was given", [{ ...FIRST, isRegistered: true }, SECOND], {}, /in first has stopped/],
    ["that one, also at the other's event", [GIVEN], event("preempted", "1"), /in second has stopped/],
    ["that one's event", [GIVEN], event("preempted", "2"), /So it was logged/],
    ["that one, which has gone", [GIVEN], { present: [machineWith({ ...FIRST, state: "stopped" })] }, /no longer/],
  ] as const) {
    it(`of two VMs that have ended, tells of ${what}`, () => {
      const fleet = fleetOf({ [NODE]: { vms: vms.map(vmWith) } });
      const present = [FIRST, SECOND].map((each) => machineWith({ ...each, state: "stopped" }));
      const read = { name: NODE, basis: basisOf(fleet, NODE), certainZones: ["first", "second"], isWhole: true };
      applySighting(fleet, { ...read, present, ...sighting }, situationOf());
      assert.match(fleet.get(NODE).verdict.text, told);
    });
  }

  for (const [code, state, vms] of [
    ["host-error", "running", []],
    ["preempted", "running", [FIRST, { ...SECOND, isRegistered: true }]],
    ["preempted", "stopping", [FIRST]],
    ["boot-failed", "stopped", []],
  ] as const) {
    it(`fails a busy node with the ${code} of a VM that is ${state}, beside a second that has stopped`, () => {
      const fleet = fleetOf({ [NODE]: { vms: vms.map(vmWith) } });
      const present = [machineWith({ ...FIRST, state }), machineWith({ ...SECOND, state: "stopped" })];
      const read = { name: NODE, basis: basisOf(fleet, NODE), certainZones: ["first", "second"], isWhole: true };
      applySighting(fleet, { ...read, present, ...event(code) }, situationOf({ job: "RUNNING" }));
      assert.equal(fleet.get(NODE).verdict?.code, code);
    });
  }

  it("is overtaken by other records, a claim or another VM", () => {
    const fleets = [{}, { claim: "launch" }, { vms: [vmWith({ id: "2" })] }, { vms: [] }].map((each) =>
      fleetOf({ [NODE]: each }),
    );
    assert.equal(
      new Set([...fleets, fleetOf({ [NODE]: {} }, { id: "new" })].map((fleet) => basisOf(fleet, NODE))).size,
      5,
    );
  });
});
