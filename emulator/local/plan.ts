import type { ConfigFile } from "../../shared/core/config/reading/parse.ts";
import type { SlurmPrograms } from "../slurm/programs.ts";

/** What `up` asks of the supervisor. */
export interface Plan {
  dir: string;
  /** The user's configuration, already checked. */
  files: ConfigFile[];
  /** Where it was read from, if edits there are to be followed. */
  configPath?: string;
  programs: SlurmPrograms;
  bootSeconds: number;
  syncSeconds: number;
  slurmd: boolean;
  googleEmulators: boolean;
}

/** What the supervisor has begun to do. It sends these before its answer. */
export interface Step {
  kind: "step";
  text: string;
}

/** The supervisor's one answer. */
export type Outcome = { kind: "ready" } | { kind: "failed"; message: string; isBadInput: boolean };

/**
 * A boot that is long enough to see and short enough not to wait for, and a sync pass six times as often as in
 * production.
 */
export const DEFAULT_SECONDS = { boot: 1, sync: 10 } as const;
