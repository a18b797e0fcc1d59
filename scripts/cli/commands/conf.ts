import type { Command } from "commander";
import type { ConfOptions } from "../../controller/slurm-files.ts";
import { loadConfig } from "../context.ts";
import { withCode } from "../code-spans.ts";

export function register(program: Command): void {
  program
    .command("conf")
    .description(
      "write cloud.conf, cloud_gres.conf, cloud_topology.conf and, if needed, topology.yaml and job_submit.lua",
    )
    .requiredOption("--out <dir>", "the folder to write to, usually that of slurm.conf")
    .option("--slurm-version <version>", "write for this Slurm, such as 24.11 (default: the installed one)")
    .option("--reconfigure", "have slurmctld read the files, and put the old ones back if it refuses")
    .option(
      "--restart-command <argv...>",
      "with --reconfigure: what restarts slurmctld, if the files need that or stop it",
    )
    .action(async (options: ConfOptions, command: Command) => {
      const { config, location } = await loadConfig(command);
      const { provideSlurmFiles } = await import("../../controller/slurm-files.ts");
      const { paths, notes } = await provideSlurmFiles(config, location, options, process.env);
      console.log(paths.join("\n"));
      for (const note of notes) console.error(withCode(note, process.stderr));
    });
}
