import assert from "node:assert/strict";
import { setState } from "../../../shared/adapters/slurm/nodes.ts";
import { sparesAt } from "../../../shared/core/spares/hours.ts";
import { poolOf, resetPeriodMs } from "../../../shared/core/spares/pool.ts";
import { mayShareQuota } from "../../../shared/core/spares/quota.ts";
import { standingOf } from "../../../shared/core/spares/standing.ts";
import { testConfig } from "../../support/config.ts";

const load = (warm_spares, cpu = {}, top = {}) =>
  testConfig({ nodeset: { cpu: { node_count_dynamic_max: 4, warm_spares, ...cpu } }, ...top });
const faultsOf = ({ faults = [] }) => faults.map(({ text }) => text);
const OFFICE = { count: 3, days: "mon-fri", hours: "08:00-18:00", time_zone: "Europe/Berlin" };

describe("warm_spares", () => {
  const exclusive = { partitions: { own: { partition_nodeset: ["cpu"], enable_job_exclusive: true } } };
  const tpu = { zone: "us-central1-a", node_type: "v4-8", runtime_version: "tpu-ubuntu2204-base", warm_spares: 1 };
  for (const [what, args, fault] of [
    ["more spares than nodes", [5], /spares \(5\) than .* nodes \(4\)\. Ask for fewer, or raise/],
    ["more spares than nodes at some hours", [[{ ...OFFICE, count: 9 }]], /spares \(9\)/],
    ["a negative count", [-1], /"-1" is not valid here. Write a whole number/],
    ["a mapping", [OFFICE], /Write a list/],
    ["an unknown time zone", [[{ ...OFFICE, time_zone: "Mars/Base" }]], /no time zone "Mars\/Base". Write a name/],
    ["a time zone with a space", [[{ time_zone: "New York" }]], /Write a name from the IANA database/],
    ["no days", [[{ days: [] }]], /days: .*Name some, or remove/],
    ["an unknown day", [[{ days: ["weekdays"] }]], /Write a day or a range/],
    ["hours without minutes", [[{ hours: "8-18" }]], /Write two times of day/],
    ["a misspelt key", [[{ timezone: "UTC" }]], /Did you mean time_zone/],
    ["hours that overlap", [[OFFICE, { ...OFFICE, days: "fri", hours: "17:00-20:00" }]], /\[0\] on fri 17:00.*Change/],
    ["an overlap past Sunday's midnight", [[{ days: "sun", hours: "22:00-02:00" }, { days: "mon" }]], /on mon 00:00/],
    ["an overlap in summer time only", [[OFFICE, { hours: "05:00-06:30" }]], /on mon 06:00 \(UTC\)/],
    ["two counts for all other times", [[{ count: 1 }, { count: 2 }]], /overlaps/],
    ["flex-start", [1, { dws_flex: { use_bulk_insert: true } }], /Remove warm_spares or dws_flex/],
    ["placement for each job", [1, { enable_placement: true }, exclusive], /exclusive partition own/],
    ["a nodeset in no partition", [1, {}, { partitions: {} }], /in no partition/],
    ["TPUs", [0, {}, { nodeset_tpu: { pod: tpu } }], /pod.warm_spares: .*not kept for TPU slices/],
    ["pilots", [0, {}, { nodeset_condor: { grid: { warm_spares: 1 } } }], /grid.warm_spares: .*not kept for pilots/],
  ] as const) {
    it(`is an error with its cure for ${what}`, () => {
      const faults = faultsOf(load(...args));
      assert.equal(faults.length, 1, faults.join("\n"));
      assert.match(faults[0], fault);
    });
  }

  it("is unset at 0, and allowed in an exclusive partition", () => {
    assert.deepEqual(load(0), load(null));
    assert.deepEqual(faultsOf(load(4, {}, exclusive)), []);
  });

  const config = load([{ count: 1 }, OFFICE, { ...OFFICE, count: 0, days: ["fri-sun"], hours: "18:00-06:00" }]);
  for (const [time, count] of [
    ["2026-01-05T06:59Z", 1],
    ["2026-01-05T07:00Z", 3],
    ["2026-07-06T06:00Z", 3],
    ["2026-01-08T17:00Z", 1],
    ["2026-01-09T17:00Z", 0],
    ["2026-01-10T11:00Z", 1],
    ["2026-01-12T04:59Z", 0],
  ]) {
    it(`asks for ${count} at ${time}`, () => {
      assert.deepEqual([faultsOf(config), sparesAt(config.nodeset.cpu.warm_spares, Date.parse(time))], [[], count]);
    });
  }
});

describe("a nodeset's spares", () => {
  for (const [state, standing] of [
    ["IDLE+CLOUD", "ready"],
    ["IDLE+CLOUD+POWERING_UP+NOT_RESPONDING", "coming"],
    ["IDLE+CLOUD+POWERED_DOWN+POWER_UP", "coming"],
    ["IDLE+CLOUD+NOT_RESPONDING", "coming"],
    ["IDLE+CLOUD+POWERED_DOWN", "off"],
    ["IDLE+CLOUD+POWERED_DOWN+NOT_RESPONDING", "other"],
    ...["DRAIN", "COMPLETING", "POWER_DOWN", "POWERING_DOWN", "RESERVED", "REBOOT_REQUESTED"].map((flag) => [
      `IDLE+${flag}`,
      "other",
    ]),
    ["MIXED+CLOUD", "other"],
    ["DOWN+POWERED_DOWN", "other"],
    ["IDLE+CLOUD+POWER_UP", "ready"],
  ]) {
    it(`count ${state} as ${standing}`, () => {
      const [base, ...flags] = state.split("+");
      assert.equal(standingOf({ base, flags }), standing);
    });
  }

  for (const [times, seconds] of [
    [[undefined], 240],
    [[16], 4],
    [[60, 3600], 3540],
    [[null], 15],
    [[60, "INFINITE"], Infinity],
  ] as const) {
    it(`have their idle time reset after ${seconds} s, with SuspendTime ${times.map(String).join(" and ")}`, () => {
      const partition = (SuspendTime) => ({ partition_nodeset: ["cpu"], partition_conf: { SuspendTime } });
      const partitions = Object.fromEntries(times.map((time, index) => [`p${index}`, partition(time)]));
      const config = load(1, {}, { partitions });
      assert.equal(resetPeriodMs(config, config.nodeset.cpu), seconds * 1000);
    });
  }

  it("get no reset if the last look before it shows a DRAIN, a DOWN or a job", async () => {
    const states = ["idle", "idle+drain", "down", "mixed"];
    const updates: string[] = [];
    const run = async (program, args) => {
      if (program === "scontrol") updates.push(args.join(" "));
      const separator = /NodeList:0(.*?),StateComplete/.exec(args.join(" "))?.[1];
      return states.map((state, index) => [`n-${index}`, `${state}+cloud`, "none", "\n"].join(separator)).join("");
    };
    const refused = await setState(run, ["n-0", "n-1", "n-2", "n-3"], { state: "idle", ifReady: true });
    assert.deepEqual([updates, refused], [["update nodename=n-0 state=idle"], ["n-1", "n-2", "n-3"]]);
  });

  for (const [metric, machineType, cpu, isShared, region = "us-central1"] of [
    [undefined, "c3-standard-4", {}, true],
    ["SSD_TOTAL_GB", "c3-standard-4", {}, true],
    ["N2_CPUS", "n2-standard-8", {}, true],
    ["N2_CPUS", "n2-standard-8", {}, false, "europe-west4"],
    ["CPUS_ALL_REGIONS", "c3-standard-4", {}, true, "europe-west4"],
    ["CPUS_PER_VM_FAMILY", "c3-standard-4", {}, false],
    ["N2D_CPUS", "n2d-standard-4", { fallbacks: [{ machine_type: "n2d-standard-4" }] }, true],
    ["NVIDIA_L4_GPUS", "g2-standard-4", {}, false],
    ["NVIDIA_L4_GPUS", "g2-standard-4", { machine_type: "g2-standard-8" }, true],
    ["NVIDIA_L4_GPUS", "g2-standard-4", { machine_type: null, instance_template: "own" }, true],
  ] as const) {
    it(`${isShared ? "may" : "do not"} count against ${metric} in ${region}, with ${JSON.stringify(cpu)}`, () => {
      assert.equal(mayShareQuota(load(1, cpu).nodeset.cpu, region, { metric, machineType }), isShared);
    });
  }

  it("stay the same nodes, and new ones follow the ready ones", () => {
    const nodes = Object.entries({ a: "off", b: "ready", c: "coming", d: "ready", e: "off" });
    assert.deepEqual(poolOf(nodes, 1, new Set(["d"])).kept, ["d"]);
    assert.deepEqual(poolOf(nodes, 4, new Set()), { kept: ["b", "d", "c"], missing: 1, candidates: ["e", "a"] });
  });
});
