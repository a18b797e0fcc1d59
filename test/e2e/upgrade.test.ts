/**
 * Starts a local cluster from an earlier commit, and moves it to the present code in the order of
 * docs/tasks/upgrade-and-roll-back.md: the boot script and the functions, then the hooks, then the agent. The emulated
 * cloud stays that of the earlier commit.
 */
import assert from "node:assert/strict";
import {
  existsSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { tmpdir, userInfo } from "node:os";
import { join } from "node:path";
import { hasCondor } from "../../emulator/condor/programs.ts";
import { installImage } from "../../emulator/local/image.ts";
import { hasOldCommit, OLD_COMMIT, unpackOldCommit } from "../../scripts/dev/suite/old-commit.ts";
import { ownFile } from "../../shared/adapters/own-files.ts";
import { ownVersion } from "../../shared/adapters/own-version.ts";
import { OBJECTS } from "../../shared/core/deployment/resources.ts";
import { epochOf } from "../../shared/core/formats/stamp.ts";
import { until, useCluster } from "../support/local-cluster.ts";

const HAS_PILOTS = hasCondor();
const CONFIG = `
slurm_cluster_name: lab
region: us-central1
tuning: {boot_failures: 1}
nodeset:
  cpu: {machine_type: n2-standard-2, node_count_dynamic_max: 9, hourly_cost: 0.1}
  fixed: {machine_type: n2-standard-2, node_count_static: 1, hourly_cost: 0.2}
  slow: {machine_type: n2-standard-2, node_count_dynamic_max: 1, hourly_cost: 0.3, spot: true}
  gpu: {machine_type: g2-standard-24, node_count_dynamic_max: 1, hourly_cost: 0.3}
  dud: {machine_type: n2-standard-2, node_count_dynamic_max: 2, hourly_cost: 0.4}
${HAS_PILOTS ? "nodeset_condor: {pool: {node_count_dynamic_max: 1}}" : ""}
partitions:
  cpu: {partition_nodeset: [cpu]}
  fixed: {partition_nodeset: [fixed]}
  slow: {partition_nodeset: [slow], partition_conf: {ResumeTimeout: 900}}
  gpu: {partition_nodeset: [gpu]}
  dud: {partition_nodeset: [dud]}
  ${HAS_PILOTS ? "pool: {partition_nodeset_condor: [pool]}" : ""}
`;
const [HELD, DRAINED, RETURNED] = ["lab-cpu-6", "lab-cpu-7", "lab-cpu-8"];
const DRAIN_REASON = "waiting for the vendor";
/** A VM behind a powered-down node is deleted in the second pass that sees it. */
const PASSES_TO_DELETE = 3;
/** VMs that began in the same second share a row of the history, so a period that cuts the row is exact to a second. */
const BLUR_HOURS = 1 / 3600;
const DEAREST_HOUR = 0.4;

const title = `an upgrade from commit ${OLD_COMMIT.slice(0, 7)}`;
const canRun = hasOldCommit();

(canRun ? describe : describe.skip)(canRun ? title : `${title} (git does not find that commit here)`, function () {
  const cluster = useCluster(this);
  // Each step needs the state that the one before it left.
  this.bail(true);
  let oldCheckout: string;
  /** By name, the jobs that must neither end nor be requeued. */
  const jobs: Record<string, string> = {};
  let was;

  const slurmburst = (...args: string[]) => cluster().run("slurmburst", ...args);
  const file = (name: string) => join(cluster().dir, name);
  const idsOfVms = async () => Object.fromEntries((await cluster().vms()).map(({ name, id }) => [name, id]));
  const dudCreates = async () =>
    (await Promise.all(["lab-dud-0", "lab-dud-1"].map((node) => cluster().createCalls(node)))).flat();
  const pilots = () => (HAS_PILOTS ? cluster().run("condor_q", "-af:j", "JobStatus") : "");
  const readObject = async (name: string) =>
    JSON.parse(await until(`${name} exists`, () => cluster().download(`lab/${name}`)));
  const jobLines = () =>
    readFileSync(file("slurm/cloud.conf"), "utf8").match(/\b(Gres|LaunchParameters|TopologyParam)=\S+/g);
  const costUntil = async (time: string) => JSON.parse(await slurmburst("cost", "--until", time, "--json"));

  /** Node loads a link's target from where that lies, so the program runs on the present code from its next start. */
  function switchProgram(path: string): void {
    rmSync(join(oldCheckout, path));
    symlinkSync(ownFile(path), join(oldCheckout, path));
  }

  async function startJob(name: string, partition: string, ...options: string[]): Promise<void> {
    jobs[name] = await cluster().submitHeld(partition, ...options);
  }

  async function untilRunning(...names: string[]): Promise<void> {
    for (const name of names) await cluster().untilJob(`${jobs[name]}`, "RUNNING");
  }

  async function assertNothingIsLost(): Promise<void> {
    await cluster().untilPasses(PASSES_TO_DELETE);
    for (const [name, id] of Object.entries(jobs)) {
      const state = name === "booting" ? "CONFIGURING" : "RUNNING";
      assert.deepEqual([await cluster().job(id, "State"), await cluster().job(id, "RestartCnt")], [state, "0"], name);
    }
    const vms = await idsOfVms();
    for (const [name, id] of Object.entries(was.vms)) assert.equal(vms[name], id, `the VM of ${name}`);
    assert.equal(await pilots(), was.pilots);
    assert.deepEqual(jobLines(), ["Gres=gpu:2"]);
    assert.deepEqual(await dudCreates(), was.dudCreates, "the open breaker let a create through");
    assert.equal(await cluster().job(was.blocked, "State"), "PENDING");
    assert.equal((await cluster().node(DRAINED)).reason, DRAIN_REASON);
  }

  before(async () => {
    oldCheckout = mkdtempSync(join(tmpdir(), "slurmburst-old-"));
    unpackOldCommit(oldCheckout);
    cluster().starter = join(oldCheckout, "scripts/slurmburst");
    await cluster().up(CONFIG, "--boot-seconds", "0", "--sync-seconds", "2");
  });

  after(() => rmSync(oldCheckout, { recursive: true, force: true }));

  it("begins with ended, running and booting jobs, a hold, a drain and an open breaker", async () => {
    const gate = `touch ${file("booting")}; until [ -e ${file("boot")} ]; do sleep 0.5; done`;
    await cluster().uploadScript("lab/slurm-nodeset-slow-script-gate_sh", gate);
    await cluster().uploadScript("lab/slurm-nodeset-dud-script-driver_sh", `[ -e ${file("mended")} ]`);
    const blocked = await cluster().submit("true", "-p", "dud");
    const ended = await cluster().submit("sleep 3", "-p", "cpu", "-w", "lab-cpu-5");
    const lost = await cluster().submitHeld("cpu", "-w", RETURNED, "--no-requeue");
    await startJob("running", "cpu", "-w", "lab-cpu-[0-1]");
    await startJob("booting", "slow");
    await startJob("on a GPU", "gpu", "--gres=gpu:1");
    if (HAS_PILOTS) await startJob("on a pilot", "pool");
    await cluster().run("scontrol", "update", `nodename=${DRAINED}`, "state=drain", `reason=${DRAIN_REASON}`);
    await slurmburst("hold", HELD);
    await cluster().addVm(HELD);
    await cluster().untilJob(lost, "RUNNING");
    await cluster().fault("vanish", RETURNED);
    await cluster().untilNode("lab-fixed-0", /^IDLE\+CLOUD$/);
    await startJob("static", "fixed");

    await untilRunning(...Object.keys(jobs).filter((name) => name !== "booting"));
    await until("the slow VM is in its boot script", () => existsSync(file("booting")));
    await cluster().untilJob(ended, "COMPLETED");
    await until("the breaker is open", async () =>
      (await readObject(OBJECTS.fleet)).fleet.rests.some(({ code }) => code === "breaker-open"),
    );
    for (const prefix of ["lab-cpu-5", "lab-dud-"]) await cluster().untilNoVm(prefix);
    // The old code leaves this flag on a node that it returns to service. After a reconfigure such a node gets no job.
    await cluster().untilNode(RETURNED, /^IDLE\+CLOUD\+POWERED_DOWN\+NOT_RESPONDING$/);
    await cluster().untilPasses(2);

    const time = new Date().toISOString();
    const report = await readObject(OBJECTS.report);
    was = { blocked, ended, time, report, cost: await costUntil(time), vms: await idsOfVms(), pilots: await pilots() };
    // If the failed boot's audit event is late, the old code makes a second VM for the job before the breaker opens.
    was.dudCreates = await dudCreates();
    assert.notDeepEqual(was.dudCreates, []);
    assert.deepEqual(Object.keys(was.vms).sort(), [
      "lab-cpu-0",
      "lab-cpu-1",
      HELD,
      "lab-fixed-0",
      "lab-gpu-0",
      "lab-slow-0",
    ]);
    assert.ok(was.cost.jobs.some(({ job, cost }) => String(job) === ended && cost > 0));
  });

  it("has the new functions take an old hook's waiting message, beside the old agent", async () => {
    await cluster().stopPart("functions");
    await startJob("queued in Pub/Sub", "cpu", "-w", "lab-cpu-2");
    await until("the hook's message waits", () => cluster().pushed("create", '"lab-cpu-2"').length > 0);
    // The present boot script may call programs that the old stand-in for a VM's image lacks.
    installImage(file("image"));
    for (const name of readdirSync(file("image"))) renameSync(file(`image/${name}`), file(`run/image/${name}`));
    await cluster().upload(`lab/${OBJECTS.bootScript}`, readFileSync(ownFile("scripts/node/boot.sh"), "utf8"));
    switchProgram("emulator/local/function-host.ts");
    await cluster().startPart("functions");

    await untilRunning("queued in Pub/Sub");
    await assertNothingIsLost();
    assert.equal((await readObject(OBJECTS.lastPass)).version, ownVersion());
  });

  it("has the new hooks work from the old agent's settings, and the new agent go on from its spool", async () => {
    await cluster().stopPart("agent");
    await cluster().fault("outage", "pubsub");
    const spooled = () => cluster().run("sh", "-c", "cat slurm/slurmburst-spool/*.entry");
    await startJob("left in the spool", "cpu", "-w", "lab-cpu-3");
    await until("the old hook's call is in the spool", async () => (await spooled()).includes('"lab-cpu-3"'));
    switchProgram("scripts/hooks/main.ts");
    await startJob("new hook", "cpu", "-w", "lab-cpu-4");
    await until("the new hook's call is in the spool", async () => (await spooled()).includes('"lab-cpu-4"'));
    switchProgram("scripts/cli/main.ts");
    await cluster().fault("clear");

    await untilRunning("left in the spool", "new hook");
    const report = await until("the new agent has applied the configuration", async () => {
      const found = await readObject(OBJECTS.report);
      return found.agentVersion === ownVersion() && found.configVersion === was.report.configVersion && found;
    });
    assert.equal(epochOf(report.stamp), epochOf(was.report.stamp));
    assert.ok(readFileSync(file("slurm/slurmburst-resume"), "utf8").includes(ownFile("scripts/hooks/main.ts")));
    await assertNothingIsLost();
    assert.equal(await slurmburst("hold"), HELD);
    assert.match(await slurmburst("why", "lab-cpu-5"), /Made on-demand n2-standard-2.*Slurm suspended the node/s);
  });

  it("runs the booting job and lets all jobs complete, none requeued", async () => {
    writeFileSync(file("boot"), "");
    await untilRunning("booting");
    assert.equal((await idsOfVms())["lab-slow-0"], was.vms["lab-slow-0"]);
    for (const id of Object.values(jobs)) writeFileSync(file(`end-${id}`), "");
    for (const [name, id] of Object.entries(jobs)) assert.equal(await cluster().finish(id), 0, name);
  });

  it("gives Slurm the present lines once no job runs, and then runs a job that asks for its GPU by type", async () => {
    const expected =
      "LaunchParameters=enable_nss_slurm,use_interactive_step,TopologyParam=SwitchAsNodeRank,Gres=gpu:l4:2";
    await until("Slurm runs the lines", async () => {
      const { definition } = await readObject(OBJECTS.report);
      return definition.kept === undefined;
    });
    assert.equal(jobLines().join(), expected);
    await cluster().untilJob(await cluster().submit("true", "-p", "gpu", "--gres=gpu:l4:1"), "COMPLETED");
  });

  it("releases the old hold and the old breaker, runs new jobs, and leaves only the static VM", async () => {
    writeFileSync(file("mended"), "");
    await Promise.all([slurmburst("release", HELD), slurmburst("release", "dud")]);
    const fresh = await cluster().submit("true", "-p", "cpu", "-w", `lab-cpu-5,${RETURNED}`);
    for (const id of [fresh, was.blocked]) await cluster().untilJob(id, "COMPLETED");
    await until("one VM is left", async () => (await cluster().vms()).length === 1);
    assert.deepEqual(await idsOfVms(), { "lab-fixed-0": was.vms["lab-fixed-0"] });
    await until("no pilot is left", async () => (await pilots()) === "");
  });

  it("gives the same cost for the time before the upgrade, and goes on counting", async () => {
    const sums = ({ total, nodesets, jobs, users }) =>
      Object.fromEntries([
        ["total", total],
        ...nodesets.map((row) => [`nodeset ${row.nodeset}`, row]),
        ...jobs.map((row) => [`job ${row.job} of ${row.user}`, row]),
        ...users.map((row) => [`user ${row.user} ${row.hasJob}`, row]),
      ]);
    const [old, same, all] = [was.cost, await costUntil(was.time), await costUntil("0h")].map(sums);
    assert.deepEqual(Object.keys(same).sort(), Object.keys(old).sort());
    for (const name of Object.keys(old)) {
      const [then, now] = [old[name], same[name]];
      const figures = `${name}: ${JSON.stringify([then, now])}`;
      assert.ok(Math.abs(now.nodeHours - then.nodeHours) < BLUR_HOURS, figures);
      assert.ok(Math.abs(now.cost - then.cost) < BLUR_HOURS * DEAREST_HOUR, figures);
    }
    const ended = `job ${was.ended} of ${userInfo().username}`;
    assert.deepEqual(all[ended], old[ended]);
    const running = `job ${jobs.running} of ${userInfo().username}`;
    assert.ok(all[running].cost > old[running].cost);
  });

  it("has logged no unreadable record, no defect and no alert but those of the breaker and the released VM", () => {
    const lines = ["functions", "agent"].flatMap((name) => cluster().log(name));
    const alerts = lines.filter(({ alert }) => alert !== undefined && alert !== "breaker-open");
    assert.deepEqual(
      alerts.map(({ alert, nodes }) => [alert, nodes]),
      [["orphans", HELD]],
    );
    assert.deepEqual(
      lines.filter((line) => /is wrong at|is in format|is not JSON|"stack"/.test(JSON.stringify(line))),
      [],
    );
  });
});
