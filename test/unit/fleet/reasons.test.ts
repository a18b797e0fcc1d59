import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { isByOtherUser } from "../../../shared/core/slurm/reason-users.ts";
import {
  causeIn,
  faultOf,
  hasLowMemory,
  hasTimedOut,
  isEndOfVm,
  isGuessedReason,
  isOurReason,
  isSetByPerson,
  isNodesOwnReason,
  jobsLeftBy,
  REASON_CODES,
  reasonText,
} from "../../../shared/core/slurm/reasons.ts";
import { partsOf, slurmReasonOf } from "../../../shared/core/slurm/automatic-reasons.ts";
import { LOW_MEMORY, OURS, SHUTDOWN, stateOf, UNHEALTHY } from "./node-states.ts";

const FROM_CONTROLLER = {
  timedOut: ["ResumeTimeout reached"],
  lost: ["Not responding", "Node unexpectedly rebooted", "reboot timed out"],
  refused: [
    LOW_MEMORY,
    "Low RealMemory",
    "Low CPUs",
    "Low TmpDisk",
    `Low socket*core*thread count, Low CPUs, ${LOW_MEMORY}`,
    "CoreSpec differ",
    "Could not unpack gres data",
    "gres/gpu count reported lower than configured (0 < 8), Low CPUs",
    "gres/gpu count too low (10 < 16)",
    "gres/gpu:h100 count too low (4 < 8)",
    "gres/gpu count changed and jobs are using them (8 != 7)",
    "gres/gpu type (l4) reported but not configured",
    "gres/gpu type changed and jobs are using them",
    "gres/gpu GRES core specification 0-3 for node n-0 doesn't match socket boundaries. (Socket 0 is cores 0-7)",
    "gres/gpu GRES autodetected core affinity 0-3 on node n-0 doesn't match socket boundaries. (Socket 0 is cores 0-7).",
    "RestrictedCoresPerGPU=2 but no gpus on node n-0",
    "RestrictedCoresPerGPU=2 but the gpus given don't have any topology on node n-0.",
    "RestrictedCoresPerGPU: We can't restrict 9 core(s) per gpu. GPU l4(0) doesn't have access to that many unique cores (4).",
    "Reported active features (a,b) are not a superset of currently active changeable features (c)",
    "Failed to parse dynamic_conf nodeline",
    "Failed to set topology 'tree:s1'",
  ],
  unhealthy: [
    "Prolog error",
    "Epilog error",
    "Prolog/Epilog failure",
    "Job env setup error",
    "batch job complete failure",
    "Duplicate jobid",
    "Bad core count",
    "Invalid KNL modes",
    "Node not found by capmc",
  ],
  underWay: ["reboot requested", "Reboot ASAP", "reboot issued", "POWER_DOWN_ASAP"],
  kept: ["reboot complete", "NO NETWORK ADDRESS FOUND"],
};
const FROM_NODE = {
  lost: ["Failed to set node feature(s): 'mig=on'"],
  unhealthy: [
    "Kill task failed",
    "Kill task failed (JobId=12 StepId=batch)",
    "Job step not running",
    "Job step not running (JobId=12 StepId=0)",
    "SlurmdSpoolDir is full",
    "switch_g_job_postfini failed",
    "Cannot collect energy data.",
  ],
};

describe("the Reasons that Slurm gives", () => {
  for (const [table, more] of [[FROM_CONTROLLER, {}] as const, [FROM_NODE, { isFromNode: true }] as const]) {
    for (const [rule, texts] of Object.entries(table)) {
      for (const text of texts) {
        it(`"${text.slice(0, 70)}" is ${rule}`, () => {
          assert.deepEqual(slurmReasonOf(text), { rule, ...more });
          assert.equal(slurmReasonOf(`Ann: ${text}`), undefined);
          assert.equal(slurmReasonOf(`${text}, says Ann`), undefined);
        });
      }
    }
  }
});

describe("who took a node out, by its state alone", () => {
  const AUTOMATIC = [
    "IDLE",
    "IDLE+POWERED_DOWN: left over from a person",
    "DOWN",
    "IDLE+DRAIN",
    `DOWN+POWERED_DOWN: ${OURS}`,
    `DOWN: ${OURS} : Not responding`,
    "DOWN: slurmburst:quota",
    `MIXED+DRAIN: ${SHUTDOWN}`,
    "DOWN+POWERED_DOWN: ResumeTimeout reached",
    "DOWN: Not responding",
    "DOWN: Not responding : ResumeTimeout reached",
    "DOWN+DRAIN: Node unexpectedly rebooted",
    "MIXED+DRAIN: Epilog error",
    "DOWN+DRAIN: Epilog error",
    "DOWN: Kill task failed : Not responding",
    `IDLE+DRAIN+POWERED_DOWN: ${LOW_MEMORY}`,
    `DOWN: ${LOW_MEMORY}`,
    "IDLE+DRAIN+INVALID_REG: ResumeTimeout reached",
    "DOWN+REBOOT_ISSUED: reboot requested : reboot issued",
    "DOWN: reboot requested : reboot issued : reboot timed out",
    "DOWN: reboot requested : reboot issued",
    "DOWN+POWERED_DOWN: Reboot ASAP : reboot issued",
    "MIXED+DRAIN+REBOOT_REQUESTED: Reboot ASAP",
    "DOWN+DRAIN+REBOOT_ISSUED: Reboot ASAP : reboot issued",
    "DOWN+DRAIN: Reboot ASAP : reboot issued : reboot timed out",
    "DOWN+DRAIN: Reboot ASAP : Not responding",
    "DOWN+DRAIN+REBOOT_ISSUED: reboot issued",
    "DOWN+DRAIN: reboot issued : reboot timed out",
    "DOWN+DRAIN+REBOOT_REQUESTED: Not responding",
    "DOWN+DRAIN+REBOOT_ISSUED: Not responding : reboot issued",
    "DOWN+DRAIN+REBOOT_ISSUED: ResumeTimeout reached : reboot issued",
    "DOWN+DRAIN: Not responding : reboot issued : reboot timed out",
    "MIXED+DRAIN+REBOOT_REQUESTED: reboot requested",
    "IDLE+DRAIN: reboot requested : reboot issued",
    "MIXED+DRAIN+POWER_DOWN: POWER_DOWN_ASAP",
  ];
  const PERSONS = [
    "DOWN: mine",
    "IDLE+DRAIN: mine",
    "DOWN: Not responding since Monday",
    "DOWN: mine : Not responding",
    "DOWN: Not responding : mine",
    "IDLE+DRAIN: Not responding",
    "DOWN+DRAIN: Not responding",
    "IDLE+DRAIN: ResumeTimeout reached",
    "IDLE+DRAIN: Node unexpectedly rebooted",
    "DOWN: Epilog error",
    "IDLE+FAIL: Epilog error",
    `IDLE+FAIL: ${OURS}`,
    "IDLE+DRAIN+INVALID_REG: mine",
    `IDLE+DRAIN+INVALID_REG: mine : ${LOW_MEMORY}`,
    "DOWN: slurmburst: testing",
    "DOWN: slurmburst:testing it",
    "DOWN: slurmburst:quota's to blame",
    `DOWN: see ${OURS}`,
    "DOWN: reboot requested",
    "DOWN: reboot issued",
    "DOWN: new kernel : reboot issued",
    "DOWN: Not responding : reboot issued : reboot complete",
    "DOWN: new kernel : reboot issued : reboot timed out",
    "IDLE+DRAIN: Reboot ASAP",
    "IDLE+DRAIN: reboot issued",
    "DOWN+DRAIN+REBOOT_ISSUED: POWER_DOWN_ASAP",
    "IDLE+DRAIN: reboot requested",
    "IDLE+DRAIN+REBOOT_REQUESTED: Not responding",
    "DOWN+DRAIN+REBOOT_REQUESTED: POWER_DOWN_ASAP",
    "IDLE+DRAIN: Reboot ASAP : reboot issued",
    "IDLE+DRAIN: POWER_DOWN_ASAP",
    "IDLE+DRAIN+POWER_DOWN: Not responding",
  ];
  for (const text of AUTOMATIC) it(`${text} is no person's`, () => assert.equal(isSetByPerson(stateOf(text)), false));
  for (const text of PERSONS) it(`${text} is a person's`, () => assert.equal(isSetByPerson(stateOf(text)), true));

  it("goes by who is known to have set the Reason, whatever its text", () => {
    for (const text of ["IDLE+DRAIN: Epilog error", `DOWN: ${OURS}`])
      assert.equal(isSetByPerson(stateOf(text, "person")), true);
    assert.equal(isOurReason(stateOf(`DOWN: ${OURS}`, "person")), false);
    assert.equal(isSetByPerson(stateOf("DOWN: slurmburst:newer-code text", "agent")), false);
    assert.equal(isSetByPerson(stateOf("IDLE+DRAIN: left over", "slurm")), false);
  });
});

describe("the fault that Slurm found", () => {
  const CASES: [string, string | undefined, ("lowMemory" | "timedOut")?][] = [
    ["IDLE: Epilog error", undefined],
    ["IDLE+INVALID_REG", undefined],
    ["DOWN", undefined],
    [`DOWN: ${OURS}`, undefined],
    ["DOWN+REBOOT_ISSUED: reboot issued", undefined],
    ["DOWN: Not responding", "lost"],
    ["DOWN: ResumeTimeout reached", "timedOut", "timedOut"],
    [`DOWN: ${OURS} : ResumeTimeout reached`, "timedOut", "timedOut"],
    ["IDLE+DRAIN: ResumeTimeout reached", "timedOut"],
    ["DOWN: ResumeTimeout reached : Not responding", "lost"],
    ["DOWN+DRAIN: Epilog error : Not responding", "unhealthy"],
    ["IDLE+DRAIN: Low CPUs", "refused"],
    ["IDLE+DRAIN+INVALID_REG", "refused"],
    [`IDLE+DRAIN+INVALID_REG: ${OURS}`, "refused"],
    [`IDLE+DRAIN: Low CPUs, ${LOW_MEMORY}`, "refused", "lowMemory"],
    ["IDLE+DRAIN: not Low RealMemory", undefined],
  ];
  for (const [text, fault, detail] of CASES) {
    it(`in ${text} is ${fault ?? "none"}`, () => {
      const state = stateOf(text);
      assert.deepEqual(
        [faultOf(state), hasLowMemory(state), hasTimedOut(state)],
        [fault, detail === "lowMemory", detail === "timedOut"],
      );
    });
  }
});

describe("our own Reasons", () => {
  it("have a code, and are cut to what Slurm can show", () => {
    assert.equal(reasonText("quota", "No CPUs are left"), OURS);
    assert.equal(reasonText("quota", "x".repeat(900)).length, 600);
  });

  for (const [reason, code, text] of [
    [OURS, "quota", "No CPUs are left"],
    [`${SHUTDOWN} (jobs 71,81)`, "vm-stopped", "The node's VM was shut down"],
    ["slurmburst:quota Two\nlines (jobs of Ann)", "quota", "Two\nlines (jobs of Ann)"],
    [`Ann: ${OURS}`, undefined, `Ann: ${OURS}`],
  ]) {
    it(`are read back from ${JSON.stringify(reason)}`, () => assert.deepEqual(causeIn(reason), { code, text }));
  }

  it("are a guess only if a pass found the VM gone or stopped", () => {
    const guesses = ["slurmburst:vm-vanished It no longer exists", "slurmburst:vm-stopped The node's VM has stopped"];
    assert.deepEqual([...guesses, SHUTDOWN, OURS, `Ann: ${guesses[0]}`].filter(isGuessedReason), guesses);
  });

  it("tell of a VM's end by six codes", () => {
    const ends = ["preempted", "host-error", "vm-deleted", "vm-stopped", "vm-vanished", "boot-failed"];
    assert.deepEqual(
      [...REASON_CODES, undefined].filter((code) => isEndOfVm(code)),
      ends,
    );
  });

  it("include every one that the boot script gives", () => {
    const script = readFileSync(new URL("../../../scripts/node/boot.sh", import.meta.url), "utf8");
    const reasons = Array.from(script.matchAll(/echo "(slurmburst:\S.*)"/g), ([, text]) => text);
    assert.equal(reasons.length, 3);
    for (const reason of reasons) {
      for (const end of ["", " (jobs 7,81)", " : Not responding"])
        assert.ok(isNodesOwnReason(stateOf(`DOWN: ${reason}${end}`)));
      for (const other of [`${reason}, by Ann`, `Ann: ${reason}`])
        assert.ok(!isNodesOwnReason(stateOf(`DOWN: ${other}`)));
    }
  });

  it("list at their end the jobs that a shutdown left", () => {
    const texts = [`${SHUTDOWN} (jobs 71,81,92)`, `${SHUTDOWN} (jobs 7) x`, SHUTDOWN, "mine (jobs 7)"];
    assert.deepEqual(
      texts.map((text) => jobsLeftBy(stateOf(`DOWN: ${text}`))),
      [[71, 81, 92], [], [], []],
    );
  });
});

describe("the user beside a Reason", () => {
  const USERS = { root: 0, slurmctld: 1, slurmd: 2, agent: 3, operator: 4 };
  const CASES: [state: string, automatic: string][] = [
    ["IDLE+DRAIN: Epilog error", "slurmctld"],
    [`IDLE+DRAIN: ${LOW_MEMORY}`, "slurmctld"],
    ["DOWN: Not responding", "slurmctld"],
    ["IDLE+DRAIN: Kill task failed", "slurmd"],
    ["DOWN+DRAIN: Kill task failed : Not responding", "slurmctld"],
    ["DOWN+DRAIN: Epilog error", "root slurmctld slurmd"],
    [`DOWN+DRAIN: ${LOW_MEMORY}`, "root slurmctld slurmd"],
    [`DOWN: ${OURS}`, "agent"],
    [`DOWN: ${OURS} : ResumeTimeout reached`, "slurmctld"],
    [`DOWN: ${SHUTDOWN} (jobs 7)`, "root slurmd agent"],
    [`IDLE+DRAIN: ${UNHEALTHY}`, "root slurmd agent"],
    ["MIXED+DRAIN+REBOOT_REQUESTED: Reboot ASAP", "root slurmctld slurmd agent operator"],
  ];
  for (const [text, automatic] of CASES) {
    it(`shows ${text} to be a person's, unless it is one of: ${automatic}`, () => {
      const excused = Object.entries(USERS).filter(([, uid]) => !isByOtherUser(stateOf(text), uid, USERS));
      assert.equal(excused.map(([name]) => name).join(" "), automatic);
    });
  }
});

describe("the parts of a Reason", () => {
  const CASES = [
    [undefined, []],
    ["disk: full", ["disk: full"]],
    ["mine : Not responding", ["mine", "Not responding"]],
  ] as const;
  for (const [reason, parts] of CASES)
    it(`are ${parts.length} for ${reason ?? "none"}`, () => assert.deepEqual(partsOf(reason), parts));
});
