import assert from "node:assert/strict";
import { JobWatch } from "../../../shared/workflows/agent/job-watch.ts";

const GUESS = "slurmburst:vm-stopped The node's VM in us-central1-c has stopped";
const CAUSE = "slurmburst:preempted Compute Engine preempted the node's Spot VM in us-central1-c";

describe("the agent's watch on jobs", () => {
  it("corrects the guess in the comment of a requeued task that squeue folds into its array's row", async () => {
    const written = [];
    const slurm = { explainToJobs: async (texts) => (written.push(...texts), []) };
    const watch = new JobWatch({ slurm, clock: { nowMs: () => 0 } });
    const look = (...jobs) => watch.look(jobs, [], undefined, 10).jobs.find(({ id }) => id === 12);
    look(
      { id: 11, label: "11_[2-4]", state: "PENDING" },
      { id: 12, label: "11_1", state: "RUNNING", nodes: "lab-cpu-0" },
    );
    watch.noteFailure(12, "lab-cpu-0", GUESS);
    const folded = { id: 11, label: "11_[1-4]", state: "PENDING" };
    look(folded);
    await watch.correct(new Map([["lab-cpu-0", undefined]]), CAUSE);
    assert.deepEqual(written, [[12, CAUSE]]);
    const { comment, losses } = look(folded);
    assert.deepEqual([comment, losses.map(({ reason }) => reason)], [CAUSE, [CAUSE]]);
  });

  it("corrects the guess for a job that is still COMPLETING", async () => {
    const watch = new JobWatch({ slurm: { explainToJobs: async () => [] }, clock: { nowMs: () => 0 } });
    const look = (stamp, state) => watch.look([{ id: 12, state, nodes: "lab-cpu-0" }], [], undefined, stamp).jobs[0];
    look(10, "RUNNING");
    watch.noteFailure(12, "lab-cpu-0", GUESS);
    look(20, "COMPLETING");
    await watch.correct(new Map([["lab-cpu-0", 5]]), CAUSE);
    assert.deepEqual(
      look(30, "NODE_FAIL").losses.map(({ reason }) => reason),
      [CAUSE],
    );
  });

  for (const [title, generation, told] of [
    ["corrects a loss that was seen after the VM was made", 5, CAUSE],
    ["leaves the loss of the node's earlier VM as it is", 25, GUESS],
  ] as const) {
    it(title, async () => {
      const watch = new JobWatch({ slurm: { explainToJobs: async () => [] }, clock: { nowMs: () => 0 } });
      const look = (stamp, job) => watch.look([{ id: 12, ...job }], [], undefined, stamp).jobs[0];
      look(10, { state: "RUNNING", nodes: "lab-cpu-0" });
      watch.noteFailure(12, "lab-cpu-0", GUESS);
      look(20, { state: "PENDING", requeues: 1 });
      const again = { state: "RUNNING", nodes: "lab-cpu-0", requeues: 1 };
      look(30, again);
      await watch.correct(new Map([["lab-cpu-0", generation]]), CAUSE);
      assert.deepEqual(
        look(40, again).losses.map(({ reason }) => reason),
        [told],
      );
    });
  }
});
