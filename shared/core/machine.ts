import type { Host } from "./host.ts";
import type { ReasonCode } from "./reasons.ts";
import type { Stamp } from "./stamp.ts";

/** What is bought, apart from where. */
export interface Purchase {
  machineType: string;
  spot: boolean;
}

/** The machine type of every pilot. */
export const PILOT = "pilot";

/** What a machine of this type is called, in text for people. */
export function nounFor(machineType: string | undefined): "pilot" | "VM" {
  return machineType === PILOT ? "pilot" : "VM";
}

/** Why a machine has stopped, from a provider that says so. */
export interface Ending {
  /** `refused`: the provider will not run it, and others like it would fare no better just now. */
  kind: "refused" | "reclaimed" | "exited";
  /** It was refused only for want of room, which a job may wait for without limit. */
  isBusy?: boolean;
  code: ReasonCode;
  text: string;
}

/** `stopping` covers a stop, a preemption and a delete in progress: the provider does not say which. */
export type MachineState = "starting" | "running" | "repairing" | "stopping" | "stopped";

/** Where a name can be looked up. One name can exist in two zones. */
export interface Place {
  name: string;
  zone: string;
}

export function regionOf(zone: string): string {
  return zone.slice(0, zone.lastIndexOf("-"));
}

/** One incarnation of a machine. Names are reused; ids are not. */
export interface MachineRef extends Place {
  id: string;
}

/** A machine that carries this cluster's labels, as the provider showed it. */
export interface Machine extends MachineRef, Purchase {
  state: MachineState;
  createdAtMs: number;
  address?: string;
  /** Absent on a machine that slurmburst did not make. */
  generation?: Stamp;
  /** When the provider will end it, if it has a run limit. */
  endsAtMs?: number;
  /** The id of the launch that made it. */
  launch?: string;
  /** The name of its placement policy, if that is one of the cluster's kind. */
  placement?: string;
  /** Only in a listing that asked for it. */
  host?: Host;
  ending?: Ending;
}

/** The hardware of a machine type, with a template's changes to it. */
export interface MachineShape {
  machineType: string;
  vcpus: number;
  memoryMb: number;
  threadsPerCore?: number;
  visibleCoreCount?: number;
  gpu?: { type: string; count: number };
}

/** The time for which a future reservation holds machines. */
export interface CapacityWindow {
  name: string;
  startMs: number;
  endMs: number;
  /** The provider has yet to deliver it, and may be late. */
  isPending?: boolean;
}

/** What the provider knows about a nodeset and the configuration does not say. */
export interface NodesetFacts {
  shape: MachineShape;
  spot: boolean;
  /** Every zone of the nodeset's region, before the zone policy is applied. */
  regionZones: string[];
  /** A create waits in the provider's queue, maybe for hours. It serves one job, and is cancelled when that goes. */
  isQueued?: boolean;
  /** A create is refused if the name is taken anywhere, so it need not wait for a look-up that gets no answer. */
  refusesTakenNames?: boolean;
  /** The machines are made in placement policies, each of at most this many. */
  placementSize?: number;
  /** Nothing can be made outside it. */
  window?: CapacityWindow;
  /** The adapter's own notes on how to make these machines. Only the adapter reads it. */
  recipe: string;
}

export type ZoneSpread = "ANY_SINGLE_ZONE" | "ANY" | "BALANCED";

/** One create call. It determines the request wholly, so that a repeat has the same id and body. */
export interface Launch {
  /** A UUID, sent as the request id and set as a label. */
  id: string;
  nodeset: string;
  names: string[];
  /** With fewer than this the provider makes none. */
  minCount: number;
  /** One zone makes a zonal call; several make a regional call over exactly these. */
  zones: string[];
  spread: ZoneSpread;
  purchase: Purchase;
  generation: Stamp;
  /** Set when every name belongs to this one job. */
  jobId?: number;
  /** The name of the placement policy for all its machines. A create makes it if it is missing. */
  placement?: string;
  /** How long the machines are to run, where the job decides that and not the recipe. */
  runSeconds?: number;
  recipe: string;
}
