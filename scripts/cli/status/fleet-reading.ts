import type { FleetReading as Published } from "../../../shared/workflows/fleet-status.ts";

export type FleetReading =
  | (Published & { appliedVersion: string | null })
  /** `absence` says why, in a sentence. */
  | { fleet: null; absence: string };
