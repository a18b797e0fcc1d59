import type { NodeState } from "../../shared/core/slurm-state.ts";
import type { NodeSpec, Release } from "./model-settings.ts";

/** In the order that the port lists them. */
const FLAGS = [
  "CLOUD",
  "COMPLETING",
  "DRAIN",
  "INVALID_REG",
  "NOT_RESPONDING",
  "POWERED_DOWN",
  "POWERING_DOWN",
  "POWERING_UP",
  "POWER_DOWN",
  "POWER_UP",
  "REBOOT_ISSUED",
  "REBOOT_REQUESTED",
] as const;

type Flag = (typeof FLAGS)[number];

export interface Slurmd {
  bootedAtMs: number;
  /** Where it listens. Left out, any NodeAddr reaches it. */
  address?: string;
  /** Left out, it has enough. */
  memoryMb?: number;
}

export interface NodeView extends NodeState {
  name: string;
  isStatic: boolean;
  address: string;
  /** The job that holds it, or is completing on it. */
  job: number | undefined;
  hasSlurmd: boolean;
}

/** What slurmctld knows of one node, and the `slurmd` that is really there. */
export class ModelNode {
  readonly name: string;
  spec: NodeSpec;
  base: "IDLE" | "ALLOCATED" | "DOWN" = "IDLE";
  reason: string | undefined;
  address: string;
  job: number | undefined;
  slurmd: Slurmd | undefined;
  /** The `slurmd` has yet to announce itself, because the controller was away when it started. */
  owesRegistration = false;
  /** A `slurmd` has registered since the last power-up, so a further boot is a surprise. */
  hasRegistered = false;
  /** SuspendTime counts from here. */
  idleSinceMs = Infinity;
  /** When the present power-up, power-down or reboot began. */
  askedAtMs = 0;
  /** Pings and SlurmdTimeout count from here. */
  contactAtMs = 0;
  readonly #flags = new Set<Flag>(["CLOUD", "POWERED_DOWN"]);
  readonly #release: Release;

  constructor(spec: NodeSpec, release: Release) {
    this.name = spec.name;
    this.address = spec.name;
    this.spec = spec;
    this.#release = release;
  }

  /** Whether any of these is set. */
  has(...flags: Flag[]): boolean {
    return flags.some((flag) => this.#flags.has(flag));
  }

  set(...flags: Flag[]): void {
    for (const flag of flags) this.#flags.add(flag);
  }

  clear(...flags: Flag[]): void {
    for (const flag of flags) this.#flags.delete(flag);
  }

  get isUp(): boolean {
    return !this.has("POWERED_DOWN", "POWERING_UP", "POWERING_DOWN");
  }

  get answers(): boolean {
    return this.slurmd !== undefined && (this.slurmd.address ?? this.address) === this.address;
  }

  get isFree(): boolean {
    if (this.base !== "IDLE" || this.job !== undefined) return false;
    if (this.has("DRAIN", "POWER_DOWN", "POWERING_DOWN", "REBOOT_REQUESTED", "REBOOT_ISSUED")) return false;
    return !(this.isUp && this.has("NOT_RESPONDING"));
  }

  /** One of Slurm's own Reasons. */
  addReason(text: string): void {
    const earlier = this.#release.keepsReasons ? this.reason : undefined;
    if (earlier === undefined) this.reason = text;
    else if (!earlier.includes(text)) this.reason = `${earlier} : ${text}`;
  }

  dropReason(): void {
    if (!this.#release.keepsReasons) this.reason = undefined;
  }

  finishPowerDown(): void {
    this.clear("POWERING_DOWN", "INVALID_REG");
    this.set("POWERED_DOWN");
    this.idleSinceMs = Infinity;
    if (this.#release.learnsAddresses) this.address = this.name;
  }

  state(): NodeState {
    const flags = FLAGS.filter((flag) => this.#flags.has(flag));
    return { base: this.base, flags, ...(this.reason === undefined ? {} : { reason: this.reason }) };
  }

  view(): NodeView {
    const { name, address, job } = this;
    const isStatic = this.spec.isStatic ?? false;
    return { name, isStatic, address, job, hasSlurmd: this.slurmd !== undefined, ...this.state() };
  }
}
