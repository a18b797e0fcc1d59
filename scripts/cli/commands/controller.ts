import type { Command } from "commander";
import type { SetUpOptions } from "../../controller/set-up.ts";
import { configLocation, loadConfig } from "../context.ts";
import { withCode } from "../code-spans.ts";

export function register(program: Command): void {
  program
    .command("controller")
    .description("set up the host of slurmctld")
    .command("install")
    .description("write the hooks, the spool, Slurm's files, the custom scripts and the agent's systemd unit")
    .option("--start", "also enable the systemd unit, and start or restart the agent")
    .option(
      "--credentials <file>",
      "a workload identity federation or key file (default: Application Default Credentials)",
    )
    .option("--project <id>", "the project, for reading a gs:// configuration (default: $SLURMBURST_PROJECT)")
    .option("--slurm-conf <file>", "slurm.conf (default: $SLURM_CONF, else /etc/slurm/slurm.conf)")
    .option("--slurm-version <version>", "write for this Slurm, such as 24.11 (default: the installed one)")
    .option("--spool <dir>", "the spool's folder (default: the one in use, else beside StateSaveLocation)")
    .option("--restart-command <argv...>", "what restarts slurmctld", ["systemctl restart slurmctld"])
    .option("--root <dir>", "put /etc/systemd, /etc/slurm and /slurm/custom_scripts under this folder", "/")
    .action(async (options: SetUpOptions & { credentials?: string; project?: string }, command: Command) => {
      const { credentialVariables } = await import("../../controller/credentials-file.ts");
      const { setUpController } = await import("../../controller/set-up.ts");
      // The auth library reads the process's own environment.
      Object.assign(process.env, credentialVariables(configLocation(command), options, process.env));
      const { config, location } = await loadConfig(command);
      const { report, notes } = await setUpController(config, location, options, process.env);
      console.log(report.join("\n"));
      for (const note of notes) console.error(withCode(note, process.stderr));
    });
}
