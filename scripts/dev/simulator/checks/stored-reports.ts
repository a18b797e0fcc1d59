import { OBJECTS } from "../../../../shared/core/deployment/resources.ts";
import type { VirtualCluster } from "../virtual/cluster.ts";

export interface StoredReport {
  /** When the agent began to read Slurm for it. */
  readAtMs: number;
  storedAtMs: number;
}

/** The times of the reports that reached the bucket. */
export class StoredReports {
  readonly #reports: StoredReport[] = [];

  constructor(cluster: VirtualCluster) {
    const { around, timeline } = cluster;
    let readAtMs = 0;
    around.observers.push(({ name, args: [first, second] }) => {
      // Only a report reads all jobs, and it does so before the nodes, so that call dates it.
      if (name === "slurm.readJobs" && first === "all") readAtMs = timeline.nowMs();
      if (name !== "blobs.write" || first !== OBJECTS.report) return;
      const report = { readAtMs, storedAtMs: timeline.nowMs() };
      timeline.after(0, () => cluster.readObject(OBJECTS.report) === second && this.#reports.push(report));
    });
  }

  firstReadAfter(atMs: number): StoredReport | undefined {
    return this.#reports.find(({ readAtMs }) => readAtMs >= atMs);
  }

  newestBefore(atMs: number): StoredReport | undefined {
    return this.#reports.findLast(({ storedAtMs }) => storedAtMs < atMs);
  }
}
