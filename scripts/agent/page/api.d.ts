/** The agent's answers, for the page's JSDoc. Browsers load the .js files as they are, so nothing is compiled. */
import type { Census, NodeWithCondition } from "../../../shared/core/status/census.ts";
import type { NodeFailure } from "../../../shared/core/status/failures.ts";
import type { Phase } from "../../../shared/core/status/node-condition.ts";
import type { FleetStatus, JobRow, Story } from "../../../shared/core/status/types.ts";

export type { Census, Phase, Story };
export type Fleet = FleetStatus;
export type ApiNode = NodeWithCondition & { nodeset: string | null };
export type JobNames = Map<number, string>;

export interface Cloud {
  fleet: Fleet | null;
  failures: NodeFailure[];
  syncedAtMs: number | null;
  pilots?: { syncedAtMs: number; isSeen: boolean };
  appliedVersion: string;
  cluster: string;
  nowMs: number;
}

export interface Answers {
  fleet: Cloud;
  counts: Census;
  nodes: ApiNode[];
  jobs: JobRow[];
}
