import assert from "node:assert/strict";
import { holdChangeFor, planHolds } from "../../shared/core/budgets/holds.ts";
import { splitComment } from "../../shared/core/budgets/note.ts";
import { fullBudgets, standingsOf } from "../../shared/core/budgets/standing.ts";
import { generateSlurmFiles } from "../../shared/core/slurm-conf/generate.ts";
import { resolveShapes } from "../../shared/workflows/state/shapes.ts";
import { testConfig } from "../support/config.ts";
import { serveSample } from "../support/status-sources.ts";

const ML = { account: "ml", limit: 500 };
const load = (budgets, top = {}) => testConfig({ nodeset: { cpu: { hourly_cost: 1 } }, budgets, ...top });
const MIXED = {
  nodeset: { cpu: { hourly_cost: 1 }, gpu: {} },
  nodeset_dyn: { own: { nodeset_feature: "own" } },
  partitions: {
    cpu: { partition_nodeset: ["cpu"] },
    gpu: { partition_nodeset: ["gpu"] },
    own: { partition_nodeset_dyn: ["own"] },
  },
};

describe("the key budgets", () => {
  for (const [what, args, fault] of [
    ["a nodeset without a price", [[ML], MIXED], /no price: gpu\. Set their hourly_cost/],
    ["a partition without prices", [[{ partition: "gpu", limit: 1 }], MIXED], /no price: gpu/],
    ["a partition of the site's own nodes", [[{ partition: "own", limit: 1 }], MIXED], /covers no nodeset of VMs/],
    ["an unknown partition", [[{ partition: "bach", limit: 1 }]], /Did you mean batch/],
    ["two scopes", [[{ ...ML, user: "root" }]], /account and user\. Write one budget for each/],
    ["no limit", [[{ account: "ml" }]], /budgets\[0\]\.limit: it is missing/],
    ["a negative limit", [[{ limit: -1 }]], /0 or more/],
    ["an unknown period", [[{ ...ML, period: "year" }]], /one of day, week, month/],
    ["an empty name", [[{ ...ML, account: "" }]], /account: it is empty/],
    ["a key without a name", [[{ user: null, limit: 1 }]], /user: it is empty/],
    ["a name with a tab", [[{ ...ML, account: "a\tb" }]], /on one line/],
    ["the same budget twice", [[ML, { ...ML, account: "ML" }]], /account ml has a budget for the month already/],
  ] as const) {
    it(`is an error with its cure for ${what}`, () => {
      const { faults = [] } = load(...args);
      assert.equal(faults.length, 1);
      assert.match(faults[0].text, fault);
    });
  }

  it("takes a priced partition beside unpriced ones, and a day's budget beside a month's", () => {
    assert.equal(load([{ partition: "cpu", limit: 1 }], MIXED).faults, undefined);
    assert.deepEqual(load([ML, { ...ML, period: "day" }]).budgets, [
      { ...ML, period: "month" },
      { ...ML, period: "day" },
    ]);
  });

  it("does not take a budget with a misspelt scope for the whole cluster's", () => {
    const { budgets, faults } = load([{ acount: "ml", limit: 1 }]);
    assert.equal(budgets, undefined);
    assert.match(faults[0].text, /Did you mean account/);
  });

  it("brings job_submit.lua, and an empty list changes nothing", async () => {
    assert.deepEqual(load([]), load(undefined));
    const config = load([ML]);
    const hooks = { resumeProgram: "/bin/true", suspendProgram: "/bin/true" };
    const files = generateSlurmFiles({ config, shapes: await resolveShapes(config), slurmVersion: "24.11.5", hooks });
    assert.match(files["cloud.conf"], /^JobSubmitPlugins=lua$/m);
    assert.match(files["job_submit.lua"], /slurmburst-full-budgets/);
  });
});

/** A Wednesday. */
const NOW_MS = Date.UTC(2027, 2, 3, 12);
const line = (day, cost, name = "ml") => [day, "account", "named", name, 1, cost, 0];
const standingsFor = (budgets, ...billed) => standingsOf(load(budgets).budgets, [{ billed, open: [] }], NOW_MS);

describe("a budget's standing", () => {
  for (const [spent, state] of [
    [399.99, "ok"],
    [400, "warning"],
    [499.99, "warning"],
    [499.99999999, "full"],
    [600, "full"],
  ])
    it(`is ${state} at ${spent} of 500`, () =>
      assert.equal(standingsFor([ML], line("2027-03-01", spent))[0].state, state));

  it("names the budget that holds a job longest", () => {
    const budgets = ["day", "month", "week"].map((period) => ({ ...ML, period }));
    const [first] = fullBudgets(standingsFor(budgets, line("2027-03-03", 512.3), line("2027-02-28", 9)));
    const text = "account ml had spent 512.30 of 500.00 for the month; held until 2027-04-01 UTC";
    assert.equal(first.note, `[slurmburst budget: ${text}]`);
  });

  it("keeps a name as text in the note and the metrics", async () => {
    const account = 'a] "b\\ %s';
    const standings = standingsFor([{ account, limit: 1 }], line("2027-03-03", 2, account));
    const [{ note }] = fullBudgets(standings);
    assert.deepEqual(splitComment(`${note} mine`), { note, own: "mine" });
    const sample = await serveSample();
    try {
      const scrape = async () => (await fetch(`${sample.url}/metrics`)).text();
      sample.data.budgets = standings;
      const labels = String.raw`{scope="account",name="a] \"b\\ %s",period="month",slurm_cluster="c"}`;
      const lines = (await scrape()).split("\n").filter((each) => each.startsWith("slurmburst_budget"));
      assert.deepEqual(
        lines,
        Object.entries({ limit: 1, spent: 2, full: 1 }).map(
          ([name, value]) => `slurmburst_budget_${name}${labels} ${value}`,
        ),
      );
      sample.data.budgets = new Error("unreadable");
      sample.data.nowMs += 60_000;
      assert.doesNotMatch(await scrape(), /slurmburst_budget_/);
      assert.match(await scrape(), /slurmburst_source_up\{source="budgets".* 0$/m);
    } finally {
      await sample.close();
    }
  });
});

describe("the next step for a job", () => {
  const noteAt = (spent, limit = 500) =>
    fullBudgets(standingsFor([{ ...ML, limit }], line("2027-03-01", spent)))[0].note;
  const FULL = fullBudgets(standingsFor([ML], line("2027-03-01", 600)));
  const NOTE = FULL[0].note;
  const jobOf = (changes) => ({
    id: "1",
    isPending: true,
    hold: "none",
    account: "ml",
    user: "u",
    partitions: ["a", "b"],
    comment: "",
    ...changes,
  });
  const commenting = (comment) => ({ kind: "comment", comment });
  const [HOLD, RELEASE] = [{ kind: "hold" }, { kind: "release" }];

  for (const [title, job, full, expected] of [
    ["is the note, in front of its own comment", { comment: "x" }, FULL, commenting(`${NOTE} x`)],
    ["is the hold, once it has the note", { comment: NOTE }, FULL, HOLD],
    ["is none while only the spend grows", { hold: "user", comment: noteAt(501) }, FULL, undefined],
    ["is a new note for a new limit", { hold: "user", comment: noteAt(501, 400) }, FULL, commenting(NOTE)],
    ["is none in another account", { account: "bio" }, FULL, undefined],
    [
      "is the note if one of its partitions is full",
      {},
      [{ scope: "partition", name: "b", note: NOTE }],
      commenting(NOTE),
    ],
    ["is none if it runs", { isPending: false }, FULL, undefined],
    ["is a release if the hold came after its start", { isPending: false, hold: "user", comment: NOTE }, FULL, RELEASE],
    ["is a release when the budget has room", { hold: "user", comment: NOTE }, [], RELEASE],
    ["is its own comment after the release", { comment: `${NOTE} x` }, [], commenting("x")],
    ["is none under its user's hold", { hold: "user" }, [], undefined],
    [
      "is no release of an administrator's hold with a copied note",
      { hold: "other", comment: NOTE },
      [],
      commenting(""),
    ],
    ["is a plain hold if the note does not fit", { comment: "x".repeat(1000) }, FULL, HOLD],
  ] as const)
    it(title, () => assert.deepEqual(holdChangeFor(jobOf(job), full), expected));

  it("is shared by the jobs that need the same, with holds first and one part of a heterogeneous job at a time", () => {
    const jobs = [{ id: "1" }, { id: "2_1" }, ...["3+0", "3+1", "4"].map((id) => ({ id, comment: NOTE }))];
    assert.deepEqual(planHolds(jobs.map(jobOf), FULL), [
      { change: HOLD, ids: ["3+0", "4"] },
      { change: commenting(NOTE), ids: ["1", "2_1"] },
    ]);
  });
});
