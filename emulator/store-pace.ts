import type { Timeline } from "./timeline.ts";

/** How slow Firestore or Cloud Storage is. A model without one answers at once. */
export interface StorePace {
  /** How long the next write takes. */
  writeMs(): number;
  /**
   * How long a write keeps others from its Firestore document. Cloud Storage's limit for a name is documented, so its
   * model always has that.
   */
  documentGapMs: number;
}

/** Google publishes no latency. This range is an assumption, for a function in the store's region. */
const WRITE_MS = { least: 20, most: 100 } as const;
/** Google no longer publishes a rate for one document. Its older rule was one write a second. */
const DOCUMENT_GAP_MS = 1000;

/** The pace of the real services. The latencies are drawn from `source`. */
export function cloudPace(source: Pick<Timeline, "random">): StorePace {
  return {
    writeMs: () => WRITE_MS.least + Math.floor(source.random() * (WRITE_MS.most - WRITE_MS.least + 1)),
    documentGapMs: DOCUMENT_GAP_MS,
  };
}

export function sleepOn(timeline: Timeline, durationMs: number): Promise<void> {
  return new Promise((resolve) => timeline.after(durationMs, resolve));
}
