import { createReadStream } from "node:fs";
import { readFile } from "node:fs/promises";
import { pipeline } from "node:stream/promises";
import type { Command } from "commander";
import type { PilotFiles } from "../../../shared/adapters/condor/output.ts";
import { connect, groupBySite, type SiteOptions } from "./sites.ts";
import { formatJson } from "../printable.ts";

export async function printOutput(
  reference: string,
  options: SiteOptions & { json?: boolean },
  command: Command,
): Promise<void> {
  const { stdout, stderr } = await filesOf(reference, options, command);
  if (stdout === undefined && stderr === undefined) {
    throw new Error(`${reference} has returned no output. \`slurmburst pilot status\` tells whether it has run.`);
  }
  if (options.json)
    return console.log(formatJson({ reference, stdout: await textOf(stdout), stderr: await textOf(stderr) }));
  await copy(stdout, process.stdout);
  await copy(stderr, process.stderr);
}

export async function printLog(reference: string, options: SiteOptions, command: Command): Promise<void> {
  const { log } = await filesOf(reference, options, command);
  if (log === undefined)
    throw new Error(`${reference} has no event log here. A remote schedd gives it out once the pilot has started.`);
  await copy(log, process.stdout);
}

async function filesOf(reference: string, options: SiteOptions, command: Command): Promise<PilotFiles> {
  const [group] = await groupBySite([reference], options, command);
  return group ? connect(group.site).files(reference) : {};
}

async function textOf(path: string | undefined): Promise<string> {
  return path === undefined ? "" : readFile(path, "utf8");
}

async function copy(path: string | undefined, to: NodeJS.WritableStream): Promise<void> {
  if (path !== undefined) await pipeline(createReadStream(path), to, { end: false });
}
