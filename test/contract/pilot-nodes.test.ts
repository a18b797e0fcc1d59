import assert from "node:assert/strict";
import { expandHostlist } from "../../shared/core/slurm/hostlist.ts";
import { testConfig } from "../support/config.ts";
import { until } from "../support/local-cluster.ts";
import { poweredDownCluster } from "../support/slurm/powered-down.ts";

// By name, by size and by number, Slurm would take the VMs first.
const VMS = { machine_type: "n2-standard-2", node_count_dynamic_max: 2 };
const PILOTS = { node_count_dynamic_max: 3, processors: 4, memory_mb: 9000 };
const CASES = ["single", "wide", "failed", "heavy"];

describe("a real slurmctld with pilots and VMs, all powered down", function () {
  this.timeout(120_000);
  const each = (entry) => Object.fromEntries(CASES.map(entry));
  const config = testConfig({
    nodeset: each((name) => [`a-${name}`, VMS]),
    nodeset_condor: {
      ...each((name) => [`z-${name}`, PILOTS]),
      "z-heavy": { ...PILOTS, slurmd_port: 7100, node_conf: { weight: 5 } },
    },
    partitions: each((name) => [name, { partition_nodeset: [`a-${name}`], partition_nodeset_condor: [`z-${name}`] }]),
  });
  const cluster = poweredDownCluster(config);

  /** The kind of each node that a new job is given. */
  async function allocate(partition, count) {
    const options = ["--parsable", "--exclusive", "-p", partition, `-N${count}`, "--wrap=true"];
    const id = (await cluster().run("sbatch", options)).trim();
    const nodes = await until("it has nodes", async () => (await cluster().run("squeue", ["-hj", id, "-o%N"])).trim());
    return expandHostlist(nodes).map((name) => (name.startsWith("lab-z-") ? "pilot" : "VM"));
  }

  it("knows each pilot's size and port, and takes its address from its registration", async () => {
    const rows = await cluster().run("sinfo", ["-hN", "-n", "lab-z-heavy-[0-2]", "-O", "CPUs,Memory,Port"]);
    assert.deepEqual(rows.trim().split(/\s+/).join(" "), "4 9000 7100 4 9000 7101 4 9000 7102");
    assert.match(await cluster().run("scontrol", ["show", "config"]), /^SlurmctldParameters.*cloud_reg_addrs/m);
    assert.match(await cluster().run("scontrol", ["show", "topology"]), /ns_z-wide .*Nodes=lab-z-wide-\[0-2\]/);
  });

  it("gives jobs the pilots first, and then VMs", async () => {
    const kinds: string[] = [];
    for (let job = 0; job < 4; job++) kinds.push(...(await allocate("single", 1)));
    assert.deepEqual(kinds, ["pilot", "pilot", "pilot", "VM"]);
  });

  it("gives a job of several nodes pilots, and one that too few are left for VMs as well", async () => {
    assert.deepEqual(await allocate("wide", 2), ["pilot", "pilot"]);
    assert.deepEqual(await allocate("wide", 3), ["VM", "VM", "pilot"]);
  });

  it("takes a VM while the pilots' nodes are down", async () => {
    await cluster().run("scontrol", ["update", "nodename=lab-z-failed-[0-2]", "state=down", "reason=held"]);
    assert.deepEqual(await allocate("failed", 1), ["VM"]);
  });

  it("follows a weight in node_conf", async () => {
    assert.equal(await cluster().run("sinfo", ["-h", "-n", "lab-z-heavy-0", "-p", "heavy", "-o%w"]), "5\n");
    assert.deepEqual(await allocate("heavy", 1), ["VM"]);
  });
});
