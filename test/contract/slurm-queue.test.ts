import assert from "node:assert/strict";
import { slurmQueue } from "../../shared/adapters/slurm/queue.ts";
import { until } from "../support/local-cluster.ts";
import { modelSite, realSite, TIMERS } from "../support/slurm/sites.ts";

const NAMES = ["n-0", "n-1", "n-2", "n-3"];
const SITES = {
  "the model": async () => modelSite("22.05.8", NAMES, TIMERS),
  "a real slurmctld": () => realSite(NAMES, TIMERS),
};

for (const [title, open] of Object.entries(SITES)) {
  describe(`closing nodes for a change, on ${title}`, function () {
    this.timeout(120_000);
    let site;
    let queue;
    before(async () => {
      site = await open();
      const { cluster } = site;
      queue = cluster ? slurmQueue({ binDir: cluster.programs.binDir, env: cluster.env }) : site.slurm;
    });
    after(() => site?.stop());
    const jobOf = async (id) => (await queue.readQueue()).find((job) => job.id === id);
    async function untilBooting(id) {
      while ((await jobOf(id)).state !== "CONFIGURING") await site.sleep(200);
    }

    it("keeps a new job off them, spares one that boots, and opens them again", () =>
      site.drive(
        (async () => {
          const booting = await site.submit(["n-0"], { canRequeue: false });
          await untilBooting(booting);
          assert.equal(await queue.close("replace", ["n-0"]), true);
          assert.equal(await queue.close("replace", ["n-0", "n-1"]), true);
          assert.equal(await queue.close("remove", ["n-1"]), true);
          assert.deepEqual(await queue.readClosed(), { replace: ["n-0", "n-1"], remove: ["n-1"] });
          assert.deepEqual(await site.slurm.readReservations(), []);

          const late = await site.submit(["n-1"], {});
          // The scheduler has passed over the earlier job by the time that it starts a later one.
          await untilBooting(await site.submit(["n-2"], {}));
          const { state, nodes, required } = await jobOf(late);
          assert.deepEqual([state, nodes, required, (await jobOf(booting)).nodes], ["PENDING", "", "n-1", "n-0"]);
          for (const closing of ["replace", "remove", "remove"]) assert.equal(await queue.close(closing, []), true);
          await untilBooting(late);
        })(),
      ));

    it("shows a closed node as reserved after a while, but lists it as closed at once after a restart", () =>
      site.drive(
        (async () => {
          const flags = async () => (await site.slurm.readNodes(["n-3"]))[0].flags.toSorted().join();
          assert.equal(await queue.close("replace", ["n-3"]), true);
          while ((await flags()) !== "CLOUD,MAINTENANCE,POWERED_DOWN,RESERVED") await site.sleep(200);
          await site.reconfigure(NAMES);
          assert.deepEqual(await site.slurm.readClosed(), { replace: ["n-3"], remove: [] });
          assert.equal(await queue.close("replace", []), true);
          while ((await flags()) !== "CLOUD,POWERED_DOWN") await site.sleep(200);
        })(),
      ));

    it("refuses a node that Slurm does not have", async () => {
      assert.equal(await site.drive(queue.close("remove", ["no-such-0"])), false);
    });

    if (title === "the model") return;
    it("reads what a queued job asks for", async () => {
      const partition = (await site.cluster.run("sinfo", ["-h", "-n", "n-0", "-o", "%R"])).trim();
      const options = ["--parsable", "--hold", `-p${partition}`, "-N2-3", "--mem=5M", "-o/dev/null", "--wrap=true"];
      const id = Number(await site.cluster.run("sbatch", options));
      const { partitions, nodeCount, constraint, perNode } = await until("it is listed", () => jobOf(id));
      assert.deepEqual(
        { partitions, nodeCount, constraint, perNode },
        { partitions: [partition], nodeCount: 2, constraint: "", perNode: { cpus: 1, memoryMb: 5, gpus: 0 } },
      );
    });

    it("reads a job's limit on nodes and its memory for each CPU, but not its partition's default", async () => {
      const partition = (await site.cluster.run("sinfo", ["-h", "-n", "n-0", "-o", "%R"])).trim();
      await site.cluster.run("scontrol", ["update", `partitionname=${partition}`, "DefMemPerCPU=3"]);
      async function read(...options) {
        const fixed = ["--parsable", "--hold", `-p${partition}`, "-o/dev/null", "--wrap=true"];
        const id = Number(await site.cluster.run("sbatch", [...fixed, ...options]));
        const { maxNodes, mbPerCpu, perNode } = await until("it is listed", () => jobOf(id));
        return [maxNodes, mbPerCpu, perNode.memoryMb];
      }
      assert.deepEqual(await read("-N1", "--mem-per-cpu=5M"), [1, 5, 0]);
      // 22.05 gives such a job no limit, and newer Slurm one node for each task.
      const [maxNodes = 2, ...memory] = await read("-n2");
      assert.deepEqual([maxNodes, ...memory], [2, undefined, 0]);
    });
  });
}
