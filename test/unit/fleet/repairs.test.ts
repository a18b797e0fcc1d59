import assert from "node:assert/strict";
import { viewOf } from "../../../shared/core/controller/report.ts";
import { type RepairFacts, repairFor, repairSlurm } from "../../../shared/core/fleet/repairs.ts";
import { testConfig } from "../../support/config.ts";
import {
  BOOT,
  eventsOf,
  fleetOf,
  manyOf,
  NODE,
  NOW_MS,
  SLICE_CONFIG,
  STAMP,
  SUSPENDED,
  situationOf,
  vmWith,
} from "./draft.ts";
import { OFF, OURS, REFUSED, SHUTDOWN, SICK, stateOf } from "./node-states.ts";

const LIFE = { endedAt: 10, stage: "up" };
const SUSPEND_CALLED = { call: { kind: "suspend", stamp: 10 } };

describe("the repair that a node needs", () => {
  const FACTS: RepairFacts = {
    isClear: true,
    isCoolingDown: false,
    isNodesetCoolingDown: false,
    isStatic: false,
    waitsForNoJob: false,
    isInUse: false,
    sharesFault: false,
  };
  const RESTING = { isCoolingDown: true, isNodesetCoolingDown: true };
  const CASES: [state: string, repair: string | undefined, facts?: Partial<RepairFacts>, life?: object][] = [
    ["IDLE", undefined],
    ["IDLE+NOT_RESPONDING", undefined],
    ["DOWN: Not responding", "powerDown"],
    ["DOWN: Not responding", "powerDown", { isInUse: true }],
    ["DOWN: Not responding", undefined, {}, { isSetByPerson: true }],
    ["DOWN: mine", undefined],
    [`DOWN+POWER_DOWN: ${OURS}`, undefined],
    ["DOWN+REBOOT_ISSUED: reboot issued", undefined],
    ["DOWN: reboot issued : reboot timed out", "powerDown"],
    [SICK, "powerDown"],
    [REFUSED, "powerDown"],
    [`IDLE+DRAIN: ${SHUTDOWN}`, "powerDown"],
    [SICK, undefined, { isInUse: true }],
    ["IDLE+DRAIN+INVALID_REG+COMPLETING+NOT_RESPONDING", "powerDown", { isInUse: true }],
    ["IDLE+DRAIN+INVALID_REG+COMPLETING+NOT_RESPONDING+POWER_DOWN", "powerDown", { isInUse: true }],
    ["IDLE+DRAIN+INVALID_REG+COMPLETING+NOT_RESPONDING: mine", undefined, { isInUse: true }],
    ["IDLE+DRAIN+INVALID_REG+COMPLETING", undefined, { isInUse: true }],
    ["IDLE+DRAIN+INVALID_REG+NOT_RESPONDING", undefined, { isInUse: true }],
    ["IDLE+DRAIN+COMPLETING+NOT_RESPONDING", undefined, { isInUse: true }],
    ["MIXED+DRAIN+INVALID_REG+COMPLETING+NOT_RESPONDING", undefined, { isInUse: true }],
    ["MIXED+DRAIN: Epilog error", undefined],
    [REFUSED.replace("IDLE", "ALLOCATED"), undefined],
    ["IDLE+DRAIN+REBOOT_REQUESTED: Epilog error", undefined],
    ["IDLE+DRAIN: Not responding", undefined],
    ["IDLE", "powerDown", { sharesFault: true }],
    ["IDLE", undefined, { sharesFault: true, isInUse: true }],
    ["MIXED+POWERING_UP", undefined, { waitsForNoJob: true }],
    ["IDLE+POWERING_UP", undefined],
    ["IDLE+POWERING_UP", "powerDown", { waitsForNoJob: true }],
    [`DOWN+POWERING_UP: ${OURS}`, "powerDown"],
    ["MIXED+POWERED_DOWN+NOT_RESPONDING", undefined, {}, SUSPEND_CALLED],
    ["IDLE+POWERING_DOWN", "returnToService", {}, SUSPEND_CALLED],
    ["IDLE+POWERING_DOWN", undefined],
    ["IDLE+POWERING_DOWN", undefined, {}, { call: { kind: "resume", stamp: 10 } }],
    ["IDLE+POWERING_DOWN", undefined, { isClear: false }, SUSPEND_CALLED],
    ["IDLE+POWERING_DOWN", undefined, { isCoolingDown: true }, SUSPEND_CALLED],
    [OFF, undefined],
    [OFF, "powerUp", { isStatic: true }],
    [OFF, undefined, { isStatic: true, isClear: false }],
    [OFF, "rest", { ...RESTING, isStatic: true, isClear: false }],
    [`${OFF}+NOT_RESPONDING`, "powerDown"],
    [`${OFF}+INVALID_REG`, "powerDown"],
    [`${OFF}+NOT_RESPONDING`, undefined, { isClear: false }],
    ["DOWN+POWERED_DOWN+NOT_RESPONDING: ResumeTimeout reached", "powerDown"],
    ["DOWN+POWERED_DOWN+NOT_RESPONDING: mine", undefined],
    [`${OFF}+DRAIN: Epilog error`, "returnToService"],
    [`DOWN+POWERED_DOWN: ${OURS}`, "returnToService", { isStatic: true }],
    [`DOWN+POWERED_DOWN: ${OURS}`, undefined, { isClear: false }],
    [`DOWN+POWERED_DOWN: ${OURS}`, undefined, RESTING],
  ];
  for (const [state, repair, facts, life] of CASES) {
    it(`is ${repair ?? "none"} for ${state} ${JSON.stringify({ ...facts, ...life })}`, () => {
      assert.equal(repairFor({ state: stateOf(state), life: { ...LIFE, ...life } }, { ...FACTS, ...facts }), repair);
    });
  }
});

describe("the repairs of a pass", () => {
  const CONFIG = testConfig({ nodeset: { cpu: { node_count_static: 1, node_count_dynamic_max: 99 } } });

  /** `states` are by hostlist. */
  function repairsOf(states: Record<string, string>, records: object, given: Record<string, unknown> = {}) {
    const { busy, life, isListed = true, head, frozen, forgotten, ...rest } = given;
    const report = viewOf({
      stamp: STAMP,
      groups: Object.entries(states).map(([nodes, text]) => ({
        nodes,
        state: stateOf(text),
        life: { ...LIFE, ...life },
      })),
      jobs: busy ? [{ id: 7, state: "SUSPENDED", nodes: busy, user: "u" }] : [],
      addresses: [],
      forgotten,
    });
    const situation = { ...situationOf({ config: CONFIG, ...rest }), report };
    return repairSlurm(fleetOf(records, head, frozen), report, isListed, situation, given.withheld)
      .map(({ kind, nodes }) => `${kind} ${nodes}`)
      .join("; ");
  }

  const [ONE, DOWN_OFF] = ["lab-cpu-1", `DOWN+POWERED_DOWN: ${OURS}`];
  const GONE = { wish: SUSPENDED, vms: [] };
  const COOLING = { head: { cooldowns: { cpu: { code: "quota", text: "None", untilMs: NOW_MS + 1 } } } };
  const CASES: [
    title: string,
    state: string,
    record: object | undefined,
    repair: string | undefined,
    given?: object,
  ][] = [
    ["powers a drained, idle node down", SICK, {}, "powerDown"],
    ["waits for a suspended job", SICK, {}, undefined, { busy: ONE }],
    ["leaves a node that is to keep its VM for now", SICK, {}, undefined, { withheld: new Set([ONE]) }],
    ["leaves a node whose VM may run a forgotten job", SICK, {}, undefined, { forgotten: [{ nodes: ONE, at: 60 }] }],
    ["leaves a held node as it is", SICK, {}, undefined, { held: [ONE] }],
    [
      "powers down a held node that is DOWN, outside the brake",
      "DOWN",
      {},
      "powerDown",
      { held: [ONE], head: { brake: { left: 0 } } },
    ],
    ["waits while the brake is spent", "DOWN", {}, undefined, { head: { brake: { left: 0 } } }],
    [
      "needs the brake where lost records may miss the VM",
      "DOWN",
      undefined,
      undefined,
      { head: { brake: { left: 0 } } },
    ],
    ["uses the brake for such a node", "DOWN", undefined, "powerDown"],
    [
      "needs none for a node that is known to have no VM",
      "DOWN",
      undefined,
      "powerDown",
      { head: { brake: { left: 0 }, isSurveyed: true } },
    ],
    ["needs none for a node that is off", DOWN_OFF, undefined, "returnToService", { head: { brake: { left: 0 } } }],
    [
      "needs no brake for a stopped VM",
      "DOWN",
      { vms: [vmWith({ state: "stopped" })] },
      "powerDown",
      { head: { brake: { left: 0 } } },
    ],
    [
      "needs no brake for a failed boot",
      "DOWN+POWERING_UP",
      { wish: BOOT },
      "powerDown",
      { head: { brake: { left: 0 } } },
    ],
    [
      "waits for a maintenance",
      "DOWN",
      { vms: [vmWith({ upkeep: { step: "accepted", atMs: NOW_MS, untilMs: NOW_MS + 1 } })] },
      undefined,
    ],
    [
      "waits for a report that has heard the newest call",
      "DOWN",
      {},
      undefined,
      { life: { call: { kind: "resume", stamp: STAMP + 1 } } },
    ],
    [
      "acts on a call of the report's own stamp",
      "DOWN",
      {},
      "powerDown",
      { life: { call: { kind: "resume", stamp: STAMP } } },
    ],
    ["returns a node without a record", DOWN_OFF, undefined, "returnToService"],
    ["leaves a node whose record is a newer release's", DOWN_OFF, undefined, undefined, { frozen: [ONE] }],
    ["does not power such a node down", "DOWN", undefined, undefined, { frozen: [ONE] }],
    ["returns a node whose VM is gone", DOWN_OFF, GONE, "returnToService"],
    ["waits for the VM to go", DOWN_OFF, { wish: SUSPENDED }, undefined],
    ["waits for a listing", DOWN_OFF, GONE, undefined, { isListed: false }],
    ["leaves a node that a newer call wants", DOWN_OFF, { wish: BOOT, vms: [] }, undefined],
    ["returns a node whose rest has ended", DOWN_OFF, { ...GONE, restUntilMs: NOW_MS }, "returnToService"],
    ["leaves a node that rests", DOWN_OFF, { ...GONE, restUntilMs: NOW_MS + 1 }, undefined],
    ["leaves a node whose nodeset rests", DOWN_OFF, undefined, undefined, COOLING],
    ["rests an idle node of that nodeset", OFF, undefined, "rest", COOLING],
    ["leaves a node that boots for no job", "IDLE+POWERING_UP", { wish: BOOT }, undefined],
  ];
  for (const [title, state, record, repair, given] of CASES) {
    it(title, () => {
      assert.equal(
        repairsOf({ [ONE]: state }, record ? { [ONE]: record } : {}, given),
        repair ? `${repair} ${ONE}` : "",
      );
    });
  }

  it("powers up static nodes only, and leaves nodes outside the configuration", () => {
    assert.equal(repairsOf({ "lab-cpu-[0-1]": OFF, "other-0": "DOWN" }, {}), "powerUp lab-cpu-0");
  });

  it("powers down a node that waits in a queue for no job, unless it is static", () => {
    const head = { operations: { queued: { isQueued: true } } };
    const records = manyOf(2, { wish: BOOT, vms: [], claim: "queued" });
    assert.equal(repairsOf({ "lab-cpu-[0-1]": "IDLE+POWERING_UP" }, records, { head }), `powerDown ${ONE}`);
  });

  it("cools down only idle nodes, and logs each repair", () => {
    const fleet = fleetOf({}, COOLING.head);
    const states = { "lab-cpu-1": OFF, "lab-cpu-2": "DOWN" };
    const groups = Object.entries(states).map(([nodes, text]) => ({ nodes, state: stateOf(text), life: LIFE }));
    const report = viewOf({ stamp: STAMP, groups, jobs: [], addresses: [] });
    const [rest] = repairSlurm(fleet, report, true, { ...situationOf({ config: CONFIG }), report });
    assert.equal(rest.nodes, ONE);
    const told = eventsOf(fleet, "repair").map(({ nodes, text }) => `${nodes} ${text.split(" ")[0]}`);
    assert.deepEqual(told, ["lab-cpu-1 Setting", "lab-cpu-2 Powering"]);
  });

  for (const [nodes, state, text] of [
    [NODE, OFF, /^Powering the node up.*static/],
    [ONE, DOWN_OFF, /^Returning the node to service/],
  ] as const) {
    it(`tells why it repairs a node that is ${state}`, () => {
      const report = viewOf({
        stamp: STAMP,
        groups: [{ nodes, state: stateOf(state), life: LIFE }],
        jobs: [],
        addresses: [],
      });
      const fleet = fleetOf({});
      repairSlurm(fleet, report, true, { ...situationOf({ config: CONFIG }), report });
      assert.match(eventsOf(fleet, "repair")[0].text, text);
    });
  }

  it("powers down a fifth of a fleet that Slurm has drained", () => {
    assert.equal(repairsOf({ "lab-cpu-[0-99]": SICK }, manyOf(100, {})), "powerDown lab-cpu-[0-19]");
  });

  for (const [count, alerts] of [
    [10, []],
    [12, ["brake lab-cpu-[10-11] slurmburst pause"]],
  ] as const) {
    it(`alerts only for the nodes that the brake holds back, of ${count}`, () => {
      const groups = [{ nodes: `lab-cpu-[0-${count - 1}]`, state: stateOf(SICK), life: LIFE }];
      const report = viewOf({ stamp: STAMP, groups, jobs: [], addresses: [] });
      const fleet = fleetOf(manyOf(count, {}));
      repairSlurm(fleet, report, true, { ...situationOf({ config: CONFIG }), report });
      assert.deepEqual(
        eventsOf(fleet, "alert").map(({ code, nodes, text }) => `${code} ${nodes} ${text.split(": ").at(-1)}`),
        alerts,
      );
    });
  }

  const SLICE: [title: string, first: string, repairs: string, given?: object][] = [
    ["powers down all of a slice for one worker's fault", SICK, "powerDown lab-t-0; powerDown lab-t-1"],
    ["waits for a job on another worker", SICK, "", { busy: "lab-t-1" }],
    ["leaves a slice of which a person drained a worker", "IDLE+DRAIN: mine", ""],
    ["leaves a slice whose worker reboots", "DOWN+REBOOT_ISSUED: reboot issued", ""],
    ["leaves a slice that works", "IDLE", ""],
  ];
  for (const [title, first, repairs, given] of SLICE) {
    it(title, () => {
      const states = { "lab-t-0": first, "lab-t-1": "IDLE" };
      assert.equal(repairsOf(states, { "lab-t-0": {}, "lab-t-1": {} }, { config: SLICE_CONFIG, ...given }), repairs);
    });
  }
});
