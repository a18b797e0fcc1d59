import { directBus, directInbox } from "../../emulator/pubsub/direct.ts";
import { MemorySpool } from "../../emulator/spool.ts";
import { directBlobs } from "../../emulator/storage/direct.ts";
import { VirtualProcess } from "../../scripts/dev/simulator/virtual/process.ts";
import { pacedBlobs } from "../../shared/adapters/storage/write-rate.ts";
import type { Control } from "../../shared/core/controller/lease.ts";
import { runAgent } from "../../shared/workflows/agent/agent.ts";
import { dropOutdatedSpool } from "../../shared/workflows/agent/epoch.ts";
import { Lease } from "../../shared/workflows/agent/lease.ts";
import { watchedSlurm } from "../../shared/workflows/agent/watched-slurm.ts";
import { SECOND, startCluster, type TestCluster } from "./virtual-cluster.ts";

/** The calls that only the active agent makes. */
const ACTS = /^(slurm\.|bus\.|inbox\.|spool\.(append|markSent|saveLedger|prune))/;

/** One of two controllers: the production lease and agent, started as the agent's service starts them. */
class Host {
  readonly name: string;
  readonly spool: MemorySpool;
  /** What this host finds when it asks which slurmctld is in control. */
  control: Control = "unknown";
  /** How far its time of day is off. */
  skewMs = 0;
  starts = 0;
  lease: Lease | undefined;
  readonly #cluster: TestCluster;
  readonly #onAct: (host: string) => void;
  #process: VirtualProcess | undefined;
  #pause: { replies: PromiseWithResolvers<void>; timers: PromiseWithResolvers<void> } | undefined;
  #unseenMs = 0;

  constructor(cluster: TestCluster, name: string, spool: MemorySpool, onAct: (host: string) => void) {
    this.#cluster = cluster;
    this.name = name;
    this.spool = spool;
    this.#onAct = onAct;
  }

  get isActive(): boolean {
    return this.#process?.isAlive === true && this.lease?.isActive === true;
  }

  start(): void {
    const { around, timeline, pubsub, storage, slurm, project, name, bucketPath, loaded } = this.#cluster;
    const process = new VirtualProcess(this.name, around);
    this.#process = process;
    this.starts++;
    const clock = {
      ...process.clock,
      nowMs: () => timeline.nowMs() + this.skewMs,
      steadyMs: () => timeline.nowMs() - this.#unseenMs,
      sleep: (ms: number) => process.clock.sleep(ms).then(() => this.#pause?.timers.promise),
    };
    const connect = <Port extends object>(label: string, port: Port): Port =>
      new Proxy(process.connect(label, port), {
        get:
          (target, key: string) =>
          (...args) => {
            if (process.isAlive && ACTS.test(`${label}.${key}`)) this.#onAct(this.name);
            return target[key](...args).finally(() => this.#pause?.replies.promise);
          },
      });
    const connected = {
      spool: connect("spool", this.spool),
      bus: connect("bus", directBus(pubsub, project, name, "agent")),
      inbox: connect("inbox", directInbox(pubsub, project, name, "agent")),
      blobs: pacedBlobs(connect("blobs", directBlobs(storage, bucketPath, "agent")), clock),
      slurm: watchedSlurm({ slurm: connect("slurm", slurm), clock }, () => loaded.config),
      clock,
      log: process.log,
      host: this.name,
    };
    const restart = (): void => {
      process.crash();
      timeline.after(SECOND, () => this.start());
    };
    const lease = new Lease({ ...connected, readControl: async () => this.control, restart });
    this.lease = lease;
    const { signal } = new AbortController();
    void lease.run(signal);
    void lease.won
      .then(() => dropOutdatedSpool(connected, async () => this.spool.lose()))
      .then(() => runAgent(lease.fence(connected), () => loaded, signal));
  }

  kill(): void {
    this.#process?.crash();
  }

  /**
   * Stops the process until the returned function is called. It then gets the replies to its calls before any timer
   * fires. On a host that was suspended, the steady clock has stood still.
   */
  pause({ isSuspended = false } = {}): () => void {
    const { timeline } = this.#cluster;
    const [pause, fromMs] = [
      { replies: Promise.withResolvers<void>(), timers: Promise.withResolvers<void>() },
      timeline.nowMs(),
    ];
    this.#pause = pause;
    return () => {
      this.#pause = undefined;
      if (isSuspended) this.#unseenMs += timeline.nowMs() - fromMs;
      pause.replies.resolve();
      timeline.after(SECOND, pause.timers.resolve);
    };
  }
}

/** A cluster with two controllers, whose primary is active. `turns` lists who made the active agent's calls, in order. */
export async function startPair({ sharesSpool = true, seed = 1, settings = {} } = {}) {
  const cluster = await startCluster(settings, { seed });
  cluster.controller.stopAgent();
  const turns: string[] = [];
  const onAct = (host: string): void => {
    if (turns.at(-1) !== host) turns.push(host);
  };
  const { spool } = cluster.controller;
  const primary = new Host(cluster, "primary", spool, onAct);
  const backup = new Host(cluster, "backup", sharesSpool ? spool : new MemorySpool(), onAct);
  /** That host's slurmctld is in control, and runs the hooks there. */
  const giveControl = (host: Host): void => {
    for (const each of [primary, backup]) each.control = each === host ? "here" : "elsewhere";
    Object.assign(cluster.controller, { spool: host.spool });
  };
  const untilActive = (host: Host) => cluster.until(`the ${host.name} is active`, () => host.isActive);
  giveControl(primary);
  primary.start();
  backup.start();
  await untilActive(primary);
  await cluster.run(5 * SECOND);
  return { cluster, primary, backup, turns, giveControl, untilActive };
}
