/** Uses that a program written against release 0.1.0 may make, and that slurmburst's own code does not. */
import assert from "node:assert/strict";
import { directBus } from "../../emulator/pubsub/direct.ts";
import { PubSubModel } from "../../emulator/pubsub/model.ts";
import { provisionCluster } from "../../emulator/pubsub/provision.ts";
import { VirtualTimeline } from "../../emulator/virtual-timeline.ts";
import { replyIn } from "../../shared/adapters/compute/google-clients.ts";
import { instanceSchema } from "../../shared/adapters/compute/replies.ts";
import { Findings } from "../../shared/core/config/findings.ts";
import { resolvePartitions } from "../../shared/core/config/partitions.ts";
import { partitionSchema } from "../../shared/core/config/schema.ts";

describe("what release 0.1.0 exported", () => {
  it("finds the reply in a client's error", () => {
    const error = Object.assign(new Error('{"error":{"code":403}}'), { httpStatusCode: 403 });
    assert.deepEqual(replyIn(error), { status: 403, body: { error: { code: 403 } } });
    assert.equal(replyIn(new Error("socket hang up")), undefined);
  });

  it("keeps every label of an instance", () => {
    const labels = { slurm_cluster_name: "lab", team: "x" };
    const instance = { id: "1", name: "a", zone: "z", status: "RUNNING", machineType: "m", labels };
    assert.deepEqual(instanceSchema.parse({ ...instance, creationTimestamp: "2026-01-01T00:00:00Z" }).labels, labels);
  });

  it("resolves partitions without being given the nodesets of pilots", () => {
    const written = [{ name: "batch", path: [], entry: partitionSchema.parse({ partition_nodeset: ["cpu"] }) }];
    const nodesets = { nodeset: [{ name: "cpu", path: [], entry: {} }], nodeset_tpu: [], nodeset_dyn: [] };
    assert.deepEqual(resolvePartitions(written, nodesets, new Findings("config.yaml")).batch.partition_nodeset, [
      "cpu",
    ]);
  });

  it("tells a listener of each Pub/Sub delivery, until it is removed", async () => {
    const timeline = new VirtualTimeline(1);
    const model = new PubSubModel(timeline);
    const statuses = [503];
    provisionCluster(model, "p", "c", () => async () => statuses.shift() ?? 204);
    const heard = [];
    const remove = model.onDeliver(({ deliveryAttempt }, path) => heard.push([path, deliveryAttempt]));
    const deliver = async () => {
      await directBus(model, "p", "c").publish("create", "x");
      await timeline.runFor(3_600_000);
    };
    await deliver();
    remove();
    await deliver();
    const path = "projects/p/subscriptions/slurmburst-c-create";
    assert.deepEqual(heard, [
      [path, 1],
      [path, 2],
    ]);
  });
});
