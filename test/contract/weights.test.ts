import assert from "node:assert/strict";
import { expandHostlist } from "../../shared/core/slurm/hostlist.ts";
import { isAtLeast } from "../../shared/core/slurm-conf/release.ts";
import { WEIGHTS_COUNT_FROM } from "../../shared/core/slurm-conf/weights.ts";
import { testConfig } from "../support/config.ts";
import { until } from "../support/local-cluster.ts";
import { poweredDownCluster } from "../support/slurm/powered-down.ts";

// By name, by size and by number, Slurm would take them in this order.
const NODESETS = {
  a: { machine_type: "n2-standard-2", node_count_dynamic_max: 1 },
  b: { machine_type: "n2-standard-8", node_count_dynamic_max: 2, hourly_cost: 3 },
  c: { machine_type: "n2-standard-4", node_count_dynamic_max: 3, hourly_cost: 0.5 },
};

describe("weight_by_cost on a real slurmctld whose nodes are all powered down", function () {
  this.timeout(120_000);
  const partitions = { all: { partition_nodeset: Object.keys(NODESETS) } };
  const config = testConfig({ weight_by_cost: true, nodeset: NODESETS, partitions });
  const cluster = poweredDownCluster(config);

  /** The nodesets of the nodes that a new job is given. */
  async function allocate(...options): Promise<string> {
    const id = (
      await cluster().run("sbatch", ["--parsable", "--exclusive", "-pall", ...options, "--wrap=true"])
    ).trim();
    const nodes = await until("it has nodes", async () => (await cluster().run("squeue", ["-hj", id, "-o%N"])).trim());
    return expandHostlist(nodes)
      .map((name) => name.split("-")[1])
      .join("");
  }

  it(`starts the cheapest nodes that fit, and those without a price last, but not before ${WEIGHTS_COUNT_FROM}`, async () => {
    const first = await allocate();
    if (!isAtLeast(cluster().programs.version, WEIGHTS_COUNT_FROM)) return assert.equal(first, "a");
    const later = [await allocate("--mem=20G"), await allocate("-N2"), await allocate(), await allocate()];
    assert.deepEqual([first, ...later], ["c", "b", "cc", "b", "a"]);
  });
});
