/** Reads a copy of slurm-gcp's bucket folder. */
import { readdir, readFile, stat } from "node:fs/promises";
import { dirname, join } from "node:path";
import { openConfigSource } from "../../../shared/adapters/config-source.ts";
import { unlessMissing } from "../../../shared/adapters/spool/durable-files.ts";
import { joinDocuments } from "../../../shared/core/config/reading/documents.ts";
import type { ConfigFile } from "../../../shared/core/config/reading/files.ts";
import { Findings } from "../../../shared/core/config/reading/findings.ts";
import { type LoadedConfig, parseConfig, refuseFaults } from "../../../shared/core/config/reading/parse.ts";
import { InputError } from "../../../shared/core/machines/failure.ts";

/** A controller behind a network attachment leaves its address in this file, beside config.yaml. */
const ADDRESS_FILE = "controller_addr.yaml";
const LOGIN_FOLDER = "login_group_configs";

export async function readOldConfig(location: string): Promise<LoadedConfig & { folder: string }> {
  if (location.startsWith("gs://")) {
    throw new InputError(`migrate reads a folder on this machine. Copy ${location} to one, and name that.`);
  }
  const source = await openConfigSource(location, {});
  const files = await source.read();
  const folder = (await stat(source.location)).isDirectory() ? source.location : dirname(source.location);
  const address = await unlessMissing(readFile(join(folder, ADDRESS_FILE), "utf8"));
  const loaded = parseConfig(files.map((file, index) => (index === 0 && address ? withAddress(file, address) : file)));
  refuseFaults(loaded.config);
  return { ...loaded, folder, cautions: [...(loaded.cautions ?? []), ...(await loginGroupCautions(folder))] };
}

/** A group's file has its mounts and its scripts' time limit. All else about its VMs is known only to Terraform. */
async function loginGroupCautions(folder: string): Promise<string[]> {
  const names = (await unlessMissing(readdir(join(folder, LOGIN_FOLDER)))) ?? [];
  return names
    .filter((name) => name.endsWith(".yaml"))
    .sort()
    .map(
      (name) =>
        `${LOGIN_FOLDER}/${name}: these login nodes stay slurm-gcp's. To have the stack make new ones, add a login block, and copy this file's network_storage to login_network_storage and its startup_scripts_timeout to login_startup_scripts_timeout.`,
    );
}

function withAddress(main: ConfigFile, text: string): ConfigFile {
  const findings = new Findings(main.name);
  const tree = joinDocuments(main, [], findings);
  if (!tree?.controller_network_attachment) return main;
  const stored = joinDocuments({ name: ADDRESS_FILE, text }, [], findings);
  if (stored === undefined) throw findings.toError();
  return { name: main.name, text: JSON.stringify({ ...tree, slurm_control_addr: stored.slurm_control_addr }) };
}
