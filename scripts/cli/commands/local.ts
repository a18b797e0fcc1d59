import { type Command, InvalidArgumentError } from "commander";
import { DEFAULT_SECONDS } from "../../../emulator/local/plan.ts";
import type { CallListing, VmListing } from "../../../emulator/local/routes.ts";
import type { UpOptions } from "../../../emulator/local/up.ts";
import { InputError } from "../../../shared/core/failure.ts";

/** A day. Timers overflow at 24 days, and nobody waits for a local boot that long. */
const MAX_SECONDS = 86_400;

function seconds(minimum: number): (text: string) => number {
  return (text) => {
    const value = text.trim() === "" ? Number.NaN : Number(text);
    if (value >= minimum && value <= MAX_SECONDS) return value;
    throw new InvalidArgumentError(`Give a number of seconds from ${minimum} to ${MAX_SECONDS}.`);
  };
}

function dirOf(command: Command): string {
  const dir = command.optsWithGlobals<{ dir?: string }>().dir ?? process.env.SLURMBURST_LOCAL_DIR;
  if (!dir) throw new InputError("No local cluster was named. Pass --dir DIR, or run `. DIR/env` first.");
  return dir;
}

async function ask<Result>(command: Command, route: string, body?: object): Promise<Result> {
  const { askCluster } = await import("../../../emulator/local/control-client.ts");
  return askCluster<Result>(dirOf(command), route, body);
}

function registerLifeCycle(local: Command): void {
  local
    .command("up")
    .description("start a cluster (a small built-in one without --config), and write DIR/env")
    .option("--boot-seconds <n>", "how long a running VM takes to start slurmd", seconds(0), DEFAULT_SECONDS.boot)
    .option("--sync-seconds <n>", "the scheduler's period", seconds(1), DEFAULT_SECONDS.sync)
    .option("--no-slurmd", "keep VMs as records only, for runs of many thousand nodes")
    .option("--google-emulators", "use Google's own Firestore and Pub/Sub emulators", false)
    .action(async (_: unknown, command: Command) => {
      const options = command.optsWithGlobals<Partial<Pick<UpOptions, "dir">> & Omit<UpOptions, "dir">>();
      if (!options.dir) throw new InputError("`local up` needs a folder for its state and logs. Pass --dir DIR.");
      const { up } = await import("../../../emulator/local/up.ts");
      const layout = await up({ ...options, dir: options.dir });
      console.log(`The local cluster is ready. To use it:\n  . ${layout.envFile}`);
    });
  local
    .command("down")
    .description("stop all that `up` started")
    .action(async (_: unknown, command: Command) => {
      const { down } = await import("../../../emulator/local/down.ts");
      const dir = dirOf(command);
      console.log((await down(dir)) ? `The local cluster in ${dir} has stopped.` : `Nothing runs in ${dir}.`);
    });
}

function registerListing<Row>(
  local: Command,
  name: string,
  about: string,
  columns: Record<string, (row: Row) => string>,
): void {
  local
    .command(name)
    .description(about)
    .option("--json", "print a JSON array")
    .action(async (options: { json?: boolean }, command: Command) => {
      const rows = await ask<Row[]>(command, name);
      if (options.json) return console.log(JSON.stringify(rows));
      const { formatTable } = await import("../plain-table.ts");
      const cells = rows.map((row) => Object.values(columns).map((cell) => cell(row)));
      console.log(formatTable(Object.keys(columns), cells));
    });
}

export function register(program: Command): void {
  const local = program
    .command("local")
    .description("run real Slurm and the functions against an emulated cloud")
    .option("--dir <dir>", "the cluster's folder (default, except for `up`: the one whose DIR/env was sourced)");
  registerLifeCycle(local);
  registerListing<VmListing>(local, "vms", "list the emulated cloud's VMs", {
    NAME: (vm) => vm.name,
    ID: (vm) => vm.id,
    KIND: (vm) => vm.kind,
    ZONE: (vm) => vm.zone,
    STATUS: (vm) => vm.status,
    "MACHINE TYPE": (vm) => vm.machineType,
    SPOT: (vm) => (vm.spot ? "yes" : "no"),
  });
  registerListing<CallListing>(local, "calls", "list every Compute call so far", {
    TIME: (call) => new Date(call.at).toISOString(),
    METHOD: (call) => call.method,
    URL: (call) => call.url,
  });
}
