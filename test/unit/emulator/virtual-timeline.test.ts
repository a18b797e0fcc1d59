import assert from "node:assert/strict";
import * as fc from "fast-check";
import { VirtualTimeline } from "../../../emulator/virtual-timeline.ts";

describe("the virtual timeline", () => {
  it("fires timers by time, and ties in the order they were set", async () => {
    const property = fc.asyncProperty(fc.array(fc.nat(20), { maxLength: 60, size: "max" }), async (delays) => {
      const timeline = new VirtualTimeline(1, 0);
      const fired: number[][] = [];
      for (const [index, delay] of delays.entries()) timeline.after(delay, () => fired.push([timeline.nowMs(), index]));
      await timeline.run(Infinity);
      assert.deepEqual(
        fired,
        delays.map((delay, index) => [delay, index]).sort((a, b) => a[0] - b[0]),
      );
    });
    await fc.assert(property, { seed: 1 });
  });

  it("stops at the time given, and skips a cancelled timer", async () => {
    const timeline = new VirtualTimeline(1, 0);
    const fired: number[] = [];
    const [cancel] = [5, 10, 16].map((delay) => timeline.after(delay, () => fired.push(delay)));
    cancel();
    await timeline.runFor(15);
    assert.deepEqual([fired, timeline.nowMs()], [[10], 15]);
  });

  it("lets a long chain of promises finish before the next timer", async () => {
    const timeline = new VirtualTimeline(1, 0);
    timeline.after(11, () => {});
    const work = async () => {
      await timeline.sleep(10);
      for (let step = 0; step < 1000; step++) await Promise.resolve();
      return timeline.nowMs();
    };
    assert.equal(await timeline.run(work()), 10);
  });

  it("passes on a rejection, and gives up on a promise that never settles", async () => {
    const timeline = new VirtualTimeline();
    const tick = () => void timeline.after(100, tick);
    tick();
    await assert.rejects(timeline.run(timeline.sleep(5).then(() => assert.fail("broken"))), /broken/);
    await assert.rejects(timeline.run(new Promise(() => {}), 1000), /still pending/);
  });

  it("draws the same numbers from the same seed, spread over [0, 1)", () => {
    const draw = (timeline: VirtualTimeline) => Array.from({ length: 500 }, () => timeline.random());
    const drawn = draw(new VirtualTimeline(3));
    assert.deepEqual(drawn, draw(new VirtualTimeline(3)));
    assert.notDeepEqual(drawn, draw(new VirtualTimeline(4)));
    assert.deepEqual(new Set(drawn.map((value) => Math.floor(value * 4))), new Set([0, 1, 2, 3]));
  });
});
