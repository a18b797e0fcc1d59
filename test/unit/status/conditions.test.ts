import assert from "node:assert/strict";
import { censusOf, censusOfLastPass, remarksOf, withConditions } from "../../../shared/core/status/census.ts";
import { failuresIn } from "../../../shared/core/status/failures.ts";
import { conditionOf } from "../../../shared/core/status/node-condition.ts";

const RUNS = "Its VM still runs, and costs money.";
const stateOf = (text: string, reason?: string) => {
  const [base, ...flags] = text.split("+");
  return { base, flags, reason };
};

describe("a node's phase", () => {
  const CASES: [state: string, reason: string | undefined, phase: string, label: string, by?: string][] = [
    ["IDLE", undefined, "idle", "idle"],
    ["MIXED", undefined, "busy", "busy"],
    ["IDLE+COMPLETING", undefined, "busy", "busy"],
    ["MIXED+NOT_RESPONDING+POWERING_UP", undefined, "booting", "booting"],
    ["ALLOCATED+POWERED_DOWN", undefined, "booting", "booting"],
    ["IDLE+POWERING_DOWN", undefined, "stopping", "stopping"],
    ["IDLE+POWERED_DOWN", "slurmburst:preempted left over", "off", "off"],
    ["FUTURE", undefined, "off", "off"],
    ["DOWN+POWERED_DOWN", "slurmburst:no-capacity Every zone refused", "failing", "failing", "slurmburst"],
    ["DOWN+POWERED_DOWN", "slurmburst:breaker-open No VM joins", "failing", "failing", "slurmburst"],
    ["MIXED+DRAIN", "slurmburst:unhealthy gpu: Xid 79", "failing", "failing", "slurmburst"],
    ["DOWN+POWERED_DOWN", "ResumeTimeout reached", "failing", "failing", "slurm"],
    ["IDLE+DRAIN", "Prolog error", "failing", "failing", "slurm"],
    ["DOWN", "Job env setup error", "failing", "failing", "slurm"],
    ["MIXED+DRAIN", "slurmburst:replacing It gets a new VM", "down", "draining", "slurmburst"],
    ["DOWN+POWERED_DOWN", "slurmburst:held Its VM is on hold", "down", "down", "slurmburst"],
    ["MIXED+DRAIN+POWER_DOWN", "POWER_DOWN_ASAP", "down", "draining", "slurm"],
    ["IDLE+DRAIN", "Not responding", "down", "drained", "person"],
    ["DOWN", "slurmburst: ask me first", "down", "down", "person"],
    ["IDLE+FAIL", "a bad disk", "down", "drained", "person"],
    ["IDLE+MAINTENANCE+POWERED_DOWN", undefined, "down", "in maintenance"],
    ["IDLE+POWERED_DOWN+NOT_RESPONDING", undefined, "down", "not responding"],
  ];
  for (const [state, reason, ...expected] of CASES) {
    it(`is ${expected[0]} for ${state} (${reason})`, () => {
      const { phase, label, cause } = conditionOf(stateOf(state, reason));
      assert.deepEqual([phase, label, ...(cause ? [cause.by] : [])], expected);
    });
  }
});

describe("a node's hold and its VM", () => {
  const STOPPED = "Its VM is stopped, and its disks still cost money.";
  const CASES: [state: string, vm: string, isHeld: boolean, label: string, isUnused: boolean, note?: string][] = [
    ["IDLE", "running", true, "idle, on hold", false],
    ["IDLE+DRAIN", "running", true, "drained, on hold", true, RUNS],
    ["MIXED+DRAIN", "running", true, "draining, on hold", false, RUNS],
    ["IDLE+POWERED_DOWN", "running", true, "powered down, on hold", true, RUNS],
    ["IDLE+POWERING_DOWN", "running", true, "stopping, on hold", true, RUNS],
    ["IDLE+DRAIN+POWERED_DOWN", "running", true, "drained, powered down, on hold", true, RUNS],
    ["IDLE+POWERED_DOWN", "stopped", true, "powered down, on hold", false, STOPPED],
    ["IDLE+DRAIN", "running", false, "drained", true, RUNS],
    ["MIXED+DRAIN", "running", false, "draining", false],
    ["IDLE+POWERED_DOWN", "running", false, "off", true, RUNS],
    ["IDLE+POWERED_DOWN", "deleting", false, "off", false],
    ["IDLE+POWERING_DOWN", "running", false, "stopping", false],
  ];
  for (const [state, vm, isHeld, label, isUnused, note] of CASES) {
    it(`are told as "${label}" for ${state} with a ${vm} VM`, () => {
      const found = conditionOf(stateOf(state, "mine"), { vm: { machineType: "n2-standard-4", state: vm }, isHeld });
      assert.deepEqual([found.label, found.isVmUnused, found.costNote], [label, isUnused, note]);
    });
  }
});

describe("the counts of nodes", () => {
  const node = (name: string, text: string, reason?: string) => {
    const { base, flags } = stateOf(text);
    return { name, state: base, flags, reason: reason ?? null };
  };
  const nodes = [
    node("n0", "MIXED"),
    node("n1", "IDLE+POWERED_DOWN"),
    node("n2", "DOWN+POWERED_DOWN", "slurmburst:no-capacity none"),
    node("n3", "DOWN+POWERED_DOWN", "slurmburst:no-capacity none"),
  ];
  const place = { zone: "z", machineType: "n2-standard-4", spot: false };
  const vms = [
    { ...place, nodes: "n[0-1]", state: "running" },
    { ...place, nodes: "n1", state: "deleting" },
  ];
  const fleet = { vms, running: "", booting: "n[0,2]", failing: "n2", held: "n1" };
  const listed = ({ basis: _basis, ...census }) =>
    Object.fromEntries(Object.entries(census).flatMap(([key, it]) => (it.count > 0 ? [[key, it.nodes]] : [])));

  it("follow Slurm, although the last sync pass lags behind", () => {
    assert.deepEqual(listed(censusOf(nodes, fleet)), {
      running: "n0",
      failing: "n[2-3]",
      off: "n1",
      held: "n1",
      vms: "n[0-1]",
      unusedVms: "n1",
    });
    assert.deepEqual(remarksOf(withConditions(nodes, fleet)), [
      { nodes: "n1", text: `powered down, on hold. ${RUNS}` },
    ]);
  });

  it("leave out what cannot be known", () => {
    assert.equal(Object.keys(censusOf(nodes, null)).join(), "basis,running,booting,failing,down,stopping,off");
    assert.equal("off" in censusOfLastPass(fleet), false);
    assert.deepEqual(listed(censusOfLastPass(fleet)), { booting: "n0", failing: "n2", held: "n1", vms: "n[0-1]" });
  });
});

describe("the kinds of failure", () => {
  const CASES: [title: string, events: [kind: string, code?: string, nodes?: string, atMs?: number][], string[]][] = [
    ["a preemption is a loss", [["failed", "preempted"]], ["n0 lost preempted"]],
    ["so is a VM that went before its event came", [["failed", "vm-vanished"]], ["n0 lost vm-vanished"]],
    ["so is an evicted pilot", [["failed", "pilot-evicted"]], ["n0 lost pilot-evicted"]],
    ["a VM that never joined has failed", [["lost"]], ["n0 failed boot-failed"]],
    ["a reported boot failure counts once", [["failed", "boot-failed"], ["lost"]], ["n0 failed boot-failed"]],
    [
      "a pilot that ended has failed only if it had not joined",
      [["lost"], ["failed", "pilot-ended", "n[0-1]"]],
      ["n0 failed pilot-ended", "n1 lost pilot-ended"],
    ],
    [
      "an earlier loss does not hide a failed boot",
      [
        ["failed", "preempted"],
        ["lost", undefined, "n0", 1],
      ],
      ["n0 lost preempted", "n0 failed boot-failed"],
    ],
    ["a stockout", [["refused"], ["failed", "no-capacity"], ["gone"]], ["n0 refused refused", "n0 failed no-capacity"]],
  ];
  for (const [title, given, expected] of CASES) {
    it(title, () => {
      const events = given.map(([kind, code, nodes = "n0", atMs = 0]) => ({
        kind,
        code,
        nodes,
        atMs,
        id: "",
        text: "",
      }));
      const found = failuresIn(events as Parameters<typeof failuresIn>[0]);
      assert.deepEqual(
        found.map(({ nodes, kind, reason }) => `${nodes} ${kind} ${reason}`),
        expected,
      );
    });
  }
});
