import assert from "node:assert/strict";
import { COMMANDS, stillFits } from "../../../shared/core/controller/commands.ts";
import { stampOf } from "../../../shared/core/formats/stamp.ts";
import { BOOTING, LEAVING, OFF, OURS, SHUTDOWN, stateOf } from "./node-states.ts";

const LIFE = stampOf(2, 50);

function fits(command: object, state: string, life = {}): boolean {
  const node = { state: stateOf(state), life: { endedAt: LIFE, stage: "up", ...life }, epoch: 2, nowMs: 1000 };
  return stillFits({ nodes: "n-0", life: LIFE, ...command }, node);
}

describe("whether a command still fits", () => {
  const LEFT_JOBS = `DOWN: ${SHUTDOWN} (jobs 7)`;
  const CASES: [command: object, fitting: string[], dropped: string[]][] = [
    [{ kind: "address" }, [BOOTING, "IDLE"], [OFF, LEAVING, "MIXED+POWERED_DOWN"]],
    [{ kind: "explain" }, [BOOTING], ["IDLE+POWERING_UP", "MIXED"]],
    [{ kind: "rest", untilMs: 1001 }, [OFF], [LEAVING, "IDLE", "DOWN+POWERED_DOWN", `${OFF}+DRAIN`, `${OFF}+POWER_UP`]],
    [
      { kind: "drain" },
      ["IDLE", "MIXED", "IDLE+COMPLETING"],
      [BOOTING, OFF, "IDLE+POWER_DOWN", "MIXED+REBOOT_REQUESTED", "MIXED+DRAIN: mine", "DOWN: mine"],
    ],
    [
      { kind: "undrain" },
      ["IDLE+DRAIN", "MIXED+DRAIN"].map((state) => `${state}: slurmburst:replacing Soon`),
      [
        "IDLE+DRAIN: mine",
        "IDLE+DRAIN: Epilog error",
        `IDLE+DRAIN: ${OURS}`,
        ...["DOWN+DRAIN", "IDLE+DRAIN+INVALID_REG", "IDLE+DRAIN+POWER_DOWN", "MIXED+DRAIN+REBOOT_REQUESTED"].map(
          (state) => `${state}: slurmburst:replacing Soon`,
        ),
      ],
    ],
    [
      { kind: "dropSpare" },
      ["IDLE", "IDLE+POWERING_UP", "IDLE+MAINTENANCE+POWERING_UP+RESERVED"],
      ["MIXED+RESERVED", "MIXED", BOOTING, OFF, LEAVING, "IDLE+DRAIN: mine"],
    ],
    [{ kind: "rest", untilMs: 1000 }, [], [OFF]],
    [{ kind: "fail", evenIfUp: false }, [BOOTING], ["MIXED", OFF, "DOWN+POWERING_UP", LEFT_JOBS]],
    [
      { kind: "fail", evenIfUp: true },
      [BOOTING, "MIXED", "MIXED+DRAIN: mine", LEFT_JOBS],
      [OFF, LEAVING, `DOWN: ${OURS}`, LEFT_JOBS.replace("DOWN", "DOWN+POWERING_DOWN")],
    ],
  ];
  for (const [command, fitting, dropped] of CASES) {
    for (const state of [...fitting, ...dropped]) {
      it(`${JSON.stringify(command)} ${fitting.includes(state) ? "fits" : "is dropped for"} ${state}`, () => {
        assert.equal(fits(command, state), fitting.includes(state));
      });
    }
  }

  it("drops a command for a life that has ended, or of another epoch", () => {
    assert.equal(fits({ kind: "address" }, BOOTING, { endedAt: LIFE + 1 }), false);
    assert.equal(fits({ kind: "address", life: stampOf(3, 50) }, BOOTING), false);
    assert.equal(fits({ kind: "rest", untilMs: 2000 }, OFF, { endedAt: LIFE + 1 }), true);
  });

  it("fails no node whose resume was repeated after the command was made", () => {
    for (const state of [BOOTING, "MIXED"]) {
      assert.equal(fits({ kind: "fail", evenIfUp: true }, state, { resumedAt: LIFE + 1 }), false);
      assert.equal(fits({ kind: "fail", evenIfUp: true }, state, { resumedAt: LIFE }), true);
    }
  });

  it("keeps a warm spare that is known to be a person's", () => {
    assert.equal(fits({ kind: "dropSpare" }, "IDLE", { isSetByPerson: true }), false);
  });

  const REPAIRS: [kind: string, expected: string, now: string, isFitting: boolean, life?: object][] = [
    ["powerDown", "IDLE+DRAIN: Epilog error", "IDLE+DRAIN: Epilog error", true],
    ["powerDown", "IDLE+DRAIN: Epilog error", "IDLE+DRAIN: Epilog error", false, { isSetByPerson: true }],
    ["powerDown", "IDLE+DRAIN: Epilog error", "MIXED+DRAIN: Epilog error", false],
    ["powerDown", "IDLE+DRAIN: Epilog error", "IDLE+DRAIN: Prolog error", false],
    ["powerDown", "IDLE+DRAIN: Epilog error", "IDLE: Epilog error", false],
    ["powerDown", "DOWN+CLOUD+DRAIN", "DOWN+DRAIN+COMPLETING+PLANNED+NOT_RESPONDING+CLOUD", true],
    ["powerDown", "DOWN: mine", "DOWN: mine", false],
    ["powerDown", `${OFF}+NOT_RESPONDING`, `${OFF}+NOT_RESPONDING`, true],
    ["powerDown", `${OFF}+NOT_RESPONDING`, OFF, false],
    ["powerDown", `${OFF}+NOT_RESPONDING`, "MIXED+POWERED_DOWN+NOT_RESPONDING", false],
    ["returnToService", `DOWN+POWERING_DOWN: ${OURS}`, `DOWN+POWERED_DOWN: ${OURS}`, true],
    ["returnToService", `DOWN+POWERING_DOWN: ${OURS}`, `DOWN: ${OURS}`, false],
    ["returnToService", LEAVING, LEAVING, true],
    ["returnToService", LEAVING, OFF, false],
    ["returnToService", "DOWN+POWERED_DOWN: mine", "DOWN+POWERED_DOWN: mine", false],
    ["returnToService", "DOWN: Epilog error", "DOWN: Epilog error", true, { reason: "Epilog error" }],
    ["powerUp", OFF, OFF, true],
    ["powerUp", `${OFF}+CLOUD`, `${OFF}+MAINTENANCE`, false],
    ["powerUp", OFF, `${OFF}+DRAIN`, false],
  ];
  for (const [kind, expected, now, isFitting, life] of REPAIRS) {
    it(`${kind} for ${expected} ${isFitting ? "fits" : "is dropped for"} ${now} ${JSON.stringify(life ?? {})}`, () => {
      assert.equal(fits({ kind, expected: stateOf(expected) }, now, life), isFitting);
    });
  }
});

describe("a message of commands", () => {
  it("carries each kind with all its fields", () => {
    const target = { nodes: "n-0", life: LIFE };
    const commands = [
      { kind: "address", life: LIFE, addresses: [{ node: "n-0", address: "10.0.0.1", madeAtMs: 1 }] },
      { kind: "fail", ...target, reason: OURS, evenIfUp: true, sparesBusy: true },
      { kind: "explain", ...target, reason: OURS },
      { kind: "correct", nodes: "n-0", reason: OURS, generation: LIFE },
      { kind: "rest", nodes: "n-0", reason: OURS, untilMs: 1 },
      ...["powerDown", "returnToService", "powerUp"].map((kind) => ({ kind, ...target, expected: stateOf(OFF) })),
      ...["dropSpare", "undrain"].map((kind) => ({ kind, ...target })),
      { kind: "drain", ...target, reason: OURS, limit: 1, over: "XID" },
      { kind: "report", nodes: "", token: "t" },
    ];
    assert.deepEqual(COMMANDS.decode(COMMANDS.encode({ commands })).commands, commands);
  });
});
