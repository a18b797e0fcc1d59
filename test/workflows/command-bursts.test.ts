import assert from "node:assert/strict";
import { directBus } from "../../emulator/pubsub/direct.ts";
import { COMMANDS } from "../../shared/core/controller/commands.ts";
import { REPORT } from "../../shared/core/controller/report.ts";
import { OBJECTS } from "../../shared/core/deployment/resources.ts";
import { MINUTE, SECOND, startCluster } from "../support/virtual-cluster.ts";

const REASON = "slurmburst:preempted Taken";
const SPARE = "lab-cpu-999";

/** An agent whose Slurm has this many one-node jobs on booting nodes. No function hears of them. */
async function withJobs(count) {
  const cluster = await startCluster({ nodeset: { cpu: { node_count_dynamic_max: 1000 } } });
  cluster.scheduler.stop();
  cluster.lose(({ topic }) => !topic.endsWith("commands"));
  const { slurm } = cluster;
  const ids = slurm.submitArray({ durationMs: MINUTE }, count);
  slurm.administer([SPARE], { state: "power_up" });
  await cluster.run(25 * SECOND);
  const life = REPORT.decode(cluster.readObject(OBJECTS.report)).stamp;
  const bus = directBus(cluster.pubsub, cluster.project, cluster.name, "interrupt");
  const send = (...commands) => void bus.publish("commands", COMMANDS.encode({ commands }));
  const jobs = ids.map((id) => ({ id, node: slurm.job(id).nodes[0] }));
  const fail = ({ node }, more = {}) => ({ kind: "fail", nodes: node, life, reason: REASON, evenIfUp: true, ...more });
  const address = (node) => ({ kind: "address", life, addresses: [{ node, address: "10.0.0.9", madeAtMs: 1 }] });
  /** Calls `act` just before the agent's first call of this name. */
  const before = (call, act) => {
    let isDone = false;
    cluster.around.observers.push(({ name }) => name === call && !isDone && ((isDone = true), act()));
  };
  const countCalls = () => {
    const names = [];
    cluster.around.observers.push(({ name }) => name.startsWith("slurm.") && names.push(name));
    return (pattern = /./) => names.filter((name) => pattern.test(name)).length;
  };
  return { cluster, slurm, life, jobs, send, fail, address, before, countCalls };
}

describe("the agent, in a burst of commands", () => {
  const rest = { kind: "rest", nodes: "lab-cpu-[0-998]", reason: "slurmburst:no-capacity None", untilMs: 1e15 };
  /** The message that each job brings, and what must then hold for it. */
  const BURSTS: Record<string, [(site, job) => unknown[], (site, job) => boolean]> = {
    preemptions: [
      ({ fail }, job) => [fail(job)],
      ({ slurm }, { id }) => slurm.job(id).state === "CONFIGURING" && slurm.job(id).comment === REASON,
    ],
    "failures in a stockout": [
      ({ fail }, job) => [rest, fail(job)],
      ({ slurm, cluster }, { id }) => slurm.job(id).nodes.every((name) => name === SPARE) && cluster.requeues(id) === 1,
    ],
    holds: [({ fail }, job) => [fail(job, { holdJob: job.id })], ({ slurm }, { id }) => slurm.job(id).isHeld],
    comments: [
      ({ life }, { node }) => [{ kind: "explain", nodes: node, life, reason: REASON }],
      ({ slurm }, { id }) => slurm.job(id).comment === REASON,
    ],
    addresses: [
      ({ address }, { node }) => [address(node)],
      ({ slurm }, { node }) => slurm.node(node).address === "10.0.0.9",
    ],
  };
  for (const [kind, [messageFor, isDone]] of Object.entries(BURSTS)) {
    it(`calls Slurm a few times for 300 ${kind}, each in a message of its own`, async () => {
      const site = await withJobs(300);
      const calls = site.countCalls();
      for (const job of site.jobs) site.send(...messageFor(site, job));
      await site.cluster.run(10 * SECOND);
      assert.ok(site.jobs.every((job) => isDone(site, job)));
      // Most of these are the two looks a second at the requeued jobs.
      assert.ok(calls() <= 75, `${calls()} calls`);
      assert.equal(site.cluster.pubsub.hasOutstanding(), false);
    });
  }

  it("returns 300 nodes to service with a few calls, and leaves one that a person has drained", async () => {
    const { cluster, slurm, life, send, countCalls } = await withJobs(0);
    const names = Array.from({ length: 300 }, (_, index) => `lab-cpu-${index}`);
    send(rest);
    await cluster.run(2 * SECOND);
    const [{ nodes: _, ...expected }] = await slurm.readNodes(names);
    slurm.administer([names[7]], { state: "drain", reason: "mine" });
    const calls = countCalls();
    for (const nodes of names) send({ kind: "returnToService", nodes, life, expected });
    await cluster.run(10 * SECOND);
    assert.deepEqual(
      names.filter((name) => !slurm.isSchedulable(name)),
      [names[7]],
    );
    assert.ok(calls(/setState/) <= 3, `${calls(/setState/)} changes`);
  });

  it("gathers failures that arrive over ten seconds into a few batches", async () => {
    const { cluster, jobs, send, fail, countCalls } = await withJobs(400);
    const calls = countCalls();
    for (const [index, job] of jobs.entries()) cluster.timeline.after(index * 25, () => send(fail(job)));
    await cluster.run(15 * SECOND);
    assert.ok(jobs.every(({ id }) => cluster.requeues(id) === 1));
    assert.ok(calls(/explain/) <= 10, `${calls(/explain/)} batches`);
  });

  it("gives an address while other nodes' failures hang, but none to a node whose failure came first", async () => {
    const { cluster, slurm, jobs, send, fail, address } = await withJobs(2);
    cluster.around.mishapFor = ({ name }) => (name === "slurm.explainToJobs" ? "hang" : "none");
    send(fail(jobs[0]));
    await cluster.run(SECOND);
    send(address(jobs[0].node), address(SPARE));
    await cluster.run(SECOND);
    assert.equal(cluster.requeues(jobs[0].id), 0);
    assert.deepEqual([slurm.node(SPARE).address, slurm.node(jobs[0].node).address], ["10.0.0.9", jobs[0].node]);
  });

  it("spares a job that starts, and keeps a person's drain, while the jobs are being told", async () => {
    const { cluster, slurm, jobs, send, fail, before } = await withJobs(3);
    before("slurm.explainToJobs", () => {
      slurm.startSlurmd(jobs[0].node);
      slurm.administer([jobs[1].node], { state: "drain", reason: "mine" });
    });
    send(...jobs.map((job) => fail(job, { sparesBusy: true })));
    await cluster.run(5 * SECOND);
    assert.deepEqual(
      jobs.map(({ id }) => cluster.requeues(id)),
      [0, 1, 1],
    );
    const { reason, flags } = slurm.node(jobs[1].node);
    assert.deepEqual([reason, flags.includes("DRAIN")], ["mine", true]);
  });

  it("reads Slurm again between many different Reasons, and so spares a node that has come up", async () => {
    const { cluster, slurm, jobs, send, fail, before } = await withJobs(60);
    before("slurm.setState", () => slurm.startSlurmd(jobs[59].node));
    send(...jobs.map((job) => fail(job, { reason: `${REASON} ${job.id}`, evenIfUp: false })));
    await cluster.run(10 * SECOND);
    assert.deepEqual(
      jobs.filter(({ id }) => cluster.requeues(id) === 0),
      [jobs[59]],
    );
  });

  it("gives up only the command that cannot be applied, and acknowledges all", async () => {
    const { cluster, jobs, send, fail } = await withJobs(20);
    cluster.around.mishapFor = ({ name, args }) =>
      name === "slurm.setState" && args[0].includes(jobs[7].node) && args[1].state === "down" ? "fail" : "none";
    for (const job of jobs) send(fail(job));
    await cluster.run(10 * SECOND);
    assert.deepEqual(
      jobs.filter(({ id }) => cluster.requeues(id) === 0),
      [jobs[7]],
    );
    assert.equal(cluster.pubsub.hasOutstanding(), false);
  });

  it("powers down the nodes that it has failed, though a later change of their batch cannot be made", async () => {
    const { cluster, slurm, jobs, send, fail } = await withJobs(2);
    cluster.around.mishapFor = ({ name, args }) =>
      name === "slurm.setState" && args[0].includes(jobs[1].node) ? "fail" : "none";
    send(...jobs.map((job) => fail(job, { reason: `${REASON} ${job.id}` })));
    await cluster.run(5 * SECOND);
    assert.match(slurm.node(jobs[0].node).flags.join(), /POWER(ING|ED)?_DOWN/);
  });

  it("holds a job again whose hold Slurm hides behind Cleaning, but not one that an administrator holds", async () => {
    const { cluster, slurm, jobs, send, fail } = await withJobs(2);
    let isCleaning = false;
    const readHoldReasons = slurm.readHoldReasons.bind(slurm);
    slurm.readHoldReasons = async (ids) => {
      const reasons = await readHoldReasons(ids);
      return isCleaning ? reasons.set(jobs[0].id, "Cleaning") : reasons;
    };
    cluster.controller.stopAgent();
    cluster.controller.startAgent();
    await cluster.run(25 * SECOND);
    send(...jobs.map((job) => fail(job, { holdJob: job.id })));
    await cluster.run(3 * SECOND);
    slurm.hold(jobs[1].id, "administrator");
    isCleaning = true;
    const holds = [];
    cluster.around.observers.push(({ name, args }) => {
      if (name !== "slurm.holdJobs") return;
      holds.push(args[0]);
      isCleaning = false;
    });
    await cluster.run(MINUTE);
    assert.deepEqual(holds, [[jobs[0].id]]);
  });

  it("keeps every message while slurmctld is unreachable", async () => {
    const { cluster, slurm, jobs, send, fail } = await withJobs(20);
    slurm.isReachable = false;
    for (const job of jobs) send(fail(job));
    await cluster.run(10 * SECOND);
    slurm.isReachable = true;
    await cluster.run(2 * MINUTE);
    assert.ok(jobs.every(({ id }) => cluster.requeues(id) === 1));
  });
});
