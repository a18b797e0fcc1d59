import type { Timeline } from "../timeline.ts";
import { ModelCluster } from "./model-cluster.ts";
import type { ModelNode } from "./model-node.ts";
import { scanDueMs, scanPower } from "./model-power.ts";
import { JobQueue } from "./model-queue.ts";
import type { SlurmModelOptions } from "./model-settings.ts";
import { contactDueMs, makeContact } from "./model-slurmd.ts";

/**
 * Tracks the earliest of the nodes' deadlines. Once every node that had it has dropped it, it is unknown and must be
 * found anew.
 */
class Earliest {
  atMs = Infinity;
  #holders = 0;

  get isKnown(): boolean {
    return this.#holders > 0;
  }

  add(atMs: number): void {
    if (atMs > this.atMs) return;
    this.#holders = atMs === this.atMs ? this.#holders + 1 : 1;
    this.atMs = atMs;
  }

  remove(atMs: number): void {
    if (atMs === this.atMs) this.#holders--;
  }
}

/** Moves the model through time. Deadlines are derived from the state, so one timer serves all, and none runs idle. */
export class ModelController {
  readonly cluster: ModelCluster;
  readonly queue: JobQueue;
  isRunning = true;
  readonly #timeline: Timeline;
  #scanAtMs = Infinity;
  #contact = new Earliest();
  #scan = new Earliest();
  #timer: { atMs: number; cancel: () => void } | undefined;

  constructor(timeline: Timeline, options: SlurmModelOptions) {
    this.#timeline = timeline;
    this.cluster = new ModelCluster(options, () => timeline.nowMs());
    this.queue = new JobQueue(this.cluster);
  }

  /** Called after each change: does what has become due, sets the timer, and calls the hooks. */
  settle(): void {
    this.#conclude(this.isRunning ? this.#advance() : Infinity);
  }

  /** Changes one node and then does as `settle`, but walks over the other nodes and jobs only if the change can concern them. */
  changeNode(node: ModelNode, change: () => void): void {
    const { cluster, queue } = this;
    const nowMs = cluster.nowMs();
    const isQuiet = this.isRunning && this.#contact.atMs > nowMs;
    this.#contact.remove(contactDueMs(cluster, node));
    this.#scan.remove(scanDueMs(cluster, node));
    const isOpen = (): boolean => node.canTakeJob && node.hasRoomFor(1);
    const wasOpen = isOpen();
    change();
    if (!isQuiet) return this.settle();
    const { nodeChanges } = queue;
    this.#makeContacts(node, nowMs);
    const dueMs = !wasOpen && isOpen() ? queue.advance() : queue.advanceOn(node);
    this.#note(node);
    if (queue.nodeChanges !== nodeChanges || !this.#contact.isKnown || !this.#scan.isKnown) this.#noteAll();
    this.#conclude(this.#nextMs(dueMs, nowMs));
  }

  #conclude(nextMs: number): void {
    this.#wakeAt(nextMs);
    const { outbox } = this.cluster;
    while (outbox.length > 0) outbox.shift()?.();
  }

  #advance(): number {
    const nowMs = this.cluster.nowMs();
    for (const node of this.cluster.nodes.values()) this.#makeContacts(node, nowMs);
    const dueMs = this.queue.advance();
    this.#noteAll();
    return this.#nextMs(dueMs, nowMs);
  }

  #makeContacts(node: ModelNode, nowMs: number): void {
    while (contactDueMs(this.cluster, node) <= nowMs) makeContact(this.cluster, this.queue, node);
  }

  #noteAll(): void {
    this.#contact = new Earliest();
    this.#scan = new Earliest();
    for (const node of this.cluster.nodes.values()) this.#note(node);
  }

  #note(node: ModelNode): void {
    this.#contact.add(contactDueMs(this.cluster, node));
    this.#scan.add(scanDueMs(this.cluster, node));
  }

  #nextMs(jobsDueMs: number, nowMs: number): number {
    const { cluster } = this;
    const scanMs = this.#scan.atMs;
    // Scans run at a fixed interval. One that is due this instant stays due, so that a stream of calls cannot put it
    // off.
    const intervalMs = scanMs === 0 ? cluster.timers.minScanIntervalMs : cluster.timers.scanIntervalMs;
    const beatMs = Math.ceil(Math.max(scanMs, nowMs + 1) / intervalMs) * intervalMs;
    if (this.#scanAtMs > nowMs) this.#scanAtMs = beatMs;
    return Math.min(jobsDueMs, this.#contact.atMs, this.#scanAtMs);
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
