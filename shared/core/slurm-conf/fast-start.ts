/** What `fast_start` adds to cloud.conf. */
import type { Config } from "../config/types.ts";
import { assignments } from "./lines.ts";
import { isAtLeast } from "./release.ts";

export const PROLOG_NAME = "slurmburst-prolog";
/** From this release Slurm runs every PrologSlurmctld line. Earlier ones run the last. */
export const SEVERAL_PROLOGS_FROM = "24.05";
/** The prolog looks for the first words, and without them runs the site's prolog itself. */
const RUNS_EACH = "# This Slurm runs each PrologSlurmctld itself.";

export interface PrologSite {
  /** slurm.conf names a PrologSlurmctld of the site's. */
  hasOwn: boolean;
  /** Only an installed prolog knows where slurm.conf is, and so can find the site's. */
  isInstalled: boolean;
}

export function isOurProlog(path: string): boolean {
  return path.endsWith(`/${PROLOG_NAME}`);
}

/** Where Slurm runs several, it starts the job when the first has ended. Ours would then cut the site's short. */
export function namesProlog(slurmVersion: string, site?: PrologSite): boolean {
  return !site?.hasOwn || (site.isInstalled && !isAtLeast(slurmVersion, SEVERAL_PROLOGS_FROM));
}

export function prologLines(resumeProgram: string, slurmVersion: string, site?: PrologSite): string[] {
  const path = resumeProgram.replace(/[^/]*$/, PROLOG_NAME);
  return [
    ...(isAtLeast(slurmVersion, SEVERAL_PROLOGS_FROM) ? [RUNS_EACH] : []),
    ...assignments({ PrologSlurmctld: namesProlog(slurmVersion, site) ? path : undefined }),
  ];
}

/** By default a batch job may wait 3 s for the scheduler, which runs at most once a second even without a delay. */
export function schedulerParameters({ fast_start, cloud_parameters }: Config): string[] {
  const given = cloud_parameters.scheduler_parameters;
  return !fast_start || given.some((word) => /^batch_sched_delay=/i.test(word))
    ? given
    : [...given, "batch_sched_delay=0"];
}

/** 22.05 scans within a second of any allocation. Later releases can miss one, and scan again only after 10 s. */
export function powerSaveParameters({ fast_start }: Config, slurmVersion: string): string[] {
  return fast_start && isAtLeast(slurmVersion, "23.02") ? ["power_save_interval=1"] : [];
}
