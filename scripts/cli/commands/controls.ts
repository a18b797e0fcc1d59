import type { Command } from "commander";
import { withPilots } from "../../../shared/core/config/sides.ts";
import type { Config } from "../../../shared/core/config/types.ts";
import { compressHostlist, expandHostlist } from "../../../shared/core/slurm/hostlist.ts";
import { findNode, nounOf } from "../../../shared/core/slurm/names.ts";
import { configLocation } from "../context.ts";
import { anyNoun } from "../machine-nouns.ts";

export function register(program: Command): void {
  program
    .command("hold")
    .description("keep these nodes' VMs or pilots from being deleted; without nodes, list the holds")
    .argument("[nodes]", "a hostlist, such as lab-cpu-[0-3,7]")
    .option("--json", "print the held nodes as a JSON array")
    .action(hold);
  program
    .command("release")
    .description("end the holds on nodes, or close a nodeset's breaker and let its repairs go on")
    .argument("<nodes-or-nodeset>", "a hostlist, or the name of a nodeset")
    .action(release);
  program
    .command("release-forgotten")
    .description("let the VMs go that are kept since Slurm lost its state, with whatever still runs on them")
    .action(releaseForgotten);
  program
    .command("pause")
    .description("stop making and deleting VMs and pilots, and changing Slurm; decisions are still logged")
    .action(async (_: unknown, command: Command) => {
      const state = (await setPaused(command, true)) ? "is paused" : "was paused already";
      console.log(`The cluster ${state}: nothing is made or deleted. To go on: slurmburst unpause`);
    });
  program
    .command("unpause")
    .description("end a pause")
    .action(async (_: unknown, command: Command) => {
      const wasPaused = await setPaused(command, false);
      console.log(wasPaused ? "The pause is over. The next sync pass catches up." : "The cluster was not paused.");
    });
}

async function open(command: Command) {
  const location = configLocation(command);
  const { openBucket } = await import("../operator-access.ts");
  return { ...(await openBucket(location)), controls: await import("../../../shared/workflows/operator/controls.ts") };
}

async function setPaused(command: Command, isPaused: boolean): Promise<boolean> {
  const { ports, controls } = await open(command);
  return controls.setPaused(ports, isPaused);
}

async function hold(nodes: string | undefined, options: { json?: boolean }, command: Command): Promise<void> {
  const { ports, config, controls } = await open(command);
  const names = nodes === undefined ? [] : await controls.holdNodes(ports, config, nodes);
  const unknown = names.filter((name) => !findNode(withPilots(config), name));
  if (unknown.length > 0)
    console.error(`Not in the configuration, and held all the same: ${compressHostlist(unknown)}`);
  if (nodes !== undefined && !options.json) {
    const hostlist = compressHostlist(names);
    return console.log(
      `Holding ${hostlist}: no ${backerOf(config, names)} there is deleted until: slurmburst release '${hostlist}'`,
    );
  }
  const { held } = await controls.readControls(ports.blobs);
  console.log(options.json ? JSON.stringify(expandHostlist(held)) : held || "No node is held.");
}

async function release(target: string, _: unknown, command: Command): Promise<void> {
  const { ports, config, controls } = await open(command);
  const done = await controls.release(ports, config, target);
  if ("nodeset" in done) {
    console.log(`The breaker of nodeset ${done.nodeset} is closed. Sync passes return its nodes to service.`);
    console.log("If its repairs were stopped, they go on.");
    return console.log("Holds on its nodes stay: to end those, name the nodes.");
  }
  if (done.released.length > 0) {
    const next = `Sync passes delete each ${backerOf(config, done.released)} that Slurm does not want.`;
    console.log(`Released ${compressHostlist(done.released)}. ${next}`);
  }
  if (done.notHeld.length > 0) console.log(`Not held: ${compressHostlist(done.notHeld)}`);
}

async function releaseForgotten(_: unknown, command: Command): Promise<void> {
  const { ports, config, controls } = await open(command);
  const names = await controls.releaseLostState(ports);
  if (names.length === 0) return console.log("The controller reports no forgotten node. Nothing was changed.");
  const next = `Sync passes delete each ${backerOf(config, names)} that Slurm does not want and that is not held.`;
  console.log(`Released ${compressHostlist(names)}. ${next}`);
}

function backerOf(config: Config, nodes: string[]): string {
  return anyNoun(nodes.map((name) => nounOf(withPilots(config), name)));
}
