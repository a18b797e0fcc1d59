import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { connectionFrom } from "../../shared/adapters/connection.ts";
import { connectStateStore } from "../../shared/adapters/firestore/state-store.ts";
import { until, useCluster } from "../support/local-cluster.ts";

describe("doctor and permissions on a local cluster", function () {
  const cluster = useCluster(this);
  const setTimer = (state: string) =>
    writeFileSync(
      join(cluster().dir, "bin/systemctl"),
      `#!/bin/sh\n[ "$*" = "is-active slurmcmd.timer" ] && echo ${state}\n`,
      { mode: 0o755 },
    );
  before(async () => {
    await cluster().up(undefined, "--sync-seconds", "2");
    setTimer("inactive");
  });

  async function doctor(envArguments: string[] = [], ...options: string[]) {
    const { code, stdout, stderr } = await cluster().tryRun(
      "env",
      ...envArguments,
      "slurmburst",
      "doctor",
      "--json",
      ...options,
    );
    assert.equal(stderr, "");
    const checks = JSON.parse(stdout);
    for (const { status, cure } of checks) assert.equal(status === "ok", !cure);
    const named = (wanted) => [...new Set(checks.filter(({ status }) => status === wanted).map(({ name }) => name))];
    return { code, stdout, failed: named("fail"), skipped: named("skip") };
  }

  it("finds nothing wrong with a sound cluster, and makes no VM", async () => {
    // A pass logs its end before it leaves its trace, and the first report may be older than the applied version.
    const hasLogged = (name, words) =>
      cluster()
        .log(name)
        .some(({ message }) => message === words);
    await until("a pass has answered", () => hasLogged("scheduler", "The function answered the scheduler"));
    await until("the agent has applied it", () => hasLogged("agent", "Applied the configuration"));
    await cluster().run("slurmburst", "sync", "--dry-run");
    const text = await cluster().run("slurmburst", "doctor");
    assert.match(text, /^ok +round-trip +Hook to create to agent/m);
    assert.match(text, / 0 failed, 0 warned, 0 skipped\.$/);
    assert.deepEqual(await cluster().createCalls("lab-cpu-0"), []);
  });

  it("refuses an unknown token at every service", async () => {
    const lines = (await cluster().run("env")).split("\n").map((line) => line.split(/=(.*)/, 2));
    const env = { ...Object.fromEntries(lines), SLURMBURST_ACCESS_TOKEN: "local-stranger" };
    const request = { headers: { authorization: "Bearer local-stranger" } };
    for (const [url, init] of [
      [`${env.SLURMBURST_COMPUTE_ENDPOINT}/compute/v1/projects/demo/regions/us-central1`, {}],
      [`${env.SLURMBURST_STORAGE_ENDPOINT}/storage/v1/b/slurmburst-local/o`, {}],
      [
        `${env.SLURMBURST_PUBSUB_ENDPOINT}/v1/projects/demo/topics/slurmburst-lab-create:publish`,
        { method: "POST", body: "{}" },
      ],
    ] as const)
      assert.equal((await fetch(url, { ...request, ...init })).status, 401, url);
    const store = await connectStateStore(connectionFrom(env), "lab");
    await assert.rejects(store.read(["a/b"]), /UNAUTHENTICATED/).finally(() => store.close());
  });

  it("says what it cannot tell away from the controller, or with the controller's own credentials", async () => {
    const { code, failed, skipped } = await doctor(["-u", "SLURM_CONF", "SLURMBURST_ACCESS_TOKEN=local-controller"]);
    assert.deepEqual([code, failed], [1, ["your-permissions", "nodeset", "breakers"]]);
    assert.deepEqual(skipped, ["function-permissions", "quota", "round-trip", "slurm", "hooks", "slurm-gcp-timer"]);
  });

  it("runs no job while a grant is missing, and names that fault among others", async () => {
    await cluster().fault("deny", "create", "compute.disks.create");
    const id = await cluster().submit("true");
    await until("the breaker opens", () =>
      cluster()
        .log("functions")
        .some(({ alert }) => alert === "breaker-open"),
    );
    assert.deepEqual(await cluster().vms(), []);

    await cluster().fault("quota", "--cpus", "8");
    await cluster().run("slurmburst", "pause");
    setTimer("active");
    const { code, stdout, failed } = await doctor();
    assert.deepEqual([code, failed], [1, ["function-permissions", "quota", "controls", "breakers", "slurm-gcp-timer"]]);
    assert.match(stdout, /-create@\S+ lacks compute.disks.create/);

    await cluster().fault("clear");
    await cluster().run("scancel", id);
    await cluster().run("slurmburst", "unpause");
    await cluster().run("slurmburst", "release", "cpu");
    await cluster().untilJob(await cluster().submit("true", "--nodelist=lab-cpu-9"), "COMPLETED");
    assert.deepEqual(
      cluster()
        .log("iam")
        .filter(({ identity, isRevoked }) => !isRevoked && identity !== "controller"),
      [],
    );
  });

  it("checks the controller even when the configuration is wrong", async () => {
    writeFileSync(join(cluster().dir, "wrong.yaml"), "nodeset: 3\n");
    const { code, failed, skipped } = await doctor([], "--config", "wrong.yaml");
    assert.deepEqual([code, failed[0], skipped], [1, "configuration", ["cloud"]]);
    assert.ok(failed.includes("slurm-gcp-timer"));
  });

  it("gives up on a round trip whose messages are lost", async () => {
    await cluster().fault("drop");
    const { code, failed } = await doctor([], "--timeout", "2");
    assert.deepEqual([code, failed.includes("round-trip")], [1, true]);
  });
});
