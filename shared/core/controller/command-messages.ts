import { chunksOf } from "../chunks.ts";
import { COMMANDS, type Command } from "./commands.ts";

/** Few enough that the agent applies a message well within its ack deadline, and that a failure repeats little. */
const COMMANDS_PER_MESSAGE = 200;
/** An address takes at most 150 bytes, so a command with this many fits one message. */
const ADDRESSES_PER_COMMAND = 5000;
/** A tenth of Pub/Sub's 10 MB. One command that is larger goes alone: a hostlist of every node is under 1 MB. */
export const MAX_MESSAGE_CHARS = 1_000_000;
/** The agent of release 0.1.0 drops a whole message for a command that it does not know, so these travel apart. */
const LATER_KINDS = new Set<Command["kind"] | undefined>(["drain", "undrain", "dropSpare", "correct"]);

/** The commands in their order, in as few messages as the limits allow. */
export function commandMessages(commands: Command[]): string[] {
  const messages: Command[][] = [];
  let chars = 0;
  for (const command of commands.flatMap(partsOf)) {
    const size = JSON.stringify(command).length + 1;
    const last = messages.at(-1);
    const hasRoom = last !== undefined && last.length < COMMANDS_PER_MESSAGE && chars + size <= MAX_MESSAGE_CHARS;
    const fits = hasRoom && LATER_KINDS.has(last[0]?.kind) === LATER_KINDS.has(command.kind);
    if (fits) last.push(command);
    else messages.push([command]);
    chars = fits ? chars + size : size;
  }
  return messages.map((each) => COMMANDS.encode({ commands: each }));
}

function partsOf(command: Command): Command[] {
  if (command.kind !== "address") return [command];
  return chunksOf(command.addresses, ADDRESSES_PER_COMMAND).map((addresses) => ({ ...command, addresses }));
}
