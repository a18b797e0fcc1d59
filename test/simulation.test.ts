import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { simulate } from "../emulator/simulation/scenario.ts";
import { formatTrace } from "../emulator/virtual/trace.ts";
import { MUTATIONS } from "../scripts/simulation/mutations.ts";

const ROOT = join(import.meta.dirname, "..");
const run = (script, ...args) =>
  spawnSync(process.execPath, [join(ROOT, "scripts/simulation", script), ...args], { encoding: "utf8" });

describe("the simulator", function () {
  this.timeout(600_000);

  it("finds no violation in seeds 1 to 400, in which every fault strikes", () => {
    const { stdout, status } = run("main.ts", "--seeds", "400", "--keep-going", "--json");
    const { failures, seeds, faults } = JSON.parse(stdout);
    assert.deepEqual(failures, []);
    assert.deepEqual([seeds, status], [400, 0]);
    assert.deepEqual(
      Object.keys(faults).filter((name) => faults[name] === 0),
      [],
    );
  });

  const RARE_SEEDS = {
    "a stray VM has the name of a TPU's worker": [5437, 6845],
    "a node comes up while the delete that rolls it back is late": [8377, 8514],
    "Slurm loses its state between a report and an early maintenance": [5851],
  };
  for (const [situation, seeds] of Object.entries(RARE_SEEDS)) {
    it(`finds no violation where ${situation}`, async () => {
      for (const seed of seeds) assert.deepEqual((await simulate(seed)).violations, []);
    });
  }

  it("replays a seed exactly", async () => {
    const trace = async (seed) => formatTrace((await simulate(seed)).logs);
    const first = await trace(7);
    assert.notEqual(await trace(8), first);
    assert.equal(await trace(7), first);
  });

  it("can fail: it notices when calls are made without a claim", () => {
    const { stdout, status } = run("mutate.ts", "claim before call");
    assert.match(stdout, /caught at seed \d+/);
    assert.equal(status, 0);
  });

  it("has a mutation for each guard that still fits the code", () => {
    for (const { file, from } of Object.values(MUTATIONS).flat()) {
      assert.equal(readFileSync(join(ROOT, file), "utf8").split(from).length, 2, `${file}: ${from}`);
    }
  });

  it("refuses a count that is no number", () => {
    const { stderr, status } = run("main.ts", "--seeds", "many");
    assert.match(stderr, /whole number/);
    assert.equal(status, 2);
  });
});
