import assert from "node:assert/strict";
import sinon from "sinon";
import { ProviderError } from "../../shared/core/machines/failure.ts";
import { MINUTE, startCluster } from "../support/virtual-cluster.ts";

const IMAGE = "projects/demo/global/images/node";
const withCpu = (cpu = {}) => startCluster({ nodeset: { cpu: { node_count_dynamic_max: 4, ...cpu } } });
const opened = (cluster) => cluster.alerts("breaker-open").map(({ atMs }) => atMs);

/** Has the functions' capacity port throw what `errorFor` gives. */
function failIn(cluster, method, errorFor) {
  const invoke = sinon.stub(cluster.functions, "invoke").callsFake((name, workflow) =>
    invoke.wrappedMethod.call(cluster.functions, name, (cloud) => {
      const { capacity } = cloud.ports;
      const usual = capacity[method];
      if (!usual.isSinonProxy)
        sinon
          .stub(capacity, method)
          .callsFake((...args) => (errorFor(args[0]) ? Promise.reject(errorFor(args[0])) : usual(...args)));
      return workflow(cloud);
    }),
  );
}
const INVALID = new ProviderError({ kind: "invalid", code: "INVALID", message: "Invalid value for field" });

describe("a breaker that a passing fault has opened", () => {
  const FAULTS = {
    "VMs that never join": (cluster) => {
      const { bootOf } = cluster;
      cluster.bootOf = () => undefined;
      return () => (cluster.bootOf = bootOf);
    },
    "a missing template": (cluster) => {
      let error: unknown = new ProviderError({ kind: "gone", code: "TEMPLATE_NOT_FOUND", message: "Not found" });
      failIn(cluster, "describe", () => error);
      return () => (error = undefined);
    },
    "a missing image": (cluster) => {
      cluster.compute.catalog.disks.withdrawImage(IMAGE);
      return () => cluster.compute.catalog.disks.addImage(IMAGE, {});
    },
  };
  for (const [what, begin] of Object.entries(FAULTS)) {
    it(`probes ever less often, and closes by itself: ${what}`, async () => {
      const cluster = await withCpu({ image: IMAGE });
      const cure = begin(cluster);
      const id = cluster.submit(3);
      await cluster.until("it opens a fourth time", () => opened(cluster).length === 4, 90 * MINUTE);
      // In whole seconds, since the latency of a pass's calls differs by some milliseconds from one to the next.
      const gaps = opened(cluster).map((atMs, at, all) => Math.round((atMs - all[at - 1]) / 1000) / 60);
      assert.ok(gaps[1] >= 5 && gaps[2] >= gaps[1] + 4 && gaps[3] >= gaps[2] + 9, gaps.join());
      cure();
      await cluster.untilJob(id, "RUNNING", 35 * MINUTE);
      assert.equal(opened(cluster).length, 4);
    }).timeout(120_000);
  }

  it("waits longer each time though its probes join, if Slurm then finds them faulty", async () => {
    const cluster = await withCpu({ node_count_static: 1, node_count_dynamic_max: 0 });
    let isFaulty = true;
    cluster.onVmChange(({ vm, to }) => {
      if (to === "RUNNING")
        cluster.timeline.after(90_000, () => isFaulty && cluster.slurm.drainAsSlurm(vm.name, "SlurmdSpoolDir is full"));
    });
    await cluster.until("it opens a third time", () => opened(cluster).length === 3, 90 * MINUTE);
    const [first, second, third] = opened(cluster);
    assert.ok(third - second >= second - first + 4 * MINUTE);
    isFaulty = false;
    await cluster.untilJob(cluster.submit(), "RUNNING", 25 * MINUTE);
  }).timeout(120_000);

  it("closes by itself also if an older release opened it for good", async () => {
    const cluster = await withCpu();
    await cluster.run(70_000);
    const head = JSON.parse(cluster.firestore.get(["fleet/head"])[0].fields.body);
    head.breakers.cpu = { failures: 3, goodAtMs: 0, open: { text: "3 VMs in a row failed to join", releases: 0 } };
    cluster.firestore.commit([{ path: "fleet/head", fields: { body: JSON.stringify(head) } }]);
    assert.ok((await cluster.untilJob(cluster.submit(), "RUNNING")) > 5 * MINUTE);
  });
});

describe("a fault of one part", () => {
  it("in a fallback leaves the next fallback and the nodeset in use", async () => {
    const cluster = await withCpu({ spot: true, fallbacks: [{ machine_type: "n2d-standard-4" }, { spot: false }] });
    cluster.compute.faults.stockout({ spot: true });
    failIn(cluster, "create", ({ purchase }) => purchase.machineType === "n2d-standard-4" && INVALID);
    const id = await cluster.runJob(2);
    assert.deepEqual([cluster.requeues(id), opened(cluster)], [0, []]);
    assert.match(cluster.alerts("bad-config")[0].message, /fallback .*n2d-standard-4.*Invalid value/);
  });

  it("in a fallback retires it for later jobs too, until a probe finds it mended", async () => {
    const cluster = await withCpu({
      fallbacks: [{ machine_type: "n2d-standard-4" }, { machine_type: "c2-standard-4" }],
    });
    cluster.compute.faults.stockout({ machineType: "n2-standard-4" });
    let [isRefused, refusals] = [true, 0];
    failIn(
      cluster,
      "create",
      ({ purchase }) => isRefused && purchase.machineType === "n2d-standard-4" && ++refusals && INVALID,
    );
    await cluster.runJob();
    const first = refusals;
    await cluster.runJob();
    assert.deepEqual([refusals, cluster.alerts("bad-config").length, opened(cluster)], [first, 1, []]);
    isRefused = false;
    await cluster.run(5 * MINUTE);
    await cluster.runJob();
    assert.deepEqual(
      cluster.vms().map(({ machineType }) => machineType),
      ["c2-standard-4", "c2-standard-4", "n2d-standard-4"],
    );
  });

  it("in one job's request holds that job, and lets the others run", async () => {
    const cluster = await withCpu({ dws_flex: { enabled: true, use_bulk_insert: true, use_job_duration: true } });
    failIn(cluster, "create", ({ jobId }) => jobId === 1 && INVALID);
    const bad = cluster.submit(1, { limitSeconds: 9000 });
    await cluster.until("it is requeued", () => cluster.requeues(bad) > 0);
    await cluster.runJob(1, { limitSeconds: 3600 });
    await cluster.until("it is held", () => cluster.slurm.job(bad).isHeld, 60 * MINUTE);
    assert.deepEqual(opened(cluster), []);
  });

  for (const more of [{}, { machine_type: "g2-standard-4", dws_flex: { enabled: true } }]) {
    it(`in one nodeset's region lets another nodeset launch: ${JSON.stringify(more)}`, async () => {
      const bad = {
        machine_type: "n2-standard-4",
        node_count_dynamic_max: 2,
        zone_policy_allow: ["us-centrol1-a"],
        ...more,
      };
      const cluster = await startCluster({
        nodeset: { cpu: {}, bad },
        partitions: { batch: { partition_nodeset: ["cpu"] }, other: { partition_nodeset: ["bad"] } },
      });
      const refused = cluster.submit(1, { partition: "other" });
      const id = cluster.submit(1, { partition: "batch" });
      await cluster.untilJob(id, "RUNNING", MINUTE);
      await cluster.until("the other job is told", () => /us-centrol1/.test(cluster.slurm.job(refused).comment));
      cluster.slurm.cancel(id);
      await cluster.untilNoVm();
    });
  }

  for (const method of ["describe", "create"]) {
    it(`in the program's ${method} for one nodeset logs its stack, and lets another nodeset launch`, async () => {
      const cluster = await startCluster({
        nodeset: { cpu: {}, bad: { machine_type: "n2-standard-4", node_count_dynamic_max: 2, region: "us-central1" } },
        partitions: { batch: { partition_nodeset: ["cpu"] }, other: { partition_nodeset: ["bad"] } },
      });
      failIn(cluster, method, (asked) => (asked.nodeset_name ?? asked.nodeset) === "bad" && new TypeError("Oops"));
      cluster.submit(1, { partition: "other" });
      await cluster.untilJob(cluster.submit(1, { partition: "batch" }), "RUNNING", MINUTE);
      assert.match(cluster.logs.find(({ fields }) => fields.isDefect).fields.stack, /Oops\n +at .*\.test\.ts/);
    });
  }
});
