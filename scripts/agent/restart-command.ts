import { spawn } from "node:child_process";
import { once } from "node:events";
import { z } from "zod";
import type { Environment } from "../../shared/adapters/connection.ts";
import { InputError } from "../../shared/core/failure.ts";

export type Argv = [program: string, ...args: string[]];

/** systemd gives a service 90 s to stop and as long to start. */
const COMMAND_DEADLINE_MS = 200_000;
/** Enough for the command's own explanation. */
const LAST_WORDS_CHARS = 500;

const argvSchema = z.tuple([z.string().min(1)], z.string());

/** Several values are the words. One is split at white space, unless it is a JSON list of the words. */
export function parseRestartCommand(values: string[]): Argv {
  const text = values.join(" ").trim();
  try {
    if (values.length > 1) return argvSchema.parse(values);
    return argvSchema.parse(text.startsWith("[") ? JSON.parse(text) : text.split(/\s+/));
  } catch {
    throw new InputError(
      `--restart-command ${JSON.stringify(text)} is not a command. Write it as "systemctl restart slurmctld", or as a JSON list of words.`,
    );
  }
}

/** Ends with the command, even if a daemon that it started keeps its output open. */
export async function runRestartCommand([program, ...args]: Argv, env: Environment): Promise<void> {
  const options = { env, timeout: COMMAND_DEADLINE_MS, killSignal: "SIGKILL" } as const;
  const child = spawn(program, args, { ...options, stdio: ["ignore", "ignore", "pipe"] });
  let lastWords = "";
  child.stderr.on("data", (chunk) => (lastWords = `${lastWords}${chunk}`.slice(-LAST_WORDS_CHARS)));
  await once(child, "exit");
  if (child.exitCode === 0) return;
  throw new Error(`${program} ended with ${child.signalCode ?? `exit code ${child.exitCode}`}: ${lastWords.trim()}`);
}
