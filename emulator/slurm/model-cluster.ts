import { ModelNode } from "./model-node.ts";
import { ModelReservations } from "./model-reservations.ts";
import {
  type ClusterSpec,
  DEFAULT_TIMERS,
  RELEASES,
  type Release,
  type SlurmHooks,
  type SlurmModelOptions,
  type SlurmTimers,
} from "./model-settings.ts";

/** The configuration and the nodes, which every part of the model works on. */
export class ModelCluster {
  readonly version: keyof typeof RELEASES;
  readonly release: Release;
  readonly timers: SlurmTimers;
  readonly hooks: SlurmHooks;
  readonly nowMs: () => number;
  /** Calls of `hooks` that wait for the present change to be complete. */
  readonly outbox: (() => void)[] = [];
  readonly reservations = new ModelReservations(() => this.nowMs());
  nodes = new Map<string, ModelNode>();
  spec: ClusterSpec;

  constructor(options: SlurmModelOptions, nowMs: () => number) {
    const { version = "24.11.5", timers, hooks = {}, nodes, partitions, hasCloudRegAddrs } = options;
    this.version = version;
    this.release = { ...RELEASES[version] };
    this.timers = { ...DEFAULT_TIMERS, ...timers };
    this.hooks = hooks;
    this.nowMs = nowMs;
    this.spec = { nodes, partitions, hasCloudRegAddrs };
    this.configure(this.spec);
  }

  configure(spec: ClusterSpec): void {
    const known = this.nodes;
    this.spec = spec;
    this.release.learnsAddresses = RELEASES[this.version].learnsAddresses || spec.hasCloudRegAddrs === true;
    this.nodes = new Map(
      spec.nodes.map((nodeSpec) => {
        const node = known.get(nodeSpec.name) ?? new ModelNode(nodeSpec, this.release, this.nowMs);
        node.spec = nodeSpec;
        return [node.name, node];
      }),
    );
  }

  /** Forgets Slurm's state of each node, as `slurmctld -c` does. Running slurmds stay. Returns what undoes that. */
  forgetNodes(): () => void {
    const saved = new Map(this.nodes);
    this.reservations.clear();
    for (const [name, { spec, slurmd, owesRegistration }] of this.nodes) {
      this.nodes.set(name, Object.assign(new ModelNode(spec, this.release, this.nowMs), { slurmd, owesRegistration }));
    }
    return () => {
      for (const [name, { spec, slurmd, owesRegistration }] of this.nodes) {
        const node = saved.get(name) ?? new ModelNode(spec, this.release, this.nowMs);
        this.nodes.set(name, Object.assign(node, { spec, slurmd, owesRegistration }));
      }
    };
  }

  /** Empty if there is no such partition. */
  partition(name: string | undefined): ModelNode[] {
    const { partitions } = this.spec;
    if (!partitions) return name === undefined ? [...this.nodes.values()] : [];
    const members = name === undefined ? Object.values(partitions)[0] : partitions[name];
    return (members ?? []).flatMap((member) => this.nodes.get(member) ?? []);
  }
}
