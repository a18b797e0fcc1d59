import type { Command } from "commander";
import type { SyncOutcome } from "../../../shared/workflows/operator/sync-now.ts";
import { configLocation } from "../context.ts";
import { formatTable } from "../plain-table.ts";
import { withCode } from "../code-spans.ts";
import { formatJson } from "../printable.ts";

const IDLE_TEXTS: Record<string, string> = {
  "dry run": "Dry run: nothing was changed.",
  paused: "The cluster is paused, so nothing was changed. To go on: slurmburst unpause",
  shadow: "The cluster is in shadow mode, so nothing was changed.",
};

export function register(program: Command): void {
  program
    .command("sync")
    .description("make one sync pass now, on a fresh report from the controller")
    .option("--dry-run", "print what the pass would do and why, and change nothing")
    .option("--json", "print the result as JSON")
    .action(async (options: { dryRun?: boolean; json?: boolean }, command: Command) => {
      const location = configLocation(command);
      const { withCloud } = await import("../operator-access.ts");
      const { syncNow } = await import("../../../shared/workflows/operator/sync-now.ts");
      const outcome = await withCloud(location, { showsProgress: false }, (cloud) =>
        syncNow(cloud, { isDry: options.dryRun }),
      );
      if (options.json) console.log(formatJson(outcome));
      else print(outcome);
      if (outcome.problem) throw new Error(outcome.problem);
    });
}

function print({ events, idleBecause, problem }: SyncOutcome): void {
  const rows = events.map(({ nodes, kind, code, text, job }) => [
    nodes || "-",
    code ? `${kind}:${code}` : kind,
    job === undefined ? text : `${text} (job ${job})`,
  ]);
  if (rows.length > 0) console.log(withCode(formatTable(["NODES", "EVENT", "WHAT AND WHY"], rows)));
  else if (!problem) console.log("Nothing to do.");
  if (idleBecause) console.log(IDLE_TEXTS[idleBecause]);
}
