import { compressHostlist } from "../../../core/slurm/hostlist.ts";
import type { AgentPorts } from "../ports.ts";
import type { CommandedNodes, CommandOf } from "./nodes.ts";

/**
 * How long a repeat of an address is ignored. It is under a sync period, so that an address that Slurm has really lost
 * is restored by the pass after next.
 */
const ECHO_MS = 45_000;
/** Commands with fewer addresses are cheap to apply, so their repeats are not worth detecting. */
const MIN_ECHO_ADDRESSES = 500;

/** Gives Slurm the addresses of new VMs. */
export class Addresses {
  readonly #ports: AgentPorts;
  readonly #nodes: CommandedNodes;
  /**
   * By node, when the VM was made whose address Slurm last got. A node can get a second VM after a rollback, and a late
   * command for the first must not win.
   */
  readonly #addressed = new Map<string, number>();
  readonly #addressedAtMs = new Map<string, number>();

  constructor(ports: AgentPorts, nodes: CommandedNodes) {
    this.#ports = ports;
    this.#nodes = nodes;
  }

  async apply(batch: CommandOf<"address">[]): Promise<void> {
    const { slurm, clock, log } = this.#ports;
    const commands = batch.filter((command) => !this.#isEcho(command));
    const asked = commands.flatMap(({ addresses, life }) => addresses.map((each) => ({ ...each, life })));
    // A repeated address is skipped if the node is now up at another: a second VM's slurmd may have registered since,
    // and runs its jobs. A node whose address is its own name has none, and gets the repeat.
    const repeats = asked.filter(({ node, madeAtMs }) => this.#addressed.get(node) === madeAtMs);
    const meant = new Map(repeats.map(({ node, address }) => [node, [node, address]]));
    const targets = await this.#nodes.withoutReplaced(await this.#nodes.fitting(commands), ({ name }) =>
      meant.get(name),
    );
    const fitting = new Set(targets.map(({ name }) => name));
    const due = asked.filter(({ node, madeAtMs }) => fitting.has(node) && madeAtMs >= (this.#addressed.get(node) ?? 0));
    if (due.length === 0) return;
    const refused = await slurm.setAddresses(due.map(({ node, address }) => ({ node, address })));
    for (const { node, madeAtMs } of due) this.#addressed.set(node, madeAtMs);
    if (due.length >= MIN_ECHO_ADDRESSES) for (const { node } of due) this.#addressedAtMs.set(node, clock.nowMs());
    for (const members of Map.groupBy(due, ({ life, call }) => `${life} ${call}`).values()) {
      const nodes = compressHostlist(members.map(({ node }) => node));
      log.info("Gave Slurm the addresses", { nodes, stamp: members[0]?.life, call: members[0]?.call });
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
}
