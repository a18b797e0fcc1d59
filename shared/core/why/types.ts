import type { Config } from "../config/types.ts";
import type { JobFacts } from "../controller/job-memory.ts";
import type { Report } from "../controller/report.ts";
import type { NodeGroup } from "../slurm/node-state.ts";
import type { FleetStatus, Story } from "../status/types.ts";

export type Outlook = Pick<Story, "now" | "next" | "cure">;
export type DatedEvent = FleetStatus["events"][number];

/** One line of a story: an event, or something that Slurm did to a job. */
export interface Step extends Pick<DatedEvent, "atMs" | "text" | "nodes" | "code" | "call"> {
  kind: DatedEvent["kind"] | "requeued" | "started" | "ended";
}

/** What Slurm's commands have just shown of a job, and of the nodes that it has or waits for. */
export interface LiveSlurm {
  atMs: number;
  /** With the other tasks of its array, or the other parts of a heterogeneous job. Empty if Slurm shows none. */
  jobs: JobFacts[];
  nodes: NodeGroup[];
}

/** What a story is made from. A user who can ask only Slurm has nothing but `live`. */
export interface Evidence {
  config?: Config;
  /** The agent's last report, and when the bucket stored it. */
  slurm?: { report: Report; atMs: number };
  fleet?: FleetStatus;
  live?: LiveSlurm;
}

export interface Told {
  steps: Step[];
  outlook: Outlook;
  more?: Pick<Story, "job" | "parts">;
}
