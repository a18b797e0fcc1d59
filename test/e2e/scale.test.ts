import assert from "node:assert/strict";
import { until, useCluster } from "../support/local-cluster.ts";

/** One more than a single `bulkInsert` takes. */
const NODES = 5001;
const CONFIG = `
slurm_cluster_name: big
nodeset:
  cpu: {machine_type: n2-standard-2, node_count_dynamic_max: ${NODES}, zone_policy_allow: [us-central1-a]}
partitions:
  batch: {partition_nodeset: [cpu]}
`;

describe("a local cluster without slurmd", function () {
  const cluster = useCluster(this);
  before(() => cluster().up(CONFIG, "--no-slurmd"));

  it("gives each of 5,001 nodes in one hook call one VM", async () => {
    await cluster().run("scontrol", "update", `nodename=big-cpu-[0-${NODES - 1}]`, "state=power_up");
    const vms = await until("every VM runs", async () => {
      const found = await cluster().vms();
      return found.filter(({ status }) => status === "RUNNING").length >= NODES && found;
    });
    const wanted = Array.from({ length: NODES }, (_, index) => `big-cpu-${index}`);
    assert.deepEqual(vms.map(({ name }) => name).sort(), wanted.sort());
  });
});
