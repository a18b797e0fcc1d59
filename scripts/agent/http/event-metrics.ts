import { Counter, Histogram, type Registry } from "prom-client";
import { expandHostlist } from "../../../shared/core/slurm/hostlist.ts";
import { failuresIn } from "../../../shared/core/status/failures.ts";
import type { FleetStatus } from "../../../shared/core/status/types.ts";
import type { Sources } from "./sources.ts";

type Event = FleetStatus["events"][number];

/** From a small VM's quickest boot to a wait in a queue for accelerators. */
const READY_BUCKETS_SECONDS = [15, 30, 45, 60, 90, 120, 180, 300, 600, 1200, 3600];

/** A counter cannot go down, so a failure whose cause is a guess waits this long for the event that would correct it. */
const CORRECTION_WAIT_MS = 180_000;

/** Counts each published event once, although several scrapes see it. */
export class EventMetrics {
  readonly #sources: Sources;
  /**
   * Events before this time are skipped. An earlier agent counted them, and again they would look like a new burst of
   * failures.
   */
  readonly #startedAtMs: number;
  readonly #wantedAtMs = new Map<string, number>();
  #seen = new Set<string>();
  readonly #ready = new Histogram({
    name: "slurmburst_node_ready_seconds",
    help: "Time from the request for a node until it joined Slurm.",
    labelNames: ["nodeset"],
    buckets: READY_BUCKETS_SECONDS,
    registers: [],
  });
  readonly #failures = new Counter({
    name: "slurmburst_node_failures_total",
    help: "Nodes for which an attempt was refused, that failed to come up or had a fault, or that lost their VM.",
    labelNames: ["nodeset", "kind", "reason"],
    registers: [],
  });

  constructor(sources: Sources) {
    this.#sources = sources;
    this.#startedAtMs = sources.nowMs();
  }

  take(published: Event[]): void {
    const isSettled = ({ guessedAtMs = -Infinity }: Event): boolean =>
      this.#sources.nowMs() - guessedAtMs > CORRECTION_WAIT_MS;
    const events = published.filter(isSettled);
    const seen = this.#seen;
    this.#seen = new Set(events.map(({ id }) => id));
    const fresh = events.filter(({ id }) => !seen.has(id));
    for (const event of fresh) {
      for (const node of expandHostlist(event.nodes)) this.#timeBoot(event, node);
    }
    for (const { kind, reason, nodes } of failuresIn(fresh.filter(({ atMs }) => atMs >= this.#startedAtMs))) {
      for (const node of expandHostlist(nodes))
        this.#failures.inc({ nodeset: this.#sources.nodesetOf(node) ?? "", kind, reason });
    }
  }

  addTo(registry: Registry): void {
    registry.registerMetric(this.#ready);
    registry.registerMetric(this.#failures);
  }

  #timeBoot({ kind, atMs }: Event, node: string): void {
    const wantedAtMs = this.#wantedAtMs.get(node);
    if (kind === "wanted") this.#wantedAtMs.set(node, atMs);
    if (kind === "joined" || kind === "failed") this.#wantedAtMs.delete(node);
    if (atMs < this.#startedAtMs) return;
    const nodeset = this.#sources.nodesetOf(node) ?? "";
    if (kind === "joined" && wantedAtMs !== undefined) this.#ready.observe({ nodeset }, (atMs - wantedAtMs) / 1000);
  }
}
