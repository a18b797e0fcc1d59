import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { useCluster } from "../support/local-cluster.ts";

const EXAMPLE = join(import.meta.dirname, "../../examples/workflow");

describe("the example workflow", function () {
  const cluster = useCluster(this);
  before(() => cluster().up(readFileSync(join(EXAMPLE, "config.yaml"), "utf8")));
  const lines = (name: string) => readFileSync(join(cluster().dir, name), "utf8").trimEnd().split("\n");

  it("runs its ordinary steps once and its MPI step on four ranks, on VMs that are made for them", async () => {
    assert.deepEqual(await cluster().vms(), []);
    assert.equal(await cluster().run(join(EXAMPLE, "workflow.sh")), String((1000 * 1001 * 2001) / 6));
    assert.equal(lines("prepare.out").length, 1000);
    const nodes = lines("square.out").map((line) => line.split(" ")[0]);
    assert.deepEqual([nodes.length, new Set(nodes)], [4, new Set(["lab-wide-0", "lab-wide-1"])]);
    assert.equal((await cluster().createCalls("lab-wide-1")).length, 1);
  });
});
