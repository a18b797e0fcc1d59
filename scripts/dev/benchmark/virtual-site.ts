import { VirtualCluster, type VirtualOptions } from "../simulator/virtual/cluster.ts";
import { parseConfig } from "../../../shared/core/config/reading/parse.ts";
import { SYNC_PERIOD_SECONDS } from "../../../shared/core/deployment/resources.ts";
import { runScheduledSync } from "../../../shared/workflows/steps/scheduled-sync.ts";
import { WarmUps } from "../../../shared/workflows/steps/warm-up.ts";
import { verify } from "./figure.ts";
import { RESUME_TIMEOUT_SECONDS, siteFiles } from "./site.ts";

const STEP_MS = 1000;
const WAIT_LIMIT_MS = 3_600_000;
const SYNC_PERIOD_MS = SYNC_PERIOD_SECONDS * 1000;

/**
 * The virtual cluster with Compute's documented limits and usual timings, and the whole work of each scheduled pass.
 */
export class VirtualSite extends VirtualCluster {
  passes = 0;
  readonly #warmUps = new WarmUps();

  /** Returns after the first passes, at a moment of the scheduler's period that depends on the seed. */
  static async start(nodes: number, seed: number, more: Partial<VirtualOptions> = {}): Promise<VirtualSite> {
    const timers = { resumeTimeoutMs: RESUME_TIMEOUT_SECONDS * 1000 };
    const site = new VirtualSite({ loaded: parseConfig(siteFiles({ nodes })), seed, timers, ...more });
    await site.timeline.runFor((2 + site.timeline.random()) * SYNC_PERIOD_MS);
    return site;
  }

  override sync(): Promise<number> {
    this.passes++;
    return this.functions.invoke("slurmsync", async (cloud) =>
      this.#warmUps.afterPass(cloud, await runScheduledSync(cloud)),
    );
  }

  /** Submits jobs that fill this many nodes, and returns their ids. */
  fill(nodes: number, { nodeCount, durationMs }: { nodeCount: number; durationMs: number }): number[] {
    return Array.from({ length: Math.ceil(nodes / nodeCount) }, (_, index) =>
      this.slurm.submit({ nodeCount: Math.min(nodeCount, nodes - index * nodeCount), durationMs }),
    );
  }

  async until(what: string, isDone: () => boolean, stepMs = STEP_MS): Promise<void> {
    for (let waitedMs = 0; !isDone(); waitedMs += stepMs) {
      verify(waitedMs < WAIT_LIMIT_MS, `waited a virtual hour for ${what}`);
      await this.timeline.runFor(stepMs);
    }
  }

  verifyNoError(): void {
    const error = this.logs.find(({ level }) => level === "error");
    verify(error === undefined, `${error?.source} logged "${error?.message}" with ${JSON.stringify(error?.fields)}`);
    verify(this.ungranted.length === 0, `calls were refused: ${this.ungranted.join(", ")}`);
  }

  /** Returns what gives the documents that were read, written and deleted since now. */
  countDocuments(): () => { reads: number; writes: number; deletes: number } {
    const { counters } = this.firestore;
    const before = { ...counters };
    return () => ({
      reads: counters.reads - before.reads,
      writes: counters.writes - before.writes,
      deletes: counters.deletes - before.deletes,
    });
  }
}
