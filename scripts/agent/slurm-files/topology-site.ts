import { readFile, readlink } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { BLOCK_PLUGIN, TREE_PLUGIN } from "../../../shared/core/machines/placement.ts";
import { HEADER } from "../../../shared/core/slurm-conf/lines.ts";
import { type TopologySite, YAML_FILE } from "../../../shared/core/slurm-conf/topology-choice.ts";
import { followIncludes, unlessAbsent } from "../slurm-conf.ts";

/** Reads what the site has of its own, in slurm.conf and in `dir`, where the generated files go. */
export async function readTopologySite(confPath: string, dir = dirname(confPath)): Promise<TopologySite> {
  // A plugin that the site names after a copy counts too, since cloud_topology.conf must suit it.
  const { pairs, hasCopy } = await followIncludes(confPath, { skipped: "cloud.conf", readsCopy: true });
  // Some sites copy cloud.conf into slurm.conf. There the generated line is the one right after TreeWidth.
  const isOwn = ([key]: [string, string], at: number): boolean =>
    key === "topologyplugin" && !(hasCopy && pairs[at - 1]?.[0] === "treewidth");
  return {
    plugin: pairs.findLast(isOwn)?.[1],
    linesFor: await ownLinesFor(join(dir, "topology.conf")),
    yamlBy: await authorOf(join(dir, YAML_FILE)),
  };
}

async function ownLinesFor(path: string): Promise<string | undefined> {
  if (await linksTo(path, "cloud_topology.conf")) return undefined;
  const { settings, hasCopy } = await followIncludes(path, { skipped: "cloud_topology.conf" });
  if (hasCopy) return undefined;
  if (settings.has("blockname")) return BLOCK_PLUGIN;
  return settings.has("switchname") ? TREE_PLUGIN : undefined;
}

/** slurm-gcp links the file to its cloud_topology.yaml. Slurm, too, takes a broken link for no file. */
async function authorOf(path: string): Promise<TopologySite["yamlBy"]> {
  const text = await unlessAbsent(readFile(path, "utf8"));
  if (text === undefined) return undefined;
  if (text.startsWith(HEADER)) return "slurmburst";
  const isSlurmGcps = /^# This file is managed by a script/m.test(text) || (await linksTo(path, "cloud_topology.yaml"));
  return isSlurmGcps ? "slurm-gcp" : "site";
}

async function linksTo(path: string, name: string): Promise<boolean> {
  return basename(await readlink(path).catch(() => "")) === name;
}
