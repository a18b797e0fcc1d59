import { Command } from "commander";
import { ownVersion } from "../../shared/adapters/own-version.ts";
import { withCode } from "./code-spans.ts";
import { register as agent } from "./commands/agent.ts";
import { register as audit } from "./commands/audit.ts";
import { register as budget } from "./commands/budget.ts";
import { register as conf } from "./commands/conf.ts";
import { register as config } from "./commands/config.ts";
import { register as controller } from "./commands/controller.ts";
import { register as controls } from "./commands/controls.ts";
import { register as cost } from "./commands/cost.ts";
import { register as doctor } from "./commands/doctor.ts";
import { register as hooks } from "./commands/hooks.ts";
import { register as hostlist } from "./commands/hostlist.ts";
import { register as local } from "./commands/local.ts";
import { register as migrate } from "./commands/migrate.ts";
import { register as pilot } from "./commands/pilot.ts";
import { register as purge } from "./commands/purge.ts";
import { register as replace } from "./commands/replace.ts";
import { register as status } from "./commands/status.ts";
import { register as step } from "./commands/step.ts";
import { register as sync } from "./commands/sync.ts";
import { register as vmcount } from "./commands/vmcount.ts";
import { register as why } from "./commands/why.ts";
import { reportFailure } from "./report-failure.ts";

const COMMANDS: ((program: Command) => void)[] = [
  // In the order of the help text.
  controller,
  agent,
  hooks,
  config,
  conf,
  migrate,
  hostlist,
  status,
  vmcount,
  step,
  pilot,
  why,
  sync,
  controls,
  replace,
  cost,
  budget,
  audit,
  doctor,
  purge,
  local,
];

function buildProgram(): Command {
  // Subcommands inherit these settings only if they are made afterwards.
  const program = new Command("slurmburst")
    .description("Slurm nodes on demand, on Google Cloud")
    .option("--config <location>", "a file, a folder or gs://... (default: $SLURMBURST_CONFIG, $SLURM_CONFIG_YAML)")
    .addHelpText("after", "\nslurmburst --version prints the version.")
    .configureHelp({ showGlobalOptions: true })
    .configureOutput({
      writeOut: (text) => process.stdout.write(withCode(text, null)),
      writeErr: (text) => process.stderr.write(withCode(text, null)),
    })
    .exitOverride();
  for (const register of COMMANDS) register(program);
  return program;
}

// A reader such as `head` may close the pipe once it has enough.
process.stdout.on("error", (error: NodeJS.ErrnoException) => {
  process.exit(error.code === "EPIPE" ? 0 : reportFailure(error));
});

try {
  // `--version` is not a Commander option, since Commander would also take it out of the arguments of `step`, and the
  // step would not run.
  if (process.argv[2] === "--version") console.log(ownVersion());
  else await buildProgram().parseAsync();
} catch (error) {
  process.exitCode = reportFailure(error);
}
