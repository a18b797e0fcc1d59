import assert from "node:assert/strict";
import { failCommands } from "../../../shared/core/fleet/due-commands.ts";
import { countTry, failBoot } from "../../../shared/core/fleet/failure/verdicts.ts";
import { testConfig } from "../../support/config.ts";
import { BOOT, fleetOf, NODE, NOW_MS, situationOf, verdictWith } from "./draft.ts";

const CAUSE = { code: "no-capacity", text: "There is none" };
const SITUATION = situationOf({ config: testConfig({ tuning: { max_job_retries: 2 } }) });
const BOOTING = {
  wish: { ...BOOT, jobs: [7] },
  vms: [],
  attempt: { sinceMs: 0, check: "done", refusals: [], faults: 0 },
};
const SPENT = "Job 7 is held, after 3 tries (scontrol release 7 tries again): There is none";

describe("a job whose nodes get no VM", () => {
  const CASES = [
    ["is requeued the first time", 7, "counted", undefined, 1, CAUSE.text],
    ["is requeued up to max_job_retries", 7, "counted", 1, 2, CAUSE.text],
    ["is then held, and begins anew", 7, "counted", 2, 0, SPENT],
    ["is not charged a free try", 7, "free", 2, 2, CAUSE.text],
    ["is held at once if it can never start", 7, "never", 1, 1, "Job 7 is held, as it can never start: There is none"],
    ["is not held for a node that is not its own", undefined, "never", 1, 1, CAUSE.text],
  ] as const;
  for (const [title, job, retry, before, after, text] of CASES) {
    it(title, () => {
      const fleet = fleetOf({ [NODE]: BOOTING }, { jobFailures: before ? { 7: { count: before, atMs: 0 } } : {} });
      failBoot(fleet, [NODE], job, { ...CAUSE, retry }, SITUATION);
      const holdJob = text === CAUSE.text ? undefined : 7;
      assert.deepEqual(fleet.get(NODE).verdict, {
        ...CAUSE,
        text,
        holdJob,
        life: 50,
        evenIfUp: false,
        isSent: undefined,
      });
      assert.equal(fleet.head.jobFailures[7].count, after);
    });
  }
});

describe("a node that loses its machine before it is up", () => {
  const CASES = [
    ["counts as a try", BOOTING, { count: 1, atMs: 0 }, 2, false],
    ["holds the job at its last try", BOOTING, { count: 2, atMs: 0 }, 0, true],
    ["shares its try with the job's other nodes", BOOTING, { count: 2, atMs: NOW_MS }, 2, false],
    ["holds the job too if another node just has", BOOTING, { count: 0, atMs: NOW_MS }, 0, true],
    ["does not count without a job", { ...BOOTING, wish: BOOT }, { count: 2, atMs: 0 }, 2, false],
    ["does not count once it has been up", { ...BOOTING, attempt: undefined }, { count: 2, atMs: 0 }, 2, false],
    ["does not count twice", { ...BOOTING, verdict: verdictWith() }, { count: 2, atMs: 0 }, 2, false],
  ] as const;
  for (const [title, record, before, count, isHeld] of CASES) {
    it(title, () => {
      const fleet = fleetOf({ [NODE]: record }, { jobFailures: { 7: before } });
      assert.deepEqual(countTry(fleet, NODE, CAUSE, SITUATION), isHeld ? { ...CAUSE, text: SPENT, holdJob: 7 } : CAUSE);
      assert.equal(fleet.head.jobFailures[7].count, count);
    });
  }
});

describe("the command that fails a node whose resume was repeated", () => {
  for (const [title, life, stamp] of [
    ["is past that resume, although the wish is not", { endedAt: 10, resumedAt: 70 }, 70],
    ["keeps a later stamp", { endedAt: 10, resumedAt: 40 }, 50],
    ["does not reach into a later life", { endedAt: 60, resumedAt: 70 }, 50],
  ] as const) {
    it(title, () => {
      const situation = situationOf({ flags: [] });
      Object.assign(situation.report.nodes.get(NODE).life, life);
      const commands = failCommands(fleetOf({ [NODE]: { vms: [], verdict: verdictWith() } }), situation);
      assert.deepEqual(
        commands.map((command) => [command.kind, command.life]),
        [["fail", stamp]],
      );
    });
  }
});
