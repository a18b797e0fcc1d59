import assert from "node:assert/strict";
import { impactsOf } from "../../../shared/core/change/impacts.ts";
import { cautionsOf } from "../../../shared/core/config/cautions.ts";
import { judgeSlurm } from "../../../shared/core/doctor/controller.ts";
import { generateSlurmFiles } from "../../../shared/core/slurm-conf/generate.ts";
import { resolveShapes } from "../../../shared/workflows/state/shapes.ts";
import { testConfig } from "../../support/config.ts";

const VMS = { machine_type: "n2-standard-2", node_count_dynamic_max: 2 };
const ON = { weight_by_cost: true };

/** Each entry is a nodeset's price, or its keys. */
async function definitionOf(entries: readonly unknown[], top: object) {
  const keysOf = (entry) => (typeof entry === "object" ? entry : { hourly_cost: entry });
  const nodeset = Object.fromEntries(entries.map((entry, at) => [`n${at}`, { ...VMS, ...keysOf(entry) }]));
  const config = testConfig({ nodeset, partitions: { all: { partition_nodeset: Object.keys(nodeset) } }, ...top });
  return { config, shapes: await resolveShapes(config) };
}

describe("weight_by_cost", () => {
  const pilots = { nodeset_condor: { pool: { node_count_dynamic_max: 1 } } };
  for (const [title, entries, top, expected] of [
    ["writes no weight when it is off", [2, 1], { weight_by_cost: false }, ["", ""]],
    ["ranks prices of any size", [9e5, 0.0001, 0.0002], ON, ["30", "10", "20"]],
    ["gives equal prices one weight", [1, 1, 2], ON, ["10", "10", "20"]],
    ["puts a free nodeset first, and one without a price last", [undefined, 5, 0], ON, ["30", "20", "10"]],
    ["leaves a weight in node_conf", [{ hourly_cost: 1, node_conf: { weight: 99 } }, 2], ON, ["99", "20"]],
    ["leaves pilots first", [1], { ...ON, ...pilots }, ["0", "10"]],
  ] as const) {
    it(title, async () => {
      const hooks = { resumeProgram: "/r", suspendProgram: "/s" };
      const files = generateSlurmFiles({ ...(await definitionOf(entries, top)), slurmVersion: "24.11", hooks });
      const lines = files["cloud.conf"].match(/^NodeName=.*/gm) ?? [];
      const weightsIn = (line) => [...line.matchAll(/ Weight=(\d+)/gi)].map(([, weight]) => weight).join();
      assert.deepEqual(lines.map(weightsIn), expected);
    });
  }

  it("closes no node when it is turned on, or when the prices change places", async () => {
    const before = await definitionOf([1, 2], ON);
    assert.deepEqual(impactsOf(await definitionOf([1, 2], {}), before), []);
    assert.deepEqual(impactsOf(before, await definitionOf([2, 1], ON)), []);
  });

  it("has a caution for a nodeset with neither a price nor a weight", async () => {
    const { config } = await definitionOf([1, undefined, { node_conf: { Weight: 3 } }], ON);
    assert.match(cautionsOf(config).join("\n"), /^nodeset\.n1\.hourly_cost: .* takes these nodes last.*$/);
  });

  it("gets a warning from doctor on Slurm 22.05 only", () => {
    const warns = (version) =>
      /weight_by_cost/.test(JSON.stringify(judgeSlurm(new Map([["SLURM_VERSION", version]]), false, true)));
    assert.deepEqual(["22.05.8", "23.02.0"].map(warns), [true, false]);
  });
});
