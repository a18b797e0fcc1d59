import { withPilots } from "../../core/config/sides.ts";
import { type NodeCommand, type NodeNow, stillFits } from "../../core/controller/commands.ts";
import { UNKNOWN_LIFE } from "../../core/controller/ledger.ts";
import { jobsByNode } from "../../core/controller/report.ts";
import { compressHostlist, expandHostlist } from "../../core/hostlist.ts";
import { findNode } from "../../core/names.ts";
import { isSetByPerson } from "../../core/reasons.ts";
import { isDown, isDrained, powerPhase } from "../../core/slurm-state.ts";
import type { Stamp } from "../../core/stamp.ts";
import type { StateChange } from "../../ports/slurm.ts";
import { currentLedger } from "../spooled-calls.ts";
import type { AgentPorts, AppliedConfig } from "./ports.ts";
import type { Requeues } from "./requeues.ts";

type Fitting = Map<string, NodeNow>;
type CommandOf<Kind> = Extract<NodeCommand, { kind: Kind }>;

/** Under a sync period, so that the pass after next repeats an address that Slurm has really lost. */
const ECHO_MS = 45_000;
/** Fewer cost too little to be worth remembering. */
const MIN_ECHO_ADDRESSES = 500;

const CHANGES = {
  powerDown: { change: { state: "power_down_force" }, message: "Powered down nodes that were DOWN" },
  returnToService: { change: { state: "resume" }, message: "Returned nodes to service" },
  powerUp: { change: { state: "power_up" }, message: "Powered up static nodes" },
} as const;

/** Applies commands to Slurm, each to those of its nodes that it still fits. */
export class Executor {
  readonly #ports: AgentPorts;
  readonly #applied: AppliedConfig;
  readonly #requeues: Requeues;
  /** When each node's addressed VM was made. One life can have two, when the first was rolled back. */
  readonly #addressed = new Map<string, number>();
  readonly #addressedAtMs = new Map<string, number>();

  constructor(ports: AgentPorts, applied: AppliedConfig, requeues: Requeues) {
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
        return this.#set(names, { state: "down", reason: command.reason }, "Rested idle nodes");
      }
      case "powerDown":
      case "returnToService":
      case "powerUp": {
        const { change, message } = CHANGES[command.kind];
        return this.#set([...(await this.#fitting(command)).keys()], change, message);
      }
    }
  }

  async #address(command: CommandOf<"address">): Promise<void> {
    const { slurm, clock, log } = this.#ports;
    if (this.#isEcho(command)) return;
    const fitting = await this.#fitting(command);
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

  /** A pass during a large burst repeats addresses that still wait their turn here, and the backlog would grow. */
  #isEcho({ addresses }: CommandOf<"address">): boolean {
    const nowMs = this.#ports.clock.nowMs();
    const isFresh = ({ node, madeAtMs }: (typeof addresses)[number]): boolean =>
      this.#addressed.get(node) === madeAtMs &&
      Math.abs(nowMs - (this.#addressedAtMs.get(node) ?? -Infinity)) < ECHO_MS;
    return addresses.length >= MIN_ECHO_ADDRESSES && addresses.every(isFresh);
  }

  async #fail(command: CommandOf<"fail">): Promise<void> {
    // First, because srun and jobs that cannot requeue end with their nodes.
    const jobs = await this.#explain(await this.#fitting(command), command.reason);
    if (jobs === undefined) return;
    const { holdJob } = command;
    if (holdJob !== undefined && jobs.includes(holdJob)) await this.#ports.slurm.holdJob(holdJob);

    // Telling many jobs takes time, in which a person may have drained a node.
    const nodes = [...(await this.#fitting(command))];
    for (const id of jobs) this.#requeues.expect(id, id === holdJob);
    // A drained node keeps its own Reason. Where Slurm has erased a person's, ours must not take its place.
    const reasonOf = ([, { state, life }]: [string, NodeNow]): string =>
      (isDrained(state) && (state.reason ?? (life.isSetByPerson && "drained"))) || command.reason;
    for (const [reason, members] of Map.groupBy(nodes, reasonOf)) {
      await this.#set(
        members.map(([name]) => name),
        { state: "down", reason },
        "Failed nodes",
        command.call,
      );
    }
    // This would clear a person's DRAIN, so the nodes are read once more.
    const failed = await this.#read(nodes.map(([name]) => name));
    const untouched = [...failed].filter(
      ([, { state, life }]) => isDown(state) && !isSetByPerson(state) && !life.isSetByPerson,
    );
    const names = untouched.map(([name]) => name);
    await this.#set(names, { state: "power_down_force" }, "Powered down failed nodes", command.call);
  }

  /** Returns the jobs that were told, or nothing if there are no nodes. */
  async #explain(nodes: Fitting, text: string): Promise<number[] | undefined> {
    if (nodes.size === 0) return undefined;
    const { slurm } = this.#ports;
    const byNode = jobsByNode(await slurm.readJobs());
    const ids = new Set([...nodes.keys()].flatMap((name) => byNode.get(name)?.map(({ id }) => id) ?? []));
    for (const id of ids) await slurm.explainToJob(id, text);
    return [...ids];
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
    if (command.kind === "fail" && command.addresses) await this.#spareReplaced(fitting, new Set(command.addresses));
    if (fitting.size < asked.length) {
      const dropped = compressHostlist(asked.filter((name) => !fitting.has(name)));
      this.#ports.log.debug("Dropped a command that no longer fits", { command: command.kind, nodes: dropped });
    }
    return fitting;
  }

  /** Records that were lost with this command under way have made the node a new VM within the same life. */
  async #spareReplaced(fitting: Fitting, lost: Set<string>): Promise<void> {
    const up = [...fitting].flatMap(([name, { state }]) => (powerPhase(state) === "up" ? name : []));
    for (const { node, address } of up.length > 0 ? await this.#ports.slurm.readAddresses(up) : []) {
      if (address !== node && !lost.has(address)) fitting.delete(node);
    }
  }

  async #read(names: string[]): Promise<Map<string, NodeNow>> {
    const { slurm, spool, clock, log } = this.#ports;
    const nodes = new Map<string, NodeNow>();
    if (names.length === 0) return nodes;
    const groups = await slurm.readNodes(names);
    // After Slurm, so that a state from the node's next life is never paired with the ledger of its last.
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
