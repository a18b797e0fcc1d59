import { existsSync } from "node:fs";
import { hostname } from "node:os";
import type { Environment } from "../../../shared/adapters/connection.ts";
import { pingControllers } from "../../../shared/adapters/slurm/controller-load.ts";
import { type SlurmLocation, slurmRunner } from "../../../shared/adapters/slurm/run.ts";
import type { Config } from "../../../shared/core/config/types.ts";
import { type Control, hasBackup } from "../../../shared/core/controller/lease.ts";
import { InputError } from "../../../shared/core/machines/failure.ts";
import type { Log } from "../../../shared/ports/log.ts";
import { restartNow } from "../../controller/exit.ts";
import { slurmConfPathOf } from "../controller-files.ts";
import { readSlurmConfValues } from "../slurm-conf.ts";
import { serialPath } from "./slurm-copy.ts";

/** This host among several controllers. */
export interface Place {
  /** Its name in slurm.conf. */
  host: string;
  /** The primary's is 0. */
  rank: number;
}

/**
 * Undefined where the agent is the only one. A host that has been one of two stays so while slurm.conf says that,
 * since otherwise taking the key out of the configuration would make both agents active.
 */
export async function findPlace(config: Config, env: Environment): Promise<Place | undefined> {
  const confPath = slurmConfPathOf(env);
  const wasPaired = existsSync(serialPath(confPath));
  if (!hasBackup(config) && !wasPaired) return undefined;
  const hosts = await controllersIn(confPath);
  const own = env.SLURMBURST_CONTROLLER_HOST || hostname();
  const rank = hosts.findIndex((names) => names.split(",").some((name) => name === own || name === own.split(".")[0]));
  const host = hosts[rank];
  if (host === undefined && (hosts.length > 1 || wasPaired)) {
    throw new InputError(
      `This host, ${own}, is not among the controllers in ${confPath}: ${hosts.join(", ")}. Run the agent on one of them, or set SLURMBURST_CONTROLLER_HOST to this host's name there.`,
    );
  }
  return host !== undefined && hosts.length > 1 ? { host, rank } : undefined;
}

/** An agent takes its place at its start, so it starts anew when a backup controller is added or removed. */
export async function restartIfMoved(
  place: Place | undefined,
  config: Config,
  env: Environment,
  log: Log,
): Promise<void> {
  const now = await findPlace(config, env);
  if (now?.host === place?.host && now?.rank === place?.rank) return;
  log.info("The controllers have changed, so the agent restarts");
  restartNow();
}

/** The controllers' names, the primary first. Slurm still reads the two older keys. */
async function controllersIn(confPath: string): Promise<string[]> {
  const valuesOf = (key: string): Promise<string[]> => readSlurmConfValues(confPath, key);
  const hosts = await valuesOf("SlurmctldHost");
  if (hosts.length > 0) return hosts.map((host) => host.replace(/\(.*/, ""));
  return [...(await valuesOf("ControlMachine")), ...(await valuesOf("BackupController"))];
}

/**
 * The first slurmctld that is up is the one in control, unless it is a backup that has yet to take over. Such a backup
 * answers a ping too, but nothing else.
 */
export async function readControl(location: SlurmLocation): Promise<Control> {
  const firstUp = async (): Promise<number> => (await pingControllers(location)).indexOf(true);
  let first = await firstUp();
  if (first > 0) {
    const isAnswered = await slurmRunner(location)("scontrol", ["show", "licenses"]).then(
      () => true,
      () => false,
    );
    // The answer may have come from a primary that has just returned.
    first = isAnswered ? await firstUp() : -1;
  }
  if (first < 0) return "unknown";
  return first === location.rank ? "here" : "elsewhere";
}
