import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { periodAround } from "../../shared/core/cost/spend.ts";
import { until, useCluster } from "../support/local-cluster.ts";

/** A VM costs 1 a second. */
const configOf = (budgets) =>
  JSON.stringify({
    slurm_cluster_name: "lab",
    project: "demo",
    region: "us-central1",
    tuning: { report_seconds: 1 },
    budgets,
    nodeset: { cpu: { machine_type: "n2-standard-2", node_count_dynamic_max: 2, hourly_cost: 3600 } },
    partitions: { batch: { partition_nodeset: ["cpu"], enable_job_exclusive: true } },
  });

describe("a local cluster with a budget", function () {
  const cluster = useCluster(this);
  const edit = (budgets) => writeFileSync(join(cluster().dir, "config.yaml"), configOf(budgets));
  let running, next;

  before(async () => {
    // A month that ended during the test would release the job.
    const { untilMs } = periodAround("month", Date.now());
    await until("no month is about to end", () => Date.now() > untilMs || untilMs - Date.now() > 180_000, {
      limitMs: 200_000,
    });
    await cluster().up(configOf([]), "--sync-seconds", "2", "--boot-seconds", "0");
  });

  it("makes the account's next job wait, while its running job and another account's go on", async () => {
    running = await cluster().submitHeld("batch", "--account=ml");
    await cluster().untilBegun(running);
    const waiting = await cluster().submitHeld("batch", "--account=ml", "--begin=now+1day");
    edit([{ account: "ml", limit: 3 }]);
    await until(
      "the agent has applied it",
      () =>
        cluster()
          .log("agent")
          .filter(({ message }) => message === "Applied the configuration")[1],
    );
    await until("the waiting job is held", async () => (await cluster().job(waiting, "Reason")) === "JobHeldUser");

    next = await cluster().submitHeld("batch", "--account=ml", "--comment=run 7");
    assert.notEqual((await cluster().tryRun("scontrol", "release", next)).code, 0);
    const other = await cluster().submitHeld("batch", "--account=bio");
    await cluster().untilBegun(other);
    assert.equal(await cluster().finish(other), 0);
    assert.deepEqual(
      [await cluster().job(running, "State"), await cluster().job(next, "Reason")],
      ["RUNNING", "JobHeldUser"],
    );
    assert.match(
      await cluster().job(next, "Comment"),
      /^\[.*account ml had spent [\d.]+ of 3\.00 for the month.*\] run 7$/,
    );
    assert.equal(
      cluster()
        .log("agent")
        .filter(({ alert }) => alert === "budget-full").length,
      1,
    );
  });

  it("shows the budget as a table and as JSON", async () => {
    assert.match(
      await cluster().run("slurmburst", "budget"),
      /^account +ml +month +[\d.]+ +3\.00 +\d+% +full +\d{4}-\d\d-01$/m,
    );
    const [{ spent, since, until: end, ...rest }] = JSON.parse(
      await cluster().run("slurmburst", "budget", "--json"),
    ).budgets;
    assert.deepEqual(rest, { scope: "account", name: "ml", period: "month", limit: 3, state: "full" });
    assert.ok(spent >= 3 && since < end);
  });

  it("runs the job when the limit is raised", async () => {
    edit([{ account: "ml", limit: 100_000 }]);
    await cluster().untilBegun(next);
    await until("it has its own comment back", async () => (await cluster().job(next, "Comment")) === "run 7");
    for (const id of [next, running]) assert.equal(await cluster().finish(id), 0);
  });
});
