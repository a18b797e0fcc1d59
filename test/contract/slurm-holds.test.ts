/** Budgets' holds: the rules of job_submit.lua and the agent's steps, in a real slurmctld and in the model. */
import assert from "node:assert/strict";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir, userInfo } from "node:os";
import { join } from "node:path";
import { SlurmModel } from "../../emulator/slurm/model.ts";
import { PrivateCluster } from "../../emulator/slurm/private-cluster.ts";
import { VirtualTimeline } from "../../emulator/virtual-timeline.ts";
import { slurmHolds } from "../../shared/adapters/slurm/holds.ts";
import { planHolds } from "../../shared/core/budgets/holds.ts";
import { noteOf } from "../../shared/core/budgets/note.ts";
import { jobSubmitScript } from "../../shared/core/slurm-conf/job-submit.ts";
import { testConfig } from "../support/config.ts";
import { until } from "../support/local-cluster.ts";

const NOTE = noteOf("all is spent");
const budget = (scope, name, note = NOTE) => ({ scope, name, untilMs: Date.UTC(2100, 0), note });
const ML = [budget("account", "ml")];
const CONF = `JobSubmitPlugins=lua
PriorityType=priority/basic
NodeName=n-[0-1] CPUs=1 State=DOWN
PartitionName=main Nodes=ALL Default=YES
PartitionName=side Nodes=ALL`;
const SITE_RULES = `function slurm_job_modify(change, job)
  if job.name == "frozen" then return slurm.ERROR end
  return slurm.SUCCESS
end
`;

/** Both sites' nodes are DOWN, so that jobs wait. */
async function modelSite() {
  const spec = { nodes: [{ name: "n-0", cpus: 1, memoryMb: 100 }], partitions: { main: ["n-0"], side: ["n-0"] } };
  const model = new SlurmModel(new VirtualTimeline(), { ...spec, version: "22.05.8" });
  model.administer(["n-0"], { state: "down", reason: "off" });
  return {
    holds: model,
    user: "user",
    submit: async (job) => String(model.submit({ durationMs: 1000, ...job })),
    hold: async (id, by) => model.hold(Number(id), by),
    release: async (id) => model.release(Number(id)),
    comment: async (id, text) => model.setComment(Number(id), text),
    restart: async () => model.restartController(),
    clear: async () => model.jobs().forEach(({ id }) => model.cancel(id)),
    stop: async () => model.stopController(),
  };
}

async function realSite() {
  const cluster = await PrivateCluster.create({ dir: mkdtempSync(join(tmpdir(), "holds-")), hasProlog: false });
  const config = testConfig({ nodeset: { cpu: { hourly_cost: 1 } }, budgets: [{ limit: 1 }] });
  writeFileSync(join(cluster.dir, "job_submit.lua"), jobSubmitScript(config));
  writeFileSync(join(cluster.dir, "job_submit_site.lua"), SITE_RULES);
  await cluster.configure(CONF);
  await cluster.startController();
  const scontrol = (...args) => cluster.run("scontrol", args);
  const sbatch = async (...options) =>
    (await cluster.run("sbatch", ["--parsable", "-o/dev/null", ...options, "--wrap=true"])).trim();
  return {
    holds: slurmHolds({ binDir: cluster.programs.binDir, env: cluster.env }, cluster.dir),
    user: userInfo().username,
    cluster,
    scontrol,
    sbatch,
    submit: ({ account, partition, comment, isHeld, isFrozen }) =>
      sbatch(
        ...[
          account && `-A${account}`,
          partition && `-p${partition}`,
          comment && `--comment=${comment}`,
          isHeld && "--hold",
          isFrozen && "-Jfrozen",
        ].filter(Boolean),
      ),
    // The tests run as an administrator, whose `uhold` is what a user's `hold` is.
    hold: (id, by) => scontrol(by === "user" ? "uhold" : "hold", id),
    release: (id) => scontrol("release", id).catch((error) => assert.match(error.message, /denied/)),
    comment: (id, text) => scontrol("update", `jobid=${id}`, `comment=${text}`),
    restart: () => cluster.stopController().then(() => cluster.startController()),
    clear: () => cluster.run("scancel", ["--me"]),
    async stop() {
      await cluster.stop();
      rmSync(cluster.dir, { recursive: true });
    },
  };
}

for (const [title, open] of Object.entries({ "the model": modelSite, "a real slurmctld": realSite })) {
  describe(`a budget's holds, on ${title}`, function () {
    this.timeout(120_000);
    let site;
    before(async () => void (site = await open()));
    afterEach(() => site.holds.setFullBudgets([]).then(site.clear));
    after(() => site?.stop());

    /** What the agent does. Returns what Slurm still refuses. */
    async function enforce(full) {
      await site.holds.setFullBudgets(full);
      let refusals = [];
      for (let round = 0; round < 5; round++) {
        refusals = [];
        for (const { ids, change } of planHolds(await site.holds.readHoldable(), full))
          refusals.push(await site.holds.changeHolds(ids, change));
      }
      return refusals;
    }
    const seen = async () => (await site.holds.readHoldable()).map(({ id, hold, comment }) => [id, hold, comment]);
    const stateOf = async (id) => (await seen()).find(([own]) => own === id).slice(1);

    for (const comment of ["", "mine", " a\n'b' \"c\" $(d) %s [é] priority=0 "]) {
      it(`holds a waiting and a later job, and gives back the comment ${JSON.stringify(comment)}`, async () => {
        const [early, other] = [await site.submit({ account: "ml", comment }), await site.submit({ account: "bio" })];
        assert.deepEqual(await enforce(ML), []);
        const late = await site.submit({ account: "ML", comment });
        const held = ["user", comment ? `${NOTE} ${comment}` : NOTE];
        assert.deepEqual([await stateOf(early), await stateOf(late), await stateOf(other)], [held, held, ["none", ""]]);
        assert.deepEqual(await enforce([]), []);
        for (const id of [early, late]) assert.deepEqual(await stateOf(id), ["none", comment]);
      });
    }

    it("holds a new job of a user, a partition or the cluster, unless the period is over", async () => {
      const CASES = [
        [budget("user", site.user), "user"],
        [budget("user", "another"), "none"],
        [budget("partition", "main"), "user"],
        [budget("partition", "mai"), "none"],
        [budget("account", "ml"), "none"],
        [budget("cluster", ""), "user"],
        [{ ...budget("cluster", ""), untilMs: 0 }, "none"],
      ];
      for (const [full, hold] of CASES) {
        await site.holds.setFullBudgets([full]);
        const id = await site.submit({});
        await site.release(id);
        assert.equal((await stateOf(id))[0], hold, JSON.stringify(full));
      }
    });

    for (const [by, hold] of Object.entries({ user: "user", administrator: "other" })) {
      it(`leaves the hold that the ${by} set before or after the budget's`, async () => {
        const [before, after] = [
          await site.submit({ account: "ml" }),
          await site.submit({ account: "ml", comment: "x" }),
        ];
        await site.hold(before, by);
        await enforce(ML);
        const bare = await site.submit({ account: "ml" });
        for (const id of [after, bare]) await site.hold(id, by);
        for (const full of [ML, []]) await enforce(full);
        const expected = [before, after, bare].map((id, index) => [id, hold, ["", "x", " "][index]]);
        assert.deepEqual((await seen()).sort(), expected.sort());
      });
    }

    it("lets a release end a person's hold and not the budget's, which then ends by itself", async () => {
      await enforce(ML);
      const id = await site.submit({ account: "ml", comment: "mine", isHeld: true });
      for (const _ of [1, 2]) await site.release(id);
      assert.equal((await stateOf(id))[0], "user");
      await enforce(ML);
      assert.deepEqual(await stateOf(id), ["user", `${NOTE} mine`]);
      await enforce([]);
      assert.deepEqual(await stateOf(id), ["none", "mine"]);
    });

    it("keeps the note through a new comment and a restart, and passes the job to a second budget", async () => {
      await enforce(ML);
      const id = await site.submit({ account: "ml", comment: "old" });
      await site.comment(id, "new");
      await site.restart();
      await enforce([budget("cluster", "", noteOf("second"))]);
      assert.deepEqual(await stateOf(id), ["user", `${noteOf("second")} new`]);
      await enforce([]);
      assert.deepEqual(await stateOf(id), ["none", "new"]);
    });

    it("does not take a note for a job that a person has held meanwhile", async () => {
      const id = await site.submit({ account: "ml", comment: "mine", isHeld: true });
      await site.holds.changeHolds([id], { kind: "comment", comment: `${NOTE} mine` });
      assert.deepEqual(await stateOf(id), ["user", "mine"]);
    });

    it("holds a job whose comment has no room for the note, and cuts nothing", async () => {
      const job = { account: "ml", comment: "é".repeat(512) };
      const early = await site.submit(job);
      await enforce(ML);
      for (const id of [early, await site.submit(job)]) {
        await site.release(id);
        assert.deepEqual(await stateOf(id), ["user", job.comment]);
      }
    });

    it("holds the other jobs when the site's rules refuse one", async () => {
      const ids = [];
      for (const isFrozen of [false, true, false]) ids.push(await site.submit({ account: "ml", isFrozen }));
      assert.match((await enforce(ML)).join(), new RegExp(`job ${ids[1]}`));
      assert.deepEqual(await Promise.all(ids.map(async (id) => (await stateOf(id))[0])), ["user", "none", "user"]);
    });

    if (title === "the model") return;
    const KINDS = {
      "an array": [["-Aml", "--array=1-9:2,20-40%2"], 26],
      "a heterogeneous job": [["-Aml", "-n1", ":", "-Aml", "-n1"], 2],
      "a job with two partitions": [["-Aml", "-pmain,side"], 1],
      "a job with a later start": [["-Aml", "--begin=now+1day"], 1],
    };
    for (const [kind, [options, rows]] of Object.entries(KINDS)) {
      it(`holds and releases ${kind}, waiting or new`, async () => {
        const holds = async () => (await seen()).map(([, hold]) => hold);
        await site.sbatch(...options);
        assert.deepEqual(await enforce(ML), []);
        await site.release(await site.sbatch(...options));
        assert.deepEqual(await holds(), Array(2 * rows).fill("user"));
        assert.deepEqual(await enforce([]), []);
        assert.deepEqual(await holds(), Array(2 * rows).fill("none"));
        assert.deepEqual(new Set((await seen()).map(([, , comment]) => comment)), new Set([""]));
      });
    }

    it("keeps each task's own comment and hold when a whole array is held or released", async () => {
      const id = await site.sbatch("-Aml", "--array=1-3", "--comment=all");
      await site.comment(`${id}_2`, "two");
      await enforce(ML);
      const tasks = (hold) => [1, 2, 3].map((task) => [`${id}_${task}`, hold(task), task === 2 ? "two" : "all"]);
      await site.hold(id, "user");
      assert.deepEqual(
        (await seen()).sort(),
        tasks(() => "user"),
      );
      await site.release(id);
      await site.hold(`${id}_3`, "user");
      await enforce([]);
      assert.deepEqual(
        (await seen()).sort(),
        tasks((task) => (task === 3 ? "user" : "none")),
      );
    });

    it("refuses the other changes that would let a job of a full budget start", async () => {
      const [unseen, other] = [await site.submit({ account: "ml" }), await site.submit({ account: "bio" })];
      await site.holds.setFullBudgets([...ML, budget("partition", "side")]);
      const held = await site.submit({ account: "ml" });
      const CHANGES = [
        [held, "nice=5"],
        [unseen, "starttime=now"],
        [other, "account=ml"],
        [other, "partition=main,side"],
      ];
      for (const [id, change] of CHANGES)
        await assert.rejects(site.scontrol("update", `jobid=${id}`, change), /denied/);
      await site.scontrol("update", `jobid=${held}`, "timelimit=5");
      assert.deepEqual(await stateOf(held), ["user", NOTE]);
    });

    it("makes srun wait, and tells its user why", async () => {
      await enforce(ML);
      const ending = site.cluster.run("srun", ["-Aml", "true"]).catch((error) => error.message);
      const [[id, ...state]] = await until("it is listed", async () => (await seen()).length > 0 && seen());
      assert.deepEqual(state, ["user", NOTE]);
      await site.cluster.run("scancel", [id]);
      assert.match(await ending, /all is spent/);
    });

    it("releases a heterogeneous job where a hold on one part holds all", async () => {
      await site.cluster.configure(`${CONF}\nSchedulerParameters=whole_hetjob`);
      await site.restart();
      await site.sbatch(...KINDS["a heterogeneous job"][0]);
      const free = async () => (await seen()).filter(([, hold]) => hold === "none").map(([, , comment]) => comment);
      await enforce(ML);
      assert.deepEqual(await free(), []);
      await enforce([]);
      assert.deepEqual(await free(), ["", ""]);
    });

    it("takes back a hold that reached a job just after its start, and would strand it at a requeue", async () => {
      const power = "ResumeProgram=/bin/true\nSuspendProgram=/bin/true\nSuspendTime=600\nResumeTimeout=600";
      await site.cluster.configure(`${CONF}\n${power}\nNodeName=c-0 CPUs=1 State=CLOUD\nPartitionName=cloud Nodes=c-0`);
      await site.restart();
      const id = await site.submit({ account: "ml", partition: "cloud", comment: "mine" });
      await until("it has a node", async () => (await site.holds.readHoldable()).some(({ isPending }) => !isPending));
      await site.holds.setFullBudgets(ML);
      await site.holds.changeHolds([id], { kind: "comment", comment: `${NOTE} mine` });
      await site.holds.changeHolds([id], { kind: "hold" });
      assert.equal((await stateOf(id))[0], "user");
      await enforce(ML);
      assert.deepEqual(await stateOf(id), ["none", "mine"]);
    });
  });
}
