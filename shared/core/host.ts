import type { MachineRef } from "./machine.ts";

/** Where a host stands, from the widest group to the narrowest. The names are the provider's, and mean nothing here. */
export type Position = [cluster: string, block: string, subblock: string];

export interface Maintenance {
  window?: { startMs: number; endMs: number };
  isOngoing: boolean;
  /** It may be begun before its window. */
  canReschedule: boolean;
}

/** What the provider says of the hardware under a machine. */
export interface Host {
  maintenance?: Maintenance;
  position?: Position;
}

export interface MaintenanceRequest extends MachineRef {
  /** A UUID. A repeat with the same one does nothing. */
  requestId: string;
}
