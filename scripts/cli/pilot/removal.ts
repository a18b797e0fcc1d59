import { existsSync } from "node:fs";
import type { Command } from "commander";
import { shown } from "../../../shared/adapters/condor/schedd/reference.ts";
import { routeTo } from "../../../shared/adapters/condor/submit/route.ts";
import { InputError } from "../../../shared/core/machines/failure.ts";
import { formatTable } from "../plain-table.ts";
import { askEach, connect, groupBySite, type SiteOptions, sitesInUse } from "./sites.ts";
import { inOrder } from "./status.ts";
import { formatJson } from "../printable.ts";

type Options = SiteOptions & { json?: boolean };

export async function kill(references: string[], options: Options, command: Command): Promise<void> {
  await askEach(
    await groupBySite(references, options, command),
    async (group) => {
      const outcomes = await connect(group.site).remove(group.references);
      return group.references.map((reference, at) => ({ reference, outcome: outcomes[at] ?? "absent" }));
    },
    (found) => {
      const outcomes = inOrder(references, found);
      const rows = outcomes.map(({ reference, outcome }) => [reference, outcome]);
      console.log(options.json ? formatJson(outcomes) : formatTable(["REFERENCE", "OUTCOME"], rows));
    },
  );
}

export async function clean(options: Options, command: Command): Promise<void> {
  const { workingDirectory: folder } = options;
  // Without this check, a misspelt folder in a crontab would be reported as clean for ever.
  if (folder !== undefined && !existsSync(folder))
    throw new InputError(
      `The working directory ${shown(folder)} does not exist. Name the one that you submitted with.`,
    );
  await askEach(
    await sitesInUse(options, command),
    async (site) => {
      const { ce, kind } = routeTo(site);
      const swept = await connect(site).sweep();
      return [{ ce, route: kind, skipped: swept === undefined, folders: 0, remotePilots: 0, ...swept }];
    },
    (results) => {
      const lines = results.map(({ ce, route, skipped, folders, remotePilots }) => {
        const remote = route === "remote" ? `; finished pilots taken off the schedd: ${remotePilots}` : "";
        return `${ce} (${route}): ${skipped ? "skipped, as a clean-up ran within the last minute" : `folders deleted: ${folders}${remote}`}`;
      });
      console.log(options.json ? formatJson(results) : lines.join("\n"));
    },
  );
}
