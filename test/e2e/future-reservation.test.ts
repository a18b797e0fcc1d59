import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { askCluster } from "../../emulator/local/control-client.ts";
import { until, useCluster } from "../support/local-cluster.ts";

const [zone, machineType] = ["us-central1-a", "n2-standard-2"];
const HOUR_MS = 3_600_000;
/** The reservation's first end. An edit must be applied and a VM be made before it, also on a busy machine. */
const BOOKED_MS = 75_000;
const ENOUGH_PASSES = 3;

function configOf(reservations = {}) {
  const nodesetOf = (name) => ({
    machine_type: machineType,
    node_count_dynamic_max: 2,
    zone_policy_allow: [zone],
    future_reservation: reservations[name],
  });
  return JSON.stringify({
    slurm_cluster_name: "lab",
    nodeset: { early: nodesetOf("early"), booked: nodesetOf("booked") },
    partitions: { early: { partition_nodeset: ["early"] }, booked: { partition_nodeset: ["booked"] } },
  });
}

describe("running jobs, and future reservations that seem to be over", function () {
  const cluster = useCluster(this);
  const book = (name, startMs, endMs) =>
    askCluster(cluster().dir, "future-reservation", { name, zone, machineType, count: 2, window: { startMs, endMs } });
  let early: string;
  let startMs: number;

  before(async () => {
    await cluster().up(configOf(), "--sync-seconds", "2", "--boot-seconds", "0");
    early = await cluster().submitHeld("early", "-w", "lab-early-0");
    await cluster().untilBegun(early);
    startMs = Date.now();
    await book("past", startMs - 2 * HOUR_MS, startMs - HOUR_MS);
    await book("held", startMs, startMs + BOOKED_MS);
    writeFileSync(join(cluster().dir, "config.yaml"), configOf({ early: "past", booked: "held" }));
    await until("the end of the expired one is known", async () =>
      (await cluster().node("lab-early-1")).reason?.includes("reservation-closed"),
    );
  });

  it("keeps the job in one that was extended, while its reread is denied", async () => {
    const id = await cluster().submitHeld("booked");
    await cluster().untilBegun(id);
    const vms = await cluster().vms("lab-booked");
    await cluster().fault("deny", "slurmsync", "compute.futureReservations.get");
    await book("held", startMs, startMs + HOUR_MS);
    assert.ok(
      Date.now() < startMs + BOOKED_MS,
      "the machine was too slow: the reservation ended before it was extended",
    );
    await until("it is reread after its first end", async () =>
      (await cluster().calls()).some(({ url, at }) => url.endsWith("/held") && at >= startMs + BOOKED_MS),
    );
    await cluster().untilPasses(ENOUGH_PASSES);
    assert.deepEqual(await cluster().vms("lab-booked"), vms);
    assert.equal(await cluster().finish(id), 0);
  });

  it("keeps the job whose VM was made before its nodeset named an expired one", async () => {
    await cluster().untilPasses(ENOUGH_PASSES);
    assert.equal(await cluster().job(early, "State"), "RUNNING");
    assert.equal(await cluster().finish(early), 0);
  });
});
