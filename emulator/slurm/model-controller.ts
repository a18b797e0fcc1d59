import type { Timeline } from "../timeline.ts";
import { ModelCluster } from "./model-cluster.ts";
import { scanDueMs, scanPower } from "./model-power.ts";
import { JobQueue } from "./model-queue.ts";
import type { SlurmModelOptions } from "./model-settings.ts";
import { contactDueMs, makeContact } from "./model-slurmd.ts";

/** Moves the model through time. Deadlines are derived from the state, so one timer serves all, and none runs idle. */
export class ModelController {
  readonly cluster: ModelCluster;
  readonly queue: JobQueue;
  isRunning = true;
  readonly #timeline: Timeline;
  #scanAtMs = Infinity;
  #timer: { atMs: number; cancel: () => void } | undefined;

  constructor(timeline: Timeline, options: SlurmModelOptions) {
    this.#timeline = timeline;
    this.cluster = new ModelCluster(options, () => timeline.nowMs());
    this.queue = new JobQueue(this.cluster);
  }

  /** Follows each change: draws its consequences, sets the timer, and calls the hooks. */
  settle(): void {
    this.#wakeAt(this.isRunning ? this.#advance() : Infinity);
    const { outbox } = this.cluster;
    while (outbox.length > 0) outbox.shift()?.();
  }

  #advance(): number {
    const { cluster, queue } = this;
    const nowMs = cluster.nowMs();
    for (const node of cluster.nodes.values()) {
      while (contactDueMs(cluster, node) <= nowMs) makeContact(cluster, queue, node);
    }
    let dueMs = queue.advance();
    let scanMs = Infinity;
    for (const node of cluster.nodes.values()) {
      dueMs = Math.min(dueMs, contactDueMs(cluster, node));
      scanMs = Math.min(scanMs, scanDueMs(cluster, node));
    }
    // Scans keep a fixed beat. One that is due this instant stays due, so that a stream of calls cannot put it off.
    const intervalMs = scanMs === 0 ? cluster.timers.minScanIntervalMs : cluster.timers.scanIntervalMs;
    const beatMs = Math.ceil(Math.max(scanMs, nowMs + 1) / intervalMs) * intervalMs;
    if (this.#scanAtMs > nowMs) this.#scanAtMs = beatMs;
    return Math.min(dueMs, this.#scanAtMs);
  }

  #wakeAt(atMs: number): void {
    if (this.#timer?.atMs === atMs) return;
    this.#timer?.cancel();
    this.#timer = undefined;
    if (atMs === Infinity) return;
    const cancel = this.#timeline.after(atMs - this.cluster.nowMs(), () => {
      this.#timer = undefined;
      if (this.#scanAtMs <= this.cluster.nowMs()) {
        this.#scanAtMs = Infinity;
        scanPower(this.cluster, this.queue);
      }
      this.settle();
    });
    this.#timer = { atMs, cancel };
  }
}
