import { topicPath } from "../../../../shared/adapters/pubsub/paths.ts";
import type { LoadedConfig } from "../../../../shared/core/config/reading/parse.ts";
import { hasPilots } from "../../../../shared/core/config/sides.ts";
import type { Config } from "../../../../shared/core/config/types.ts";
import { CONTROLS, type Controls, NO_CONTROLS } from "../../../../shared/core/formats/controls.ts";
import { LABELS, OBJECTS, SYNC_PERIOD_SECONDS } from "../../../../shared/core/deployment/resources.ts";
import { runSync } from "../../../../shared/workflows/functions/slurmsync.ts";
import { ComputeModel, type ComputeOptions } from "../../../../emulator/compute/model.ts";
import type { Vm, VmChange } from "../../../../emulator/compute/vm.ts";
import { CondorModel } from "../../../../emulator/condor/model.ts";
import { FirestoreModel } from "../../../../emulator/firestore/model.ts";
import type { Iam } from "../../../../emulator/iam/model.ts";
import { PubSubModel } from "../../../../emulator/pubsub/model.ts";
import { provisionCluster } from "../../../../emulator/pubsub/provision.ts";
import { SchedulerJob } from "../../../../emulator/scheduler/job.ts";
import {
  type ClusterSpec,
  type JobEvent,
  SlurmModel,
  type SlurmModelOptions,
} from "../../../../emulator/slurm/model.ts";
import { StorageModel } from "../../../../emulator/storage/model.ts";
import type { StorePace } from "../../../../emulator/store-pace.ts";
import type { TpuTimings } from "../../../../emulator/tpu/fleet.ts";
import { TpuModel } from "../../../../emulator/tpu/model.ts";
import { VirtualTimeline } from "../../../../emulator/virtual-timeline.ts";
import { VirtualController } from "./controller.ts";
import { VirtualFunctions } from "./functions.ts";
import { enforceGrants } from "./iam.ts";
import type { LogLine, Surroundings } from "./process.ts";
import { clusterSpecOf, sizeOf } from "./slurm-spec.ts";
import type { VirtualWorld } from "./world.ts";

export interface VirtualOptions extends Pick<SlurmModelOptions, "version" | "timers"> {
  loaded: LoadedConfig;
  seed?: number;
  compute?: Omit<ComputeOptions, "project">;
  tpuTimings?: Partial<TpuTimings>;
  /** Nodes in Slurm that the configuration does not have. */
  otherNodes?: string[];
  /** From a VM's RUNNING to its slurmd. */
  bootMs?: number;
  /** A later configuration has pilots, though the first has none. Without either, the agent does not poll for them. */
  gainsPilots?: boolean;
  /** The agent applies each change of `loaded` by itself, as in production. */
  followsConfig?: boolean;
}

export { NODE_MEMORY_MB } from "./slurm-spec.ts";

const BUCKET = "virtual";
const SINK_DELAY_MS = 1500;
const REBOOT_MS = 30_000;

/** A whole cluster in one process and on a virtual clock: the production workflows over models of everything else. */
export class VirtualCluster implements VirtualWorld {
  readonly project = "demo";
  readonly bucketPath = `gs://${BUCKET}`;
  readonly name: string;
  readonly timeline: VirtualTimeline;
  readonly logs: LogLine[] = [];
  readonly around: Surroundings;
  readonly compute: ComputeModel;
  readonly tpu: TpuModel;
  readonly condor: CondorModel;
  readonly firestore: FirestoreModel;
  readonly storage: StorageModel;
  readonly pubsub: PubSubModel;
  readonly iam: Iam;
  /** The calls that `GRANTS` does not allow. */
  readonly ungranted: string[] = [];
  readonly slurm: SlurmModel;
  readonly functions: VirtualFunctions = new VirtualFunctions(this);
  readonly controller: VirtualController;
  readonly scheduler: SchedulerJob;
  /** The configuration in the bucket. */
  loaded: LoadedConfig;
  controls: Controls = NO_CONTROLS;
  /** How a VM's slurmd starts. Undefined: it never does. */
  bootOf: (vm: Vm) => { afterMs: number; memoryMb?: number } | undefined;
  /** By node, the VM whose slurmd speaks for it. */
  readonly serving = new Map<string, Vm>();
  readonly jobListeners: ((event: JobEvent) => void)[] = [];
  /**
   * Told when Slurm calls the suspend hook for a node, the one for a failed resume, or the resume hook for a reboot.
   */
  readonly endListeners: ((nodes: string[]) => void)[] = [];
  readonly resumeListeners: ((nodes: string[]) => void)[] = [];
  /** Told when a slurmd has started. */
  readonly bootListeners: (() => void)[] = [];
  readonly #otherNodes: string[];
  readonly #booted = new Set<Vm>();

  constructor(options: VirtualOptions) {
    const { loaded, seed, compute, tpuTimings, otherNodes = [], bootMs = 15_000, gainsPilots, ...slurm } = options;
    const timeline = new VirtualTimeline(seed);
    this.timeline = timeline;
    this.loaded = loaded;
    this.name = loaded.config.slurm_cluster_name;
    this.#otherNodes = otherNodes;
    this.bootOf = () => ({ afterMs: bootMs });
    this.around = { timeline, logs: this.logs, mishapFor: () => "none", observers: [], skewMs: () => 0 };
    this.compute = new ComputeModel(timeline, { project: this.project, regions: { "us-central1": "abc" }, ...compute });
    this.tpu = new TpuModel(timeline, { project: this.project, timings: tpuTimings });
    this.condor = new CondorModel(timeline);
    this.firestore = new FirestoreModel(timeline);
    this.storage = new StorageModel(timeline, { buckets: [BUCKET] });
    this.pubsub = new PubSubModel(timeline);
    this.iam = enforceGrants(this);
    this.controller = new VirtualController(this, gainsPilots ?? hasPilots(loaded.config), options.followsConfig);
    const suspend = (call: { nodes: string[] }): void => {
      for (const listener of this.endListeners) listener(call.nodes);
      this.controller.callHook("suspend", { nodes: call.nodes, jobs: [] });
    };
    this.slurm = new SlurmModel(timeline, {
      ...slurm,
      ...this.specOf(loaded.config),
      hooks: {
        resume: (call) => {
          if (call.isReboot) for (const listener of this.endListeners) listener(call.nodes);
          for (const listener of this.resumeListeners) listener(call.nodes);
          this.controller.callHook("resume", call);
        },
        suspend,
        resumeFail: suspend,
        reboot: (name) => void this.rebootGuest(name),
        jobEvent: (event) => this.jobListeners.forEach((listener) => listener(event)),
      },
    });
    provisionCluster(this.pubsub, this.project, this.name, (name) => this.functions.pusherFor(name));
    this.scheduler = new SchedulerJob(timeline, { periodMs: SYNC_PERIOD_SECONDS * 1000, run: () => this.sync() });
    this.onVmChange((change) => this.#followVm(change));
    this.compute.onAuditLog((entry) => timeline.after(SINK_DELAY_MS, () => this.#forward(entry)));
    this.controller.startAgent();
  }

  sync(): Promise<number> {
    return this.functions.invoke("slurmsync", (cloud) => runSync(cloud));
  }

  /** Adds a line of the harness's own to the trace. */
  note(source: string, message: string): void {
    this.logs.push({ atMs: this.timeline.nowMs(), source, level: "info", message, fields: {} });
  }

  setStorePace(pace: StorePace): void {
    this.firestore.pace = pace;
    this.storage.pace = pace;
  }

  readObject(name: string): string | undefined {
    return this.storage.get(BUCKET, name);
  }

  writeObject(name: string, text: string): void {
    this.storage.put(BUCKET, name, text);
  }

  removeObject(name: string): void {
    this.storage.remove(BUCKET, name);
  }

  setControls(change: Partial<Controls>): void {
    this.controls = { ...this.controls, ...change };
    this.storage.put(BUCKET, OBJECTS.controls, CONTROLS.encode(this.controls));
  }

  /** Gives Slurm a configuration all at once. Not for a cluster with `followsConfig`. */
  applyOnController(loaded: LoadedConfig): void {
    this.slurm.reconfigure(this.specOf(loaded.config));
    this.controller.applied = loaded;
  }

  onVmChange(listener: (change: VmChange) => void): void {
    for (const model of [this.compute, this.tpu, this.condor]) model.onVmChange(listener);
  }

  /** This cluster's VMs, TPU workers and pilots, whatever their status. */
  vms(name?: string): Vm[] {
    return [...this.compute.vms(name), ...this.tpu.workers(name), ...this.condor.vms(name)].filter(
      ({ labels }) => labels[LABELS.cluster] === this.name && labels[LABELS.role] === "compute",
    );
  }

  /** What Slurm is told of a configuration. */
  specOf(config: Config): ClusterSpec {
    return clusterSpecOf(config, this.#otherNodes);
  }

  /** The node's system starts anew, which the cloud does not show. False if no VM serves the node. */
  rebootGuest(name: string, afterMs = REBOOT_MS): boolean {
    const vm = this.serving.get(name);
    if (!vm) return false;
    this.serving.delete(name);
    this.slurm.stopSlurmd(name);
    const boot = this.bootOf(vm);
    this.#boot(vm, boot && { ...boot, afterMs });
    return true;
  }

  #followVm({ vm, to }: VmChange): void {
    if (vm.labels[LABELS.cluster] !== this.name) return;
    if (to !== "RUNNING") {
      this.#booted.delete(vm);
      if (this.serving.get(vm.name) !== vm) return;
      this.serving.delete(vm.name);
      return this.slurm.stopSlurmd(vm.name);
    }
    this.#boot(vm, this.bootOf(vm));
  }

  #boot(vm: Vm, boot: { afterMs: number; memoryMb?: number } | undefined): void {
    if (!boot || this.compute.catalog.disks.isBroken(vm.image)) return;
    const size = sizeOf(vm.machineType);
    this.#booted.add(vm);
    const start = (bootedAtMs: number): void => {
      if (!this.#booted.has(vm)) return;
      // Slurm speaks to the VM at the node's address, so a second one matters only once that is its address.
      const other = this.serving.get(vm.name);
      if (other && this.slurm.node(vm.name)?.address !== vm.address)
        return void this.timeline.after(5000, () => start(bootedAtMs));
      this.serving.set(vm.name, vm);
      this.slurm.stopSlurmd(vm.name);
      this.slurm.startSlurmd(vm.name, {
        address: vm.address,
        cpus: size?.cpus,
        memoryMb: boot.memoryMb ?? size?.memoryMb,
        bootedAtMs,
      });
      for (const listener of this.bootListeners) listener();
    };
    const nowMs = this.timeline.nowMs();
    this.timeline.after(boot.afterMs, () => start(nowMs));
  }

  /** The log sink, which leaves out the deletes that the cluster makes itself. */
  #forward(entry: { protoPayload: { authenticationInfo: { principalEmail: string } } }): void {
    if (entry.protoPayload.authenticationInfo.principalEmail === this.compute.principalOf("delete")) return;
    try {
      this.pubsub.publish(
        topicPath(this.project, this.name, "interrupt"),
        [{ data: Buffer.from(JSON.stringify(entry)) }],
        "sink",
      );
    } catch {
      this.note("sink", "An event was lost in the outage");
    }
  }
}
