import assert from "node:assert/strict";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { waitFor } from "../../emulator/slurm/daemon.ts";
import { PrivateCluster } from "../../emulator/slurm/private-cluster.ts";
import { slurmCommands } from "../../shared/adapters/slurm/slurm.ts";
import { runAgent } from "../../shared/workflows/agent/agent.ts";
import { testConfig } from "../support/config.ts";
import { lonePorts } from "../support/lone-agent.ts";

/** Its words are those of a network fault, which must not make the agent take the refusal for one. */
const SITE_RULES = `function slurm_job_submit(job) return slurm.SUCCESS end
function slurm_job_modify(change, job)
  if job.name == "locked" then
    slurm.log_user("Cannot connect this job to a project: contact support")
    return slurm.ERROR
  end
  if job.name == "billed" and change.comment ~= nil then return 2002 end
  return slurm.SUCCESS
end
`;

describe("the agent, when a real slurmctld refuses a change", function () {
  this.timeout(120_000);
  let cluster, ports, running;
  const stop = new AbortController();

  before(async () => {
    cluster = await PrivateCluster.create({ dir: mkdtempSync(join(tmpdir(), "refusal-")), hasProlog: false });
    writeFileSync(join(cluster.dir, "job_submit.lua"), SITE_RULES);
    // A failed node stays powering down, so its requeued job is still pending whenever the agent looks.
    await cluster.configure(`JobSubmitPlugins=lua
ResumeProgram=/bin/true
SuspendProgram=/bin/true
ResumeTimeout=600
SuspendTime=600
SuspendTimeout=600
NodeName=lab-cpu-[0-12] CPUs=1 State=CLOUD
PartitionName=batch Nodes=lab-cpu-[0-12] Default=YES`);
    await cluster.startController();
    ports = lonePorts(slurmCommands({ binDir: cluster.programs.binDir, env: cluster.env }));
    const applied = { config: testConfig({ nodeset: { cpu: { node_count_dynamic_max: 12 } } }), version: "first" };
    running = runAgent(ports, () => applied, stop.signal);
    await waitFor("a report", () => ports.report() !== undefined);
  });
  after(async () => {
    stop.abort();
    await running;
    if (!cluster) return;
    await cluster.stop();
    rmSync(cluster.dir, { recursive: true });
  });

  const show = (kind, name) => cluster.run("scontrol", ["show", kind, name]);
  const untilAcknowledged = () => waitFor("the message's end", () => ports.messages.size === 0);
  async function submit(name, node) {
    const id = await cluster.run("sbatch", ["--parsable", "-o/dev/null", "--wrap=true", "-J", name, "-w", node]);
    await waitFor(`${node} to power up`, async () => (await show("node", node)).includes("POWERING_UP"));
    return id.trim();
  }
  const fail = (nodes, more = {}) => {
    const reason = "slurmburst:no-capacity None left";
    return { kind: "fail", nodes, life: ports.report().stamp, reason, evenIfUp: false, ...more };
  };
  const refusals = (id) => ports.logs.filter(({ job, message }) => job === Number(id) && /refused/.test(message));

  it("requeues the job whose comment is refused, and applies the rest of the message", async () => {
    const [billed, plain] = [await submit("billed", "lab-cpu-0"), await submit("plain", "lab-cpu-1")];
    await submit("plain", "lab-cpu-2");
    const addresses = [{ node: "lab-cpu-2", address: "127.0.0.77", madeAtMs: 1 }];
    ports.send([fail("lab-cpu-[0-1]"), { kind: "address", life: ports.report().stamp, addresses }]);
    await untilAcknowledged();
    assert.match(await show("job", billed), /Restarts=1/);
    assert.match(await show("job", plain), /Restarts=1.*Comment=slurmburst:no-capacity/s);
    assert.match(await show("node", "lab-cpu-2"), /NodeAddr=127\.0\.0\.77/);
    assert.equal(refusals(billed).length, 1);
  });

  it("holds one job though another's hold or start time is refused, and does not ask for ever", async () => {
    const [unheld, unhurried] = [await submit("locked", "lab-cpu-3"), await submit("locked", "lab-cpu-4")];
    const plain = await submit("plain", "lab-cpu-5");
    const holding = (node, id) => fail(node, { holdJob: Number(id) });
    ports.send([holding("lab-cpu-3", unheld), fail("lab-cpu-4"), holding("lab-cpu-5", plain)]);
    await untilAcknowledged();
    await waitFor("the hold", () => ports.logs.some(({ message }) => message === "Held a job"));
    await waitFor("the refusals", () => refusals(unheld).length >= 3 && refusals(unhurried).length >= 2);
    assert.match(await show("job", plain), /Priority=0 /);
    for (const id of [unheld, unhurried]) assert.match(await show("job", id), /Restarts=1/);
    assert.deepEqual([refusals(unheld).length, refusals(unhurried).length], [3, 2]);
  });

  it("changes many jobs and array tasks with one listing, and names only those that were refused", async () => {
    const binDir = join(cluster.dir, "counting");
    mkdirSync(binDir);
    for (const name of ["scontrol", "squeue"]) {
      const script = `#!/bin/sh\necho ${name} >>${binDir}/calls\nexec ${cluster.programs.binDir}/${name} "$@"\n`;
      writeFileSync(join(binDir, name), script, { mode: 0o755 });
    }
    const waiting = ["-o/dev/null", "--wrap=true", "--begin=now+1hour"];
    for (const name of ["plain", "locked", "plain"]) {
      await cluster.run("sbatch", [...waiting, "-J", name]);
      const array = (await cluster.run("sbatch", [...waiting, "-J", name, "--parsable", "--array=0-1"])).trim();
      // A task gets a record of its own when it is changed alone.
      await cluster.run("scontrol", ["update", `jobid=${array}_0`, "comment=own"]).catch(() => {});
    }
    const list = async () => {
      const rows = await cluster.run("squeue", ["-h", "-O", "JobID:20,JobArrayID:20,Name:20,Reason:20,Comment:99"]);
      return rows
        .trim()
        .split("\n")
        .map((row) => row.trim().split(/ +/));
    };
    const jobs = (await list()).filter(([, label, , reason]) => !label.includes("[") && /BeginTime|None/.test(reason));
    const ids = jobs.map(([id]) => Number(id));
    const locked = jobs.filter(([, , name]) => name === "locked").map(([id]) => Number(id));
    const slurm = slurmCommands({ binDir, env: cluster.env });
    const jobsOf = (refused) => refused.map(({ job }) => job).toSorted((a, b) => a - b);
    assert.deepEqual(
      jobsOf(await slurm.explainToJobs(new Map(ids.map((id) => [id, "told"])))),
      locked.toSorted((a, b) => a - b),
    );
    assert.deepEqual(
      jobsOf(await slurm.holdJobs(ids)),
      locked.toSorted((a, b) => a - b),
    );
    assert.equal(readFileSync(join(binDir, "calls"), "utf8"), "squeue\nscontrol\nscontrol\nsqueue\nscontrol\n");
    const changed = (await list()).filter(([id, , name]) => ids.includes(Number(id)) && name === "plain");
    assert.ok(changed.length >= 4 && locked.some((id) => jobs.find(([own]) => Number(own) === id)[1].includes("_")));
    for (const [, , , reason, comment] of changed) assert.deepEqual([reason, comment], ["JobHeldUser", "told"]);
  });

  it("finds and changes pending tasks of an array that has more to start, which squeue folds into one row", async () => {
    const options = ["-o/dev/null", "--wrap=true", "--begin=now+1hour", "--parsable", "--array=0-9"];
    const array = (await cluster.run("sbatch", options)).trim();
    // These get records of their own, as a requeued task has.
    await cluster.run("scontrol", ["update", `jobid=${array}_0,${array}_1`, "comment=own"]);
    const column = async (name) =>
      (await cluster.run("squeue", ["-h", "--array", "--sort=i", "-j", array, "-O", name])).trim().split(/\s+/);
    const ids = (await column("JobID")).map(Number).filter((id) => id !== Number(array));
    assert.equal(ids.length, 2);
    assert.deepEqual(await ports.slurm.holdJobs(ids), []);
    assert.equal((await column("Reason")).filter((reason) => reason === "JobHeldUser").length, 2);
    assert.deepEqual(
      (await ports.slurm.readJobs([...ids, 999_999])).map(({ id, state }) => [id, state]),
      ids.map((id) => [id, "PENDING"]),
    );
    assert.deepEqual(await ports.slurm.readHoldReasons(ids), new Map(ids.map((id) => [id, "JobHeldUser"])));
    assert.deepEqual(await ports.slurm.readJobs([999_999]), []);
    await cluster.run("scancel", [array]);
  });

  it("gives no hold's reason for a job that its user has released, though it still waits", async () => {
    const options = ["-o/dev/null", "--wrap=true", "--begin=now+1hour", "--parsable"];
    const [held, released] = [
      Number(await cluster.run("sbatch", options)),
      Number(await cluster.run("sbatch", options)),
    ];
    await ports.slurm.holdJobs([held, released]);
    await cluster.run("scontrol", ["release", String(released)]);
    assert.deepEqual(await ports.slurm.readHoldReasons([held, released]), new Map([[held, "JobHeldUser"]]));
    await cluster.run("scancel", [String(held), String(released)]);
  });

  it("tells a waiting srun, and takes no part of the text for a command", async () => {
    const told = cluster
      .run("srun", ["-J", "told", "-w", "lab-cpu-12", "true"])
      .catch((error) => String(error.stderr ?? error));
    await waitFor("the node to power up", async () => (await show("node", "lab-cpu-12")).includes("POWERING_UP"));
    const id = (await cluster.run("squeue", ["-h", "-n", "told", "-o", "%A"])).trim();
    const text = `it's "gone\nshutdown \u008a\u018a; !! ${"w ".repeat(200)}`;
    await ports.slurm.explainToJobs(new Map([[Number(id), text]]));
    await cluster.run("scancel", [id]);
    assert.match(await told, /it's "gone shutdown \?; !! w w/);
  });

  it("changes the other nodes of a batch in which one is refused", async () => {
    const binDir = join(cluster.dir, "bin");
    mkdirSync(binDir);
    for (const name of ["sinfo", "squeue"]) symlinkSync(join(cluster.programs.binDir, name), join(binDir, name));
    // Slurm stops at a name that has just left its configuration, and has by then changed the nodes before it.
    const script = `#!/bin/bash
[ "$1" = update ] && set -- "\${@//lab-cpu-8/lab-gone-8}"
exec ${cluster.programs.binDir}/scontrol "$@"
`;
    writeFileSync(join(binDir, "scontrol"), script, { mode: 0o755 });
    const slurm = slurmCommands({ binDir, env: cluster.env });
    const names = [6, 7, 8, 9, 10].map((index) => `lab-cpu-${index}`);
    assert.deepEqual(await slurm.setAddresses(names.map((node) => ({ node, address: "127.0.0.78" }))), ["lab-cpu-8"]);
    assert.deepEqual(await slurm.setState(names, { state: "down", reason: "test" }), ["lab-cpu-8"]);
    for (const name of names.filter((each) => each !== "lab-cpu-8"))
      assert.match(await show("node", name), /NodeAddr=127\.0\.0\.78.*State=DOWN/s);
  });

  it("keeps a message while slurmctld is down, and applies it afterwards", async () => {
    const id = await submit("plain", "lab-cpu-11");
    await cluster.stopController();
    ports.send([fail("lab-cpu-11")]);
    await waitFor("a try", () => ports.logs.some(({ message }) => /will come again/.test(message)));
    assert.equal(ports.messages.size, 1);
    await cluster.startController();
    await untilAcknowledged();
    assert.match(await show("job", id), /Restarts=1/);
  });
});
