import type { Config, Nodeset } from "../core/config/types.ts";
import type { Failure } from "../core/machines/failure.ts";
import type {
  HostReport,
  HostReportAnswer,
  JobLabel,
  Launch,
  Machine,
  MachineRef,
  MachineToDelete,
  MaintenanceRequest,
  NodesetFacts,
  Place,
} from "../core/machines/machine.ts";
import type { PlacementRef } from "../core/machines/placement.ts";

/** The provider's name for a running create. Only the adapter reads it. */
export type OperationHandle = string;

export interface RunningLaunch {
  id: string;
  handle: OperationHandle;
}

export type Progress =
  /** `waitsFor` is why the provider last passed over a launch in its queue. */
  | { done: false; waitsFor?: Failure }
  /** Names that are not in `made` were not made. `failure` says why, where the provider does. */
  | { done: true; made: Machine[]; failure?: Failure };

/** A listing may be stale, and may leave out a fresh machine. */
export interface Listing {
  machines: Machine[];
  unreachableZones: string[];
}

/** The answer to a direct read, which unlike a listing can prove absence. */
export type Reading =
  /** `others` are further machines of the same name, which pilots can have, or a VM and a TPU. */
  | { kind: "present"; machine: Machine; others?: Machine[] }
  /**
   * `former` is the last state of a machine that the records hold, from a provider that keeps a history, as HTCondor
   * does.
   */
  | { kind: "absent"; former?: Machine }
  /** The name is taken by something without this cluster's labels. */
  | { kind: "foreign" }
  | { kind: "unreadable"; failure: Failure };

export type Removal = { kind: "accepted" } | { kind: "absent" } | { kind: "refused"; failure: Failure };

/** What a caller knows about the machines beyond what the configuration says. */
export interface Sight {
  /** Machines that the records hold. They are looked for even where their nodeset has changed or gone. */
  recorded?: MachineRef[];
  /**
   * A TPU that `preserve_tpu` keeps stopped between two uses otherwise reads as absent. A purge sees and deletes it.
   */
  isPurge?: boolean;
}

/**
 * What every provider does for one cluster: make, find and delete machines. Here and in the interfaces below, a call
 * that fails as a whole throws `ProviderError`.
 */
export interface Provider {
  /** `slurmVersion` is the controller's, if it has reported one. It decides the default image. */
  describe(nodeset: Nodeset, config: Config, slurmVersion?: string): Promise<NodesetFacts>;
  /** Starts a create. Repeating a launch gives the same operation. */
  create(launch: Launch): Promise<OperationHandle>;
  /** The operation that an earlier `create` of this launch started, if it started one. */
  locate(launch: Launch): Promise<OperationHandle | undefined>;
  /**
   * Waits for the operation for up to about two minutes, and may return at once. With `launch`, `made` is complete
   * even when listings lag; without it (the records were lost) it is what the listing shows.
   */
  follow(running: RunningLaunch, launch?: Launch): Promise<Progress>;
  /** Every machine with this cluster's labels, in any zone and state. */
  list(options?: Sight & { withHosts?: boolean }): Promise<Listing>;
  /** Looks each name up directly. One answer for each place, in order. */
  read(places: Place[], sight?: Sight): Promise<Reading[]>;
  /**
   * Starts deleting each machine by its id. One answer for each, in order. The workers of a TPU slice repeat one id.
   */
  remove(machines: MachineToDelete[], sight?: Sight): Promise<Removal[]>;
}

/** A provider that keeps what its machines print: a VM's serial console, or a pilot's output. */
interface Consoles {
  /** The end of what the machine printed. */
  readConsole(machine: MachineRef): Promise<string>;
}

/** A provider whose machines cannot be found by name until some time after their create was accepted. */
interface Operations {
  /** This cluster's creates that have not ended, in these regions. */
  runningLaunches(regions: string[]): Promise<RunningLaunch[]>;
}

/** A provider at which one listing can take the place of many reads. */
interface NamedListing {
  /** Where a listing shows a machine with one of these names, whoever owns it. It may be stale, or lack a zone. */
  listNamed(names: string[]): Promise<Place[]>;
}

/** A provider at which a create can wait in a queue for capacity. */
export interface Cancellation {
  /** Takes a launch out of the queue, so that `follow` ends. What it has made already stays. */
  cancel(running: RunningLaunch): Promise<void>;
}

/** A provider whose queued creates leave resources behind, such as Compute's managed groups and templates. */
interface QueueCleanup {
  /** This cluster's queued launches, waiting or over, that have left anything besides machines in these regions. */
  queues(regions: string[]): Promise<RunningLaunch[]>;
  /** Takes one step towards removing what a launch has left, beginning with its wait. It never removes a machine. */
  dismantle(queue: RunningLaunch): Promise<void>;
}

/** A provider with placement policies, which keep machines close together. `create` makes them. */
interface Placements {
  /** This cluster's placement policies in these regions. */
  listPlacements(regions: string[]): Promise<PlacementRef[]>;
  /** Deletes a policy, and waits until it is `absent`. A failure of kind `unknown` means that it may yet go. */
  removePlacement(policy: PlacementRef): Promise<Removal>;
}

/** A provider that announces maintenance of its machines' hosts, and repairs those that are reported as faulty. */
interface HostMaintenance {
  /** Begins each machine's announced maintenance now. One answer for each, in order: a failure, or undefined. */
  performMaintenance(requests: MaintenanceRequest[]): Promise<(Failure | undefined)[]>;
  /** Sends each report, or reads its operation if it has one. One answer for each, in order. */
  reportHosts(reports: HostReport[]): Promise<HostReportAnswer[]>;
}

/** A provider whose machines can be labelled after they were made. */
interface JobLabels {
  /** Sets the job label of each machine and its own disks. Returns what failed; a machine that is gone has not. */
  labelJobs(labels: JobLabel[]): Promise<Failure[]>;
}

/** A provider whose machines boot from images, to which a link or a family may come to point. */
interface Images {
  /** The id of the image that a machine made now would get from this link. */
  readImageId(link: string): Promise<string>;
  /** By machine id, the id of the image that it was made from: empty if there is none, absent if the read failed. */
  readBootImages(machines: Machine[]): Promise<Map<string, string>>;
}

/** What Compute Engine has and an HTCondor pool lacks. */
export interface CloudFeatures
  extends Operations,
    NamedListing,
    Cancellation,
    QueueCleanup,
    Placements,
    HostMaintenance,
    JobLabels,
    Images {}

/** What the workflows run on. They skip the work of a feature that the provider lacks. */
export interface Capacity extends Provider, Consoles, Partial<CloudFeatures> {}
