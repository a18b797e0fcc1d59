import type { VirtualCluster } from "../virtual/cluster.ts";
import { watchCallers } from "./callers.ts";
import type { Checking } from "./checking.ts";
import { watchCounts } from "./counts.ts";
import { watchCreations } from "./creations.ts";
import { watchDeletions } from "./deletions.ts";
import { watchJobs } from "./jobs.ts";
import { watchNodeChanges } from "./node-changes.ts";
import { StoredReports } from "./stored-reports.ts";
import type { Witness } from "./witness.ts";

export interface Violation {
  promise: string;
  text: string;
  atMs: number;
}

/** Each looks at one kind of act, at the moment when it could break a promise. */
const CHECKS = [watchCallers, watchCounts, watchCreations, watchDeletions, watchJobs, watchNodeChanges];

/** Starts the checks that hold on every site, and collects the violations of all checks. */
export class Invariants {
  readonly violations: Violation[] = [];
  readonly #cluster: VirtualCluster;

  constructor(cluster: VirtualCluster, witness: Witness) {
    this.#cluster = cluster;
    const reports = new StoredReports(cluster);
    const checking: Checking = { cluster, witness, reports, fail: (promise, text) => this.fail(promise, text) };
    for (const watch of CHECKS) watch(checking);
  }

  fail(promise: string, text: string): void {
    this.violations.push({ promise, text, atMs: this.#cluster.timeline.nowMs() });
    this.#cluster.note("VIOLATION", `${promise}: ${text}`);
  }
}
