import assert from "node:assert/strict";
import { SchedulerJob } from "../../../emulator/scheduler/job.ts";
import { VirtualTimeline } from "../../../emulator/virtual-timeline.ts";

describe("a scheduler job", () => {
  let timeline;
  beforeEach(() => (timeline = new VirtualTimeline(1, 0)));
  const everyMinute = (run) => new SchedulerJob(timeline, { periodMs: 60_000, run });
  const taking = (seconds) => timeline.sleep(seconds * 1000).then(() => 200);
  const story = (job) => job.executions.map(({ startedAtMs, outcome }) => `${startedAtMs / 1000} ${outcome}`);

  it("runs once a period, however long each execution takes", async () => {
    const job = everyMinute(() => taking(20));
    await timeline.run(190_000);
    assert.deepEqual(story(job), ["60 succeeded", "120 succeeded", "180 running"]);
  });

  it("records why an execution failed, and waits for the next tick", async () => {
    const job = everyMinute(async (atMs) => (atMs === 60_000 ? 503 : Promise.reject(new Error("refused"))));
    await timeline.run(179_000);
    assert.deepEqual(story(job), ["60 failed", "120 failed"]);
    assert.deepEqual(
      job.executions.map(({ detail }) => detail),
      ["HTTP 503", "refused"],
    );
  });

  it("delays one tick behind a long execution, and skips the others", async () => {
    const job = everyMinute((atMs) => taking(atMs === 60_000 ? 150 : 1));
    await timeline.run(250_000);
    assert.deepEqual(story(job), ["60 succeeded", "210 succeeded", "240 succeeded"]);
    assert.equal(job.executions[1].scheduledAtMs, 120_000);
  });

  it("gives an execution up at the deadline, whatever it answers later", async () => {
    const signals = [];
    const job = everyMinute((atMs, signal) => {
      signals.push(signal);
      return taking(atMs === 60_000 ? 200 : 1);
    });
    await timeline.run(290_000);
    assert.deepEqual(story(job).slice(0, 2), ["60 deadline-exceeded", "240 succeeded"]);
    assert.deepEqual(
      signals.slice(0, 2).map((signal) => signal.aborted),
      [true, false],
    );
  });

  it("starts nothing once stopped, not even a delayed tick", async () => {
    const job = everyMinute(() => taking(100));
    await timeline.run(130_000);
    job.stop();
    await timeline.run(900_000);
    assert.deepEqual(story(job), ["60 succeeded"]);
  });

  for (const [title, seconds, endSeconds] of [
    ["answers", 30, 90],
    ["reaches its deadline", 500, 240],
  ] as const) {
    it(`tells when the running execution ${title}`, async () => {
      const job = everyMinute(() => taking(seconds));
      await job.executionEnded();
      await timeline.run(70_000);
      job.stop();
      const endedAtMs = job.executionEnded().then(() => timeline.nowMs());
      await timeline.run(900_000);
      assert.equal(await endedAtMs, endSeconds * 1000);
    });
  }

  it("refuses a period that is not positive", () => {
    for (const periodMs of [0, -1, NaN]) {
      assert.throws(() => new SchedulerJob(timeline, { periodMs, run: async () => 200 }), /must be positive/);
    }
  });
});
