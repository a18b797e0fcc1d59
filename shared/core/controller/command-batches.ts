/** Which of the agent's waiting commands are applied together, so that a burst shares its reads of Slurm. */
import { expandHostlist } from "../slurm/hostlist.ts";
import type { Command } from "./commands.ts";

/** Addresses are applied beside the other commands, so that a new VM never waits for other nodes' failures. */
export type Lane = "addresses" | "others";

export interface Waiting {
  command: Command;
  /** The nodes whose other commands keep their order with this one. */
  nodes: string[];
}

/** These never change the state of a powered-down node, and `rest` changes no other. */
const APART_FROM_REST = new Set<Command["kind"]>([
  "address",
  "fail",
  "explain",
  "correct",
  "report",
  "reserve",
  // Stryker disable next-line StringLiteral: whatever keeps one cool-down out of a batch keeps out the later ones
  "rest",
]);

export function laneOf({ kind }: Command): Lane {
  return kind === "address" ? "addresses" : "others";
}

export function nodesOf(command: Command): string[] {
  if (command.kind === "address") return command.addresses.map(({ node }) => node);
  return command.kind === "reserve" ? [command.node] : expandHostlist(command.nodes);
}

export function asWaiting(command: Command): Waiting {
  // Stryker disable next-line ArrayDeclaration: no other command names a made-up node
  return { command, nodes: command.kind === "rest" ? [] : nodesOf(command) };
}

/** A drain with a limit counts the nodes that are out, so it must see what the drain before it did. */
function goesAlone(command: Command): boolean {
  // Stryker disable next-line ConditionalExpression: only a drain has a limit
  return command.kind === "drain" && command.limit !== undefined;
}

/**
 * The lane's oldest command that may go now, with the later ones of its kind that may too. `waiting` is in order of
 * arrival, and includes what the other lane is applying.
 *
 * A command waits for every earlier one that names one of its nodes. A `rest` names a whole nodeset, so it has its own
 * rule: it passes what cannot concern it, and only an address passes it. A requeued job thus finds the cool-down begun.
 */
export function nextBatch<Each extends Waiting>(waiting: Each[], lane: Lane): Each[] {
  const batch: Each[] = [];
  const named = new Set<string>();
  const passed = new Set<Command["kind"]>();
  for (const each of waiting) {
    const { command, nodes } = each;
    const first = batch[0]?.command;
    const isAlike = first ? first.kind === command.kind && !goesAlone(first) && !goesAlone(command) : true;
    const isFree = (): boolean =>
      command.kind === "rest"
        ? passed.isSubsetOf(APART_FROM_REST)
        : (command.kind === "address" || !passed.has("rest")) && !nodes.some((name) => named.has(name));
    if (laneOf(command) === lane && isAlike && isFree()) batch.push(each);
    else passed.add(command.kind);
    for (const name of nodes) named.add(name);
  }
  return batch;
}
