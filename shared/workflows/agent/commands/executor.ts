import type { Command, NodeNow } from "../../../core/controller/commands.ts";
import { countMachines, unavailableIn } from "../../../core/controller/replacing.ts";
import { powerDownFor, returnStepFor, takesTwoSteps } from "../../../core/controller/state-changes.ts";
import { expandHostlist } from "../../../core/slurm/hostlist.ts";
import { findNode, nodeNames } from "../../../core/slurm/names.ts";
import { isOut, type NodeState } from "../../../core/slurm/node-state.ts";
import { jobsLeftBy } from "../../../core/slurm/reasons.ts";
import type { StateChange } from "../../../ports/slurm.ts";
import { withoutClosed } from "../change/closed-nodes.ts";
import type { JobWatch } from "../job-watch.ts";
import type { AgentPorts, AppliedConfig } from "../ports.ts";
import type { Requeues } from "../requeues.ts";
import { applyReserves } from "../reserve.ts";
import { Addresses } from "./addresses.ts";
import { Failures } from "./failures.ts";
import { CommandedNodes, type CommandOf, partsByReason, type Target } from "./nodes.ts";

type PlainChange = Exclude<StateChange["state"], "down" | "drain">;

/**
 * Applies commands to Slurm. Each command changes only those of its nodes for which it is still right (`stillFits`).
 */
export class Executor {
  readonly #ports: AgentPorts;
  readonly #applied: AppliedConfig;
  readonly #requeues: Requeues;
  readonly #jobs: JobWatch;
  readonly #nodes: CommandedNodes;
  readonly #addresses: Addresses;
  readonly #failures: Failures;

  constructor(ports: AgentPorts, applied: AppliedConfig, requeues: Requeues, jobs: JobWatch) {
    this.#jobs = jobs;
    this.#ports = ports;
    this.#applied = applied;
    this.#requeues = requeues;
    this.#nodes = new CommandedNodes(ports, applied);
    this.#addresses = new Addresses(ports, this.#nodes);
    this.#failures = new Failures(ports, this.#nodes, requeues, jobs);
  }

  /** `batch` is one of `nextBatch`, so its commands are of one kind. A request for a report changes nothing here. */
  async apply(batch: Command[]): Promise<void> {
    const all = <Kind extends Command["kind"]>(kind: Kind): (Command & { kind: Kind })[] =>
      batch.filter((command): command is Command & { kind: Kind } => command.kind === kind);
    const kind = batch[0]?.kind;
    if (kind === undefined || kind === "report") return;
    switch (kind) {
      case "address":
        return this.#addresses.apply(all(kind));
      case "fail":
        return this.#failures.fail(all(kind));
      case "explain":
        return this.#failures.explain(all(kind));
      case "correct":
        for (const [reason, alike] of Map.groupBy(all(kind), (command) => command.reason)) {
          const vms = alike.flatMap(({ nodes, generation }) =>
            expandHostlist(nodes).map((name) => [name, generation] as const),
          );
          await this.#jobs.correct(new Map(vms), reason);
        }
        return;
      case "reserve":
        return applyReserves(this.#ports, this.#applied, all(kind));
      case "rest":
        return this.#rest(all(kind));
      case "drain":
        for (const part of partsByReason(all(kind))) await this.#drain(part);
        return;
      case "undrain":
        return this.#setEach(await this.#nodes.fitting(all(kind)), () => "undrain", "Gave drained nodes back");
      case "powerDown": {
        const targets = await this.#nodes.fitting(all(kind));
        this.#expectJobsLeft(targets);
        return this.#setEach(targets, powerDownFor, "Powered down nodes that could not take jobs");
      }
      case "dropSpare":
        return this.#setEach(await this.#nodes.fitting(all(kind)), powerDownFor, "Powered down warm spares");
      case "returnToService":
        return this.#returnToService(await this.#nodes.fitting(all(kind)));
      case "powerUp": {
        const names = (await this.#nodes.fitting(all(kind))).map(({ name }) => name);
        const open = await withoutClosed(this.#ports.slurm, names);
        return this.#nodes.set(
          open.map((name) => ({ name, change: { state: "power_up" } })),
          "Powered up static nodes",
        );
      }
    }
  }

  /** Each failure in a cool-down brings the same command for the whole nodeset, so repeats are left out first. */
  async #rest(commands: CommandOf<"rest">[]): Promise<void> {
    const distinct = new Map(commands.map((command) => [JSON.stringify(command), command]));
    const message = "Set powered-down nodes DOWN, so that Slurm gives jobs to others";
    for (const part of partsByReason([...distinct.values()]))
      await this.#takeOut(await this.#nodes.fitting(part), "down", message);
  }

  /**
   * A drain with a limit comes alone. The limit is checked here too, since a later sync pass may have chosen other
   * nodes while this command was late.
   */
  async #drain(commands: CommandOf<"drain">[]): Promise<void> {
    const { config } = this.#applied();
    const { nodes = "", limit = Infinity } = commands[0] ?? {};
    const nodeset = findNode(config, expandHostlist(nodes)[0] ?? "")?.nodeset;
    const isLimited = nodeset !== undefined && limit < Infinity;
    const out = isLimited ? unavailableIn(config, nodeset, await this.#nodes.read(nodeNames(config, nodeset))) : [];
    const targets = await this.#nodes.fitting(commands);
    if (countMachines(config, [...out, ...targets.map(({ name }) => name)]) > limit) return;
    await this.#takeOut(targets, "drain", "Drained nodes");
  }

  async #returnToService(targets: Target[]): Promise<void> {
    this.#expectJobsLeft(targets);
    await this.#setEach(targets, returnStepFor, "Returned nodes to service");
    const unfinished = targets.flatMap(({ name, state }) => (takesTwoSteps(state) ? name : []));
    // If a node is DOWN or drained again after the first step, someone else did that, and it is left alone.
    const nodes = [...(await this.#nodes.read(unfinished))].map(([name, { state }]) => ({ name, state }));
    const untouched = nodes.filter(({ state }) => !isOut(state));
    await this.#setEach(untouched, returnStepFor, "Made returned nodes ready for a job");
  }

  #expectJobsLeft(nodes: NodeNow[]): void {
    for (const { state } of nodes) for (const id of jobsLeftBy(state)) this.#requeues.expect(id, false);
  }

  #takeOut(targets: Target<{ reason: string }>[], state: "down" | "drain", message: string): Promise<void> {
    const changes = targets.map(({ name, command: { reason } }) => ({ name, change: { state, reason } }));
    return this.#nodes.set(changes, message);
  }

  #setEach(
    nodes: { name: string; state: NodeState }[],
    changeFor: (state: NodeState) => PlainChange | undefined,
    message: string,
  ): Promise<void> {
    const changes = nodes.flatMap((node) => {
      const state = changeFor(node.state);
      return state ? { name: node.name, change: { state } } : [];
    });
    return this.#nodes.set(changes, message);
  }
}
