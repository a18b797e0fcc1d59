import { z } from "zod";
import { decodeOr, defineFormat, type FormatError } from "../formats/all-formats.ts";
import { COMMANDS, type Command } from "./commands.ts";

/**
 * A call can fail in a moment's outage that is over before anyone asks, so an unexplained failure gets a second try.
 */
const MAX_TRIES = 2;

export interface FailedCall {
  /** slurmctld has answered since. */
  isReachable: boolean;
  /** How often the call was made, this time included. */
  tries: number;
}

/**
 * What becomes of a failed call to Slurm. `keep`: the message is not acknowledged, so all of it comes again. `repeat`:
 * the call is made again now. `drop`: the agent goes on without it, and a sync pass asks again for whatever is still
 * needed.
 */
export function decideFailedCall({ isReachable, tries }: FailedCall): "keep" | "repeat" | "drop" {
  if (!isReachable) return "keep";
  return tries < MAX_TRIES ? "repeat" : "drop";
}

const UNCHECKED = defineFormat("command message", 1, z.object({ commands: z.array(z.unknown()) }));

/**
 * The commands of a message that this release can read. An unreadable one, as from a newer release, is dropped alone.
 */
export function readableCommands(body: string, onDropped: (error: FormatError) => void): Command[] {
  const whole = decodeOr(COMMANDS, body, () => undefined);
  // Stryker disable next-line ConditionalExpression: this only spares reading each command by itself
  if (whole) return whole.commands;
  return (decodeOr(UNCHECKED, body, onDropped)?.commands ?? []).flatMap(
    (command) => decodeOr(COMMANDS, UNCHECKED.encode({ commands: [command] }), onDropped)?.commands ?? [],
  );
}
