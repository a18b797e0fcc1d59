import assert from "node:assert/strict";
import { directBlobs } from "../../emulator/storage/direct.ts";
import { tellStory } from "../../shared/workflows/operator/why.ts";
import { readFleetStatus } from "../../shared/workflows/state/fleet-status.ts";
import { runScheduledSync } from "../../shared/workflows/steps/scheduled-sync.ts";
import { MINUTE, SECOND, startCluster } from "../support/virtual-cluster.ts";

const ZONE = { zone_policy_allow: ["us-central1-a"] };
const SITE = {
  nodeset: {
    cpu: { spot: true, ...ZONE },
    big: { machine_type: "n2-standard-8", node_count_dynamic_max: 2, ...ZONE },
  },
  partitions: { batch: { partition_nodeset: ["cpu", "big"] } },
  tuning: { max_job_retries: 0 },
};

describe("a job with no tries left, whose other node loses its VM before the failed boot reaches Slurm", () => {
  for (const [when, lateMs, action] of [
    ["at once", 0, "DELETE"],
    ["after a pass found the VM gone", 200 * SECOND, "DELETE"],
    ["after a pass found the VM stopped", 200 * SECOND, "STOP"],
  ]) {
    it(`is told that it is held, and the true cause, if the audit event comes ${when}`, async () => {
      const cluster = await startCluster(SITE);
      let isBootFailed = false;
      cluster.pubsub.intercept((message) => {
        const body = Buffer.from(message.data, "base64").toString();
        if (body.includes("protoPayload")) return [lateMs];
        if (!body.includes('"evenIfUp":false') || body.includes('"evenIfUp":true')) return undefined;
        isBootFailed = true;
        return [];
      });
      cluster.compute.faults.stockout({ machineType: "n2-standard-8" });
      cluster.bootOf = () => ({ afterMs: 200 * SECOND });
      const id = cluster.submit(2, { nodes: ["lab-cpu-0", "lab-big-0"] });
      await cluster.until("the boot is failed, and the command lost", () => isBootFailed);
      await cluster.run(20 * SECOND);
      const [vm] = cluster.vms();
      vm.properties.scheduling.instanceTerminationAction = action;
      cluster.compute.faults.preempt(vm.id);
      await cluster.run(8 * MINUTE);
      void cluster.functions.invoke("slurmsync", runScheduledSync);
      await cluster.run(10 * SECOND);

      const told = new RegExp(`Job ${id} is held, [^:]*: Compute Engine preempted`);
      assert.ok(cluster.slurm.job(id).isHeld);
      assert.match(cluster.slurm.job(id).comment, told);
      const bucket = directBlobs(cluster.storage, cluster.bucketPath, "agent");
      const { events } = (await readFleetStatus(bucket)).fleet;
      assert.match(events.find(({ kind, code }) => kind === "failed" && code === "preempted").text, told);
      const story = await tellStory(bucket, cluster.loaded.config, String(id));
      assert.match(story.now, new RegExp(`^Job ${id} is held, after 1 tries\\. It lost lab-cpu-0: .*preempted`));
    });
  }
});
