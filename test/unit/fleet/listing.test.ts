import assert from "node:assert/strict";
import { compareListing } from "../../../shared/core/fleet/intake/listing.ts";
import { testConfig } from "../../support/config.ts";
import {
  BOOT,
  fleetOf,
  manyOf,
  LET_GO,
  NODE,
  SUSPENDED,
  situationOf,
  verdictWith,
  vmWith,
  WAIT,
  ZONE,
} from "./draft.ts";

describe("a listing", () => {
  const listed = (change = {}) => ({ name: NODE, ...vmWith(change) });
  const OTHER = listed({ id: "2", zone: "us-central1-b" });
  const DELETING = { wish: SUSPENDED, vms: [vmWith({ isDeleting: true })] };
  const FOUND = { vms: [vmWith({ isClaimed: undefined })] };
  const SHOWN_UP = { hasReport: true, flags: [] };

  // "taken" and "absent" are concluded from the listing alone. "read" and "search" ask the provider directly.
  const CASES = [
    ["that shows what the records hold", {}, [listed()], "nothing"],
    ["that shows the same of a node that is DOWN", { wish: WAIT }, [listed()], "nothing"],
    ["that lacks a VM", {}, [], "read"],
    ["that lacks an adopted VM", FOUND, [], "search"],
    ["that lacks an adopted VM that boots", { ...FOUND, wish: BOOT }, [], "search"],
    ["that lacks an adopted VM of a node that is DOWN", { ...FOUND, wish: WAIT }, [], "read"],
    ["that lacks a claimed and an adopted VM", { vms: [vmWith({ id: "2" }), ...FOUND.vms] }, [], "search"],
    ["that shows a VM stopped", {}, [listed({ state: "stopped" })], "read"],
    ["that shows another VM in its place", {}, [OTHER], "read"],
    ["that shows a second VM", {}, [listed(), OTHER], "read"],
    ["that shows both of two VMs", { vms: [vmWith(), OTHER] }, [OTHER, listed()], "nothing"],
    ["that shows one of two VMs stopped", { vms: [vmWith(), OTHER] }, [OTHER, listed({ state: "stopped" })], "read"],
    ["that shows nothing for a node that is up", { vms: [] }, [], "search"],
    ["that shows only a lost VM for a node that is up", { vms: [vmWith({ doom: "lost" })] }, [listed()], "search"],
    ["that shows nothing for a node that has been failed", { vms: [], verdict: verdictWith() }, [], "nothing"],
    [
      "that shows nothing for a node that came up before its failed boot reached Slurm",
      { vms: [], verdict: verdictWith({ code: "no-capacity", evenIfUp: false }) },
      [],
      "search",
    ],
    ["that shows nothing for a node that only the report has up", undefined, [], "search", SHOWN_UP],
    ["that shows nothing for a node that a newer report has up", { wish: WAIT, vms: [] }, [], "search", SHOWN_UP],
    [
      "that shows nothing for a node that a stale report has up",
      undefined,
      [],
      "nothing",
      { ...SHOWN_UP, ageSeconds: 61 },
    ],
    [
      "that shows nothing for a node that is powered down",
      undefined,
      [],
      "nothing",
      { ...SHOWN_UP, flags: ["POWERED_DOWN"] },
    ],
    ["that shows the VM of a node that the report has up", {}, [listed()], "nothing", SHOWN_UP],
    ["that shows an unknown VM running", undefined, [listed()], "taken"],
    ["that shows an unknown VM stopped", undefined, [listed({ state: "stopped" })], "read"],
    [
      "that shows a stopped VM behind a node that is let go",
      { wish: LET_GO, vms: [] },
      [listed({ state: "stopped" })],
      "taken",
    ],
    ["that shows two unknown VMs", undefined, [listed(), OTHER], "read"],
    ["that shows an unknown VM for a booting node", { wish: BOOT, vms: [] }, [listed()], "search"],
    [
      "that shows what a running create has made",
      { wish: BOOT, vms: [], claim: "c" },
      [listed({ launch: "c" })],
      "nothing",
    ],
    ["that shows another create's VM", { wish: BOOT, vms: [], claim: "c" }, [listed({ launch: "d" })], "search"],
    ["that shows a VM that is not ours by its name", undefined, [listed({ name: "lab-login" })], "nothing"],
    ["that shows a deleted VM stopping", DELETING, [listed({ state: "stopping" })], "nothing"],
    ["that lacks a deleted VM", DELETING, [], "absent"],
    ["that lacks a deleted VM and its zone", DELETING, [], "read", {}, [ZONE]],
    ["that lacks a deleted VM, and shows another", DELETING, [OTHER], "read"],
    ["that lacks a deleted VM and one that was not", { ...DELETING, vms: [...DELETING.vms, OTHER] }, [], "read"],
    ["that lacks a deleted VM whose successor waits", { ...DELETING, wish: { ...BOOT, endedAt: 30 } }, [], "read"],
  ] as const;
  for (const [what, record, machines, result, given, unreachableZones = []] of CASES) {
    it(`${what} gives: ${result}`, () => {
      const fleet = fleetOf(record ? { [NODE]: record } : {});
      const { sightings, requests } = compareListing(
        fleet,
        { machines, unreachableZones },
        situationOf({ hasReport: false, ...given }),
      );
      const hintedZones = machines.map(({ zone }) => zone);
      const isAsked = result === "read" || result === "search";
      assert.deepEqual(requests, isAsked ? [{ name: NODE, hintedZones, isEverywhere: result === "search" }] : []);
      const taken = sightings.map(({ present, certainZones, isWhole }) => [present, certainZones, isWhole]);
      assert.deepEqual(taken, { taken: [[machines, [], false]], absent: [[[], [ZONE], false]] }[result] ?? []);
    });
  }
});

describe("deleted VMs that a listing lacks, in a cluster that counts VMs against a limit", () => {
  const fallback = (more) => ({
    nodeset: { cpu: { spot: true, fallbacks: [{ spot: false, ...more }, { machine_type: "n2d-standard-4" }] } },
  });
  for (const [limit, settings, count, reads] of [
    ["max_hourly_cost", { max_hourly_cost: 4 }, 100, 100],
    ["max_hourly_cost", { max_hourly_cost: 4 }, 101, 0],
    ["a fallback's max_nodes", fallback({ max_nodes: 2 }), 1, 1],
    ["fallbacks without a limit", fallback({}), 1, 0],
  ] as const) {
    it(`${count} get ${reads} direct reads under ${limit}`, () => {
      const fleet = fleetOf(manyOf(count, { wish: SUSPENDED, vms: [vmWith({ isDeleting: true })] }));
      const listing = { machines: [{ name: "lab-cpu-200", ...vmWith() }], unreachableZones: [] };
      const situation = situationOf({ hasReport: false, config: testConfig(settings) });
      const { sightings, requests } = compareListing(fleet, listing, situation);
      const names = fleet.records().map(([name]) => name);
      assert.deepEqual(
        requests,
        names.slice(0, reads).map((name) => ({ name, hintedZones: [], isEverywhere: false })),
      );
      assert.deepEqual(
        sightings.map(({ name }) => name),
        ["lab-cpu-200", ...names.slice(reads)],
      );
    });
  }
});
