import type { LoadedConfig } from "../../shared/core/config/parse.ts";
import { withPilots } from "../../shared/core/config/sides.ts";
import { findNode } from "../../shared/core/names.ts";
import { runAgent } from "../../shared/workflows/agent/agent.ts";
import { type HookCall, runHook } from "../../shared/workflows/hook.ts";
import { directBus, directInbox } from "../pubsub/direct.ts";
import type { PowerCall } from "../slurm/model.ts";
import { MemorySpool } from "../spool.ts";
import { directBlobs } from "../storage/direct.ts";
import type { VirtualCluster } from "./cluster.ts";
import { pilotPorts } from "./pilots.ts";
import { VirtualProcess } from "./process.ts";

/** As systemd would. */
const AGENT_RESTART_MS = 2000;
const HOOK_START_MS = 100;

/** The hooks and the agent, over one spool. */
export class VirtualController {
  readonly spool = new MemorySpool();
  /** The configuration that the controller has applied. */
  applied: LoadedConfig;
  /** How long a hook takes to start. `Infinity`: Slurm never runs it. */
  hookDelayMs: (kind: HookCall["kind"]) => number = () => HOOK_START_MS;
  /** The file of the pilots' records. */
  pilotRecords: string | undefined;
  readonly #runsPilots: boolean;
  readonly #cluster: VirtualCluster;
  #agent: VirtualProcess | undefined;
  #isAgentWanted = false;

  constructor(cluster: VirtualCluster, runsPilots = false) {
    this.#runsPilots = runsPilots;
    this.#cluster = cluster;
    this.applied = cluster.loaded;
  }

  callHook(kind: HookCall["kind"], { nodes, jobs }: PowerCall): void {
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
      const ours = nodes.filter((node) => findNode(withPilots(this.applied.config), node));
      const asked = new Set(ours);
      const narrowed = jobs.map((job) => ({ id: job.id, nodes: job.nodes.filter((node) => asked.has(node)) }));
      if (ours.length === 0) return;
      runHook(ports, { kind, nodes: ours, jobs: narrowed, isReboot: false }).catch(() =>
        process.log.error("The hook failed"),
      );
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
      blobs: process.connect("blobs", directBlobs(storage, bucketPath, "agent")),
      slurm: process.connect("slurm", slurm),
      pilots: this.#runsPilots ? pilotPorts(process, condor, records, () => this.applied.config) : undefined,
      clock: process.clock,
      log: process.log,
    };
    void runAgent(ports, () => this.applied, new AbortController().signal);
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
