import type { LoadedConfig } from "../../../../shared/core/config/reading/parse.ts";
import { withPilots } from "../../../../shared/core/config/sides.ts";
import { findNode } from "../../../../shared/core/slurm/names.ts";
import { runAgent } from "../../../../shared/workflows/agent/agent.ts";
import { watchedSlurm } from "../../../../shared/workflows/agent/watched-slurm.ts";
import { type HookCall, runHook } from "../../../../shared/workflows/hook.ts";
import { directBus, directInbox } from "../../../../emulator/pubsub/direct.ts";
import type { PowerCall } from "../../../../emulator/slurm/model.ts";
import { MemorySpool } from "../../../../emulator/spool.ts";
import { pacedBlobs } from "../../../../shared/adapters/storage/write-rate.ts";
import { directBlobs } from "../../../../emulator/storage/direct.ts";
import { Following } from "./following.ts";
import { pilotPorts } from "./pilots.ts";
import { VirtualProcess } from "./process.ts";
import type { VirtualWorld } from "./world.ts";

/** A crashed agent is restarted after this long, as systemd would do. */
const AGENT_RESTART_MS = 2000;
const HOOK_START_MS = 100;

/** The hooks and the agent, over one spool. */
export class VirtualController {
  readonly spool = new MemorySpool();
  /** The configuration that Slurm has. */
  applied: LoadedConfig;
  /** Set if the agent follows the configuration. Else a test applies it, as an agent of an earlier release would. */
  readonly following: Following | undefined;
  /** How long a hook takes to start. `Infinity`: Slurm never runs it. */
  hookDelayMs: (kind: HookCall["kind"]) => number = () => HOOK_START_MS;
  /** The file of the pilots' records. */
  pilotRecords: string | undefined;
  readonly #runsPilots: boolean;
  /** Only in a cluster that began with budgets, so that the others' seeds draw no more than they need. */
  readonly #keepsBudgets: boolean;
  readonly #cluster: VirtualWorld;
  #agent: VirtualProcess | undefined;
  #isAgentWanted = false;

  constructor(cluster: VirtualWorld, runsPilots = false, followsConfig = false) {
    this.#runsPilots = runsPilots;
    this.#cluster = cluster;
    this.applied = cluster.loaded;
    this.#keepsBudgets = cluster.loaded.config.budgets !== undefined;
    this.following = followsConfig ? new Following(cluster) : undefined;
  }

  callHook(kind: HookCall["kind"], { nodes, jobs, isReboot = false }: PowerCall): void {
    const { around, timeline, pubsub, project, name } = this.#cluster;
    const delayMs = this.hookDelayMs(kind);
    if (delayMs === Infinity) return;
    timeline.after(delayMs, () => {
      const process = new VirtualProcess("hook", around);
      const ports = {
        spool: process.connect("spool", this.spool),
        bus: process.connect("bus", directBus(pubsub, project, name, "hook")),
        log: process.log,
      };
      const nodeset = this.following?.hookNodesets ?? withPilots(this.applied.config).nodeset;
      const ours = nodes.filter((node) => findNode({ slurm_cluster_name: name, nodeset }, node));
      const asked = new Set(ours);
      const narrowed = jobs.map((job) => ({ id: job.id, nodes: job.nodes.filter((node) => asked.has(node)) }));
      if (ours.length === 0) return;
      runHook(ports, { kind, nodes: ours, jobs: narrowed, isReboot }).catch(() => process.log.error("The hook failed"));
    });
  }

  startAgent(): void {
    this.#isAgentWanted = true;
    if (this.#agent?.isAlive) return;
    const { around, timeline, pubsub, storage, slurm, condor, project, name, bucketPath } = this.#cluster;
    const process = new VirtualProcess("agent", around);
    this.#agent = process;
    process.onCrash = () => timeline.after(AGENT_RESTART_MS, () => this.#isAgentWanted && this.startAgent());
    const records = {
      load: async () => this.pilotRecords,
      save: async (text: string) => void (this.pilotRecords = text),
    };
    const ports = {
      spool: process.connect("spool", this.spool),
      bus: process.connect("bus", directBus(pubsub, project, name, "agent")),
      inbox: process.connect("inbox", directInbox(pubsub, project, name, "agent")),
      blobs: pacedBlobs(process.connect("blobs", directBlobs(storage, bucketPath, "agent")), process.clock),
      slurm: watchedSlurm({ slurm: process.connect("slurm", slurm), clock: process.clock }, () => this.applied.config),
      clock: process.clock,
      log: process.log,
    };
    const applied = this.following?.start(process, ports) ?? ((): LoadedConfig => this.applied);
    const pilots = this.#runsPilots ? pilotPorts(process, condor, records, () => applied().config) : undefined;
    const holds = this.#keepsBudgets ? process.connect("slurm", slurm) : undefined;
    void runAgent({ ...ports, pilots, holds }, applied, new AbortController().signal);
  }

  /** The pilots' records lie in the spool's folder. */
  loseSpool(): void {
    this.spool.lose();
    this.pilotRecords = undefined;
  }

  stopAgent(): void {
    this.#isAgentWanted = false;
    this.#agent?.crash();
  }
}
