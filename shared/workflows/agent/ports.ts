import type { Definition, Wait } from "../../core/change/formats.ts";
import type { Config } from "../../core/config/types.ts";
import type { Blobs } from "../../ports/blobs.ts";
import type { Inbox } from "../../ports/bus.ts";
import type { Capacity } from "../../ports/capacity.ts";
import type { Clock } from "../../ports/clock.ts";
import type { Slurm } from "../../ports/slurm.ts";
import type { SlurmHolds } from "../../ports/slurm-holds.ts";
import type { StateStore } from "../../ports/state-store.ts";
import type { SpoolPorts } from "../state/spooled-calls.ts";

export interface PilotPorts {
  store: StateStore;
  /** `clean` applies the retention settings to the pilots' files. */
  capacity: Capacity & { clean(): Promise<void> };
}

export interface AgentPorts extends SpoolPorts {
  inbox: Inbox;
  blobs: Blobs;
  slurm: Slurm;
  clock: Clock;
  pilots?: PilotPorts;
  /** Without it, budgets are not kept. */
  holds?: SlurmHolds;
  /** The version of slurmburst, for the report. */
  version?: string;
  /** This controller's name, for the report. Only a cluster with a backup controller has it. */
  host?: string;
}

/** The configuration that the controller has applied, at the moment of asking. */
export type AppliedConfig = () => { config: Config; version: string; definition?: Definition; waiting?: Wait[] };
