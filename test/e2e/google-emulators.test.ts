import assert from "node:assert/strict";
import { findGoogleEmulators } from "../../emulator/google-emulators.ts";
import { useCluster } from "../support/local-cluster.ts";

describe("a local cluster on Google's own emulators", function () {
  const cluster = useCluster(this);

  it("runs a job, deletes its VMs, and leaves no process (needs the Cloud SDK's emulators)", async function () {
    if (findGoogleEmulators() === undefined) this.skip();
    await cluster().up(undefined, "--google-emulators");
    assert.equal(
      cluster()
        .processes()
        .filter((line) => line.includes(".jar")).length,
      2,
    );
    const output = await cluster().run("srun", "-N2", "printenv", "SLURMD_NODENAME");
    assert.deepEqual(output.split("\n").sort(), ["lab-cpu-0", "lab-cpu-1"]);
    await cluster().untilNoVm();
    await cluster().down();
    assert.deepEqual(cluster().processes(), []);
  });
});
