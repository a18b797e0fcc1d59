import { once } from "node:events";
import { existsSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { LABELS } from "../../shared/core/deployment.ts";
import { messageOf } from "../../shared/core/failure.ts";
import type { Log } from "../../shared/ports/log.ts";
import type { ComputeModel } from "../compute/model.ts";
import type { Vm } from "../compute/vm.ts";
import type { PrivateCluster } from "../slurm/private-cluster.ts";
import { type GuestSurroundings, GuestSystem, startupScriptOf } from "./guest-system.ts";
import { startRelay } from "./relay.ts";
import { becomesTrue } from "./wait.ts";

/**
 * A real boot takes about this long, so Slurm has a VM's address well before its slurmd registers. A local boot keeps
 * that order: it waits for the address, but no longer than a real one would.
 */
const ADDRESS_WAIT_MS = 30_000;
const ADDRESS_POLL_MS = 400;
/** A notice lasts until the guest has signalled its jobs, at most as long as Compute's, and then a moment for them. */
const NOTICE_MS = { longest: 30_000, forJobs: 2000 } as const;

export interface GuestOptions {
  slurm: PrivateCluster;
  compute: ComputeModel;
  /** A VM of another cluster speaks to another controller. */
  cluster: string;
  /** Nodes whose VMs start no slurmd. */
  unbootable: ReadonlySet<string>;
  bootSeconds: number;
  log: Log;
  /** Called after each slurmd has started. */
  onStart(): void;
}

/** What runs inside the VMs: the startup script and then a real slurmd each, reachable at the VM's address. */
export class Guests {
  readonly #options: GuestOptions;
  readonly #power = new Map<string, AbortController>();
  /** By node name. A VM's life begins when that of the VM before it has been cleared away. */
  readonly #lives = new Map<string, Promise<void>>();
  readonly #surroundings: GuestSurroundings;
  /** By VM id, the guests that are watching for a preemption notice. */
  readonly #watching = new Map<string, GuestSystem>();

  constructor(options: GuestOptions, surroundings: GuestSurroundings) {
    this.#surroundings = surroundings;
    this.#options = options;
  }

  /** `isAdded`: slurmburst did not make it. */
  boot(vm: Vm, isAdded: boolean): void {
    if (this.#power.has(vm.id) || vm.labels[LABELS.cluster] !== this.#options.cluster) return;
    const power = new AbortController();
    this.#power.set(vm.id, power);
    const life = (this.#lives.get(vm.name) ?? Promise.resolve())
      .then(async () => {
        if (!isAdded || (await this.#introduce(vm))) await this.#live(vm, power.signal);
      })
      .catch((error: unknown) => {
        if (power.signal.aborted) return;
        this.#options.log.error("The VM has no slurmd", { nodes: vm.name, error: messageOf(error) });
      });
    this.#lives.set(vm.name, life);
  }

  /** Cuts the power: the slurmd and its jobs end without a word to the controller. */
  halt(id: string): void {
    this.#power.get(id)?.abort();
    this.#power.delete(id);
  }

  /** Returns when the VM may be stopped. With `untilFile`, the jobs have until that exists, not only a moment. */
  async givePreemptionNotice(id: string, untilFile?: string): Promise<void> {
    const system = this.#watching.get(id);
    if (system === undefined) return;
    const signalled = once(system, "unit-ended");
    system.metadata.givePreemptionNotice();
    await Promise.race([signalled, sleep(NOTICE_MS.longest, undefined, { ref: false })]);
    if (untilFile === undefined) await sleep(NOTICE_MS.forJobs);
    else await becomesTrue(() => existsSync(untilFile), NOTICE_MS.longest);
  }

  /**
   * Slurm finds slurm-gcp's VMs through DNS, and setting the address stands in for that. Returns whether Slurm expects
   * the node: a slurmd behind a powered-down one would bring it up, where a forgotten VM is meant.
   */
  async #introduce({ name, address }: Vm): Promise<boolean> {
    const { slurm, log } = this.#options;
    const state = await slurm.run("sinfo", ["-ah", "-n", name, "-O", "StateComplete:0"]);
    const isExpected = /powering_up/i.test(state) || (state.trim() !== "" && !/power(ed|ing)_down/i.test(state));
    if (isExpected) await slurm.run("scontrol", ["update", `nodename=${name}`, `nodeaddr=${address}`]);
    else log.info("The VM starts no slurmd: Slurm does not expect it", { nodes: name });
    return isExpected;
  }

  async #live(vm: Vm, signal: AbortSignal): Promise<void> {
    const { slurm, bootSeconds, unbootable, log } = this.#options;
    const halted = new Promise((resolve) => signal.addEventListener("abort", resolve));
    await sleep(bootSeconds * 1000, undefined, { signal });
    const port = await this.#awaitAddress(vm, signal);
    if (unbootable.has(vm.name)) return log.info("The VM starts no slurmd: no-boot", { nodes: vm.name });
    const closeRelay = await startRelay(vm.address, slurm.address, port);
    let system: GuestSystem | undefined;
    try {
      // A VM without a startup script stands for one that slurm-gcp's has booted.
      if (startupScriptOf(vm) !== undefined) {
        system = await GuestSystem.start(vm, this.#surroundings);
        this.#serve(vm, system);
        await once(system, "slurmd", { signal });
      }
      await Promise.race([slurm.startSlurmd(vm.name), halted]);
      signal.throwIfAborted();
      this.#options.onStart();
      log.info("The VM has booted and runs slurmd", { nodes: vm.name, address: vm.address, port });
      await halted;
    } finally {
      closeRelay();
      this.#watching.delete(vm.id);
      await Promise.all([slurm.stopSlurmd(vm.name), system?.halt()]);
    }
  }

  #serve({ id }: Vm, system: GuestSystem): void {
    const { compute } = this.#options;
    system.on("console", (text) => compute.writeConsole(id, text));
    system.on("poweroff", () => compute.faults.guestTerminate(id));
    system.on("unit-started", () => this.#watching.set(id, system));
    system.on("unit-ended", () => this.#watching.delete(id));
  }

  /** Returns the node's port. */
  async #awaitAddress(vm: Vm, signal: AbortSignal): Promise<number> {
    const deadlineMs = performance.now() + ADDRESS_WAIT_MS;
    for (;;) {
      const node = await this.#options.slurm.run("scontrol", ["-a", "-o", "show", "node", vm.name]).catch(() => "");
      const [, address, port] = / NodeAddr=(\S+) .*?\bPort=(\d+)/.exec(node) ?? [];
      const isLate = performance.now() > deadlineMs;
      if (port !== undefined && (address === vm.address || isLate)) return Number(port);
      // While slurmctld is down the boot goes on trying, as slurmd itself would.
      if (isLate && node !== "") throw new Error("Slurm gives the node no port.");
      await sleep(ADDRESS_POLL_MS, undefined, { signal });
    }
  }
}
