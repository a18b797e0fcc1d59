/** The agent's answers, for the page's JSDoc. Browsers load the .js files as they are, so nothing is compiled. */
import type { Standing } from "../../../shared/core/budgets/standing.ts";
import type { Wait } from "../../../shared/core/change/formats.ts";
import type { Census, NodeCount, NodeWithCondition } from "../../../shared/core/status/census.ts";
import type { NodeFailure } from "../../../shared/core/status/failures.ts";
import type { Phase } from "../../../shared/core/status/node-condition.ts";
import type { Trend } from "../../../shared/core/status/trend.ts";
import type { FleetStatus, JobRow, Story } from "../../../shared/core/status/types.ts";

export type { Census, Phase, Standing, Story, Trend };
export type Fleet = FleetStatus;
export type ApiNode = NodeWithCondition & { nodeset: string | null };
export type JobNames = Map<number, string>;

export interface Cloud {
  fleet: Fleet | null;
  failures: NodeFailure[];
  syncedAtMs: number | null;
  pilots?: { syncedAtMs: number; isSeen: boolean };
  trend?: Trend;
  appliedVersion: string;
  cluster: string;
  nowMs: number;
}

export interface Answers {
  fleet: Cloud;
  counts: Census;
  nodes: ApiNode[];
  jobs: JobRow[];
  changes: { waiting: (Wait & { summary: string })[]; kept: { summary: string }[] };
  spares: NodeCount;
  budgets: Standing[];
}
