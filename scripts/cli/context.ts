import type { Command } from "commander";
import type { LoadedConfig } from "../../shared/core/config/reading/parse.ts";
import { InputError } from "../../shared/core/machines/failure.ts";

/** `--config`, wherever it stands on the command line, else the environment's. */
export function namedConfig(command: Command): string | undefined {
  const { config } = command.optsWithGlobals<{ config?: string }>();
  return config ?? (process.env.SLURMBURST_CONFIG || process.env.SLURM_CONFIG_YAML);
}

export function configLocation(command: Command): string {
  const location = namedConfig(command);
  if (!location) {
    throw new InputError("No configuration was named. Pass --config PATH or gs://..., or set SLURMBURST_CONFIG.");
  }
  return location;
}

export async function loadConfig(command: Command): Promise<LoadedConfig & { location: string }> {
  const location = configLocation(command);
  const { openConfigSource } = await import("../../shared/adapters/config-source.ts");
  const { parseConfig } = await import("../../shared/core/config/reading/parse.ts");
  const source = await openConfigSource(location, process.env);
  return { ...parseConfig(await source.read()), location: source.location };
}
