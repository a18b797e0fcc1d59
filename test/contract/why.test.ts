/** `why` as an ordinary user runs it, with no configuration, and the agent's memory of jobs, on a real slurmctld. */
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { PrivateCluster } from "../../emulator/slurm/private-cluster.ts";
import { readLiveSlurm } from "../../shared/adapters/slurm/live-story.ts";
import { slurmCommands } from "../../shared/adapters/slurm/slurm.ts";
import { noteOf } from "../../shared/core/budgets/note.ts";
import { rememberJobs } from "../../shared/core/controller/job-memory.ts";
import { questionOf } from "../../shared/core/why/subject.ts";
import { tellFromSlurm } from "../../shared/workflows/operator/why.ts";
import { COMPILE_CACHE } from "../support/compile-cache.ts";
import { CLI } from "../support/controller.ts";
import { until } from "../support/local-cluster.ts";

const CONF = `NodeName=n[1-3] CPUs=1
NodeName=off[1-2] CPUs=1
PartitionName=main Nodes=n[1-3] Default=YES
PartitionName=closed Nodes=off[1-2]`;
const PREEMPTED = "slurmburst:preempted Compute Engine preempted the node's Spot VM in us-central1-a";

describe("why on a real slurmctld", function () {
  this.timeout(180_000);
  let cluster;
  let location;
  const scontrol = (...args) => cluster.run("scontrol", args);
  const sbatch = async (script, ...options) =>
    (await cluster.run("sbatch", ["--parsable", "-o/dev/null", ...options, `--wrap=${script}`])).trim();
  const why = async (text) => tellFromSlurm(questionOf(text), await readLiveSlurm(location, questionOf(text)));
  async function untilTold(text, pattern) {
    let story;
    await until(`why ${text} says ${pattern}`, async () => pattern.test((story = await why(text)).now)).catch((error) =>
      assert.fail(`${error.message} It says: ${story?.now}`),
    );
    return story;
  }

  before(async () => {
    cluster = await PrivateCluster.create({ dir: mkdtempSync(join(tmpdir(), "why-")), hasProlog: false });
    await cluster.configure(CONF);
    await cluster.startController();
    await Promise.all(["n1", "n2", "n3"].map((node) => cluster.startSlurmd(node)));
    // Slurm prints local times, which must not be taken for UTC.
    location = { binDir: cluster.programs.binDir, env: { ...cluster.env, TZ: "EAST-9" } };
    await scontrol("update", "nodename=off[1-2]", "state=down", "reason=slurmburst:no-capacity The zone is full");
  });

  after(async () => {
    await cluster?.stop();
    if (cluster) rmSync(cluster.dir, { recursive: true, force: true });
  });

  it("answers as a command, with no configuration or with one that cannot be read", async () => {
    const id = await sbatch("true", "--hold", "--comment=mine\u001b[2J");
    const run = (env, ...args) =>
      promisify(execFile)(process.execPath, [CLI, "why", ...args], {
        env: { ...COMPILE_CACHE, ...cluster.env, ...env },
      });
    const { stdout } = await run({}, "job", id);
    assert.match(stdout, /^Job \d+ waits in Slurm's queue: it is on hold \(JobHeldUser\)\. Its comment: mine\\u\{1b\}/);
    assert.match(stdout, new RegExp(`To do: Run "scontrol release ${id}"`));
    const story = JSON.parse(
      (await run({ SLURMBURST_CONFIG: join(cluster.dir, "none.yaml") }, `#${id}`, "--json")).stdout,
    );
    assert.deepEqual([story.subject, story.basis.events], [{ job: Number(id) }, "none"]);
    assert.match(story.unreadable.join(), /Cannot read the configuration/);
    const hostile = (await run({}, await sbatch("true", "--hold", "--comment=a\u009b2J\u202eb"), "--json")).stdout;
    assert.match(hostile, /a\\u009b2J\\u202eb/);
    await assert.rejects(run({}, "99999"), { code: 2, stderr: /Slurm shows no job 99999/ });
  });

  it("says why a job waits", async () => {
    const later = await sbatch("true", "--begin=now+1day");
    await untilTold(later, /earliest start.*\(BeginTime\)/);
    await untilTold(await sbatch("true", `--dependency=afterok:${later}`), /depends on.*\(Dependency: afterok:\d+/);
    const blocked = await untilTold(await sbatch("true", "-pclosed"), /are down.*off\[1-2\]: The zone is full\.$/);
    assert.match(blocked.cure, /more zones/);
    const held = await sbatch("true", "--hold", `--comment=${noteOf("account ml had spent 5.00 of 5.00")}`);
    assert.equal((await why(held)).now, `Job ${held} is held by a budget: account ml had spent 5.00 of 5.00.`);
    assert.match((await why("off[1-2],n1")).now, /^Of 3 nodes: 2 failing \(off\[1-2\]\), 1 /);
  });

  it("says how a job has ended", async () => {
    const [done, failed, killed] = [await sbatch("true"), await sbatch("exit 3"), await sbatch("kill -9 $$")];
    const held = await sbatch("true", "--hold");
    await cluster.run("scancel", [held]);
    await untilTold(held, /has ended: it was cancelled \(CANCELLED\)\.$/);
    const { timeline } = await untilTold(done, /has ended: it completed/);
    assert.ok(Math.abs(timeline[0].atMs - Date.now()) < 3_600_000);
    await untilTold(failed, /has ended: it failed with exit code 3 /);
    await untilTold(killed, /has ended: it failed on signal 9 /);
    const doomed = await sbatch("sleep 600", "--no-requeue", "--nodelist=n3");
    await untilTold(doomed, /is RUNNING on n3/);
    await scontrol("update", "nodename=n3", "state=down", `reason=${PREEMPTED}`);
    await untilTold(doomed, /has ended: .*\(NODE_FAIL\)\. It lost n3: Compute Engine preempted/);
  });

  it("knows the parts of a heterogeneous job", async () => {
    const id = await sbatch("true", "-pclosed", ":", "-pclosed");
    const { subject, now } = await why(`${id}+1`);
    assert.deepEqual(subject, { job: Number(id) + 1, label: `${id}+1` });
    assert.match(now, new RegExp(`^Job ${id}\\+1 waits`));
    assert.match((await why(`${id}+0`)).now, new RegExp(`^Job ${id}\\+0 waits`));
    assert.equal((await why(id)).now, `Job ${id} has these parts: 2 PENDING.`);
  });

  it("knows an array's tasks, and remembers the node that a requeued one has lost", async () => {
    const slurm = slurmCommands(location);
    let known = [];
    const look = async () => {
      const jobs = (await slurm.readJobs("all")).map(({ facts }) => facts);
      known = rememberJobs(known, { jobs, nodes: await slurm.readNodes(), failed: new Map(), nowMs: 0 });
    };
    const id = await sbatch("sleep 600", "--array=1-9:2", "--nodelist=n2", "--requeue");
    await untilTold(`${id}_1`, new RegExp(`^Job ${id}_1 is RUNNING on n2`));
    assert.match((await why(`${id}_5`)).now, new RegExp(`^Job ${id}_5 waits`));
    await assert.rejects(why(`${id}_4`), /Slurm shows no job/);
    assert.match((await why(id)).now, /^Job \d+ has these tasks: (4 PENDING, 1 RUNNING|1 RUNNING, 4 PENDING)\.$/);
    await look();
    await scontrol("update", "nodename=n2", "state=down", `reason=${PREEMPTED}`);
    assert.equal((await untilTold(`${id}_1`, /waits/)).job.requeues, 1);
    await look();
    await look();
    const { state, losses } = known.find(({ label }) => label === `${id}_1`);
    assert.deepEqual([state, losses], ["PENDING", [{ atMs: 0, nodes: "n2", reason: PREEMPTED }]]);
  });
});
