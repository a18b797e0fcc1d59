import { execFileSync } from "node:child_process";
import { existsSync, realpathSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import { InputError } from "../../shared/core/failure.ts";

export interface SlurmPrograms {
  /** The folder of `sbatch`, `scontrol` and the other client commands. */
  binDir: string;
  slurmctld: string;
  slurmd: string;
  slurmstepd: string;
  munged: string;
  /** Set for an unpacked Slurm, whose plugins are not where it was built to look. */
  pluginDir?: string;
  /** Such as `24.11.5`. */
  version: string;
}

const CHECKOUT_SLURM = join(import.meta.dirname, "../../.tools/slurm");
/** An ordinary user's PATH lacks the folders of daemons. */
const SYSTEM_FOLDERS = ["/usr/local/bin", "/usr/local/sbin", "/usr/bin", "/usr/sbin"];

/** The Slurm unpacked in `unpackedDir` (with `bin` and `plugins`), else an installed one. */
export function findSlurmPrograms(unpackedDir = CHECKOUT_SLURM): SlurmPrograms {
  const isUnpacked = existsSync(join(unpackedDir, "bin/slurmctld"));
  const folders = isUnpacked
    ? [join(unpackedDir, "bin")]
    : [...(process.env.PATH ?? "").split(delimiter).filter(Boolean), ...SYSTEM_FOLDERS];
  const find = (name: string): string => {
    const path = folders.map((folder) => join(folder, name)).find((candidate) => existsSync(candidate));
    if (path) return path;
    throw new InputError(
      `A local cluster needs the program ${name}, which was not found. Run ./scripts/setup, or install Slurm and ` +
        "munge (on Debian: apt-get install slurmctld slurmd slurm-client munge).",
    );
  };
  const slurmctld = find("slurmctld");
  return {
    binDir: dirname(find("scontrol")),
    slurmctld,
    slurmd: find("slurmd"),
    slurmstepd: find("slurmstepd"),
    munged: find("munged"),
    pluginDir: isUnpacked ? realpathSync(join(unpackedDir, "plugins")) : undefined,
    version: versionOf(slurmctld),
  };
}

function versionOf(slurmctld: string): string {
  // Without SLURM_CONF, Slurm's programs ask DNS for a controller.
  const env = { ...process.env, SLURM_CONF: "/dev/null" };
  const text = execFileSync(slurmctld, ["-V"], { env, encoding: "utf8" });
  return /\d+\.\d+\.\d+/.exec(text)?.[0] ?? text.trim();
}
