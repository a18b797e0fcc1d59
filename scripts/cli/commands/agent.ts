import type { Command } from "commander";
import { runUntilStopped } from "../../agent/stop.ts";
import { configLocation } from "../context.ts";

export function register(program: Command): void {
  program
    .command("agent")
    .description("run the controller's service: send spooled hook calls, apply commands, report Slurm's state")
    .option("--spool <dir>", "the spool's folder (default: the one in use, else beside StateSaveLocation)")
    .action((options: { spool?: string }, command: Command) =>
      runUntilStopped(async (signal) => {
        const location = configLocation(command);
        const { serveAgent } = await import("../../agent/service.ts");
        await serveAgent({ location, spool: options.spool, env: process.env }, signal);
      }),
    );
}
