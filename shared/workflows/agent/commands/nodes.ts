import { chunksOf } from "../../../core/chunks.ts";
import { withPilots } from "../../../core/config/sides.ts";
import { nodesOf } from "../../../core/controller/command-batches.ts";
import { type NodeCommand, type NodeNow, stillFits } from "../../../core/controller/commands.ts";
import { UNKNOWN_LIFE } from "../../../core/controller/ledger.ts";
import type { Stamp } from "../../../core/formats/stamp.ts";
import { compressHostlist, expandHostlist } from "../../../core/slurm/hostlist.ts";
import { findNode } from "../../../core/slurm/names.ts";
import { powerPhase } from "../../../core/slurm/node-state.ts";
import type { StateChange } from "../../../ports/slurm.ts";
import { currentLedger } from "../../state/spooled-calls.ts";
import type { AgentPorts, AppliedConfig } from "../ports.ts";

/**
 * Each different Reason takes a call of about 10 ms, and Slurm is read again after this many. So no change rests on a
 * read that is much older than it would be for a lone command.
 */
const REASONS_PER_READ = 25;

export type CommandOf<Kind> = NodeCommand & { kind: Kind };

/** A node as Slurm shows it now, with the command that is still right for it. */
export interface Target<Of = NodeCommand> extends NodeNow {
  name: string;
  command: Of;
}

export interface NodeChange {
  name: string;
  change: StateChange;
  /** The hook call under whose trace the change is logged. */
  call?: Stamp;
}

/** The commands in parts, each of which may be applied on one read of Slurm. */
export function partsByReason<Of extends { reason: string }>(commands: Of[]): Of[][] {
  const alike = [...Map.groupBy(commands, ({ reason }) => reason).values()];
  return chunksOf(alike, REASONS_PER_READ).map((part) => part.flat());
}

/** Reads and changes the nodes of a batch of commands, with the same few calls however many commands it has. */
export class CommandedNodes {
  readonly #ports: AgentPorts;
  readonly #applied: AppliedConfig;

  constructor(ports: AgentPorts, applied: AppliedConfig) {
    this.#ports = ports;
    this.#applied = applied;
  }

  /** Reads Slurm, and gives each configured node the first of the commands that still fits it. */
  async fitting<Of extends NodeCommand>(commands: Of[]): Promise<Target<Of>[]> {
    const config = withPilots(this.#applied().config);
    const asked = commands.map((command) => ({ command, names: nodesOf(command) }));
    const distinct = [...new Set(asked.flatMap(({ names }) => names))];
    const nodes = await this.read(distinct.filter((name) => findNode(config, name)?.name === name));
    const found = new Map<string, Target<Of>>();
    for (const { command, names } of asked) {
      for (const name of names) {
        const node = found.has(name) ? undefined : nodes.get(name);
        if (node && stillFits(command, node)) found.set(name, { ...node, name, command });
      }
    }
    // If Firestore was lost while a `fail` was on its way, the node may have a new VM within the same life.
    const targets = await this.withoutReplaced([...found.values()], ({ command }: Target) =>
      command.kind === "fail" ? command.addresses : undefined,
    );
    if (targets.length < distinct.length) {
      const dropped = compressHostlist(new Set(distinct).difference(new Set(targets.map(({ name }) => name))));
      this.#ports.log.debug("Dropped a command that no longer fits", { command: commands[0]?.kind, nodes: dropped });
    }
    return targets;
  }

  /** Leaves out the nodes that are up at none of the addresses that are meant for them, and so may have another VM. */
  async withoutReplaced<Each extends Target>(
    targets: Each[],
    meantFor: (target: Each) => string[] | undefined,
  ): Promise<Each[]> {
    const doubted = targets.filter((target) => powerPhase(target.state) === "up" && meantFor(target));
    if (doubted.length === 0) return targets;
    const read = await this.#ports.slurm.readAddresses(doubted.map(({ name }) => name));
    const addresses = new Map(read.map(({ node, address }) => [node, address]));
    return targets.filter((target) => {
      const address = addresses.get(target.name);
      return address === undefined || meantFor(target)?.includes(address);
    });
  }

  async read(names: string[]): Promise<Map<string, NodeNow>> {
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

  /** Makes one call for all nodes that get the same change. */
  async set(changes: NodeChange[], message: string): Promise<void> {
    const { slurm, log } = this.#ports;
    const namesOf = (members: NodeChange[]): string[] => members.map(({ name }) => name);
    for (const alike of Map.groupBy(changes, ({ change }) => JSON.stringify(change)).values()) {
      const change = alike[0]?.change;
      if (!change) continue;
      const refused = await slurm.setState(namesOf(alike), change);
      const reason = "reason" in change && { reason: change.reason };
      for (const [call, members] of Map.groupBy(alike, (each) => each.call))
        log.info(message, { nodes: compressHostlist(namesOf(members)), call, ...reason });
      if (refused.length > 0) log.warn("Slurm refused a change", { nodes: compressHostlist(refused), ...change });
    }
  }
}
