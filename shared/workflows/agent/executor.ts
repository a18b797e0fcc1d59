import { withPilots } from "../../core/config/sides.ts";
import { type NodeCommand, type NodeNow, stillFits } from "../../core/controller/commands.ts";
import { UNKNOWN_LIFE } from "../../core/controller/ledger.ts";
import { isPersons } from "../../core/controller/reason-memory.ts";
import { countMachines, unavailableIn } from "../../core/controller/replacing.ts";
import { jobsByNode } from "../../core/controller/report.ts";
import { powerDownFor, reasonToKeep, returnStepFor, takesTwoSteps } from "../../core/controller/state-changes.ts";
import { compressHostlist, expandHostlist } from "../../core/slurm/hostlist.ts";
import { findNode, nodeNames } from "../../core/slurm/names.ts";
import { jobsLeftBy } from "../../core/slurm/reasons.ts";
import { isDown, isOut, type NodeState, powerPhase, type SlurmJob } from "../../core/slurm/node-state.ts";
import type { Stamp } from "../../core/formats/stamp.ts";
import type { StateChange } from "../../ports/slurm.ts";
import { currentLedger } from "../state/spooled-calls.ts";
import { attempt } from "./attempt.ts";
import { withoutClosed } from "./change/closed-nodes.ts";
import type { JobWatch } from "./job-watch.ts";
import type { AgentPorts, AppliedConfig } from "./ports.ts";
import type { Requeues } from "./requeues.ts";

type Fitting = Map<string, NodeNow>;
type PlainChange = Exclude<StateChange["state"], "down" | "drain">;
type CommandOf<Kind> = Extract<NodeCommand, { kind: Kind }>;

/**
 * How long a repeat of an address is ignored. It is under a sync period, so that an address that Slurm has really lost
 * is restored by the pass after next.
 */
const ECHO_MS = 45_000;
/** Commands with fewer addresses are cheap to apply, so their repeats are not worth detecting. */
const MIN_ECHO_ADDRESSES = 500;

/**
 * Applies commands to Slurm. Each command changes only those of its nodes for which it is still right (`stillFits`).
 */
export class Executor {
  readonly #ports: AgentPorts;
  readonly #applied: AppliedConfig;
  readonly #requeues: Requeues;
  readonly #jobs: JobWatch;
  /**
   * By node, when the VM was made whose address Slurm last got. A node can get a second VM after a rollback, and a late
   * command for the first must not win.
   */
  readonly #addressed = new Map<string, number>();
  readonly #addressedAtMs = new Map<string, number>();

  constructor(ports: AgentPorts, applied: AppliedConfig, requeues: Requeues, jobs: JobWatch) {
    this.#jobs = jobs;
    this.#ports = ports;
    this.#applied = applied;
    this.#requeues = requeues;
  }

  async apply(command: NodeCommand): Promise<void> {
    switch (command.kind) {
      case "address":
        return this.#address(command);
      case "fail":
        return this.#fail(command);
      case "explain":
        await this.#explain(await this.#fitting(command), command.reason);
        return;
      case "rest": {
        const names = [...(await this.#fitting(command)).keys()];
        return this.#set(
          names,
          { state: "down", reason: command.reason },
          "Set powered-down nodes DOWN, so that Slurm gives jobs to others",
        );
      }
      case "drain":
        return this.#drain(command);
      case "undrain":
        return this.#set([...(await this.#fitting(command)).keys()], { state: "undrain" }, "Gave drained nodes back");
      case "powerDown": {
        const fitting = await this.#fitting(command);
        for (const { state } of fitting.values()) for (const id of jobsLeftBy(state)) this.#requeues.expect(id, false);
        return this.#setEach(fitting, powerDownFor, "Powered down nodes that could not take jobs");
      }
      case "dropSpare":
        return this.#setEach(await this.#fitting(command), powerDownFor, "Powered down warm spares");
      case "returnToService":
        return this.#returnToService(await this.#fitting(command));
      case "powerUp": {
        const names = await withoutClosed(this.#ports.slurm, [...(await this.#fitting(command)).keys()]);
        return this.#set(names, { state: "power_up" }, "Powered up static nodes");
      }
    }
  }

  /** The limit is checked here too, since a later sync pass may have chosen other nodes while this command was late. */
  async #drain(command: CommandOf<"drain">): Promise<void> {
    const { config } = this.#applied();
    const nodeset = findNode(config, expandHostlist(command.nodes)[0] ?? "")?.nodeset;
    const { limit = Infinity, reason } = command;
    const isLimited = nodeset !== undefined && limit < Infinity;
    const out = isLimited ? unavailableIn(config, nodeset, await this.#read(nodeNames(config, nodeset))) : [];
    const names = [...(await this.#fitting(command)).keys()];
    if (countMachines(config, [...out, ...names]) > limit) return;
    await this.#set(names, { state: "drain", reason }, "Drained nodes");
  }

  async #returnToService(fitting: Fitting): Promise<void> {
    for (const { state } of fitting.values()) for (const id of jobsLeftBy(state)) this.#requeues.expect(id, false);
    await this.#setEach(fitting, returnStepFor, "Returned nodes to service");
    const unfinished = [...fitting].flatMap(([name, { state }]) => (takesTwoSteps(state) ? name : []));
    // If a node is DOWN or drained again after the first step, someone else did that, and it is left alone.
    const nodes = [...(await this.#read(unfinished))].filter(([, { state }]) => !isOut(state));
    await this.#setEach(nodes, returnStepFor, "Made returned nodes ready for a job");
  }

  async #address(command: CommandOf<"address">): Promise<void> {
    const { slurm, clock, log } = this.#ports;
    if (this.#isEcho(command)) return;
    const fitting = await this.#fitting(command);
    // A repeated address is skipped if the node is now up at another: a second VM's slurmd may have registered since,
    // and runs its jobs. A node whose address is its own name has none, and gets the repeat.
    const repeats = command.addresses.filter(({ node, madeAtMs }) => this.#addressed.get(node) === madeAtMs);
    const given = new Set(repeats.flatMap(({ node, address }) => [node, address]));
    await this.#spareReplaced(
      fitting,
      given,
      repeats.map(({ node }) => node),
    );
    const due = command.addresses.filter(
      ({ node, madeAtMs }) => fitting.has(node) && madeAtMs >= (this.#addressed.get(node) ?? 0),
    );
    if (due.length === 0) return;
    const refused = await slurm.setAddresses(due.map(({ node, address }) => ({ node, address })));
    for (const { node, madeAtMs } of due) this.#addressed.set(node, madeAtMs);
    if (due.length >= MIN_ECHO_ADDRESSES) for (const { node } of due) this.#addressedAtMs.set(node, clock.nowMs());
    for (const [call, members] of Map.groupBy(due, (each) => each.call)) {
      const nodes = compressHostlist(members.map(({ node }) => node));
      log.info("Gave Slurm the addresses", { nodes, stamp: command.life, call });
    }
    if (refused.length > 0) log.warn("Slurm refused addresses", { nodes: compressHostlist(refused) });
  }

  /**
   * Whether a large command only repeats addresses that were just set. During a large burst, a sync pass repeats
   * addresses that are still queued here, and applying them all again would grow the backlog.
   */
  #isEcho({ addresses }: CommandOf<"address">): boolean {
    const nowMs = this.#ports.clock.nowMs();
    const isFresh = ({ node, madeAtMs }: (typeof addresses)[number]): boolean =>
      this.#addressed.get(node) === madeAtMs &&
      Math.abs(nowMs - (this.#addressedAtMs.get(node) ?? -Infinity)) < ECHO_MS;
    return addresses.length >= MIN_ECHO_ADDRESSES && addresses.every(isFresh);
  }

  async #fail(command: CommandOf<"fail">): Promise<void> {
    // The jobs are told first, because srun and jobs that cannot requeue end when their nodes fail.
    const told = await this.#explain(await this.#fitting(command), command.reason);
    if (told === undefined) return;
    const { jobs, busy, byNode } = told;
    const { holdJob } = command;
    if (holdJob !== undefined && jobs.includes(holdJob))
      await attempt(this.#ports, "hold a job", { job: holdJob }, () => this.#ports.slurm.holdJob(holdJob));

    // The nodes are read again: telling many jobs takes time, in which a person may have drained one.
    const nodes = [...(await this.#fitting(command))].filter(([name]) => !(command.sparesBusy && busy.has(name)));
    for (const id of jobs) this.#requeues.expect(id, id === holdJob);
    const held = nodes.flatMap(([name]) =>
      (byNode.get(name) ?? []).flatMap(({ id, state }) => (state === "COMPLETING" ? [] : { id, name })),
    );
    for (const [id, own] of Map.groupBy(held, (each) => each.id))
      this.#jobs.noteFailure(id, compressHostlist(own.map(({ name }) => name)), command.reason);
    for (const [reason, members] of Map.groupBy(nodes, ([, node]) => reasonToKeep(node) ?? command.reason)) {
      await this.#set(
        members.map(([name]) => name),
        { state: "down", reason },
        "Failed nodes",
        command.call,
      );
    }
    // A power-down would clear a person's DRAIN, so the nodes are read once more before it.
    const failed = await this.#read(nodes.map(([name]) => name));
    const untouched = [...failed].filter(([, node]) => isDown(node.state) && !isPersons(node));
    const names = untouched.map(([name]) => name);
    await this.#set(names, { state: "power_down_force" }, "Powered down failed nodes", command.call);
  }

  /** Returns the jobs that were told and the nodes on which one is running, or nothing if there are no nodes. */
  async #explain(
    nodes: Fitting,
    text: string,
  ): Promise<{ jobs: number[]; busy: Set<string>; byNode: Map<string, SlurmJob[]> } | undefined> {
    if (nodes.size === 0) return undefined;
    const { slurm } = this.#ports;
    const byNode = jobsByNode(await slurm.readJobs());
    const ids = new Set(
      [...nodes].flatMap(([name, { state }]) => [
        ...(byNode.get(name)?.map(({ id }) => id) ?? []),
        ...jobsLeftBy(state),
      ]),
    );
    for (const id of ids)
      await attempt(this.#ports, "comment on a job", { job: id }, () => slurm.explainToJob(id, text));
    const busy = [...nodes.keys()].filter((name) => byNode.get(name)?.some(({ state }) => state === "RUNNING"));
    return { jobs: [...ids], busy: new Set(busy), byNode };
  }

  async #setEach(
    nodes: Iterable<[string, NodeNow]>,
    changeFor: (state: NodeState) => PlainChange | undefined,
    message: string,
  ): Promise<void> {
    for (const [state, members] of Map.groupBy(nodes, ([, node]) => changeFor(node.state))) {
      const names = members.map(([name]) => name);
      if (state) await this.#set(names, { state }, message);
    }
  }

  async #set(names: string[], change: StateChange, message: string, call?: Stamp): Promise<void> {
    if (names.length === 0) return;
    const { slurm, log } = this.#ports;
    const refused = await slurm.setState(names, change);
    log.info(message, { nodes: compressHostlist(names), call, ...("reason" in change && { reason: change.reason }) });
    if (refused.length > 0) log.warn("Slurm refused a change", { nodes: compressHostlist(refused), ...change });
  }

  async #fitting(command: NodeCommand): Promise<Fitting> {
    const config = withPilots(this.#applied().config);
    const asked =
      command.kind === "address" ? command.addresses.map(({ node }) => node) : expandHostlist(command.nodes);
    const nodes = await this.#read(asked.filter((name) => findNode(config, name)?.name === name));
    const fitting: Fitting = new Map();
    for (const [name, node] of nodes) if (stillFits(command, node)) fitting.set(name, node);
    // If Firestore was lost while this command was on its way, the node may have a new VM within the same life.
    if (command.kind === "fail" && command.addresses) await this.#spareReplaced(fitting, new Set(command.addresses));
    if (fitting.size < asked.length) {
      const dropped = compressHostlist(asked.filter((name) => !fitting.has(name)));
      this.#ports.log.debug("Dropped a command that no longer fits", { command: command.kind, nodes: dropped });
    }
    return fitting;
  }

  /** Drops from `fitting` those of `names` that are up at an address outside `meant`, and so may have another VM. */
  async #spareReplaced(fitting: Fitting, meant: Set<string>, names = [...fitting.keys()]): Promise<void> {
    const up = names.filter((name) => {
      const node = fitting.get(name);
      return node !== undefined && powerPhase(node.state) === "up";
    });
    for (const { node, address } of up.length > 0 ? await this.#ports.slurm.readAddresses(up) : []) {
      if (!meant.has(address)) fitting.delete(node);
    }
  }

  async #read(names: string[]): Promise<Map<string, NodeNow>> {
    const { slurm, spool, clock, log } = this.#ports;
    const nodes = new Map<string, NodeNow>();
    if (names.length === 0) return nodes;
    const groups = await slurm.readNodes(names);
    // The ledger is read after Slurm. The other way round, a node could begin a new life in between, and its new state
    // be paired with its old life.
    const ledger = currentLedger(await spool.read(), log, new Set(names));
    if (!ledger) return nodes;
    const nowMs = clock.nowMs();
    for (const { nodes: hostlist, ...state } of groups) {
      for (const name of expandHostlist(hostlist)) {
        nodes.set(name, { state, life: ledger.lives.get(name) ?? UNKNOWN_LIFE, epoch: ledger.epoch, nowMs });
      }
    }
    return nodes;
  }
}
