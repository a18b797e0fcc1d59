import { createInterface } from "node:readline";
import type { Command } from "commander";
import { kindOf, nounFor } from "../../../shared/core/machines/kind.ts";
import type { Stock } from "../../../shared/workflows/operator/inventory.ts";
import { configLocation } from "../context.ts";
import { countedNouns } from "../machine-nouns.ts";
import { formatTable } from "../plain-table.ts";
import { withCode } from "../code-spans.ts";
import { formatJson, printable } from "../printable.ts";
import { endProgress, showProgress } from "../progress-line.ts";

const STILL_PAUSED = "The cluster stays paused. To use it again: slurmburst unpause";

export function register(program: Command): void {
  program
    .command("purge")
    .description("pause the cluster and delete every VM and pilot of it, held ones and those with running jobs too")
    .option("-y, --yes", "do not ask")
    .option("--json", "print the result as JSON, and the rest on stderr")
    .action(async (options: { yes?: boolean; json?: boolean }, command: Command) => {
      const location = configLocation(command);
      const { pilotsOf, withCloud } = await import("../operator-access.ts");
      const { purge } = await import("../../../shared/workflows/operator/purge.ts");
      const say = options.json ? console.error : console.log;
      const outcome = await withCloud(location, { showsProgress: true }, async (cloud) => {
        const cluster = (await cloud.ports.loadConfig()).config.slurm_cluster_name;
        const pilots = await pilotsOf(cloud);
        const noun = pilots ? "VM or pilot" : "VM";
        const question = `Pause cluster ${cluster}, and delete every ${noun} of it, also under running jobs? [yes/no] `;
        showProgress("Looking for what the cluster has");
        return purge(
          cloud,
          async (stock) => {
            endProgress();
            say(describeStock(stock, `Found no ${noun} of cluster ${cluster}.`));
            return options.yes ?? ask(question);
          },
          pilots,
          (part) => showProgress(`${part.done} of ${part.total} deleted`, part),
        ).finally(endProgress);
      });
      if (options.json) console.log(formatJson(outcome));
      if (!outcome.isConfirmed) throw new Error("Nothing was deleted. Answer yes, or pass --yes.");
      const deleted = `Deleted ${countedNouns(outcome.deleted.map((vm) => nounFor(kindOf(vm))))}`;
      if (outcome.isComplete) return say(`${deleted}, and none is left. ${STILL_PAUSED}`);
      const causes = [`${deleted}, but the purge is not complete:`, ...outcome.problems].join("\n  ");
      throw new Error(`${causes}\nMend that and run it again. ${STILL_PAUSED}`);
    });
}

function describeStock({ vms, creates, queues, doubts }: Stock, ifEmpty: string): string {
  const rows = vms
    .toSorted((a, b) => a.name.localeCompare(b.name, "en", { numeric: true }))
    .map((vm) => [vm.name, vm.id, vm.zone, vm.state, vm.machineType, vm.isHeld ? "held" : ""]);
  const headings = ["NAME", "ID", "ZONE", "STATE", "MACHINE TYPE", "HOLD"];
  return [
    rows.length > 0 ? formatTable(headings, rows) : ifEmpty,
    ...(creates.length > 0 ? [`Create operations under way, whose VMs go too: ${creates.length}`] : []),
    ...(queues.length > 0 ? [`Managed groups, which go with their templates: ${queues.length}`] : []),
    ...doubts.map((doubt) => `There may be more. ${withCode(printable(doubt))}`),
  ].join("\n");
}

/** Asks a yes-or-no question. The end of the input counts as no. */
async function ask(question: string): Promise<boolean> {
  process.stderr.write(question);
  const lines = createInterface({ input: process.stdin });
  const first = await lines[Symbol.asyncIterator]().next();
  lines.close();
  // A pipe that its writer keeps open would keep this process alive.
  process.stdin.destroy();
  if (!process.stdin.isTTY || first.done) process.stderr.write("\n");
  return !first.done && /^y(es)?$/i.test(first.value.trim());
}
