import type { Standing } from "../../../shared/core/budgets/standing.ts";
import type { Report } from "../../../shared/core/controller/report.ts";
import type { SlurmStatus, Story } from "../../../shared/core/status/types.ts";
import type { FleetReading } from "../../../shared/workflows/state/fleet-status.ts";

export interface AgentRole {
  role: "active" | "standby";
  /** With a backup controller: this host, and the one that holds the lease. */
  host: string | null;
  activeHost: string | null;
}

/** All that the server knows. Each read rejects if it fails. */
export interface Sources {
  cluster: string;
  /** Only with a backup controller. */
  role?: () => AgentRole;
  appliedVersion(): string;
  nodesetOf(node: string): string | undefined;
  slurm(): Promise<SlurmStatus>;
  /** Nothing until the first sync pass has published. */
  fleet(): Promise<FleetReading | undefined>;
  /** The answer to `why` for a node's name or a job's id. An InputError means that there is no such node or job. */
  story(subject: string): Promise<Story>;
  /** From the agent's last report. Nothing before the first. */
  report(): Promise<Pick<Report, "waiting" | "spares" | "definition"> | undefined>;
  /** Empty without budgets. */
  budgets(): Promise<Standing[]>;
  /** The hook calls that have not been sent yet. */
  spoolDepth(): Promise<number>;
  nowMs(): number;
}

/** However many people watch, slurmctld and the bucket are asked once in this time. */
export const READING_KEPT_MS = 3000;

/**
 * Caches a read for `READING_KEPT_MS`, and lets callers share one that is under way. A failure is cached too, to spare
 * a struggling source.
 */
export function sharedRead<T>(read: () => Promise<T>, nowMs: () => number): () => Promise<T> {
  let last: { outcome: Promise<T>; endedAtMs?: number } | undefined;
  return () => {
    // The absolute value, because the clock may be set back.
    if (last && (last.endedAtMs === undefined || Math.abs(nowMs() - last.endedAtMs) < READING_KEPT_MS)) {
      return last.outcome;
    }
    const next: NonNullable<typeof last> = {
      outcome: read().finally(() => {
        next.endedAtMs = nowMs();
      }),
    };
    last = next;
    return next.outcome;
  };
}

/** Prometheus gives a scrape 10 s by default. One source that hangs must not take the others' data with it. */
const SOURCE_LIMIT_MS = 8000;

/** Nothing if the read fails or is late. */
export function inTime<T>(read: Promise<T>): Promise<{ value: T } | undefined> {
  return new Promise((resolve) => {
    const timer = setTimeout(resolve, SOURCE_LIMIT_MS, undefined).unref();
    void read
      .then(
        (value) => resolve({ value }),
        () => resolve(undefined),
      )
      .finally(() => clearTimeout(timer));
  });
}
