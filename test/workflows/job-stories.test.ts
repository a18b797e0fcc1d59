import assert from "node:assert/strict";
import { Registry } from "prom-client";
import { directBlobs } from "../../emulator/storage/direct.ts";
import { EventMetrics } from "../../scripts/agent/http/event-metrics.ts";
import { formatStory } from "../../scripts/cli/story-text.ts";
import { stepsOfJob } from "../../shared/core/why/job-steps.ts";
import { tellStory } from "../../shared/workflows/operator/why.ts";
import { readFleetStatus } from "../../shared/workflows/state/fleet-status.ts";
import { runScheduledSync } from "../../shared/workflows/steps/scheduled-sync.ts";
import { MINUTE, SECOND, startCluster } from "../support/virtual-cluster.ts";

async function start(cpu = {}, settings = {}) {
  const cluster = await startCluster({ nodeset: { cpu }, ...settings });
  cluster.sync = () => cluster.functions.invoke("slurmsync", runScheduledSync);
  return cluster;
}

const bucketOf = (cluster) => directBlobs(cluster.storage, cluster.bucketPath, "agent");
const why = (cluster, subject) => tellStory(bucketOf(cluster), cluster.loaded.config, String(subject));
const stepsOf = ({ timeline }) => timeline.map(({ source, nodes, text }) => `${source} ${nodes}: ${text}`).join("\n");
const isAuditEvent = (message) => Buffer.from(message.data, "base64").toString().includes("protoPayload");

describe("a job's story", () => {
  for (const [when, waitMs] of [
    ["that reports have shown there", 2 * MINUTE],
    ["that came since the last report", 0],
  ]) {
    it(`has a shared node's preemption, the requeue and the next node, also for a job ${when}`, async () => {
      const cluster = await start({ spot: true });
      const first = await cluster.runJob(1, { cpus: 1 });
      await cluster.run(MINUTE + SECOND);
      const second = await cluster.runJob(1, { cpus: 1 });
      await cluster.run(waitMs);
      cluster.compute.faults.preempt(cluster.vms()[0].id);
      await cluster.run(5 * MINUTE);
      for (const id of [first, second]) {
        const story = await why(cluster, id);
        const [next] = cluster.slurm.job(id).nodes;
        assert.match(story.now, new RegExp(`^Job ${id} is RUNNING on ${next}\\. .* lost lab-cpu-0: .*preempted`));
        assert.match(
          stepsOf(story),
          new RegExp(
            `failure lab-cpu-0: .*preempted.*slurm lab-cpu-0: Slurm requeued.*cloud ${next}: Made.*${next}: Slurm started`,
            "s",
          ),
        );
        assert.equal(story.timeline.filter(({ source }) => source === "failure").length, 1);
      }
    });
  }

  it("has the cause of a requeue that came while a report was read", async () => {
    const cluster = await start();
    const id = await cluster.runJob();
    await cluster.run(MINUTE);
    let reads = 0;
    cluster.around.observers.push(({ name, args: [what] }) => {
      const isReports = (name === "slurm.readNodes" && !what) || (name === "slurm.readJobs" && what === "all");
      if (isReports && ++reads === 2) cluster.slurm.administer(["lab-cpu-0"], { state: "down", reason: "fan" }, "root");
    });
    cluster.around.mishapFor = ({ name }) => (name === "slurm.readJobs" && reads < 2 ? "stall" : "none");
    await cluster.run(2 * MINUTE);
    assert.match(stepsOf(await why(cluster, id)), /failure lab-cpu-0: .*: fan/);
  });

  it("leaves out a failure that came after the job had completed", async () => {
    const cluster = await start({ spot: true });
    const brief = await cluster.runJob(1, { cpus: 1, durationMs: 85 * SECOND });
    await cluster.runJob(1, { cpus: 1 });
    await cluster.untilJob(brief, "COMPLETED");
    cluster.compute.faults.preempt(cluster.vms()[0].id);
    await cluster.run(3 * MINUTE);
    const story = await why(cluster, brief);
    assert.equal(story.now, `Job ${brief} has ended: it completed (COMPLETED).`);
    assert.doesNotMatch(stepsOf(story), /preempted/);
  });

  it("says that a held job was cancelled, also after Slurm has forgotten it and the agent was restarted", async () => {
    const cluster = await start();
    cluster.compute.faults.quota(12);
    const id = cluster.submit(4);
    await cluster.run(2 * MINUTE);
    cluster.slurm.cancel(id);
    await cluster.run(20 * MINUTE);
    cluster.controller.stopAgent();
    cluster.controller.startAgent();
    await cluster.run(MINUTE);
    assert.deepEqual(await cluster.slurm.readJobs([id]), []);
    const { now, next, cure, job } = await why(cluster, id);
    assert.match(now, /^Job 1 has ended: it was cancelled \(CANCELLED\)\. Earlier it lost lab-cpu-\[0-3\]: Quota/);
    assert.doesNotMatch(`${now} ${next} ${cure}`, /release|requeues|pending/);
    assert.equal(job.hasEnded, true);
  });

  it("says that a job which may not be requeued has ended with its node", async () => {
    const cluster = await start({ spot: true });
    const id = await cluster.runJob(1, { canRequeue: false });
    cluster.compute.faults.preempt(cluster.vms()[0].id);
    await cluster.run(2 * MINUTE);
    const story = await why(cluster, id);
    assert.match(story.now, /has ended: .*\(NODE_FAIL\)\. It lost lab-cpu-0: .*preempted/);
    assert.doesNotMatch(stepsOf(story), /requeued/);
  });

  it("gives a waiting job the Reason of the nodes that it waits for", async () => {
    const cluster = await start({ node_count_dynamic_max: 1 });
    cluster.slurm.administer(["lab-cpu-0"], { state: "drain", reason: "a bad fan" });
    const id = cluster.submit();
    await cluster.run(MINUTE);
    assert.match(
      (await why(cluster, `#${id}`)).now,
      /waits in Slurm's queue: .*\(Resources\)\. .*lab-cpu-0: a bad fan/,
    );
  });

  it("has the loss of a node that a person set DOWN", async () => {
    const cluster = await start();
    const id = await cluster.runJob();
    await cluster.run(MINUTE);
    cluster.slurm.administer(["lab-cpu-0"], { state: "down", reason: "smoke" });
    await cluster.run(MINUTE);
    assert.match((await why(cluster, id)).now, /lost lab-cpu-0: Slurm took the node out of service: smoke/);
  });

  it("puts the answer and the advice first, and folds tries that failed alike", async () => {
    const cluster = await start({ zone_policy_allow: ["us-central1-a"] }, { tuning: { max_job_retries: 10 } });
    cluster.compute.faults.stockout({});
    const id = cluster.submit(2);
    await cluster.until("the job is held", () => cluster.slurm.job(id).isHeld, 300 * MINUTE);
    await cluster.run(2 * MINUTE);
    const story = await why(cluster, id);
    assert.deepEqual(
      story.tries.map(({ count }) => count),
      [11],
    );
    const lines = formatStory(story, cluster.timeline.nowMs()).split("\n");
    assert.match(
      lines.slice(0, 6).join("\n"),
      /^Job 1 is held, after 11 tries\. It lost .*\n\nNext: .*\nTo do: .*scontrol release 1.*\n\n11 tries failed alike/,
    );
    assert.ok(lines.length < 25, lines.join("\n"));
    assert.ok(formatStory(story, 0, true).split("\n").length > 50);
  });

  it("tells of a hostlist, the nodes in trouble first", async () => {
    const cluster = await start();
    await cluster.runJob();
    cluster.slurm.administer(["lab-cpu-2"], { state: "drain", reason: "fan" });
    await cluster.run(2 * MINUTE);
    const { now, parts, cure } = await why(cluster, "lab-cpu-[0-2]");
    assert.equal(now, "Of 3 nodes: 1 down (lab-cpu-2), 1 busy (lab-cpu-0), 1 off (lab-cpu-1).");
    assert.deepEqual(parts[0], { subject: "lab-cpu-2", now: "A person drained lab-cpu-2: fan." });
    assert.match(cure, /nodename=lab-cpu-2 state=resume/);
  });

  it("says of a held node that is drained both, and that it costs money", async () => {
    const cluster = await start();
    await cluster.runJob();
    cluster.setControls({ held: "lab-cpu-0" });
    cluster.slurm.administer(["lab-cpu-0"], { state: "drain", reason: "fan" });
    await cluster.run(2 * MINUTE);
    assert.match((await why(cluster, "lab-cpu-0")).now, /drained lab-cpu-0: fan\. It is on hold\. .*costs money/);
  });
});

describe("a cause that a sync pass had to guess", () => {
  for (const [action, guess] of [
    ["DELETE", "vm-vanished"],
    ["STOP", "vm-stopped"],
  ]) {
    it(`is corrected from ${guess} in the story, the events, the comment and the metrics`, async () => {
      const cluster = await start({ spot: true });
      const ids = [await cluster.runJob(), await cluster.runJob()];
      await cluster.run(2 * MINUTE);
      const metrics = new EventMetrics({ nowMs: () => cluster.timeline.nowMs(), nodesetOf: () => "cpu" });
      const failures = async () => {
        const { events } = (await readFleetStatus(bucketOf(cluster))).fleet;
        metrics.take(events);
        return events.flatMap(({ kind, code, nodes }) => (kind === "failed" ? `${nodes} ${code}` : []));
      };
      const [late, lost] = cluster.vms();
      // The first VM's event comes after two passes, and the second one's never.
      cluster.pubsub.intercept((message) => {
        if (!isAuditEvent(message)) return undefined;
        return Buffer.from(message.data, "base64").toString().includes(late.id) ? [150 * SECOND] : [];
      });
      for (const vm of [late, lost]) {
        vm.properties.scheduling.instanceTerminationAction = action;
        cluster.compute.faults.preempt(vm.id);
      }
      await cluster.run(130 * SECOND);
      assert.deepEqual(await failures(), [`lab-cpu-0 ${guess}`, `lab-cpu-1 ${guess}`]);
      assert.match(cluster.slurm.job(ids[0]).comment, new RegExp(`^slurmburst:${guess} `));
      await cluster.run(4 * MINUTE);
      assert.deepEqual(await failures(), ["lab-cpu-0 preempted", `lab-cpu-1 ${guess}`]);
      assert.match(cluster.slurm.job(ids[0]).comment, /^slurmburst:preempted /);
      assert.match(cluster.slurm.job(ids[1]).comment, new RegExp(`^slurmburst:${guess} `));
      for (const subject of [ids[0], "lab-cpu-0"]) {
        const told = JSON.stringify(await why(cluster, subject));
        assert.match(told, /Compute Engine preempted/);
        assert.doesNotMatch(told, /no longer exists|probably/);
      }
      const registry = new Registry();
      metrics.addTo(registry);
      const { values } = await registry.getSingleMetric("slurmburst_node_failures_total").get();
      assert.deepEqual(values.flatMap(({ labels, value }) => (value > 0 ? `${labels.reason} ${value}` : [])).sort(), [
        "preempted 1",
        `${guess} 1`,
      ]);
    });
  }
});

describe("the cause of a lost VM that is not in the records", () => {
  const toldOf = async (cluster, id) =>
    (await why(cluster, id)).timeline.flatMap(({ source, text }) => (source === "failure" ? text : []));

  for (const [when, delayMs] of [
    ["at once", 0],
    ["after a pass has guessed", 5 * MINUTE],
  ]) {
    it(`is told for one that was preempted before its create was read, if the event comes ${when}`, async () => {
      const cluster = await start({ spot: true });
      cluster.pubsub.intercept((message) => (isAuditEvent(message) ? [delayMs] : undefined));
      const id = cluster.submit();
      await cluster.until("the VM is being made", () => cluster.vms().length > 0);
      const cure = cluster.compute.faults.throttle();
      await cluster.untilJob(id, "RUNNING");
      await cluster.run(15 * SECOND);
      cluster.compute.faults.preempt(cluster.vms()[0].id);
      await cluster.untilNoVm();
      cure();
      await cluster.run(8 * MINUTE);
      assert.match((await toldOf(cluster, id)).join("|"), /^Compute Engine preempted[^|]*$/);
    });
  }

  it("is slurmburst's own delete, if that is what ended it", async () => {
    const cluster = await start({}, { tuning: { delete_when_silent_seconds: 600 } });
    const id = await cluster.runJob();
    await cluster.run(2 * MINUTE);
    cluster.controller.stopAgent();
    await cluster.untilNoVm(30 * MINUTE);
    cluster.controller.startAgent();
    await cluster.run(5 * SECOND);
    await cluster.operate(runScheduledSync);
    await cluster.run(3 * MINUTE);
    assert.deepEqual(await toldOf(cluster, id), ["slurmburst was deleting the node's VM"]);
  });

  it("is taken from a guessed Reason, if the events have only another guess", () => {
    const [nodes, text] = ["lab-cpu-[0-1]", "The node's VM in a has stopped"];
    const other = { atMs: 1, kind: "failed", nodes: "lab-cpu-0", code: "vm-vanished", text: "It no longer exists" };
    const job = { id: 1, state: "PENDING", losses: [{ atMs: 2, nodes, reason: `slurmburst:vm-stopped ${text}` }] };
    assert.equal(stepsOfJob(1, job, [other]).findLast(({ kind }) => kind === "failed").text, text);
  });

  it("is not taken from the failure of a VM that was made after the job had lost the node", () => {
    const [nodes, text] = ["lab-cpu-0", "The node's VM was shut down"];
    const made = { atMs: 3, kind: "made", nodes, text: "Made it" };
    const later = { atMs: 4, kind: "failed", nodes, code: "vm-stopped", text: "The node's VM was stopped by someone" };
    const job = { id: 1, state: "PENDING", losses: [{ atMs: 2, nodes, reason: `slurmburst:vm-stopped ${text}` }] };
    assert.equal(stepsOfJob(1, job, [made, later]).findLast(({ kind }) => kind === "failed").text, text);
  });

  it("is not taken from an earlier failure of the node that has only the code in common", () => {
    const earlier = {
      atMs: 1,
      kind: "failed",
      nodes: "lab-cpu-0",
      job: 9,
      code: "pilot-held",
      text: "Pilot 3\nwas held",
    };
    const told = (text) => {
      const losses = [{ atMs: 2, nodes: "lab-cpu-0", reason: `slurmburst:pilot-held ${text}` }];
      const steps = stepsOfJob(1, { id: 1, state: "PENDING", losses }, [earlier]);
      return steps.flatMap((step) => (step.kind === "failed" ? step.text : []));
    };
    assert.deepEqual([told("Pilot 6 was held"), told("Pilot 3 was he")], [["Pilot 6 was held"], [earlier.text]]);
    assert.deepEqual(told("Pilot 3 was held : Not responding"), [earlier.text]);
  });

  it("is not taken for corrected by a failure of another kind", () => {
    const [nodes, text] = ["lab-cpu-0", "The node's VM no longer exists"];
    const later = { atMs: 3, kind: "failed", nodes, code: "unhealthy", text: "The node is unhealthy (xid): Xid 79" };
    const job = { id: 1, state: "PENDING", losses: [{ atMs: 2, nodes, reason: `slurmburst:vm-vanished ${text}` }] };
    assert.equal(stepsOfJob(1, job, [later]).findLast(({ kind }) => kind === "failed").text, text);
  });

  it("is taken from the job's Reason, if the events have only a guess", () => {
    const [nodes, text] = ["lab-cpu-0", "The node's VM powered itself off"];
    const guess = {
      atMs: 1,
      kind: "failed",
      nodes,
      job: 1,
      code: "vm-stopped",
      text: "The node's VM in a has stopped",
    };
    const job = { id: 1, state: "PENDING", losses: [{ atMs: 2, nodes, reason: `slurmburst:vm-stopped ${text}` }] };
    assert.equal(stepsOfJob(1, job, [guess]).findLast(({ kind }) => kind === "failed").text, text);
  });
});

describe("an audit event whose node's record changes while the VM is read", () => {
  it("still fails the node of a VM that looks healthy after a host error", async () => {
    const cluster = await start();
    const id = await cluster.runJob();
    await cluster.run(10 * MINUTE);
    const [vm] = cluster.vms();
    let reads = 0;
    cluster.timeline.random = () => 0.2;
    cluster.around.mishapFor = ({ name, process }) =>
      process.kind === "interrupt" && name === "compute.call" && ++reads === 1 ? "slowReply" : "none";
    cluster.compute.faults.hostError(vm.id);
    await cluster.until("the VM is read", () => reads > 0);
    cluster.compute.addVm({ name: vm.name, zone: "us-central1-b", cluster: cluster.name, status: "TERMINATED" });
    void cluster.sync();
    await cluster.until("the job is requeued", () => cluster.requeues(id) > 0, MINUTE);
    assert.match(cluster.slurm.job(id).comment, /^slurmburst:host-error /);
  });
});
