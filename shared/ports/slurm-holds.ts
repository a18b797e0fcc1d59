import type { FullBudget, HoldableJob, HoldChange } from "../core/budgets/holds.ts";

/** What budgets need of Slurm. A call about jobs throws when `slurmctld` cannot be reached. */
export interface SlurmHolds {
  /** The jobs that are pending, configuring or running. */
  readHoldable(): Promise<HoldableJob[]>;
  /** Changes those of the jobs that Slurm allows. If it refused any, this returns what it said. */
  changeHolds(ids: string[], change: HoldChange): Promise<string | undefined>;
  /** Tells job_submit.lua which budgets are full, in the order in which it is to try them. */
  setFullBudgets(full: FullBudget[]): Promise<void>;
}
