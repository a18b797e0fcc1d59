import assert from "node:assert/strict";
import { LEASE_HELD_MS, LEASE_LAPSED_MS, WITHOUT_CONTROL_MS } from "../../shared/core/controller/lease.ts";
import { COMMANDS } from "../../shared/core/controller/commands.ts";
import { REPORT } from "../../shared/core/controller/report.ts";
import { OBJECTS } from "../../shared/core/deployment/resources.ts";
import { epochOf } from "../../shared/core/formats/stamp.ts";
import { directBus } from "../../emulator/pubsub/direct.ts";
import { startPair } from "../support/two-controllers.ts";
import { MINUTE, SECOND } from "../support/virtual-cluster.ts";

const DAY = 24 * 60 * MINUTE;
const report = (cluster) => REPORT.decode(cluster.readObject(OBJECTS.report));
const failCalls = (cluster, host: string, port: string) =>
  (cluster.around.mishapFor = ({ process, name }) =>
    process.kind === host && name.startsWith(port) ? "fail" : "none");

describe("two controllers", () => {
  for (const sharesSpool of [true, false]) {
    describe(sharesSpool ? "with one spool" : "with a spool each", () => {
      it("keep a running job and a person's drain through a takeover and a return, and start new jobs", async () => {
        const { cluster, primary, backup, turns, giveControl, untilActive } = await startPair({ sharesSpool });
        const first = await cluster.runJob();
        const [vm] = cluster.vms();
        cluster.slurm.administer(["lab-cpu-3"], { state: "down", reason: "Not responding" }, "operator");
        await cluster.run(MINUTE);

        primary.kill();
        giveControl(backup);
        // Its hook runs on the backup before the agent there has the lease.
        const second = cluster.submit();
        await cluster.run(10 * SECOND);
        assert.equal(backup.isActive, false);
        await cluster.untilJob(second, "RUNNING");
        await cluster.run(10 * MINUTE);
        assert.equal(report(cluster).agentHost, "backup");

        giveControl(primary);
        primary.start();
        cluster.slurm.cancel(second);
        assert.ok((await untilActive(primary)) < LEASE_HELD_MS, "The backup gave the lease up.");
        const third = await cluster.runJob(2);
        await cluster.run(10 * MINUTE);

        assert.deepEqual(turns, ["primary", "backup", "primary"]);
        assert.equal(epochOf(report(cluster).stamp), sharesSpool ? 1 : 3);
        assert.deepEqual([cluster.slurm.job(first).state, cluster.requeues(first)], ["RUNNING", 0]);
        assert.deepEqual(cluster.vms(vm.name), [vm]);
        assert.equal(cluster.slurm.isSchedulable("lab-cpu-3"), false);
        for (const id of [first, third]) cluster.slurm.cancel(id);
        await cluster.untilNoVm();
      });
    });
  }

  it("drop a late command for a life that ended during the other's turn, though this spool does not show that", async () => {
    const { cluster, primary, backup, giveControl, untilActive } = await startPair({ sharesSpool: false });
    const first = await cluster.runJob();
    await cluster.run(MINUTE);
    const [{ name: nodes }] = cluster.vms();
    const late = {
      kind: "fail",
      nodes,
      life: report(cluster).stamp,
      reason: "slurmburst:lost",
      evenIfUp: true,
    } as const;
    primary.kill();
    giveControl(backup);
    await untilActive(backup);
    cluster.slurm.cancel(first);
    await cluster.untilNoVm();
    await cluster.run(10 * MINUTE);
    const second = await cluster.runJob();
    assert.equal(cluster.vms(nodes).length, 1);

    backup.kill();
    await directBus(cluster.pubsub, cluster.project, cluster.name, "slurmsync").publish(
      "commands",
      COMMANDS.encode({ commands: [late] }),
    );
    // The first report would begin a new epoch too, so it is made to come after the command.
    cluster.around.mishapFor = ({ name }) => (name === "slurm.readReservations" ? "fail" : "none");
    giveControl(primary);
    primary.start();
    await untilActive(primary);
    await cluster.run(MINUTE);
    assert.deepEqual([cluster.slurm.job(second).state, cluster.requeues(second)], ["RUNNING", 0]);
  });

  for (const isSuspended of [false, true]) {
    it(`get no call from an agent that wakes after its lease, ${isSuspended ? "on a suspended host" : "in a stopped process"}`, async () => {
      const { cluster, primary, backup, turns, giveControl, untilActive } = await startPair();
      const wake = primary.pause({ isSuspended });
      giveControl(backup);
      await untilActive(backup);
      await cluster.runJob();
      wake();
      await cluster.run(MINUTE);
      assert.deepEqual([turns, primary.starts], [["primary", "backup"], 2]);
    });
  }

  it("leave the lease with its holder when both slurmctlds take control, whatever the hosts' clocks say", async () => {
    const { cluster, primary, backup, turns } = await startPair();
    backup.control = "here";
    for (const skewMs of [DAY, -DAY]) {
      backup.skewMs = skewMs;
      await cluster.run(5 * MINUTE);
    }
    primary.skewMs = -DAY;
    await cluster.run(5 * MINUTE);
    assert.deepEqual([turns, primary.starts], [["primary"], 1]);
  });

  it("pass the lease on when its holder alone loses the bucket, even if both slurmctlds take control", async () => {
    const { cluster, backup, turns, untilActive } = await startPair();
    backup.control = "here";
    failCalls(cluster, "primary", "blobs.");
    await untilActive(backup);
    await cluster.run(MINUTE);
    failCalls(cluster, "nobody", "");
    await cluster.run(5 * MINUTE);
    assert.deepEqual(turns, ["primary", "backup"]);
  });

  for (const [cutOffFrom, cut] of [
    ["the backup that has taken over", ({ primary }) => (primary.control = "unknown")],
    ["the shared disk", ({ cluster }) => failCalls(cluster, "primary", "spool.")],
  ] as const) {
    it(`pass the lease on when its holder is cut off from ${cutOffFrom}`, async () => {
      const pair = await startPair();
      pair.backup.control = "here";
      cut(pair);
      assert.ok((await pair.untilActive(pair.backup)) < WITHOUT_CONTROL_MS + LEASE_HELD_MS);
      await pair.cluster.runJob();
      assert.deepEqual(pair.turns, ["primary", "backup"]);
    });
  }

  it("keep the agent active through a restart of its slurmctld, and a short outage of the bucket", async () => {
    const { cluster, primary, backup, turns, giveControl } = await startPair();
    primary.control = backup.control = "unknown";
    await cluster.run(MINUTE);
    giveControl(primary);
    cluster.storage.setOutage(true);
    await cluster.run(10 * SECOND);
    cluster.storage.setOutage(false);
    await cluster.run(2 * MINUTE);
    assert.deepEqual([turns, primary.starts], [["primary"], 1]);
  });

  it("have no active agent in a long outage of the bucket, lose no VM, and go on at once after it", async () => {
    const { cluster, primary, backup, turns, untilActive } = await startPair();
    const id = await cluster.runJob();
    cluster.storage.setOutage(true);
    await cluster.run(20 * MINUTE);
    assert.deepEqual([primary.isActive, backup.isActive], [false, false]);
    cluster.storage.setOutage(false);
    assert.ok((await untilActive(primary)) < LEASE_HELD_MS);
    await cluster.runJob();
    assert.deepEqual([turns, cluster.requeues(id), cluster.vms().length], [["primary"], 0, 2]);
  });

  for (const [fault, spoil] of [
    ["deleted", (cluster) => cluster.removeObject(OBJECTS.lease)],
    ["damaged", (cluster) => cluster.writeObject(OBJECTS.lease, "{")],
  ] as const) {
    it(`do not take a ${fault} lease for a free one`, async () => {
      const { cluster, primary, backup, turns, untilActive } = await startPair();
      backup.control = "here";
      const wake = primary.pause();
      spoil(cluster);
      await cluster.run(15 * SECOND);
      wake();
      await cluster.run(2 * MINUTE);
      assert.deepEqual([turns, primary.starts], [["primary"], 1]);
      primary.kill();
      spoil(cluster);
      assert.ok((await untilActive(backup)) >= LEASE_LAPSED_MS);
    });
  }

  it("never act at once, while both want the lease and calls to the bucket fail, hang and lose their replies", async () => {
    const mishaps = ["fail", "loseReply", "hang", "slowReply", "stall"] as const;
    let changes = 0;
    for (let seed = 1; seed <= 8; seed++) {
      const { cluster, primary, backup, turns } = await startPair({ seed });
      backup.control = "here";
      cluster.around.mishapFor = ({ args }) =>
        (args[0] === OBJECTS.lease && mishaps[Math.floor(cluster.timeline.random() * 20)]) || "none";
      for (let second = 0; second < 1200; second++) {
        await cluster.run(SECOND);
        // An agent that is still active by its own account would restart here, as at its next call.
        assert.ok(![primary, backup].every((host) => host.isActive && host.lease?.check()), `Seed ${seed}`);
      }
      changes += turns.length - 1;
    }
    assert.ok(changes >= 10, `The lease changed hands only ${changes} times.`);
  });
});
