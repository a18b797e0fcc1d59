import assert from "node:assert/strict";
import sinon from "sinon";
import {
  awaitsSuspend,
  decodeLedger,
  encodeLedger,
  noteCall,
  noteSighting,
} from "../../../shared/core/controller/ledger.ts";
import { isPersons, type ReasonMemory, rememberReason } from "../../../shared/core/controller/reason-memory.ts";
import { reasonToKeep } from "../../../shared/core/controller/state-changes.ts";
import { LOW_MEMORY, OURS, SHUTDOWN, stateOf } from "./node-states.ts";

/** A step is a hook call, or a sighting. `!` before a state says that a person is known to have set its Reason. */
function after(steps: string[], first?: object) {
  const lives = new Map(first ? [["n-0", first]] : []);
  let state;
  for (const [at, step] of steps.entries()) {
    const stamp = 10 * (at + 1);
    if (["resume", "resume for a job", "suspend", "reboot"].includes(step)) {
      const kind = step === "suspend" ? step : "resume";
      const jobs = [{ id: 1, nodes: step === "resume for a job" ? "n-[0-1]" : "n-1" }];
      noteCall(lives, { kind, nodes: "n-0", jobs, isReboot: step === "reboot" }, stamp);
    } else {
      state = step.startsWith("!") ? stateOf(step.slice(1), "person") : stateOf(step);
      noteSighting(lives, ["n-0"], state, stamp);
    }
  }
  const stored = encodeLedger({ epoch: 1, since: 0, through: 0, lives });
  return { state, life: decodeLedger(stored).lives.get("n-0") };
}

describe("a node's life in the ledger", () => {
  const CASES: [steps: string[], endedAt: number, stage: string, call?: [string, number]][] = [
    [["IDLE+POWERING_UP"], 0, "waking"],
    [["resume"], 0, "waking", ["resume", 10]],
    [["suspend"], 10, "ended", ["suspend", 10]],
    [["suspend", "resume", "resume"], 10, "waking", ["resume", 30]],
    [["IDLE", "resume"], 0, "up", ["resume", 20]],
    [["suspend", "DOWN+POWERED_DOWN: mine", "resume for a job"], 10, "waking", ["resume", 30]],
    [["IDLE", "reboot"], 20, "waking", ["resume", 20]],
    [["suspend", "resume", "MIXED+POWERING_UP"], 10, "waking", ["resume", 20]],
    [["suspend", "MIXED+POWERING_UP"], 10, "waking"],
    [["IDLE", "IDLE+POWERING_UP"], 0, "up"],
    [["suspend", "resume", "MIXED"], 10, "up"],
    [["resume", "DOWN+POWER_DOWN"], 0, "waking", ["resume", 10]],
    [["resume", "MIXED+POWER_DOWN"], 0, "up"],
    [["IDLE", "MIXED+POWERED_DOWN"], 0, "up"],
    [["IDLE", "IDLE+POWERED_DOWN"], 20, "ended"],
    [["resume", "IDLE+POWERING_DOWN"], 20, "ended"],
    [["suspend", "IDLE+POWERING_DOWN", "IDLE+POWERED_DOWN"], 10, "ended", ["suspend", 10]],
  ];
  for (const [steps, endedAt, stage, call] of CASES) {
    it(`is ${stage}, with its last end at ${endedAt}, after ${steps.join(", ")}`, () => {
      const { isUnsuspended: _, resumedAt: _resumedAt, ...life } = after(steps).life;
      assert.deepEqual(life, { endedAt, stage, ...(call && { call: { kind: call[0], stamp: call[1] } }) });
    });
  }

  const RESUMES: [steps: string[], resumedAt?: number][] = [
    [["suspend", "resume", "IDLE"]],
    [["IDLE+POWERING_UP", "resume"]],
    [["resume", "IDLE+POWERED_DOWN", "resume"]],
    [["resume", "resume", "MIXED+POWERING_UP", "IDLE"], 20],
    [["IDLE", "resume"], 20],
    [["IDLE", "resume", "MIXED+POWERING_UP", "MIXED"], 20],
    [["!IDLE+DRAIN: mine", "resume for a job"], 20],
    [["IDLE", "resume", "IDLE", "resume"], 40],
    [["IDLE", "resume", "IDLE+POWERED_DOWN"]],
    [["IDLE", "resume", "suspend", "resume", "IDLE"]],
    [["IDLE", "resume", "reboot", "IDLE"]],
  ];
  for (const [steps, resumedAt] of RESUMES) {
    it(`${resumedAt ? "has a" : "has no"} repeated resume after ${steps.join(", ")}`, () => {
      assert.equal(after(steps).life.resumedAt, resumedAt);
    });
  }

  it("takes a resume for the first of a life that has ended, whatever call came before", () => {
    const ended = { endedAt: 5, stage: "ended", call: { kind: "resume", stamp: 1 } };
    assert.equal(after(["resume"], ended).life.resumedAt, undefined);
  });

  it("holds no field without a value, also before it is stored", () => {
    const lives = new Map([["n-0", { endedAt: 5, stage: "ended", isSetByPerson: true }]]);
    noteCall(lives, { kind: "resume", nodes: "n-0", jobs: [{ id: 1, nodes: "n-0" }] }, 10);
    assert.deepEqual(lives.get("n-0"), { endedAt: 5, stage: "waking", call: { kind: "resume", stamp: 10 } });
    noteSighting(lives, ["n-0"], stateOf("MIXED"), 20);
    assert.deepEqual(lives.get("n-0"), { endedAt: 5, stage: "up" });
  });

  const DOUBTS: [steps: string[], isDoubted?: true][] = [
    [["IDLE", "resume", "suspend"], true],
    [["IDLE", "resume", "suspend", "resume"], true],
    [["!IDLE+DRAIN: mine", "resume", "suspend", "resume for a job"], true],
    [["IDLE", "suspend"]],
    [["IDLE", "suspend", "resume"]],
    [["resume", "suspend"]],
    [["!IDLE+DRAIN: mine", "resume for a job"]],
    [["IDLE", "resume", "suspend", "IDLE+POWERING_DOWN"]],
  ];
  for (const [steps, isDoubted] of DOUBTS) {
    it(`${isDoubted ? "doubts its" : "doubts no"} suspend after ${steps.join(", ")}`, () => {
      assert.equal(after(steps).life.isDoubted, isDoubted);
    });
  }

  it("keeps its doubt, and gains none, at a sighting while the node is forgotten", () => {
    for (const doubt of [{ isDoubted: true }, {}]) {
      const lives = new Map([["n-0", { endedAt: 10, stage: "ended", ...doubt }]]);
      noteSighting(lives, ["n-0"], stateOf("IDLE+POWERED_DOWN"), 20, { keepsLife: true });
      assert.deepEqual(lives.get("n-0"), { endedAt: 10, stage: "ended", ...doubt });
    }
  });

  const OFF = "IDLE+POWERED_DOWN";
  const AWAITS: [steps: string[], awaits: boolean][] = [
    [[OFF], false],
    [[OFF, OFF], false],
    [["IDLE"], true],
    [["resume"], true],
    [["IDLE", OFF, OFF], true],
    [["resume", OFF], true],
    [[OFF, "IDLE+POWERING_UP", OFF], true],
    [["IDLE", "suspend", OFF], false],
    [["IDLE", "IDLE+POWERING_DOWN", "suspend", OFF], false],
  ];
  for (const [steps, awaits] of AWAITS) {
    it(`${awaits ? "awaits a" : "needs no"} suspend after ${steps.join(", ")}`, () => {
      assert.equal(awaitsSuspend(after(steps).life), awaits);
    });
  }
});

describe("the ledger of a large cluster", () => {
  const up = () => ({ endedAt: 0, stage: "up" });

  it("holds the nodes of a call, and nothing else", () => {
    const lives = new Map();
    noteCall(lives, { kind: "resume", nodes: "n-0", jobs: [{ id: 1, nodes: "n-[0-1]" }] }, 10);
    assert.deepEqual([...lives], [["n-0", { endedAt: 0, stage: "waking", call: { kind: "resume", stamp: 10 } }]]);
  });

  it("has one life for nodes that end together", () => {
    const lives = new Map([
      ["n-0", up()],
      ["n-1", up()],
    ]);
    noteSighting(lives, ["n-0", "n-1"], stateOf("IDLE+POWERED_DOWN"), 10);
    assert.equal(lives.get("n-0"), lives.get("n-1"));
  });

  it("is not written for a node that stays as it is", () => {
    const lives = new Map([["n-0", up()]]);
    const set = sinon.spy(lives, "set");
    noteSighting(lives, ["n-0"], stateOf("IDLE"), 10);
    sinon.assert.notCalled(set);
  });

  it("is named when it cannot be read", () => assert.throws(() => decodeLedger("{"), /The ledger is not JSON/));
});

describe("who took a node out, by the ledger", () => {
  const PERSONS = [
    ["IDLE+DRAIN+POWERING_UP: mine", "DOWN+POWERED_DOWN: ResumeTimeout reached"],
    ["IDLE+DRAIN: mine", "suspend", "IDLE+DRAIN+POWERED_DOWN: mine", "IDLE+DRAIN"],
    ["DOWN+POWERED_DOWN: mine", "resume", "DOWN+NOT_RESPONDING+POWERING_UP"],
    ["MIXED+DRAIN: mine", "IDLE+DRAIN: Kill task failed"],
    ["IDLE+DRAIN: mine", `IDLE+DRAIN+INVALID_REG: ${LOW_MEMORY}`],
    ["DOWN: Not responding since Monday", "DOWN+DRAIN: Epilog error"],
    ["!IDLE+DRAIN: Epilog error", "IDLE+DRAIN: Epilog error"],
    [`!DOWN: ${OURS}`, `DOWN: ${OURS} : Not responding`, `DOWN: ${OURS} : Not responding`],
    ["IDLE+DRAIN: Epilog error", "!IDLE+DRAIN: Epilog error"],
    ["IDLE+DRAIN: Epilog error", "IDLE+FAIL: Epilog error"],
    ["IDLE+DRAIN: Epilog error", "IDLE+DRAIN: Epilog error : mine"],
    ["IDLE+DRAIN: Epilog error", "IDLE+DRAIN: Epilog errors"],
    ["IDLE: mine", "DOWN: hers : Not responding"],
    ["DOWN: Not responding", "DOWN+DRAIN: Not responding"],
    ["DOWN+DRAIN+REBOOT_ISSUED: Reboot ASAP : reboot issued", "DOWN: Reboot ASAP : reboot issued : reboot complete"],
    ["DOWN: undefined : Not responding"],
    ["IDLE: mine", "DOWN: mine"],
    ["IDLE: mine", "IDLE+DRAIN: mine"],
    ["IDLE: mine", "DOWN+DRAIN: mine : Not responding"],
    ["IDLE: mine", "IDLE+DRAIN+INVALID_REG: hers"],
  ];
  const AUTOMATIC = [
    ["IDLE+DRAIN: mine", "IDLE"],
    ["IDLE+DRAIN: mine", "IDLE", "DOWN: Not responding"],
    ["IDLE+DRAIN: mine", `DOWN: ${OURS}`],
    ["IDLE+DRAIN: mine", "IDLE+DRAIN: Epilog error"],
    ["DOWN+DRAIN: Epilog error", "DOWN+POWERING_DOWN: Epilog error", "DOWN+POWERED_DOWN: Epilog error"],
    ["DOWN+DRAIN+INVALID_REG: ResumeTimeout reached", "suspend", "DOWN+DRAIN+POWERED_DOWN: ResumeTimeout reached"],
    ["MIXED+DRAIN+POWER_DOWN: POWER_DOWN_ASAP", "DOWN+POWERING_DOWN: POWER_DOWN_ASAP"],
    [
      "DOWN+REBOOT_ISSUED: reboot requested : reboot issued",
      "DOWN: reboot requested : reboot issued : reboot timed out",
    ],
    ["IDLE: mine", "resume", "DOWN: mine : ResumeTimeout reached", "DOWN: mine : ResumeTimeout reached"],
    ["DOWN+POWERED_DOWN: mine", "resume for a job", "DOWN+POWERED_DOWN: ResumeTimeout reached"],
    ["IDLE: mine", "resume for a job", "DOWN: mine : ResumeTimeout reached"],
    ["IDLE: mine", "reboot", "IDLE+DRAIN+INVALID_REG: mine", "IDLE+DRAIN+POWERED_DOWN: mine"],
  ];
  for (const steps of PERSONS) it(`is a person after ${steps.join(" → ")}`, () => assert.ok(isPersons(after(steps))));
  for (const steps of AUTOMATIC)
    it(`is no person after ${steps.join(" → ")}`, () => assert.ok(!isPersons(after(steps))));

  it("corrects what release 0.1.0 took for a person's only where Slurm cannot have replaced theirs", () => {
    const old = { endedAt: 0, stage: "up", isSetByPerson: true };
    const texts = ["IDLE+DRAIN: Epilog error", "IDLE+DRAIN: Kill task failed", "DOWN: ResumeTimeout reached", "DOWN"];
    assert.deepEqual(
      texts.map((text) => isPersons(after([text], old))),
      [false, true, true, true],
    );
  });

  it("stores no Reason that the next state will explain as well", () => {
    for (const text of ["IDLE", `IDLE: ${OURS}`, `IDLE+DRAIN: ${SHUTDOWN}`, "DOWN: Not responding", "IDLE+DRAIN"])
      assert.deepEqual(after([text]).life, { endedAt: 0, stage: "up" });
  });

  for (const [text, before] of [
    ["IDLE", {}],
    ["IDLE+DRAIN+INVALID_REG", {}],
    ["IDLE+DRAIN", { isSetByPerson: true }],
  ] as const)
    it(`remembers no Reason of ${text}, which has none`, () =>
      assert.deepEqual(rememberReason(before, stateOf(text)), before));

  it("remembers a code of a newer release that the agent gave", () => {
    const lives = new Map();
    const text = "DOWN: slurmburst:newer-code text";
    noteSighting(lives, ["n-0"], stateOf(text, "agent"), 10);
    assert.ok(!isPersons({ state: stateOf(text), life: lives.get("n-0") }));
  });
});

describe("the Reason that a failed node keeps", () => {
  const CASES: [string[], string | undefined, ReasonMemory?][] = [
    [["MIXED"], undefined],
    [["MIXED: left over"], undefined],
    [[`MIXED: ${OURS}`], undefined],
    [["MIXED+DRAIN"], undefined],
    [["MIXED+DRAIN: Epilog error"], undefined],
    [[`MIXED+DRAIN: ${SHUTDOWN}`], SHUTDOWN],
    [["MIXED+DRAIN: mine"], "mine"],
    [["IDLE+DRAIN: mine", "IDLE+DRAIN: hers", "suspend", "IDLE+DRAIN"], "hers"],
    [["IDLE+DRAIN: mine", "IDLE+DRAIN: Kill task failed"], "Kill task failed"],
    [["IDLE+DRAIN"], "drained by a person, whose Reason Slurm has erased", { isSetByPerson: true }],
  ];
  for (const [steps, kept, memory] of CASES) {
    it(`is ${kept ?? "none"} after ${steps.join(" → ")}`, () => {
      assert.equal(reasonToKeep(after(steps, { endedAt: 0, stage: "up", ...memory })), kept);
    });
  }
});
