import assert from "node:assert/strict";
import { cpSync, mkdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { REPORT } from "../../shared/core/controller/report.ts";
import { OBJECTS } from "../../shared/core/deployment/resources.ts";
import { until, useCluster } from "../support/local-cluster.ts";

const CONFIG = `
slurm_cluster_name: lab
region: us-central1
nodeset:
  cpu: {machine_type: n2-standard-2, node_count_static: 1, node_count_dynamic_max: 1}
partitions:
  cpu: {partition_nodeset: [cpu]}
`;
/** The first may have begun earlier, and a VM that no hook named would go after two more. */
const ENOUGH_PASSES = 3;

describe("a controller that loses its state", function () {
  const cluster = useCluster(this);
  const inCluster = (path: string) => join(cluster().dir, path);
  const vmIds = async () => (await cluster().vms()).map(({ id }) => id).sort();
  const report = async () => REPORT.decode((await cluster().download(`lab/${OBJECTS.report}`)) ?? "");
  const isLogged = (name: string) =>
    cluster()
      .log("functions")
      .some(({ alert }) => alert === name);

  /** Restarts slurmctld on the state that was saved as `next`, and saves the present one as `saved`. */
  async function swapState(saved: string, next: string): Promise<void> {
    await cluster().stopPart("slurmctld");
    cpSync(inCluster("slurm/state"), inCluster(saved), { recursive: true });
    rmSync(inCluster("slurm/state"), { recursive: true });
    cpSync(inCluster(next), inCluster("slurm/state"), { recursive: true });
    await cluster().startPart("slurmctld");
  }

  async function runReportedJob(...options: string[]): Promise<string> {
    const id = await cluster().submitHeld("cpu", ...options);
    await cluster().untilBegun(id);
    await until("a report shows the job", async () =>
      (await report()).jobs.some((job) => String(job.id) === id && job.state === "RUNNING"),
    );
    const { stamp } = await report();
    await until("a whole report has been made under it", async () => (await report()).stamp > stamp);
    return id;
  }

  before(() => cluster().up(CONFIG, "--sync-seconds", "2", "--boot-seconds", "0"));

  it("keeps the VMs and alerts, also without its spool, and the job completes once the state is restored", async () => {
    const id = await runReportedJob("-N2");
    const vms = await vmIds();
    mkdirSync(inCluster("empty"));
    await cluster().stopPart("agent");
    await swapState("backup", "empty");
    writeFileSync(inCluster("slurm/slurmburst-spool/ledger"), "damaged");
    await cluster().startPart("agent");
    await until("both alerts are in the functions' log", () => isLogged("lost-state") && isLogged("damaged-spool"));
    for (const name of ["lab-cpu-0", "lab-cpu-1"]) await cluster().untilNode(name, /^DOWN/);
    await cluster().untilPasses(ENOUGH_PASSES);
    assert.match(
      await cluster().run("slurmburst", "status"),
      /Forgotten: 2 \(lab-cpu-\[0-1\]\)\. Slurm has lost its state/,
    );

    await swapState("discarded", "backup");
    await until("no node is forgotten", async () => (await report()).forgotten === undefined);
    assert.deepEqual(await vmIds(), vms);
    assert.equal(await cluster().finish(id), 0);
  });

  it("notices old state in which the node is up, until a person releases it", async () => {
    const id = await runReportedJob("--nodelist=lab-cpu-0");
    await swapState("newer", "backup");
    await until("the job is known to be forgotten", async () =>
      (await report()).forgotten?.some(({ job }) => String(job) === id),
    );
    assert.match(await cluster().run("slurmburst", "release-forgotten"), /^Released lab-cpu-/);
    await until("no node is forgotten", async () => (await report()).forgotten === undefined);
  });
});
