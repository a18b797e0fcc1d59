import type { Config, Nodeset } from "../core/config/types.ts";
import type { Failure } from "../core/failure.ts";
import type { MaintenanceRequest } from "../core/host.ts";
import type { Launch, Machine, MachineRef, NodesetFacts, Place } from "../core/machine.ts";
import type { PlacementRef } from "../core/placement.ts";

/** The provider's name for a running create. Only the adapter reads it. */
export type OperationHandle = string;

export interface RunningLaunch {
  id: string;
  handle: OperationHandle;
}

export type Progress =
  | { done: false }
  /** Names that are not in `made` were not made. `failure` says why, where the provider does. */
  | { done: true; made: Machine[]; failure?: Failure };

/** A listing may be stale, and may leave out a fresh machine. */
export interface Listing {
  machines: Machine[];
  unreachableZones: string[];
}

/** The answer to a direct read, which unlike a listing can prove absence. */
export type Reading =
  /** `others` have the same name, at a provider that allows that. */
  | { kind: "present"; machine: Machine; others?: Machine[] }
  /** `former` is a recorded machine as it ended, at a provider that remembers. */
  | { kind: "absent"; former?: Machine }
  /** The name is taken by something without this cluster's labels. */
  | { kind: "foreign" }
  | { kind: "unreadable"; failure: Failure };

export type Removal = { kind: "accepted" } | { kind: "absent" } | { kind: "refused"; failure: Failure };

/** What a caller knows beyond the configuration. */
export interface Sight {
  /** Machines that the records hold. They are looked for even where their nodeset has changed or gone. */
  recorded?: MachineRef[];
  /** A machine that is kept, stopped, between two lives is otherwise absent. A purge sees it, and deletes it. */
  isPurge?: boolean;
}

/** The machines of one cluster at one provider. A call that fails as a whole throws `ProviderError`. */
export interface Capacity {
  describe(nodeset: Nodeset, config: Config): Promise<NodesetFacts>;
  /** Starts a create. Repeating a launch gives the same operation. */
  create(launch: Launch): Promise<OperationHandle>;
  /** The operation that an earlier `create` of this launch started, if it started one. */
  locate(launch: Launch): Promise<OperationHandle | undefined>;
  /** This cluster's creates that have not ended, in these regions. */
  runningLaunches(regions: string[]): Promise<RunningLaunch[]>;
  /**
   * Waits for the operation for up to about two minutes, and may return at once. With `launch`, `made` is complete
   * even when listings lag; without it (the records were lost) it is what the listing shows.
   */
  follow(running: RunningLaunch, launch?: Launch): Promise<Progress>;
  /** Takes a launch out of the provider's queue, so that `follow` ends. What it has made already stays. */
  cancel(running: RunningLaunch): Promise<void>;
  /** This cluster's queued launches, waiting or over, that have left anything besides machines in these regions. */
  queues(regions: string[]): Promise<RunningLaunch[]>;
  /** Takes one step towards removing that, beginning with the wait. It never removes a machine. */
  dismantle(queue: RunningLaunch): Promise<void>;
  /** Every machine with this cluster's labels, in any zone and state. */
  list(options?: Sight & { withHosts?: boolean }): Promise<Listing>;
  /** Begins the announced maintenance of each machine now. For each, in order, why not. */
  performMaintenance(requests: MaintenanceRequest[]): Promise<(Failure | undefined)[]>;
  /** One answer for each place, in order. */
  read(places: Place[], sight?: Sight): Promise<Reading[]>;
  /** Starts deleting each machine by its id. One answer for each, in order. The nodes of a group repeat one id. */
  remove(machines: MachineRef[], sight?: Sight): Promise<Removal[]>;
  /** This cluster's placement policies in these regions. */
  listPlacements(regions: string[]): Promise<PlacementRef[]>;
  /** Deletes a policy, and waits until it is `absent`. A failure of kind `unknown` means that it may yet go. */
  removePlacement(policy: PlacementRef): Promise<Removal>;
  /** The end of what the machine wrote to its console. */
  readConsole(machine: MachineRef): Promise<string>;
}
