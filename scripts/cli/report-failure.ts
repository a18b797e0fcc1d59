import { CommanderError } from "commander";
import { InputError, messageOf } from "../../shared/core/machines/failure.ts";
import { withCode } from "./code-spans.ts";
import { printableLines } from "./printable.ts";

const EXIT_FAILURE = 1;
const EXIT_BAD_INPUT = 2;

/** Prints the error, and returns the exit code for it. */
export function reportFailure(error: unknown): number {
  // Commander has printed its own message or help by now.
  if (error instanceof CommanderError) return error.exitCode === 0 ? 0 : EXIT_BAD_INPUT;
  process.stderr.write(`slurmburst: ${withCode(printableLines(messageOf(error)), process.stderr)}\n`);
  return error instanceof InputError ? EXIT_BAD_INPUT : EXIT_FAILURE;
}
