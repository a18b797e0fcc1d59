import assert from "node:assert/strict";
import { SlurmModel } from "../../../emulator/slurm/model.ts";
import { VirtualTimeline } from "../../../emulator/virtual-timeline.ts";

const HOUR_MS = 3_600_000;
const NAMES = ["n0", "n1", "n2", "n3"];
const nodes = NAMES.map((name) => ({ name, memoryMb: 1000 }));

/** A model whose hooks boot and stop the nodes. */
function cloud(timeline, options = {}) {
  const stop = (call) => call.nodes.forEach((name) => model.stopSlurmd(name));
  const resume = (call) => timeline.after(30_000, () => call.nodes.forEach((name) => model.startSlurmd(name)));
  const model = new SlurmModel(timeline, { nodes, hooks: { resume, suspend: stop, resumeFail: stop }, ...options });
  return model;
}

async function playAtRandom(seed) {
  const timeline = new VirtualTimeline(seed);
  const model = cloud(timeline, { version: seed % 2 ? "22.05.8" : "24.11.5" });
  const pick = (items) => items[Math.floor(timeline.random() * items.length)];
  const states = ["down", "drain", "resume", "power_up", "power_down", "power_down_asap", "power_down_force", "reboot"];
  const actions = [
    () => model.submit({ nodeCount: pick([1, 2, 3]), durationMs: 60_000, canRequeue: pick([true, false]) }),
    () => model.cancel(pick([1, 2, 3, 4])),
    () => model.administer([pick(NAMES)], { state: pick(states), reason: "X" }),
    () => model.administer([pick(NAMES)], { state: "resume" }),
    () => model.stopSlurmd(pick(NAMES)),
    () => model.startSlurmd(pick(NAMES), pick([{}, { memoryMb: 1 }, { address: "10.0.0.1" }])),
    () => model.restartController({ clearState: timeline.random() < 0.1 }),
  ];
  for (let step = 0; step < 60; step++) {
    pick(actions)();
    await timeline.runFor(pick([0, 1000, 20_000, 200_000]));
    const held = model.jobs().flatMap((job) => job.nodes.map((name) => `${name}:${job.id}`));
    const holding = model.nodes().flatMap(({ name, job }) => (job === undefined ? [] : [`${name}:${job}`]));
    assert.deepEqual(held.toSorted(), holding, `seed ${seed}`);
    for (const { base, flags, job } of model.nodes()) {
      assert.equal(base === "ALLOCATED" || flags.includes("COMPLETING"), job !== undefined, `seed ${seed}`);
    }
  }
  return { nodes: model.nodes(), jobs: model.jobs() };
}

describe("the Slurm model", () => {
  it("records each start, requeue and end with its cause, and waits out the requeue delay", async () => {
    const timeline = new VirtualTimeline();
    const model = cloud(timeline);
    const id = model.submit({ durationMs: 600_000 });
    await timeline.runFor(60_000);
    await model.setState(["n0"], { state: "down", reason: "X" });
    await timeline.runFor(HOUR_MS);
    const { history, state } = model.job(id);
    assert.equal(state, "COMPLETED");
    assert.deepEqual(
      history.map((event) => [event.kind, (event.atMs - history[0].atMs) / 1000, ...event.nodes, event.cause]),
      [
        ["allocate", 0, "n0", undefined],
        ["start", 31, "n0", undefined],
        ["requeue", 60, "n0", { kind: "down", by: "port", node: "n0" }],
        ["allocate", 180, "n1", undefined],
        ["start", 211, "n1", undefined],
        ["end", 811, "n1", { kind: "finished", by: "slurm" }],
      ],
    );
    assert.deepEqual(await model.readJobs([id]), []);
  });

  it("sets no timer while nothing is pending", async () => {
    const timeline = new VirtualTimeline();
    const startMs = timeline.nowMs();
    const model = cloud(timeline);
    model.submit({ nodeCount: 2, durationMs: 60_000 });
    await assert.rejects(timeline.run(new Promise(() => undefined), 24 * HOUR_MS), /still pending/);
    assert.ok(timeline.nowMs() - startMs < HOUR_MS);
    assert.deepEqual(await model.readNodes(), [{ nodes: "n[0-3]", base: "IDLE", flags: ["CLOUD", "POWERED_DOWN"] }]);
  });

  it("keeps a job in its partition, and refuses one that cannot fit", () => {
    const model = cloud(new VirtualTimeline(), { partitions: { a: ["n0"], b: ["n2", "n3"] } });
    assert.deepEqual(model.job(model.submit({ partition: "b", nodeCount: 2, durationMs: 1 })).nodes, ["n2", "n3"]);
    assert.throws(() => model.submit({ nodeCount: 2, durationMs: 1 }), /not available/);
  });

  it("carries on while unreachable, and stands still while stopped", async () => {
    const timeline = new VirtualTimeline();
    const model = cloud(timeline);
    const id = model.submit({ durationMs: 60_000 });
    model.isReachable = false;
    await assert.rejects(model.readNodes(), /cannot reach/);
    await timeline.runFor(15_000);
    model.stopController();
    await timeline.runFor(HOUR_MS);
    assert.equal(model.job(id).state, "CONFIGURING");
    model.startController();
    assert.equal(model.job(id).state, "RUNNING");
  });

  it("ignores a slurmd that booted before the resume", async () => {
    const timeline = new VirtualTimeline();
    const model = new SlurmModel(timeline, { nodes });
    const bootedAtMs = timeline.nowMs();
    await model.setState(["n0"], { state: "power_up" });
    await timeline.runFor(20_000);
    model.startSlurmd("n0", { bootedAtMs });
    assert.ok(model.node("n0").flags.includes("POWERING_UP"));
  });

  it("keeps jobs and nodes in step under any mix of actions, and replays a seed exactly", async () => {
    for (let seed = 1; seed <= 100; seed++) assert.deepEqual(await playAtRandom(seed), await playAtRandom(seed));
  });
});
