import type { Command } from "commander";
import { ask } from "./cluster.ts";
import { numberIn } from "./numbers.ts";

/** Ten years: older than any real VM, and still a date that Compute could give. */
const MAX_AGE_SECONDS = 315_360_000;

export function registerAddVm(local: Command): void {
  local
    .command("add-vm <name>")
    .description("add a VM that slurmburst did not make, with the labels that slurm-gcp gives")
    .option("--status <status>", "a Compute status, such as TERMINATED", "RUNNING")
    .option("--age-seconds <n>", "how long ago it was made", numberIn("a number of seconds", 0, MAX_AGE_SECONDS), 0)
    .option("--cluster <name>", "the cluster that its labels name (default: this one)")
    .action(async (name: string, options: object, command: Command) => {
      console.log(await ask<string>(command, "add-vm", { name, ...options }));
    });
}
