import type { Command } from "commander";
import { ask } from "./cluster.ts";
import { withCode } from "../../code-spans.ts";

export function registerNewImage(local: Command): void {
  local
    .command("new-image [family]")
    .description("publish a new image in the family of this name or link (default: in every family)")
    .option("--broken", "VMs of the new image never start slurmd")
    .action(async (family: string | undefined, options: object, command: Command) => {
      console.log(withCode(await ask<string>(command, "new-image", { family, ...options })));
    });
}
