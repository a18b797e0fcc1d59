import assert from "node:assert/strict";
import { userInfo } from "node:os";
import { execute, until, useCluster } from "../support/local-cluster.ts";

describe("an operator's commands on a local cluster", function () {
  const cluster = useCluster(this);
  // No scheduled pass comes, so each pass is one that a test asked for.
  before(() => cluster().up(undefined, "--sync-seconds", "86400"));

  const shell = (line: string) => execute("sh", ["-c", `. ./env && ${line}`], cluster().dir);
  const slurmburst = (...args: string[]) => cluster().run("slurmburst", ...args);
  const vmNames = async () => (await cluster().vms()).map(({ name }) => name).sort();

  it("sync deletes a leftover VM on its second pass, but not in a dry run, a pause or under a hold", async () => {
    assert.equal(await slurmburst("sync"), "Nothing to do.");
    await slurmburst("local", "add-vm", "lab-cpu-3", "--status", "TERMINATED");
    assert.match(await slurmburst("sync"), /lab-cpu-3 +suspected +The VM will be deleted/);
    assert.match(await slurmburst("sync", "--dry-run"), /lab-cpu-3 +deleting .*Dry run/s);

    assert.match(await slurmburst("pause"), /is paused/);
    assert.equal(JSON.parse(await slurmburst("sync", "--json")).idleBecause, "paused");
    await slurmburst("hold", "lab-cpu-[2-3]");
    assert.match(await slurmburst("unpause"), /pause is over/);
    assert.equal(await slurmburst("hold"), "lab-cpu-[2-3]");
    assert.equal(await slurmburst("sync"), "Nothing to do.");
    assert.deepEqual(await vmNames(), ["lab-cpu-3"]);

    assert.match(await slurmburst("release", "cpu"), /breaker of nodeset cpu is closed/);
    assert.match(await slurmburst("release", "lab-cpu-[2-3]"), /^Released lab-cpu-\[2-3\]/);
    assert.match(await slurmburst("sync"), /lab-cpu-3 +deleting/);
    await cluster().untilNoVm();
  });

  it("hold refuses another cluster's node with exit code 2", async () => {
    const { code, stderr } = await shell("slurmburst hold other-cpu-0");
    assert.equal(code, 2);
    assert.match(stderr, /^slurmburst: other-cpu-0 cannot be .*lab-<nodeset>-<index>.*\n$/);
  });

  it("sync exits with 1 when the VMs cannot be listed", async () => {
    await slurmburst("local", "fault", "outage", "compute");
    const { code, stdout, stderr } = await shell("slurmburst sync");
    await slurmburst("local", "fault", "clear");
    assert.deepEqual([code, stdout], [1, ""]);
    assert.match(stderr, /slurmburst: The VMs could not be listed/);
  });

  it("purge asks, leaves only another cluster's VM, and the job runs again after unpause", async () => {
    const id = await cluster().submit("until [ -e end ]; do sleep 0.2; done", "--nodelist=lab-cpu-0");
    await cluster().untilJob(id, "RUNNING");
    await slurmburst("local", "add-vm", "lab-cpu-3", "--cluster", "other");
    await slurmburst("local", "fault", "hide", "lab-cpu-0");
    await slurmburst("hold", "lab-cpu-0");
    for (const line of ["echo no | slurmburst purge", "slurmburst purge < /dev/null"]) {
      const { code, stdout } = await shell(line);
      assert.equal(code, 1);
      assert.match(stdout, /^lab-cpu-0 .* held$/m);
    }
    assert.deepEqual(await vmNames(), ["lab-cpu-0", "lab-cpu-3"]);

    const { code, stdout, stderr } = await shell("echo yes | slurmburst purge --json");
    assert.equal(code, 0, stderr);
    assert.equal(JSON.parse(stdout).deleted.length, 1);
    assert.match(stderr, /slurmburst unpause/);
    assert.deepEqual(await vmNames(), ["lab-cpu-3"]);

    await shell("slurmburst local fault clear && slurmburst release lab-cpu-0 && slurmburst unpause && touch end");
    await until("the job has completed", async () => {
      await slurmburst("sync");
      return (await cluster().job(id, "State")) === "COMPLETED";
    });
    assert.equal(await cluster().job(id, "RestartCnt"), "1");
  });

  it("cost reads the history, and names the user of the jobs that ran", async () => {
    const { total, users } = JSON.parse(await slurmburst("cost", "--since", "1h", "--json"));
    assert.ok(total.nodeHours > 0);
    assert.ok(users.some(({ user }) => user === userInfo().username));
    assert.match(await slurmburst("cost"), /^NODESET .*^JOB .*^USER .*^Total: .*^Now: /ms);
    assert.match(
      await slurmburst("cost", "--by", "partition", "--csv"),
      /^partition,kind,node_hours,.*^\w+,named,0\./ms,
    );
    const { months } = JSON.parse(await slurmburst("cost", "--monthly", "--json"));
    assert.ok(Array.isArray(months));
    for (const flags of [
      "--since yesterday",
      "--since 1h --until 2h",
      "--by zone",
      "--csv --json",
      "--monthly --by job",
    ])
      assert.equal((await shell(`slurmburst cost ${flags}`)).code, 2, flags);
  });
});
