import { type Command, Option } from "commander";
import { InputError } from "../../../shared/core/machines/failure.ts";
import { compressHostlist } from "../../../shared/core/slurm/hostlist.ts";
import type { FaultRequest } from "../../../shared/workflows/operator/report-fault.ts";
import { configLocation } from "../context.ts";
import { printable } from "../printable.ts";
import { endProgress, eraseProgress, showProgress } from "../progress-line.ts";

interface Options {
  stale?: boolean;
  dryRun?: boolean;
  wait?: boolean;
  cancel?: boolean;
  reportFault?: string;
}

export function register(program: Command): void {
  program
    .command("replace")
    .description("give running nodes new VMs, a few at a time, once their jobs have ended")
    .argument("[nodes-or-nodeset]", "a hostlist, or the name of a nodeset")
    .option("--stale", "only VMs that differ from what would be made now; without nodes, all of those")
    .option("--dry-run", "print what would be replaced, and change nothing")
    .addOption(
      new Option("--wait", "show the progress until it is done; Ctrl-C ends only the wait").conflicts("dryRun"),
    )
    .addOption(
      new Option("--cancel", "withdraw the orders for these nodes; without nodes, all").conflicts([
        "stale",
        "dryRun",
        "wait",
      ]),
    )
    .addOption(
      new Option(
        "--report-fault <kind>",
        "drain the nodes now, and report their hosts to Google first: PERFORMANCE, SDC, XID, CHIP_ERROR or unspecified",
      ).conflicts(["stale", "wait", "cancel"]),
    )
    .action((target: string | undefined, options: Options, command: Command) => {
      const location = configLocation(command);
      if (options.reportFault !== undefined)
        return report({ hostlist: target ?? "", kind: options.reportFault, isDry: options.dryRun === true }, location);
      return options.cancel ? cancel(target, location) : replace(target, options, location);
    });
}

async function report(request: FaultRequest, location: string): Promise<void> {
  const { withCloud } = await import("../operator-access.ts");
  const { reportFault } = await import("../../../shared/workflows/operator/report-fault.ts");
  await withCloud(location, { showsProgress: false }, async (cloud) => {
    for (const line of await reportFault(cloud, request)) console.log(line);
  });
}

async function replace(target: string | undefined, options: Options, location: string): Promise<void> {
  if (target === undefined && !options.stale)
    throw new InputError("Nothing was named. Give nodes or a nodeset, or --stale for every stale VM.");
  const { withCloud } = await import("../operator-access.ts");
  const { orderReplacement } = await import("../../../shared/workflows/operator/replace.ts");
  const { awaitReplacement } = await import("../../../shared/workflows/operator/await-replacement.ts");
  const { orderLines } = await import("../replace-text.ts");
  await withCloud(location, { showsProgress: false }, async (cloud) => {
    const request = { target, onlyStale: options.stale === true, isDry: options.dryRun === true };
    const ordered = await orderReplacement(cloud, request);
    console.log(orderLines(ordered, request.isDry).join("\n"));
    if (request.isDry) return console.log("Dry run: nothing was changed.");
    if (ordered.order.nodes === "") return;
    if (!options.wait) return console.log("To follow it: slurmburst status. To end it: slurmburst replace --cancel");
    const { state, text } = await awaitReplacement(cloud, ordered.order, (line, part) => {
      eraseProgress();
      console.log(printable(line));
      showProgress(part ? `${part.done} of ${part.total} replaced` : "Waiting", part);
    }).finally(endProgress);
    if (state !== "done") throw new Error(text);
    console.log(text);
  });
}

async function cancel(target: string | undefined, location: string): Promise<void> {
  const { openBucket } = await import("../operator-access.ts");
  const { cancelReplacement } = await import("../../../shared/workflows/operator/replace.ts");
  const { ports, config } = await openBucket(location);
  const names = await cancelReplacement(ports, config, target);
  console.log(
    names.length === 0
      ? "There is no order to cancel."
      : `Cancelled for ${compressHostlist(names)}. The next sync pass returns the nodes that still have their old VMs.`,
  );
}
