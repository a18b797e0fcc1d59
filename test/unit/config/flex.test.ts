import assert from "node:assert/strict";
import { limitIn } from "../../../shared/adapters/slurm/jobs.ts";
import { resumeTimeoutSeconds } from "../../../shared/core/config/timeouts.ts";
import { generateSlurmFiles } from "../../../shared/core/slurm-conf/generate.ts";
import { testConfig } from "../../support/config.ts";

const SHAPE = { machineType: "n2-standard-4", vcpus: 4, memoryMb: 16_384 };

function partitionOf(settings) {
  const config = testConfig(settings);
  const shapes = { cpu: SHAPE, other: SHAPE };
  const hooks = { resumeProgram: "/resume", suspendProgram: "/suspend" };
  const text = generateSlurmFiles({ config, shapes, hooks, slurmVersion: "24.11.5" })["cloud.conf"];
  const line = text.split("\n").find((each) => each.startsWith("PartitionName")) ?? "";
  return [/ResumeTimeout=(\S+)/.exec(line)?.[1], /MaxTime=(\S+)/.exec(line)?.[1], resumeTimeoutSeconds(config, "cpu")];
}

describe("dws_flex", () => {
  const flex = (dws_flex, more = {}) => ({ nodeset: { cpu: { dws_flex, ...more } } });

  it("gives a queue Slurm's longest ResumeTimeout, and jobs the VM's run time less a boot", () => {
    assert.deepEqual(partitionOf(flex({ max_run_duration: 3600 })), ["65535", "55", 65_535]);
    assert.deepEqual(partitionOf(flex({ max_run_duration: 600, use_bulk_insert: true })), [undefined, "5", 300]);
    assert.deepEqual(partitionOf(flex({ enabled: false })), [undefined, undefined, 300]);
  });

  it("sets no MaxTime on a partition that has other nodes", () => {
    const nodeset = { cpu: { dws_flex: { enabled: true } }, other: {} };
    assert.deepEqual(partitionOf({ nodeset }), ["65535", undefined, 65_535]);
  });

  it("yields to partition_conf", () => {
    const partitions = { batch: { partition_nodeset: ["cpu"], partition_conf: { ResumeTimeout: 900, MaxTime: 7 } } };
    assert.deepEqual(partitionOf({ ...flex({ enabled: true }), partitions }), ["900", "7", 900]);
  });

  for (const [what, settings, message] of [
    ["a run of over a week", flex({ max_run_duration: 604_801 }), /max_run_duration: .*604,?800/],
    ["a run of under ten minutes", flex({ max_run_duration: 599 }), /max_run_duration: .*600/],
    ["a misspelt key", flex({ use_bulk: true }), /use_bulk/],
    ["Spot", flex({ enabled: true }, { spot: true }), /cpu\.spot: .*Remove this or dws_flex/],
    ["a reservation", flex({ enabled: true }, { reservation_name: "mine" }), /reservation_name: .*dws_flex/],
    ["a Spot fallback", flex({ enabled: true }, { fallbacks: [{ spot: true }] }), /spot: .*nodeset of their own/],
  ] as const) {
    it(`refuses ${what}`, () => assert.throws(() => testConfig(settings), message));
  }

  it("reads a job's time limit in each of squeue's forms", () => {
    const limits = ["5:00", "2:00:30", "7-01:00:00", "UNLIMITED", "NOT_SET"].map((text) => limitIn(text).limitSeconds);
    assert.deepEqual(limits, [300, 7230, 608_400, undefined, undefined]);
  });
});
