import assert from "node:assert/strict";
import { DAY_MS, HOUR_MS } from "../../shared/core/fleet/records/history.ts";
import { extendTrend, joinTrends, MAX_POINTS, type Trend } from "../../shared/core/status/trend.ts";

const at = (hours: number, vms: number, hourlyCost?: number) => ({ atMs: hours * HOUR_MS, vms, hourlyCost });

describe("the trend of nodes and cost", () => {
  const cases: [string, Trend, Trend[number], Trend][] = [
    ["begins with the first pass", [], at(0, 0), [at(0, 0)]],
    ["stays as it is for days while nothing changes", [at(0, 1), at(1, 0)], at(99, 0), [at(0, 1), at(1, 0)]],
    ["notes a change of the cost alone", [at(0, 1, 2)], at(1, 1, 3), [at(0, 1, 2), at(1, 1, 3)]],
    ["keeps the point that held a day ago", [at(0, 1), at(1, 2), at(9, 3)], at(30, 4), [at(1, 2), at(9, 3), at(30, 4)]],
    ["drops what a clock that was ahead has left", [at(0, 1), at(50, 2)], at(1, 3), [at(0, 1), at(1, 3)]],
  ];
  for (const [title, trend, point, expected] of cases)
    it(title, () => assert.deepEqual(extendTrend(trend, point), expected));

  it("is bounded under constant change, and keeps a short peak of nodes and one of cost", () => {
    const peaks = [at(30.5, 500, 1), { atMs: 30.5 * HOUR_MS + 60_000, vms: 1, hourlyCost: 900 }];
    let trend: Trend = [];
    for (let atMs = 0; atMs <= 2 * DAY_MS; atMs += 20_000) {
      const point = peaks.find((peak) => peak.atMs === atMs) ?? { atMs, vms: atMs % 7, hourlyCost: atMs % 11 };
      trend = extendTrend(trend, point);
      assert.ok(trend.length <= MAX_POINTS && trend.at(-1) === point);
    }
    assert.ok(trend[0].atMs <= DAY_MS && trend[1].atMs > DAY_MS);
    assert.ok(peaks.every((peak) => trend.includes(peak)));
  });

  it("adds the pilots to the VMs", () => {
    assert.deepEqual(joinTrends([at(1, 2, 5), at(3, 0, 0)], [at(0, 1), at(2, 4)]), [
      at(1, 3, 5),
      at(2, 6, 5),
      at(3, 4, 0),
    ]);
  });
});
