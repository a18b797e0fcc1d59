/** The agent's answers, for the page's JSDoc. Browsers load the .js files as they are, so nothing is compiled. */
import type { FleetStatus, JobRow, NodeRow, Story, VmGroup } from "../../../shared/core/status/types.ts";

export type { Story };
export type Fleet = FleetStatus;
export type ApiNode = NodeRow & { nodeset: string | null; vm?: Omit<VmGroup, "nodes"> | null };
export type JobNames = Map<number, string>;

export interface Cloud {
  fleet: Fleet | null;
  syncedAtMs: number | null;
  pilots?: { syncedAtMs: number; isSeen: boolean };
  appliedVersion: string;
  cluster: string;
  nowMs: number;
}

export interface Answers {
  fleet: Cloud;
  nodes: ApiNode[];
  jobs: JobRow[];
}
