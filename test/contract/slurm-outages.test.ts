/**
 * Runs Slurm's own commands through a relay that cuts one connection to a real slurmctld, as its restart does. Each of a
 * call's connections is cut in turn. The call must then do its whole work, or fail as an outage: a read that comes back
 * short would pass for absence, and a change that seems refused is never tried again.
 */
import assert from "node:assert/strict";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { connect, createServer, type Socket } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { waitFor } from "../../emulator/slurm/daemon.ts";
import { PrivateCluster } from "../../emulator/slurm/private-cluster.ts";
import { slurmHolds } from "../../shared/adapters/slurm/holds.ts";
import { slurmQueue } from "../../shared/adapters/slurm/queue.ts";
import { slurmCommands } from "../../shared/adapters/slurm/slurm.ts";
import { CallError } from "../../shared/core/machines/failure.ts";

const CUTS = {
  "reset before the request": (client: Socket) => client.resetAndDestroy(),
  "closed without an answer": (client: Socket) => client.once("data", () => client.end()),
  "closed halfway through the answer": (client: Socket, server: Socket) => {
    client.pipe(server);
    server.once("data", (answer) => client.end(answer.subarray(0, answer.length / 2)));
  },
};

describe("Slurm's commands, when a connection to slurmctld is cut", function () {
  this.timeout(120_000);
  let cluster, relay, direct, relayed, held, spare;
  let plan = { cut: undefined, at: 0, seen: 0 };

  before(async () => {
    cluster = await PrivateCluster.create({ dir: mkdtempSync(join(tmpdir(), "outage-")), hasProlog: false });
    await cluster.configure(`ResumeProgram=/bin/true
SuspendProgram=/bin/true
ResumeTimeout=900
SuspendTime=900
NodeName=n[0-4] CPUs=1 State=CLOUD
PartitionName=batch Nodes=n[0-3] Default=YES
PartitionName=closed Nodes=n3 State=DOWN`);
    await cluster.startController();
    const conf = readFileSync(cluster.confPath, "utf8");
    const port = Number(/^SlurmctldPort=(\d+)/m.exec(conf)[1]);
    relay = createServer({ allowHalfOpen: true }, (client) => {
      const server = connect(port, cluster.address);
      for (const socket of [client, server]) socket.on("error", () => client.destroy());
      client.on("close", () => server.destroy());
      if (++plan.seen === plan.at) plan.cut(client, server);
      else client.pipe(server).pipe(client);
    }).listen(0, cluster.address);
    await once(relay, "listening");
    const SLURM_CONF = join(cluster.dir, "relayed.conf");
    writeFileSync(SLURM_CONF, conf.replace(`SlurmctldPort=${port}`, `SlurmctldPort=${relay.address().port}`));
    const portsOf = (env) => {
      const location = { binDir: cluster.programs.binDir, env };
      return { ...slurmCommands(location), ...slurmQueue(location), ...slurmHolds(location, cluster.dir) };
    };
    direct = portsOf(cluster.env);
    relayed = portsOf({ ...cluster.env, SLURM_CONF });

    const submit = async (...options) =>
      Number(await cluster.run("sbatch", ["--parsable", "-o/dev/null", "--wrap=true", ...options]));
    await submit("-w", "n0");
    held = await submit("--hold");
    spare = await submit("-p", "closed");
    // For a Reason of our form, a read also asks who set it.
    await direct.setState(["n1"], { state: "down", reason: "slurmburst:vm-stopped The VM has stopped" });
    await direct.close("remove", ["n3"]);
    await direct.setReservation(reservationOf("n1", 0));
    await waitFor("n0 to power up", async () => (await show("node", "n0")).includes("POWERING_UP"));
    await waitFor("n3 to show its reservation", async () => /MAINTENANCE.*RESERVED/.test(await show("node", "n3")));
  });
  after(async () => {
    relay?.close();
    if (!cluster) return;
    await cluster.stop();
    rmSync(cluster.dir, { recursive: true });
  });

  const show = (kind, name) => cluster.run("scontrol", ["show", kind, String(name)]);
  const startMs = Math.ceil(Date.now() / 1000 + 86_400) * 1000;
  const reservationOf = (node, turn) => ({
    node,
    purpose: "maintenance",
    startMs,
    endMs: startMs + 60_000 * (turn + 1),
  });

  /** Gives `check` the result of each try that did not fail. `turn` differs from try to try. */
  async function cutEachConnection(call, check): Promise<void> {
    let turn = 0;
    for (const [how, cut] of Object.entries(CUTS)) {
      let at = 0;
      do {
        plan = { cut, at: ++at, seen: 0 };
        const where = `with connection ${at} ${how}`;
        await call(relayed, ++turn).then(
          (result) => check(result, turn, where),
          (error) => assert.ok(error instanceof CallError && error.isOutage && plan.seen >= at, `${where}: ${error}`),
        );
      } while (plan.seen >= at);
      assert.ok(at > 1, "the call made no connection");
    }
  }

  const READS = {
    "all nodes": async (slurm) => new Set(await slurm.readNodes()),
    "some nodes": async (slurm) => new Set(await slurm.readNodes(["n1", "n4"])),
    "the times of Reasons": (slurm) => slurm.readReasonTimes(["n1"]),
    addresses: (slurm) => slurm.readAddresses(["n0", "n1"]),
    "the jobs that hold nodes": async (slurm) => (await slurm.readJobs()).map(({ id, nodes }) => [id, nodes]),
    "all jobs": async (slurm) => (await slurm.readJobs("all")).map(({ id, state }) => [id, state]),
    "one job": (slurm) => slurm.readJobs([held]),
    holds: (slurm) => slurm.readHoldReasons([held]),
    "the job counter": (slurm) => slurm.readJobCounter(),
    "the queue": (slurm) => slurm.readQueue(),
    "the jobs that a budget can hold": (slurm) => slurm.readHoldable(),
    "the nodes that an edit has closed": (slurm) => slurm.readClosed(),
    reservations: (slurm) => slurm.readReservations(),
  };
  for (const [what, read] of Object.entries(READS)) {
    it(`reads ${what} whole, or reports an outage`, async () => {
      const whole = await read(direct);
      await cutEachConnection(read, (result, _turn, where) => assert.deepEqual(result, whole, where));
    });
  }

  const CHANGES = {
    "a node's state": [
      (slurm, turn) => slurm.setState(["n2"], { state: "drain", reason: `turn ${turn}.` }),
      async (turn) => (await show("node", "n2")).includes(`turn ${turn}.`),
    ],
    "a node back to service": [
      async (slurm) => {
        await direct.setState(["n2"], { state: "down", reason: "test" });
        return slurm.setState(["n2"], { state: "resume" });
      },
      async () => (await show("node", "n2")).includes("State=IDLE"),
    ],
    "a node's address": [
      (slurm, turn) => slurm.setAddresses([{ node: "n0", address: `127.0.1.${turn}` }]),
      async (turn) => (await show("node", "n0")).includes(`NodeAddr=127.0.1.${turn} `),
    ],
    "a job's comment": [
      (slurm, turn) => slurm.explainToJobs(new Map([[spare, `turn ${turn}.`]])),
      async (turn) => (await show("job", spare)).includes(`turn ${turn}.`),
    ],
    "a job's hold": [
      async (slurm) => {
        await cluster.run("scontrol", ["release", String(spare)]);
        return slurm.holdJobs([spare]);
      },
      async () => (await show("job", spare)).includes("JobHeldUser"),
    ],
    "a budget's note": [
      async (slurm, turn) =>
        (await slurm.changeHolds([`${spare}`], { kind: "comment", comment: `note-${turn}.` })) ?? [],
      async (turn) => (await show("job", spare)).includes(`note-${turn}.`),
    ],
    "a job's start": [
      async (slurm) => {
        await cluster.run("scontrol", ["update", `jobid=${spare}`, "starttime=2099-01-01"]);
        return slurm.startJobsNow([spare]);
      },
      async () => !(await show("job", spare)).includes("EligibleTime=2099"),
    ],
    "a reservation": [
      async (slurm, turn) => ((await slurm.setReservation(reservationOf("n2", turn))) ? [] : ["n2"]),
      async (turn) => (await direct.readReservations()).some(({ endMs }) => endMs === reservationOf("n2", turn).endMs),
    ],
  };
  for (const [what, [change, isMade]] of Object.entries(CHANGES)) {
    it(`changes ${what}, or reports an outage`, () =>
      cutEachConnection(change, async (refused, turn, where) =>
        assert.deepEqual([refused, await isMade(turn)], [[], true], where),
      ));
  }
});
