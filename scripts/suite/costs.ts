import type { Task } from "./tasks.ts";

type Cost = Pick<Task, "seconds" | "cores">;

/** Of a check, and of whatever is not listed below. */
export const SHORT_COST: Cost = { seconds: 10, cores: 1 };

export const LONG_FILES: Record<string, Cost> = {
  "test/e2e/faults.test.ts": { seconds: 240, cores: 0.4 },
  "test/simulation.test.ts": { seconds: 200, cores: 1.5 },
  "test/e2e/capacity.test.ts": { seconds: 170, cores: 0.4 },
  "test/e2e/jobs.test.ts": { seconds: 150, cores: 0.4 },
  "test/contract/slurm.test.ts": { seconds: 140, cores: 0.4 },
  "test/e2e/pilots.test.ts": { seconds: 130, cores: 0.4 },
  "test/package/installed.test.ts": { seconds: 120, cores: 1 },
  "test/infra/engine.test.ts": { seconds: 110, cores: 1 },
};
