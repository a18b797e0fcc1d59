import { existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir, userInfo } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { SlurmModel } from "../../../emulator/slurm/model.ts";
import { PrivateCluster } from "../../../emulator/slurm/private-cluster.ts";
import { findSlurmPrograms } from "../../../emulator/slurm/programs.ts";
import { VirtualTimeline } from "../../../emulator/virtual-timeline.ts";
import { slurmCommands } from "../../../shared/adapters/slurm/slurm.ts";
import { expandHostlist } from "../../../shared/core/slurm/hostlist.ts";
import { until } from "../local-cluster.ts";

/*
 * A site is one Slurm, modelled or real, behind the same few verbs. A node's name sets its kind: `static…` is excluded
 * from suspension, `big…` claims more memory than its slurmd has, `wide…` has two CPUs, `side…` is in a partition of
 * its own, and `lone…` is in none.
 */

/** In seconds. No timeout runs out within a scenario, so a state lasts until the scenario ends it. */
export const TIMERS = { scan: 1, resumeTimeout: 600, suspendTime: 600, suspendTimeout: 600, slurmdTimeout: 300 };
/** For a scenario about these timeouts. Each state that it must see lasts long enough for a loaded machine. */
export const SHORT_TIMEOUTS = { resumeTimeout: 35, suspendTime: 15, suspendTimeout: 15 };
/** Longer than any scenario, so that only `startJobsNow` brings a requeued job back. */
const REQUEUE_DELAY_SECONDS = 600;
const POLL_MS = 300;
export const TOO_MUCH_MB = 99_999_999;

/** `sizes` overrides, by name, what a node's kind gives it. */
function sizeOf(name, sizes = {}) {
  return {
    cpus: name.startsWith("wide") ? 2 : 1,
    memoryMb: name.startsWith("big") ? TOO_MUCH_MB : 100,
    ...sizes[name],
  };
}
const isStatic = (name) => name.startsWith("static");
const partitionOf = (name) => (name.startsWith("side") ? "side" : "main");
const partitionsOf = (names) => ({
  main: [],
  ...Object.groupBy(
    names.filter((name) => !name.startsWith("lone")),
    partitionOf,
  ),
});

export function modelSite(version, names, timers) {
  const timeline = new VirtualTimeline();
  const calls = [];
  const specOf = (all, sizes) => ({
    nodes: all.map((name) => ({ name, isStatic: isStatic(name), ...sizeOf(name, sizes) })),
    partitions: partitionsOf(all),
  });
  const model = new SlurmModel(timeline, {
    ...specOf(names),
    version,
    timers: {
      scanIntervalMs: timers.scan * 1000,
      minScanIntervalMs: timers.scan * 1000,
      resumeTimeoutMs: timers.resumeTimeout * 1000,
      suspendTimeMs: timers.suspendTime * 1000,
      suspendTimeoutMs: timers.suspendTimeout * 1000,
      slurmdTimeoutMs: timers.slurmdTimeout * 1000,
      requeueDelayMs: REQUEUE_DELAY_SECONDS * 1000,
    },
    hooks: Object.fromEntries(
      ["resume", "suspend", "resumeFail"].map((hook) => [hook, (call) => calls.push({ hook, ...call })]),
    ),
  });
  const jobOf = (nodes, { seconds = 600, isAnywhere, ...options }) => ({
    ...options,
    nodes: isAnywhere ? undefined : nodes,
    partition: partitionOf(nodes[0]),
    durationMs: seconds * 1000,
  });
  return {
    version,
    slurm: model,
    user: "user",
    address: "10.0.0.1",
    drive: (promise) => timeline.run(promise),
    nowMs: () => timeline.nowMs(),
    sleep: (ms) => timeline.sleep(ms),
    poll: () =>
      timeline.sleep(POLL_MS).then(() =>
        snapshot(
          model,
          model.jobs().map(({ id }) => id),
        ),
      ),
    calls: () => calls,
    submit: async (nodes, options) => model.submit(jobOf(nodes, options)),
    submitArray: async (nodes, options, count) => model.submitArray(jobOf(nodes, options), count),
    failScript: async (name, script) => model.failScript(name, script),
    hasBegun: () => true,
    cancel: async (id) => model.cancel(id),
    release: async (id) => model.release(id),
    administer: async (name, update) => model.administer([name], update),
    startSlurmd: (name) =>
      timeline.sleep(1100).then(() => model.startSlurmd(name, { address: "10.0.0.1", memoryMb: 1000 })),
    stopSlurmd: async (name) => model.stopSlurmd(name),
    // A slurmd of the model registers as it starts.
    seeBoot: (_name, boot) => boot(),
    stopController: async () => model.stopController(),
    startController: async (options) => model.startController(options),
    reload: async () => model.reconfigure(),
    reconfigure: async (all, sizes) => model.reconfigure(specOf(all, sizes)),
    addressOf: async (name) => model.node(name).address,
    commentOf: async (id) => model.job(id).comment,
    stop: async () => model.stopController(),
  };
}

async function snapshot(slurm, ids) {
  return { groups: await slurm.readNodes(), jobs: await slurm.readJobs(ids) };
}

async function configure(cluster, names, timers, sizes) {
  const statics = names.filter(isStatic);
  await cluster.configure(
    [
      `ResumeProgram=${cluster.dir}/resume`,
      `SuspendProgram=${cluster.dir}/suspend`,
      `ResumeFailProgram=${cluster.dir}/resumeFail`,
      `Prolog=${cluster.dir}/prolog`,
      `Epilog=${cluster.dir}/epilog`,
      "RebootProgram=/bin/true",
      "ReturnToService=0",
      `SlurmctldParameters=power_save_interval=${timers.scan},power_save_min_interval=${timers.scan}`,
      `ResumeTimeout=${timers.resumeTimeout}`,
      `SuspendTime=${timers.suspendTime}`,
      `SuspendTimeout=${timers.suspendTimeout}`,
      `SlurmdTimeout=${timers.slurmdTimeout}`,
      ...(statics.length > 0 ? [`SuspendExcNodes=${statics.join(",")}`] : []),
      ...names.map((name) => {
        const { cpus, memoryMb } = sizeOf(name, sizes);
        return `NodeName=${name} CPUs=${cpus} RealMemory=${memoryMb} State=CLOUD`;
      }),
      ...Object.entries(partitionsOf(names)).map(([name, nodes]) => `PartitionName=${name} Nodes=${nodes.join(",")}`),
    ].join("\n"),
  );
  // A private cluster hides a lack of memory and shortens the requeue wait. Both are under test here.
  const conf = readFileSync(cluster.confPath, "utf8")
    .replace(/^SlurmdParameters=.*/m, "")
    .replace(/cred_expire=\d+/, `cred_expire=${REQUEUE_DELAY_SECONDS}`);
  writeFileSync(cluster.confPath, conf);
}

function readCalls(dir) {
  const lines = readFileSync(join(dir, "calls"), "utf8").split("\n").slice(0, -1);
  return lines.map((line) => {
    const [hook, hostlist, rebootJob, json] = line.split("\t");
    const jobs = (json ? JSON.parse(json).jobs : []).map((job) => ({
      id: job.job_id,
      nodes: expandHostlist(job.nodes_alloc ?? job.nodes),
    }));
    const nodes = expandHostlist(hostlist);
    return rebootJob
      ? { hook, nodes, jobs: [{ id: Number(rebootJob), nodes }], isReboot: true }
      : { hook, nodes, jobs };
  });
}

/** SLURMBURST_TEST_SLURM names another unpacked Slurm, to hold the model to a second release. */
export async function realSite(names, timers) {
  const dir = mkdtempSync(join(tmpdir(), "slurm-contract-"));
  writeFileSync(join(dir, "calls"), "");
  for (const hook of ["resume", "suspend", "resumeFail"]) {
    const line = `printf '%s\\t%s\\t%s\\t%s\\n' ${hook} "$1" "$SLURM_JOB_ID" "$(/usr/bin/tr -d '\\n\\t' <"\${SLURM_RESUME_FILE:-/dev/null}")"`;
    writeFileSync(join(dir, hook), `#!/bin/sh\n${line} >>'${dir}/calls'\n`, { mode: 0o755 });
  }
  for (const script of ["prolog", "epilog"])
    writeFileSync(join(dir, script), `#!/bin/sh\n! [ -e "${dir}/${script}-$SLURMD_NODENAME" ]\n`, { mode: 0o755 });
  const cluster = await PrivateCluster.create({ dir, programs: findSlurmPrograms(process.env.SLURMBURST_TEST_SLURM) });
  await configure(cluster, names, timers);
  await cluster.startController();
  const slurm = slurmCommands({ binDir: cluster.programs.binDir, env: cluster.env });
  const scontrol = (...args) => cluster.run("scontrol", args);
  const ids = [];
  let nextPoll;
  async function sbatch(nodes, job, ...more) {
    const { seconds = 600, canRequeue = true, name = "job", limitSeconds, cpus, reboots, isAnywhere } = job;
    const options = ["--parsable", "-o/dev/null", `-N${nodes.length}`, `-p${partitionOf(nodes[0])}`, `-J${name}`];
    options.push(canRequeue ? "--requeue" : "--no-requeue", cpus ? `-c${cpus}` : "--exclusive");
    if (!isAnywhere) options.push(`-w${nodes.join(",")}`);
    if (limitSeconds) options.push(`-t${limitSeconds / 60}`);
    if (reboots) options.push("--reboot");
    if (job.account) options.push(`--account=${job.account}`);
    return Number(
      await cluster.run("sbatch", [...options, ...more, `--wrap=: >began-$SLURM_JOB_ID; sleep ${seconds}`]),
    );
  }
  return {
    version: cluster.programs.version,
    slurm,
    cluster,
    user: userInfo().username,
    address: cluster.address,
    drive: (promise) => promise,
    nowMs: () => Date.now(),
    sleep,
    // All waiting scenarios share one read, which begins after they asked.
    poll: () =>
      (nextPoll ??= sleep(POLL_MS).then(() => {
        nextPoll = undefined;
        return snapshot(slurm, ids);
      })),
    calls: () => readCalls(dir),
    async submit(nodes, options) {
      ids.push(await sbatch(nodes, options));
      return ids.at(-1);
    },
    /** A task gets a number of its own only with its nodes, so all must fit at once. */
    async submitArray(nodes, options, count) {
      const array = await sbatch(nodes, options, `--array=1-${count}`);
      const read = async () => (await cluster.run("squeue", ["-h", `-j${array}`, "-o%A"])).trim().split("\n");
      await until("each task has its nodes", async () => (await read()).length === count);
      const tasks = (await read()).map(Number).toSorted((a, b) => a - b);
      ids.push(...tasks);
      return tasks;
    },
    failScript: async (name, script) => writeFileSync(join(dir, `${script}-${name}`), ""),
    hasBegun: (id) => existsSync(join(dir, `began-${id}`)),
    cancel: (id) => cluster.run("scancel", [String(id)]),
    release: (id) => scontrol("release", String(id)),
    administer: (name, { state, reason }) =>
      state.startsWith("reboot")
        ? scontrol("reboot", ...(state === "reboot_asap" ? ["ASAP"] : []), name)
        : scontrol("update", `nodename=${name}`, `state=${state}`, ...(reason ? [`reason=${reason}`] : [])),
    startSlurmd: (name) => cluster.startSlurmd(name),
    stopSlurmd: (name) => cluster.stopSlurmd(name),
    async seeBoot(name, boot) {
      const bootTime = async () => /BootTime=(\S+)/.exec(await scontrol("show", "node", name))[1];
      const before = await bootTime();
      await boot();
      await until(`Slurm has seen ${name} boot`, async () => (await bootTime()) !== before);
    },
    stopController: () => cluster.stopController(),
    startController: (options) => cluster.startController(options),
    reload: () => scontrol("reconfigure"),
    async reconfigure(all, sizes) {
      await cluster.stopController();
      await configure(cluster, all, timers, sizes);
      await cluster.startController();
    },
    addressOf: async (name) => /NodeAddr=(\S+)/.exec(await scontrol("show", "node", name))[1],
    commentOf: async (id) =>
      // Asked for an array's number, squeue lists all its tasks.
      new RegExp(`^${id} (.*)`, "m").exec(await cluster.run("squeue", ["-h", "-tall", `-j${id}`, "-o%A %k"]))[1],
    async stop() {
      await cluster.stop();
      rmSync(dir, { recursive: true, force: true });
    },
  };
}
