import type { Command } from "commander";
import { DEFAULT_SECONDS } from "../../../../emulator/local/plan.ts";
import type { UpOptions } from "../../../../emulator/local/up.ts";
import { InputError } from "../../../../shared/core/machines/failure.ts";
import { endProgress, showProgress } from "../../progress-line.ts";
import { dirOf } from "./cluster.ts";
import { numberIn } from "./numbers.ts";

/** A day. Timers overflow at 24 days, and nobody waits for a local boot that long. */
const MAX_SECONDS = 86_400;

function seconds(minimum: number): (text: string) => number {
  return numberIn("a number of seconds", minimum, MAX_SECONDS);
}

export function registerLifeCycle(local: Command): void {
  local
    .command("up")
    .description("start a cluster (a small built-in one without --config), and write DIR/env")
    .option("--boot-seconds <n>", "how long a running VM takes to start slurmd", seconds(0), DEFAULT_SECONDS.boot)
    .option("--sync-seconds <n>", "the scheduler's period", seconds(1), DEFAULT_SECONDS.sync)
    .option("--no-slurmd", "start no slurmd on the VMs, for runs of many thousand nodes")
    .option("--google-emulators", "use Google's own Firestore and Pub/Sub emulators", false)
    .action(async (_: unknown, command: Command) => {
      const options = command.optsWithGlobals<Partial<Pick<UpOptions, "dir">> & Omit<UpOptions, "dir">>();
      if (!options.dir) throw new InputError("`local up` needs a folder for its state and logs. Pass --dir DIR.");
      const { up } = await import("../../../../emulator/local/up.ts");
      const layout = await up({ ...options, dir: options.dir }, showProgress).finally(endProgress);
      console.log(`The local cluster is ready. To use it:\n  . ${layout.envFile}`);
    });
  local
    .command("down")
    .description("stop all that `up` started")
    .action(async (_: unknown, command: Command) => {
      const { down } = await import("../../../../emulator/local/down.ts");
      const dir = dirOf(command);
      console.log((await down(dir)) ? `The local cluster in ${dir} has stopped.` : `Nothing runs in ${dir}.`);
    });
}
