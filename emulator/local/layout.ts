import { join, resolve } from "node:path";

/** Where a local cluster keeps its things. */
export interface Layout {
  dir: string;
  /** For a shell to source. It exists only while the cluster is ready. */
  envFile: string;
  bin: string;
  log: string;
  /** Everything that does not outlive one run. */
  run: string;
  /** slurm.conf with the generated files and the hooks beside it, Slurm's state, the spool and Slurm's own logs. */
  slurm: string;
  /** The private HTCondor pool, if there are pilots. */
  condor: string;
  pidsFile: string;
  controlUrlFile: string;
  /** Says that the folder is a local cluster's, so that `up` may empty the folders above. */
  markerFile: string;
}

export function layoutOf(path: string): Layout {
  const dir = resolve(path);
  return {
    dir,
    envFile: join(dir, "env"),
    bin: join(dir, "bin"),
    log: join(dir, "log"),
    run: join(dir, "run"),
    slurm: join(dir, "slurm"),
    condor: join(dir, "slurm/condor"),
    pidsFile: join(dir, "pids"),
    controlUrlFile: join(dir, "run/control-url"),
    markerFile: join(dir, ".slurmburst-local"),
  };
}
