import { withPilots } from "../../shared/core/config/sides.ts";
import { LABELS } from "../../shared/core/deployment.ts";
import { PILOT } from "../../shared/core/machine.ts";
import { findNode } from "../../shared/core/names.ts";
import type { StateChange } from "../../shared/ports/slurm.ts";
import type { Vm } from "../compute/vm.ts";
import type { JobEvent } from "../slurm/model.ts";
import type { VirtualCluster } from "../virtual/cluster.ts";
import type { IoCall } from "../virtual/process.ts";
import { NEVER_NODES } from "./sites.ts";
import { isLive, OUR_NAME, type Witness } from "./witness.ts";

export interface Violation {
  promise: string;
  text: string;
  atMs: number;
}

/** Three report periods, what a function's clock may be off by, and the stalls of one pass. */
const STALE_REPORT_MS = 60_000 + 20_000 + 40_000;

/** The agent's work on pilots has no requests to go by. A removal rests on nothing older than this, stalls included. */
const PILOT_DECISION_MS = 45_000;

/** P1 to P5, the spending cap and all-or-nothing, checked at the moment of each act that could break them. */
export class Invariants {
  readonly violations: Violation[] = [];
  readonly #cluster: VirtualCluster;
  readonly #witness: Witness;
  /** When the request that is making the present call began. It cannot know of anything later. */
  #askerBeganAtMs = 0;
  /** When each sync pass looked at the cloud. */
  readonly #listedAtMs: number[] = [];
  readonly #allocatedAtMs = new Map<number, number>();

  constructor(cluster: VirtualCluster, witness: Witness) {
    this.#cluster = cluster;
    this.#witness = witness;
    cluster.around.observers.push((call) => this.#observe(call));
    cluster.onVmChange(({ vm, from, to, cause }) => {
      if (cause === "create" && from === undefined) this.#checkCreation(vm);
      if (cause === "delete" && from !== "STOPPING" && (to === "STOPPING" || to === "GONE"))
        this.#checkDeletion(vm, from);
    });
    cluster.jobListeners.push((event) => this.#checkJob(event));
  }

  fail(promise: string, text: string): void {
    this.violations.push({ promise, text, atMs: this.#witness.nowMs });
    this.#cluster.note("VIOLATION", `${promise}: ${text}`);
  }

  #observe({ name, args, process }: IoCall): void {
    this.#askerBeganAtMs = name.startsWith("schedd.") ? this.#witness.nowMs - PILOT_DECISION_MS : process.beganAtMs;
    if (name === "slurm.setState")
      for (const node of args[0] as string[]) this.#checkChange(node, args[1] as StateChange);
    if (name === "bus.publish" && process.kind === "slurmsync" && args[0] === "commands") {
      const isStale = this.#witness.nowMs - this.#witness.reportedAtMs > STALE_REPORT_MS;
      if (isStale && /"(powerDown|returnToService|powerUp)"/.test(String(args[1])))
        this.fail("P4", "A pass acted on a stale report");
    }
    if (name.startsWith("compute.")) {
      const text = JSON.stringify(
        Array.isArray(args[0])
          ? args[0].map((call: { method: string }) => call.method)
          : (args[0] as { method: string }).method,
      );
      if (text.includes("aggregatedList") && process.kind === "slurmsync") this.#listedAtMs.push(this.#witness.nowMs);
      if (text.includes("bulkInsert") && process.kind !== "create") this.fail("P1", `${process.kind} made a VM`);
      if (text.includes("Requests.insert") && process.kind !== "create") this.fail("P1", `${process.kind} queued VMs`);
      if (text.includes("Managers.delete") && process.kind !== "delete")
        this.fail("P1", `${process.kind} deleted a group`);
      if (text.includes("instances.delete") && process.kind !== "delete")
        this.fail("P1", `${process.kind} deleted a VM`);
    }
  }

  #checkCreation(vm: Vm): void {
    const { recordsLostAtMs, stories } = this.#witness;
    const wantedAtMs = stories.get(vm)?.wantedAtMs ?? 0;
    for (const other of this.#cluster.vms(vm.name).filter((each) => each !== vm && isLive(each))) {
      const story = stories.get(other);
      const sinceMs = Math.min(wantedAtMs, story?.wantedAtMs ?? 0);
      const wasLostInCreate =
        vm.machineType !== PILOT &&
        recordsLostAtMs.some((atMs) => atMs >= sinceMs && atMs <= (story?.runningAtMs ?? Infinity));
      if (!wasLostInCreate && other.labels[LABELS.generation])
        this.fail("P3", `${vm.name} has live VMs in ${other.zone} and ${vm.zone}`);
    }
    if (vm.machineType !== PILOT) this.#checkPurchase(vm);
  }

  #checkPurchase(vm: Vm): void {
    const { config } = this.#cluster.loaded;
    const priceOf = ({ name, spot }: Vm): number =>
      config.nodeset.cpu?.spot && !spot && !name.includes("cpu-b") ? 3 : 1;
    const nodeset = config.nodeset[vm.labels[LABELS.nodeset] ?? ""];
    const options = nodeset ? [{}, ...nodeset.fallbacks].map((fallback) => ({ ...nodeset, ...fallback })) : [];
    const isConfigured = options.some(
      ({ machine_type, tpu, spot = false }) =>
        (tpu?.accelerator_type ?? machine_type) === vm.machineType && spot === vm.spot,
    );
    if (nodeset && !isConfigured) this.fail("purchase", `${vm.name} is a ${vm.machineType} that is not configured`);
    const onDemand = this.#cluster
      .vms()
      .filter((each) => isLive(each) && priceOf(each) === 3 && each.labels[LABELS.generation]);
    const waitedMs = this.#witness.nowMs - (this.#witness.storyOf(vm)?.wantedAtMs ?? 0);
    const fallback = priceOf(vm) === 3 ? nodeset?.fallbacks.at(-1) : undefined;
    const resumedMs = this.#witness.nowMs - (this.#witness.resumedAtMs.get(vm.name) ?? -Infinity);
    const isEarly = Math.max(waitedMs, resumedMs) < (fallback?.after_seconds ?? 0) * 1000;
    if (isEarly && !this.#witness.wasClockStepped)
      this.fail("purchase", `${vm.name} was bought before its fallback's after_seconds`);
    // Lost records take their claims with them, and only what the cloud shows can be counted again.
    if (this.#witness.recordsLostAtMs.length > 0) return;
    if (onDemand.length > (fallback?.max_nodes ?? Infinity))
      this.fail("purchase", `${vm.name} passes its fallback's max_nodes`);
    const made = this.#cluster.vms().filter((each) => isLive(each) && each.labels[LABELS.generation]);
    const cost = made.reduce((sum, each) => sum + priceOf(each), 0);
    if (cost > (config.max_hourly_cost ?? Infinity))
      this.fail("cap", `The fleet costs ${cost} an hour with ${vm.name}`);
  }

  #checkDeletion(vm: Vm, from: Vm["status"] | undefined): void {
    const witness = this.#witness;
    const { slurm, name: cluster } = this.#cluster;
    const isOurs =
      vm.labels[LABELS.cluster] === cluster && vm.labels[LABELS.role] === "compute" && OUR_NAME.test(vm.name);
    if (!isOurs) return this.fail("P1", `${vm.name} is not this cluster's, and was deleted`);
    if ((witness.heldSinceMs.get(vm.name) ?? Infinity) < this.#askerBeganAtMs)
      return this.fail("P5", `${vm.name} is held, and was deleted`);

    // No hook can have asked for a VM of a node that never existed, so the brake must have had its two passes.
    const passes = this.#listedAtMs.filter((atMs) => atMs >= vm.createdAtMs).length;
    if (NEVER_NODES.includes(vm.name) && passes < 2)
      return this.fail("P4", `${vm.name} was deleted on the word of one pass`);

    const story = witness.storyOf(vm);
    const node = slurm.node(vm.name);
    if (!story || story.isHarmed || !node || !isLive({ ...vm, status: from ?? "GONE" })) return;
    if (node.base === "DOWN" || node.flags.some((flag) => /^POWER(ED|ING)?_DOWN$/.test(flag))) return;
    const endedAtMs = witness.endedAtMs.get(vm.name) ?? -Infinity;
    const { seenUp } = story;
    const wasSeenUp = seenUp !== undefined && seenUp.readAtMs > endedAtMs && seenUp.storedAtMs < this.#askerBeganAtMs;
    const isWanted = wasSeenUp || (story.wantedAtMs >= endedAtMs && vm.labels[LABELS.generation] !== undefined);
    const isSpare =
      node.address !== vm.address && this.#cluster.vms(vm.name).some((other) => other !== vm && isLive(other));
    const isGivenBack = story.isForGroup && !story.hasRunJob;
    if (isWanted && !isSpare && !isGivenBack)
      this.fail("P2", `The working VM of ${vm.name} was deleted while Slurm wanted it`);
  }

  #checkChange(name: string, change: StateChange): void {
    const node = this.#cluster.slurm.node(name);
    if (!node) return;
    if (!findNode(withPilots(this.#cluster.controller.applied.config), name))
      return this.fail("P5", `${name} is not configured, and was changed`);
    const mark = this.#witness.marks.get(name);
    if (!mark) return;
    // Slurm itself has cleared it, as a power-down that a person asked for does.
    if (node.base !== "DOWN" && !node.flags.includes("DRAIN")) return void this.#witness.marks.delete(name);
    const isSeen = mark.isReported || (node.reason === mark.reason && this.#witness.wasReadSince(name, mark.atMs));
    const isKept = change.state === "down" && change.reason === node.reason;
    if (isSeen && !isKept) this.fail("P5", `A person's "${mark.reason}" on ${name} was overruled with ${change.state}`);
    // One that came within the window between the agent's read and its write is lost, as documented.
    if (!isSeen && !isKept) this.#witness.marks.delete(name);
  }

  #checkJob({ kind, job, nodes, cause, atMs }: JobEvent): void {
    const { serving, slurm } = this.#cluster;
    if (kind === "allocate") this.#allocatedAtMs.set(job, atMs);
    const vms = nodes.map((name) => serving.get(name));
    if (kind === "start") return this.#checkZones(job, vms);
    if (cause?.by !== "port") return;
    const wasRunning = slurm.job(job)?.history.at(-2)?.kind === "start";
    const isSound = vms.every((vm) => vm?.status === "RUNNING" && !this.#witness.storyOf(vm)?.isHarmed);
    const isOnItsLife = vms.every(
      (vm) => vm && (this.#witness.storyOf(vm)?.wantedAtMs ?? 0) >= (this.#witness.endedAtMs.get(vm.name) ?? 0),
    );
    if (wasRunning && isSound && isOnItsLife) this.fail("P2", `Job ${job} was ended while all its VMs worked`);
  }

  #checkZones(job: number, vms: (Vm | undefined)[]): void {
    if (this.#witness.recordsLostAtMs.length > 0) return;
    const allocatedAtMs = this.#allocatedAtMs.get(job) ?? 0;
    const fresh = vms.flatMap((vm) =>
      vm && (this.#witness.storyOf(vm)?.wantedAtMs ?? 0) > allocatedAtMs && vm.labels[LABELS.generation] ? vm : [],
    );
    for (const [nodeset, members] of Map.groupBy(fresh, ({ labels }) => labels[LABELS.nodeset])) {
      if (new Set(members.map(({ zone }) => zone)).size > 1)
        this.fail("all-or-nothing", `Job ${job} has new ${nodeset} nodes in two zones`);
    }
  }
}
