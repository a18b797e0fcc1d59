import assert from "node:assert/strict";
import { busyHistory, JOBS_PER_NODE } from "../../scripts/dev/benchmark/busy-history.ts";
import { packBody } from "../../shared/adapters/firestore/body.ts";
import { FACT_FIELDS } from "../../shared/adapters/slurm/job-facts.ts";
import { readJobs } from "../../shared/adapters/slurm/jobs.ts";
import { keptName } from "../../shared/core/controller/report.ts";
import { shareOut } from "../../shared/core/cost/shares.ts";
import { periodAround, spentBy } from "../../shared/core/cost/spend.ts";
import { boundLines, linesOf, MAX_NAMES } from "../../shared/core/cost/spend-lines.ts";
import { statementOf } from "../../shared/core/cost/statement.ts";
import { closeMonths } from "../../shared/core/cost/tally-spend.ts";
import { DAY_MS, HISTORY_PAGE, HOUR_MS, pageDocuments } from "../../shared/core/fleet/records/history.ts";
import { chargesOf, packCharges } from "../../shared/core/fleet/records/packed-charges.ts";
import { testConfig } from "../support/config.ts";

const BOUGHT = { nodeset: "cpu", machineType: "n2-standard-4", spot: false, hourlyCost: 1 };
const assertNear = (found, expected, slack = 1e-6) =>
  assert.ok(Math.abs(found - expected) <= slack, `${found} is not ${expected}`);

describe("a job's share of a node", () => {
  const shape = { machineType: "g2-standard-48", vcpus: 48, memoryMb: 48_000, gpu: { type: "nvidia-l4", count: 4 } };
  const ran = (since, until) => ({ nodes: "", sinceMs: since, untilMs: until });
  const [one, three] = [{ size: { cpus: 1 } }, { size: { cpus: 3 } }];
  const memory = (cpus, memoryMb) => ({ size: { cpus, memoryMb } });
  // The jobs that are present and brief; then the shares of the present, of the brief, and of no job.
  for (const [title, present, brief, expected] of [
    ["follows its CPUs", [one, three], [], [300, 900]],
    ["is the whole node if it is alone", [one], [], [1200]],
    ["follows its memory if it has more of that", [memory(1, 9000), memory(3, 100)], [], [900, 300]],
    ["ignores memory that Slurm does not hand out", [memory(1, 47_000), memory(3, 47_000)], [], [300, 900]],
    ["follows its GPUs", [{ size: { cpus: 1, gpus: 3 } }, { size: { cpus: 12 } }], [], [900, 300]],
    ["is the mean of the others if its size is unknown", [one, three, {}], [], [200, 600, 400]],
    ["is even if no size is known", [{}, {}], [], [600, 600]],
    ["is its own time if it was brief on an idle node", [], [{ ...one, ran: ran(0, 200) }], [200, 1000]],
    ["is its part of its own time beside another", [three], [{ ...one, ran: ran(0, 400) }], [1100, 100]],
    [
      "is not lessened by a job that had left",
      [{ ...three, ran: ran(-900, 0) }],
      [{ ...one, ran: ran(0, 400) }],
      [800, 400],
    ],
    [
      "is split among brief jobs that overlap",
      [],
      [
        { ...one, ran: ran(0, 400) },
        { ...one, ran: ran(200, 400) },
      ],
      [300, 100, 800],
    ],
    [
      "never passes the VM's time",
      [],
      [
        { ...one, ran: ran(0, 3000) },
        { ...one, ran: ran(3000, 4000) },
      ],
      [900, 300, 0],
    ],
  ]) {
    it(title, () => {
      const numbered = (jobs, first) => jobs.map((job, at) => ({ ...job, id: first + at }));
      const shares = shareOut(1200, numbered(present, 0), numbered(brief, 100), shape);
      const inOrder = [...shares].sort(([a = Infinity], [b = Infinity]) => a - b);
      assert.deepEqual(
        inOrder.map(([, ms]) => ms),
        expected,
      );
    });
  }

  it("is read from each way in which squeue shows a request for GPUs", async () => {
    for (const [given, perNode, perJob, perTask] of [
      ["", "gres:gpu:2", "N/A", "N/A"],
      ["", "N/A", "gres/gpu:l4:4", "N/A"],
      ["", "N/A", "N/A", "cpu=2,gres/gpu=1"],
      [",gres/gpu=4,gres/gpu:l4=4", "gres/gpu:1", "N/A", "N/A"],
    ]) {
      const job = ["7", "RUNNING", "n[0-1]", "ada", "UNLIMITED", ...FACT_FIELDS.map(() => "N/A")];
      const cells = [
        ...job,
        "(null)",
        "gpu",
        `cpu=8,mem=1.50G,node=2${given}`,
        perNode,
        perJob,
        perTask,
        "4",
        "N/A",
        "0:05",
      ];
      const run = async (_, args) => cells.map((cell) => cell + /\|[^|]+\|/.exec(args.at(-1))[0]).join("");
      assert.deepEqual((await readJobs(run, "all"))[0].size, { cpus: 4, memoryMb: 768, gpus: 2 });
    }
  });
});

describe("the history of nodes that many jobs share", () => {
  const span = { config: testConfig(), nodes: 100, sinceMs: 100 * DAY_MS - 1.5 * HOUR_MS, minutes: 180 };
  let stored: string[];
  let pages;
  before(function () {
    this.timeout(120_000);
    stored = [...busyHistory(span)].flatMap(pageDocuments).map(([, page]) => HISTORY_PAGE.encode(page));
    pages = stored.map((text) => HISTORY_PAGE.decode(text));
  });

  it("takes under 100 MB for a week of 100 nodes with 32 jobs each, one of which changes every minute", () => {
    const weekBytes = (stored.join("").length * 7 * 24 * 60) / span.minutes;
    assert.ok(weekBytes < 100 * 2 ** 20, `${weekBytes} bytes`);
  });

  it("holds every job and all of the VMs' time, and gives each day its own", () => {
    const { total, jobs, moreJobs } = statementOf(pages, [], { sinceMs: 0, untilMs: Infinity });
    assertNear(total.cost, 300);
    assert.equal(jobs.length + moreJobs.count, span.nodes * (span.minutes + JOBS_PER_NODE - 1));
    assertNear(
      [...jobs, ...moreJobs.rows()].reduce((sum, { cost }) => sum + cost, 0),
      300,
    );
    assertNear(
      jobs.reduce((sum, { cost }) => sum + cost, moreJobs.cost),
      300,
    );
    assertNear(statementOf(pages, [], { sinceMs: 100 * DAY_MS, untilMs: Infinity }).total.cost, 150);
  });

  it("splits a large page into documents that Firestore takes, whatever accounts its users make up", () => {
    const shares = Array.from({ length: 20_000 }, (_, job) => {
      const account = keptName(Array.from({ length: 9 }, () => crypto.randomUUID()).join(""));
      return { ...BOUGHT, job, user: "ada", account, partition: "p", nodeMs: job + 1, sinceMs: job, untilMs: HOUR_MS };
    });
    const page = { atMs: 0, records: "r", commit: 1, openSinceMs: 0, events: [], users: [] };
    const documents = pageDocuments({ ...page, usage: shares, shares: packCharges(shares) });
    for (const [, part] of documents) assert.ok(packBody(HISTORY_PAGE.encode(part)).length < 1_000_000);
    const read = documents.flatMap(([, part]) => [...chargesOf(part)]);
    assert.deepEqual(
      read.sort((a, b) => a.job - b.job),
      shares.flatMap((share) => [share, share]),
    );
  });

  it("still reads a page of an earlier release, and gives a job that ran on one row and its account", () => {
    const old = { ...BOUGHT, job: 7, user: "ada", nodeMs: HOUR_MS, sinceMs: 0, untilMs: HOUR_MS };
    const usage = [old, { ...old, job: 8 }];
    const text = JSON.stringify({
      format: 1,
      atMs: 0,
      records: "r",
      commit: 1,
      openSinceMs: 0,
      events: [],
      usage,
      users: [],
    });
    const open = { ...old, account: "ml", partition: "p", sinceMs: HOUR_MS, untilMs: 2 * HOUR_MS };
    const { jobs, accounts } = statementOf([HISTORY_PAGE.decode(text)], [open], { sinceMs: 0, untilMs: DAY_MS });
    assert.deepEqual(
      jobs.map(({ job, cost }) => `${job} ${cost}`),
      ["7 2", "8 1"],
    );
    assert.deepEqual(
      accounts.map(({ account, cost }) => `${account} ${cost}`),
      ["ml 2", "null 1"],
    );
  });
});

describe("spending by day", () => {
  const at = (text) => Date.parse(`${text}Z`);

  it("has weeks from Monday and months, in UTC", () => {
    const around = (period, text) => Object.values(periodAround(period, at(text)));
    assert.deepEqual(around("week", "2027-01-03T23:59"), [at("2026-12-28T00:00"), at("2027-01-04T00:00")]);
    assert.deepEqual(around("month", "2026-12-31T23:59"), [at("2026-12-01T00:00"), at("2027-01-01T00:00")]);
  });

  it("splits a charge at midnight, and finds an account by its whole long name", () => {
    const name = "a".repeat(200);
    const times = { nodeMs: 4 * HOUR_MS, sinceMs: at("2026-12-31T21:00"), untilMs: at("2027-01-01T01:00") };
    const billed = linesOf([{ ...BOUGHT, ...times, job: 1, user: "ada", account: keptName(name) }], 0);
    const spent = (period, account = name) =>
      spentBy([{ billed, open: [] }], { by: "account", name: account }, period, times.untilMs);
    assert.deepEqual([spent("day"), spent("week"), spent("month"), spent("week", `${name}b`)], [1, 4, 1, 0]);
  });

  it("sums the cheapest of too many names, but never one that has a budget", () => {
    const lines = Array.from({ length: MAX_NAMES + 3 }, (_, cost) => [
      "2027-01-01",
      "account",
      "named",
      `a${cost}`,
      1,
      cost,
      0,
    ]);
    const bounded = boundLines(lines, (_, name) => name === "a0");
    assert.deepEqual(bounded.slice(0, 3), [lines[0], ["2027-01-01", "account", "other", "", 2, 3, 0], lines[3]]);
    assert.equal(bounded.length, MAX_NAMES + 2);
  });

  it("keeps the name of an account whose budget spells it in capitals", () => {
    const config = testConfig({ nodeset: { cpu: { hourly_cost: 1 } }, budgets: [{ account: "A0", limit: 1 }] });
    const lineOf = (cost) => ["2027-01-01", "account", "named", `a${cost}`, 1, cost, 0];
    const billed = Array.from({ length: MAX_NAMES + 3 }, (_, cost) => lineOf(cost));
    const { months } = closeMonths({ billed, open: [], sealedUntilMs: 0 }, { config, nowMs: at("2027-03-01T00:00") });
    assert.equal(months.get("2027-01")[0][3], "a0");
  });
});
