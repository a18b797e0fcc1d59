/** Works out which HTCondor sites a command asks, from its flags, a nodeset, references and the working directory. */
import { existsSync, statSync } from "node:fs";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import type { Command } from "commander";
import { LOCAL_POOL } from "../../../shared/adapters/condor/schedd/api.ts";
import { routeFolder, routesIn, tagFolder } from "../../../shared/adapters/condor/submit/files.ts";
import { parseReference } from "../../../shared/adapters/condor/schedd/reference.ts";
import { type Route, routeTo } from "../../../shared/adapters/condor/submit/route.ts";
import { connectSchedd, type ToolSchedd } from "../../../shared/adapters/condor/schedd/schedd.ts";
import { condorNodesetSchema } from "../../../shared/core/config/schema/condor-schema.ts";
import type { CondorSettings, CondorSite } from "../../../shared/core/config/types.ts";
import { InputError, messageOf } from "../../../shared/core/machines/failure.ts";
import { loadConfig } from "../context.ts";
import { printableLines } from "../printable.ts";
import { withCode } from "../code-spans.ts";

export interface SiteOptions {
  nodeset?: string;
  ce?: string;
  port?: number;
  localSchedd: boolean;
  workingDirectory?: string;
  x509Proxy?: string;
  tokenFile?: string;
  gridEnv?: string;
  daysToKeepLogs?: number;
  daysToKeepRemoteLogs?: number;
}

export type Settings = CondorSite & Partial<CondorSettings>;

export function connect(site: CondorSite): ToolSchedd {
  return connectSchedd(site, process.env, { warn: (text) => console.error(printableLines(text)) });
}

export async function settingsFrom(options: SiteOptions, command: Command): Promise<Settings> {
  const base = options.nodeset === undefined ? defaults() : await nodesetSettings(options.nodeset, command);
  const working_directory = resolve(options.workingDirectory ?? base.working_directory);
  if (existsSync(working_directory) && !statSync(working_directory).isDirectory())
    throw new InputError(
      `The working directory ${working_directory} is a file. Name a folder with --working-directory.`,
    );
  return {
    ...base,
    ce: options.ce ?? base.ce,
    port: options.port ?? base.port,
    use_local_schedd: options.localSchedd && base.use_local_schedd,
    working_directory,
    x509_proxy: options.x509Proxy ?? base.x509_proxy,
    token_file: options.tokenFile ?? base.token_file,
    grid_env: options.gridEnv ?? base.grid_env,
    days_to_keep_logs: options.daysToKeepLogs ?? base.days_to_keep_logs,
    days_to_keep_remote_logs: options.daysToKeepRemoteLogs ?? base.days_to_keep_remote_logs,
  };
}

export function requireCe(options: SiteOptions, { ce }: CondorSite): void {
  if (!options.localSchedd && ce === undefined) throw new InputError("--no-local-schedd needs a CE. Add --ce HOST.");
}

/** The site that the options name; else each one that has files in the working directory; else the local pool. */
export async function sitesInUse(options: SiteOptions, command: Command): Promise<CondorSite[]> {
  const settings = await settingsFrom(options, command);
  requireCe(options, settings);
  const routes = namesSite(options) ? [] : await routesIn(settings.working_directory, settings.port);
  return routes.length > 0 ? routes.map((route) => siteOn(route, settings)) : [settings];
}

/**
 * A reference names only its CE. If the options do not say how the CE is reached, the folder that holds the pilot's
 * files does.
 */
export async function groupBySite(
  references: string[],
  options: SiteOptions,
  command: Command,
): Promise<{ site: CondorSite; references: string[] }[]> {
  const addresses = [...new Set(references)].map((reference) => ({ reference, ...parseReference(reference) }));
  const settings = await settingsFrom(options, command);
  const named = namesSite(options) ? routeTo(settings).ce : undefined;
  const used = options.nodeset === undefined ? await routesIn(settings.working_directory, settings.port) : [];
  const groups = new Map<string, { site: CondorSite; references: string[] }>();
  for (const { reference, ce, tag } of addresses) {
    if (named !== undefined && named !== ce) {
      throw new InputError(
        `${reference} is not a pilot of ${named}. Leave out --ce or --nodeset, or name the right one.`,
      );
    }
    const fits = (route: Route): boolean =>
      route.ce === ce &&
      (options.localSchedd || route.kind === "remote") &&
      existsSync(tagFolder(routeFolder(settings.working_directory, route), tag));
    const known = used.find(fits) ?? { kind: settings.use_local_schedd ? "grid" : "remote", ce, port: settings.port };
    const site = siteOn({ ...known, port: options.port ?? known.port }, settings);
    const key = routeFolder(site.working_directory, routeTo(site));
    groups.set(key, groups.get(key) ?? { site, references: [] });
    groups.get(key)?.references.push(reference);
  }
  return [...groups.values()];
}

/** One site that fails does not hide the others' answers: they are printed, and then its error is thrown. */
export async function askEach<Site, Row>(
  sites: Site[],
  ask: (site: Site) => Promise<Row[]>,
  print: (rows: Row[]) => void,
): Promise<void> {
  const outcomes = await Promise.allSettled(sites.map(ask));
  const answers = outcomes.filter((outcome) => outcome.status === "fulfilled");
  if (answers.length > 0) print(answers.flatMap(({ value }) => value));
  const [first, ...others] = outcomes.flatMap((outcome): unknown[] =>
    outcome.status === "rejected" ? [outcome.reason] : [],
  );
  for (const message of new Set(others.map(messageOf)))
    if (message !== messageOf(first)) console.error(`slurmburst: ${withCode(printableLines(message), process.stderr)}`);
  if (first !== undefined) throw first;
}

export function namesSite({ ce, nodeset }: SiteOptions): boolean {
  return ce !== undefined || nodeset !== undefined;
}

function siteOn({ kind, ce, port }: Route, settings: CondorSite): CondorSite {
  return { ...settings, ce: ce === LOCAL_POOL ? undefined : ce, port, use_local_schedd: kind !== "remote" };
}

function defaults(): Settings {
  const { port, use_local_schedd, days_to_keep_logs, days_to_keep_remote_logs } = condorNodesetSchema.parse({});
  const working_directory = join(process.env.XDG_STATE_HOME || join(homedir(), ".local/state"), "slurmburst/pilots");
  return { port, use_local_schedd, days_to_keep_logs, days_to_keep_remote_logs, working_directory };
}

async function nodesetSettings(name: string, command: Command): Promise<Settings> {
  const nodesets = new Map(Object.entries((await loadConfig(command)).config.nodeset_condor ?? {}));
  const settings = nodesets.get(name)?.condor;
  if (settings) return settings;
  throw new InputError(
    `There is no nodeset_condor named ${JSON.stringify(name)}. The configuration has: ${[...nodesets.keys()].join(", ") || "none"}.`,
  );
}
