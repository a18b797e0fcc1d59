import assert from "node:assert/strict";
import { costsAsCsv, costsAsJson, monthsAsCsv } from "../../scripts/cli/cost-exports.ts";
import { ALL_GROUPINGS, formatCosts, formatMonths } from "../../scripts/cli/cost-tables.ts";
import { csvLine } from "../../scripts/cli/csv.ts";
import { monthsOf } from "../../shared/core/cost/months.ts";
import { byMonth, linesOf } from "../../shared/core/cost/spend-lines.ts";
import { statementOf } from "../../shared/core/cost/statement.ts";
import { HOUR_MS } from "../../shared/core/fleet/records/history.ts";

const HOUR = {
  nodeset: "cpu",
  machineType: "n2",
  spot: false,
  hourlyCost: 2,
  nodeMs: HOUR_MS,
  sinceMs: 0,
  untilMs: HOUR_MS,
};
const NAMES = ["__proto__", "constructor", "(no job)", "=1+1", 'a,"b"\nc'];
const CHARGES = [
  ...NAMES.map((name, job) => ({ ...HOUR, job, user: name, account: name, partition: "batch" })),
  { ...HOUR, job: 9 },
  HOUR,
  { ...HOUR, isSpare: true },
];
const costsOf = (charges) => ({
  since: "1970-01-01T00:00",
  until: "1970-01-01T01:00",
  ...statementOf([], charges, { sinceMs: 0, untilMs: HOUR_MS }),
  now: { vms: 0, unpricedVms: 0, knownHourlyCost: 0, maxHourlyCost: null },
});

describe("a cell of CSV", () => {
  for (const [cell, expected] of [
    ["ml-2.x", "ml-2.x"],
    ['a,"b"', '"a,""b"""'],
    ["a\r\nb", '"a\r\nb"'],
    ["a;=1", '"a;=1"'],
    ...["=1+1", "+1", "-1", "@SUM(A1)", " =1", "\t1", "\r=1", "＝1", "'a"].map((text) => [text, `"'${text}"`]),
    ["\u001b[2J", '"\\u001b[2J"'],
    [1e-7, "0.00000010"],
    [null, ""],
  ])
    it(`has ${JSON.stringify(cell)} as ${JSON.stringify(expected)}`, () => assert.equal(csvLine([cell]), expected));
});

describe("the output of slurmburst cost", () => {
  const ROWS = ["__proto__,named", "constructor,named", '"(no job)",named', `"'=1+1",named`, '"a,""b""\nc",named'];
  const expected = [...ROWS, ",unknown", ",idle", ",spare"].map((row) => `${row},1,2,2,0\n`);

  it("keeps every name apart and as text, for a period and by month", () => {
    const columns = "account,kind,node_hours,cost,known_cost,unpriced_node_hours\n";
    assert.deepEqual([...costsAsCsv(costsOf(CHARGES), "account")], [columns, ...expected]);
    const months = monthsOf(byMonth(linesOf(CHARGES, 0)));
    assert.deepEqual(
      [...monthsAsCsv(months, "account")],
      [`month,${columns}`, ...expected.map((row) => `1970-01,${row}`)],
    );
    assert.match(formatMonths(months, "user"), /^1970-01 +a,"b"\\nc +1\.00 +2\.00$/m);
    assert.match(formatMonths(months, undefined), /^1970-01 +8\.00 +16\.00$/m);
  });

  it("adds up to the same total in every table", () => {
    for (const by of ALL_GROUPINGS) {
      const costs = [...costsAsCsv(costsOf(CHARGES), by)].slice(1).map((row) => Number(row.split(",").at(-3)));
      assert.equal(
        costs.reduce((sum, cost) => sum + cost),
        16,
        by,
      );
    }
  });

  it("gives every job as JSON and CSV, and sums the cheapest in a table", () => {
    const costs = costsOf(Array.from({ length: 10_002 }, (_, job) => ({ ...HOUR, job, user: "ada" })));
    const json = (by?) => JSON.parse([...costsAsJson(costs, by)].join(""));
    assert.equal(json().jobs.length, 10_002);
    assert.deepEqual(Object.keys(json("account")), ["since", "until", "total", "accounts", "now"]);
    assert.equal([...costsAsCsv(costs, "job")].length, 10_003);
    assert.match(formatCosts(costs, ["job"]), /^\(2 more\) +- +2\.00 +4\.00$/m);
  });
});
