import type { KeptLines, Wait } from "../../../shared/core/change/formats.ts";
import type { FleetReading as Published } from "../../../shared/workflows/state/fleet-status.ts";

export type FleetReading =
  | (Published & { appliedVersion: string | null; waiting?: Wait[]; kept?: KeptLines[]; activeAgent?: string })
  /** `absence` says why, in a sentence. */
  | { fleet: null; absence: string };
