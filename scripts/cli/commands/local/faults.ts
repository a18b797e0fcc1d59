import { resolve } from "node:path";
import { Argument, type Command } from "commander";
import { IDENTITY_NAMES } from "../../../../shared/core/deployment/identities.ts";
import { ask } from "./cluster.ts";
import { numberIn } from "./numbers.ts";
import { withCode } from "../../code-spans.ts";

/** More than any region's quota. */
const MAX_QUOTA_CPUS = 100_000_000;
const OUTAGE_PARTS = ["pubsub", "firestore", "compute", "agent", "slurmctld", "condor"];

const NODE_FAULTS = {
  stop: "stop the node's VM, as someone else would",
  vanish: "delete the node's VM, as someone else would",
  hide: "leave the node's VM out of listings, also a later one",
  "bad-gpu": "give a GPU of the node's VM uncorrectable ECC errors",
  "no-boot": "never start slurmd on the node's VM, also on a later one",
};
const PLAIN_FAULTS = {
  drop: "lose the hooks' messages",
  replay: "deliver every past message again, shuffled",
  forget: "empty Firestore",
  clear: "end all faults, and start every stopped part",
};

/** Sends the command's options and its arguments, by their names, to the route of the command's name. */
async function inject(this: Command): Promise<void> {
  const named = this.registeredArguments.map((argument, at) => [argument.name(), this.args[at]] as const);
  console.log(
    withCode(await ask<string>(this, `fault/${this.name()}`, { ...this.opts(), ...Object.fromEntries(named) })),
  );
}

export function registerFaults(local: Command): void {
  const fault = local.command("fault").description("make something go wrong");
  const define = (name: string, about: string): Command => fault.command(name).description(about).action(inject);
  define("stockout", "take away capacity: all of it, or what matches every option given")
    .option("--zone <zone>", "only in this zone")
    .option("--machine-type <type>", "only of this machine type")
    .option("--spot", "only Spot VMs");
  define("quota", "give each region a CPU quota").requiredOption(
    "--cpus <n>",
    "the quota, which existing VMs count against",
    numberIn("a whole number of CPUs", 0, MAX_QUOTA_CPUS, Number.isInteger),
  );
  define("preempt", "reclaim the node's VM")
    .argument("<node>")
    .option("--until-file <path>", "let a Spot VM's notice last until this file exists", (path) => resolve(path));
  for (const [name, about] of Object.entries(NODE_FAULTS)) define(name, about).argument("<node>");
  define("bad-image", "never start slurmd on a new VM of the image").argument("<image>", "its name or link");
  define("outage", "make a part unreachable").addArgument(new Argument("<part>").choices(OUTAGE_PARTS));
  define("deny", "take a permission away from one of the deployment's identities")
    .addArgument(new Argument("<identity>").choices(IDENTITY_NAMES))
    .argument("<permission>", "such as compute.instances.create");
  for (const [name, about] of Object.entries(PLAIN_FAULTS)) define(name, about);
}
