import { existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir, userInfo } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { SlurmModel } from "../../../emulator/slurm/model.ts";
import { PrivateCluster } from "../../../emulator/slurm/private-cluster.ts";
import { findSlurmPrograms } from "../../../emulator/slurm/programs.ts";
import { VirtualTimeline } from "../../../emulator/virtual-timeline.ts";
import { slurmCommands } from "../../../shared/adapters/slurm/slurm.ts";
import { expandHostlist } from "../../../shared/core/hostlist.ts";

/*
 * A site is one Slurm, modelled or real, behind the same few verbs. A node's name sets its kind: `static…` is excluded
 * from suspension, `big…` claims more memory than its slurmd has, and `lone…` is in no partition.
 */

/** In seconds. Each state that a scenario must see lasts long enough for a loaded machine. */
export const TIMERS = { scan: 1, resumeTimeout: 35, suspendTime: 15, suspendTimeout: 15, slurmdTimeout: 300 };
/** Longer than any scenario, so that only `startJobNow` brings a requeued job back. */
const REQUEUE_DELAY_SECONDS = 600;
const POLL_MS = 300;
const memoryMbOf = (name) => (name.startsWith("big") ? 99_999_999 : 100);
const partitioned = (names) => names.filter((name) => !name.startsWith("lone"));

export function modelSite(version, names, timers) {
  const timeline = new VirtualTimeline();
  const calls = [];
  const specOf = (all) => ({
    nodes: all.map((name) => ({ name, isStatic: name.startsWith("static"), memoryMb: memoryMbOf(name) })),
    partitions: { main: partitioned(all) },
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
    submit: async (nodes, { seconds = 600, canRequeue = true, limitSeconds }) =>
      model.submit({ nodes, durationMs: seconds * 1000, canRequeue, limitSeconds }),
    hasBegun: () => true,
    cancel: async (id) => model.cancel(id),
    release: async (id) => model.release(id),
    administer: async (name, update) => model.administer([name], update),
    startSlurmd: (name) =>
      timeline.sleep(1100).then(() => model.startSlurmd(name, { address: "10.0.0.1", memoryMb: 1000 })),
    stopSlurmd: async (name) => model.stopSlurmd(name),
    stopController: async () => model.stopController(),
    startController: async (options) => model.startController(options),
    reconfigure: async (all) => model.reconfigure(specOf(all)),
    addressOf: async (name) => model.node(name).address,
    commentOf: async (id) => model.job(id).comment,
    stop: async () => model.stopController(),
  };
}

async function snapshot(slurm, ids) {
  return { groups: await slurm.readNodes(), jobs: await slurm.readJobs(ids) };
}

async function configure(cluster, names, timers) {
  const statics = names.filter((name) => name.startsWith("static"));
  await cluster.configure(
    [
      `ResumeProgram=${cluster.dir}/resume`,
      `SuspendProgram=${cluster.dir}/suspend`,
      `ResumeFailProgram=${cluster.dir}/resumeFail`,
      "RebootProgram=/bin/true",
      "ReturnToService=0",
      `SlurmctldParameters=power_save_interval=${timers.scan},power_save_min_interval=${timers.scan}`,
      `ResumeTimeout=${timers.resumeTimeout}`,
      `SuspendTime=${timers.suspendTime}`,
      `SuspendTimeout=${timers.suspendTimeout}`,
      `SlurmdTimeout=${timers.slurmdTimeout}`,
      ...(statics.length > 0 ? [`SuspendExcNodes=${statics.join(",")}`] : []),
      ...names.map((name) => `NodeName=${name} CPUs=1 RealMemory=${memoryMbOf(name)} State=CLOUD`),
      `PartitionName=main Nodes=${partitioned(names).join(",")} Default=YES`,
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
    const [hook, hostlist, json] = line.split("\t");
    const jobs = (json ? JSON.parse(json).jobs : []).map((job) => ({
      id: job.job_id,
      nodes: expandHostlist(job.nodes_alloc ?? job.nodes),
    }));
    return { hook, nodes: expandHostlist(hostlist), jobs };
  });
}

/** SLURMBURST_TEST_SLURM names another unpacked Slurm, to hold the model to a second release. */
export async function realSite(names, timers) {
  const dir = mkdtempSync(join(tmpdir(), "slurm-contract-"));
  writeFileSync(join(dir, "calls"), "");
  for (const hook of ["resume", "suspend", "resumeFail"]) {
    const line = `printf '%s\\t%s\\t%s\\n' ${hook} "$1" "$(/usr/bin/tr -d '\\n\\t' <"\${SLURM_RESUME_FILE:-/dev/null}")"`;
    writeFileSync(join(dir, hook), `#!/bin/sh\n${line} >>'${dir}/calls'\n`, { mode: 0o755 });
  }
  const cluster = await PrivateCluster.create({ dir, programs: findSlurmPrograms(process.env.SLURMBURST_TEST_SLURM) });
  await configure(cluster, names, timers);
  await cluster.startController();
  const slurm = slurmCommands({ binDir: cluster.programs.binDir, env: cluster.env });
  const scontrol = (...args) => cluster.run("scontrol", args);
  const ids = [];
  let nextPoll;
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
    async submit(nodes, { seconds = 600, canRequeue = true, name = "job", limitSeconds }) {
      const options = ["--parsable", "-o/dev/null", `-N${nodes.length}`, `-w${nodes.join(",")}`, `-J${name}`];
      if (limitSeconds) options.push(`-t${limitSeconds / 60}`);
      const requeue = canRequeue ? "--requeue" : "--no-requeue";
      const script = `--wrap=: >began-$SLURM_JOB_ID; sleep ${seconds}`;
      const id = Number(await cluster.run("sbatch", [...options, requeue, script]));
      ids.push(id);
      return id;
    },
    hasBegun: (id) => existsSync(join(dir, `began-${id}`)),
    cancel: (id) => cluster.run("scancel", [String(id)]),
    release: (id) => scontrol("release", String(id)),
    administer: (name, { state, reason }) =>
      state === "reboot"
        ? scontrol("reboot", name)
        : scontrol("update", `nodename=${name}`, `state=${state}`, ...(reason ? [`reason=${reason}`] : [])),
    startSlurmd: (name) => cluster.startSlurmd(name),
    stopSlurmd: (name) => cluster.stopSlurmd(name),
    stopController: () => cluster.stopController(),
    startController: (options) => cluster.startController(options),
    async reconfigure(all) {
      await cluster.stopController();
      await configure(cluster, all, timers);
      await cluster.startController();
    },
    addressOf: async (name) => /NodeAddr=(\S+)/.exec(await scontrol("show", "node", name))[1],
    commentOf: async (id) => (await cluster.run("squeue", ["-h", "-tall", `-j${id}`, "-o%k"])).trim(),
    async stop() {
      await cluster.stop();
      rmSync(dir, { recursive: true, force: true });
    },
  };
}
