import assert from "node:assert/strict";
import { basisOf } from "../../../shared/core/fleet/intake/sighting.ts";
import { applyLookups, lookupsBeforeLaunch } from "../../../shared/core/fleet/intake/lookups.ts";
import { readyUnits } from "../../../shared/core/fleet/launch/plan.ts";
import { BOOT, fleetOf, manyOf, NODE, NOW_MS, situationOf, UP } from "./draft.ts";

const SPENT = { lookupQuota: { minute: Math.floor(NOW_MS / 60_000), used: 50 } };
const YOUNG = { surveyedAtMs: NOW_MS - 1000 };

describe("how a name is looked up before its launch", () => {
  for (const [facts, { head = {}, check = "due", isAsked = true, records = 1 }, way] of [
    ["nothing is in doubt", {}, "listed"],
    ["the records are incomplete, whatever the share", { head: { isSurveyed: false, ...SPENT } }, "required"],
    ["a VM of the name was seen, whatever the share", { check: "forced", head: SPENT }, "required"],
    ["the records are young", { head: YOUNG }, "counted"],
    ["the records are young and the minute's share is spent", { head: { ...YOUNG, ...SPENT } }, "listed"],
    ["no hook asked for the node", { isAsked: false }, "counted"],
    ["a listing would pass over too many VMs", { records: 10_001 }, "counted"],
    ["a listing would pass over too many VMs and the share is spent", { records: 10_001, head: SPENT }, "trusted"],
  ] as const)
    it(`is ${way} when ${facts}`, () => {
      const attempt = { sinceMs: NOW_MS, check, refusals: [], faults: 0 };
      const waiting = { wish: { ...BOOT, isAsked: isAsked || undefined }, vms: [], attempt };
      const fleet = fleetOf({ ...manyOf(records, { wish: UP, vms: [] }), [NODE]: waiting });
      fleet.updateHead({ isSurveyed: true, surveyedAtMs: NOW_MS - 600_000, ...head });
      const situation = situationOf({ hasReport: false });
      assert.deepEqual(lookupsBeforeLaunch(fleet, readyUnits(fleet, situation), situation), {
        required: [],
        counted: [],
        listed: [],
        trusted: [],
        [way]: [NODE],
      });
    });
});

describe("a launch whose lookup could not read every zone", () => {
  for (const [facts, head, isUnanswered, check] of [
    ["goes ahead if one zone answered", YOUNG, false, "done"],
    ["goes ahead if none answered, and the records are old", {}, true, "done"],
    ["waits if none answered, and the records are young", YOUNG, true, "due"],
  ] as const)
    it(facts, () => {
      const attempt = { sinceMs: NOW_MS, check: "due", refusals: [], faults: 0 };
      const fleet = fleetOf({ [NODE]: { wish: BOOT, vms: [], attempt } });
      fleet.updateHead({ isSurveyed: true, surveyedAtMs: NOW_MS - 600_000, ...head });
      const certainZones = isUnanswered ? [] : ["us-central1-b"];
      const sighting = { name: NODE, basis: basisOf(fleet, NODE), present: [], isWhole: false };
      applyLookups(fleet, [{ ...sighting, certainZones, isUnanswered }], situationOf({ hasReport: false }));
      assert.equal(fleet.get(NODE).attempt.check, check);
    });
});
