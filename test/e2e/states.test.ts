import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expandHostlist } from "../../shared/core/slurm/hostlist.ts";
import { execute, SLURMBURST, until, useCluster } from "../support/local-cluster.ts";

const CONFIG = `
slurm_cluster_name: lab
region: us-central1
tuning: {cooldown_seconds: 3600}
nodeset:
  kept: {machine_type: n2-standard-2, node_count_static: 2}
  cpu: {machine_type: n2-standard-2, node_count_dynamic_max: 2}
  rare: {machine_type: n2d-standard-2, node_count_dynamic_max: 3}
partitions:
  cpu: {partition_nodeset: [kept, cpu]}
  rare: {partition_nodeset: [rare]}
`;
const ERASE_LINE = "\r\u001b[K";

describe("what status, the API and the metrics say of a local cluster", function () {
  const cluster = useCluster(this);
  const status = (...args: string[]) => cluster().run("slurmburst", "status", ...args);
  const read = async (path: string) => (await fetch((await cluster().run("printenv", "SLURMBURST_API")) + path)).text();
  const sinfo = async (...args: string[]) =>
    (await cluster().run("sinfo", "--noheader", "--Node", "--format=%N", ...args)).split("\n").filter(Boolean);

  /** Runs a shell command on a terminal, and returns all that it drew there. */
  async function onTerminal(line: string): Promise<string> {
    const args = ["TERM=xterm", "script", "--quiet", "--return", "--command", line, "/dev/null"];
    const { code, stdout, stderr } = await execute("env", args, cluster().dir);
    assert.equal(code, 0, stdout + stderr);
    return stdout;
  }

  let drawnByUp: string;
  before(async () => {
    writeFileSync(join(cluster().dir, "config.yaml"), CONFIG);
    drawnByUp = await onTerminal(
      `'${SLURMBURST}' local up --dir '${cluster().dir}' --config config.yaml --sync-seconds 2 --boot-seconds 0`,
    );
    for (const node of ["lab-kept-0", "lab-kept-1"]) await cluster().untilNode(node, /^IDLE(\+CLOUD)?$/);
  });

  it("local up shows its steps on a terminal, and erases them", () => {
    assert.match(drawnByUp, /\d:\d\d Waiting for the agent's first report/);
    assert.ok(drawnByUp.includes(`${ERASE_LINE}The local cluster is ready`), drawnByUp);
  });

  it("replace --wait shows a bar on a terminal", async () => {
    const drawn = await onTerminal(". ./env && slurmburst replace lab-kept-1 --wait");
    assert.match(drawn, /\[-{20}\] 0 of 1 replaced/);
    assert.ok(drawn.includes(`${ERASE_LINE}1 of 1 replaced.`), drawn);
  });

  it("counts the nodes of a stockout's cool-down as failing, as sinfo does", async () => {
    await cluster().fault("stockout");
    const id = await cluster().submit("true", "-p", "rare");
    await until("all of the nodeset is down", async () => (await sinfo("-p", "rare", "--states=down")).length === 3);
    await cluster().run("scancel", id);
    await cluster().fault("clear");
    await until("the API has seen it", async () => JSON.parse(await read("/api/counts")).failing.count === 3);
    await until(
      "a sync pass has seen it",
      async () => JSON.parse(await status("--json")).fleet.failing === "lab-rare-[0-2]",
    );

    const { counts } = JSON.parse(await status("--json"));
    assert.deepEqual(expandHostlist(counts.failing.nodes), await sinfo("--states=down"));
    const short = (await cluster().run("sinfo", "--noheader", "--Node", "--format=%N %t")).split("\n");
    const shownAs = (state: string) => short.flatMap((line) => (line.endsWith(` ${state}`) ? line.split(" ")[0] : []));
    assert.deepEqual(expandHostlist(counts.running.nodes), shownAs("idle"));
    assert.deepEqual(expandHostlist(counts.off.nodes), shownAs("idle~"));
    assert.match(await status(), /Running: 2 .*\n.*Booting: 0\n.*Failing: 3 \(lab-rare-\[0-2\]\)\n.*Off: 2 /);
    assert.match(await read("/metrics"), /^slurmburst_fleet_nodes\{phase="failing"\S* 3$/m);
  });

  it("says that a held node is drained or powered down, and that its VM costs money", async () => {
    const id = await cluster().submitHeld("cpu", "-w", "lab-cpu-0");
    await cluster().untilBegun(id);
    await cluster().run("slurmburst", "hold", "lab-kept-0,lab-cpu-0");
    await cluster().finish(id);
    await cluster().run("scontrol", "update", "NodeName=lab-kept-0", "State=DRAIN", "Reason=a bad disk");
    await cluster().run("scontrol", "update", "NodeName=lab-cpu-0", "State=POWER_DOWN");
    const text = await until("the node is off, and a sync pass has seen the holds", async () => {
      const now = await status();
      return /Held: 2.*lab-cpu-0: powered down/s.test(now) && now;
    });
    assert.match(text, /lab-kept-0: drained, on hold\. Its VM still runs, and costs money\./);
    assert.match(text, /lab-cpu-0: powered down, on hold\. Its VM still runs, and costs money\./);
    assert.match(await status("nodes"), /^lab-kept-0 +IDLE\+DRAIN .* on hold, VM costs money .* a bad disk$/m);
  });

  it("prints the VMs while slurmctld is down, in UTC, and exits with 1", async () => {
    await cluster().fault("outage", "slurmctld");
    const [overview, table] = await Promise.all([
      cluster().tryRun("env", "TZ=Asia/Tokyo", "slurmburst", "status"),
      cluster().tryRun("slurmburst", "status", "nodes", "--json"),
    ]);
    assert.deepEqual([overview.code, table.code], [1, 1]);
    assert.match(overview.stderr, /^slurmburst: .*slurmctld/);
    assert.match(overview.stdout, /VMs on: 3 .*lab-kept-.*: running, n2-standard-2 in us-central1-/s);
    const [, time] = /as of the sync at (.*) UTC/.exec(overview.stdout) ?? [];
    assert.ok(Math.abs(Date.parse(`${time}Z`) - Date.now()) < 3_600_000, time);
    const names = (rows: { name: string }[]) => rows.map(({ name }) => name).sort();
    assert.deepEqual(names(JSON.parse(table.stdout)), names(await cluster().vms()));
  });

  it("purge shows a bar on a terminal", async () => {
    const drawn = await onTerminal(". ./env && slurmburst purge --yes");
    assert.match(drawn, /\[-{20}\] 0 of 3 deleted.*\[#{20}\] 3 of 3 deleted/s);
    assert.ok(drawn.includes(`${ERASE_LINE}Deleted 3 VMs`), drawn);
  });
});
