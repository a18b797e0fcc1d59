/**
 * One step of a change: which nodes to close and to power down, what Slurm can take now, and what the rest waits for.
 */
import { withPilots } from "../config/sides.ts";
import type { Partition } from "../config/types.ts";
import { expandHostlist } from "../slurm/hostlist.ts";
import { findNode, nodeNames } from "../slurm/names.ts";
import {
  isDrained,
  isOut,
  isPowerDownPending,
  type NodeGroup,
  type NodeState,
  powerPhase,
} from "../slurm/node-state.ts";
import type { Definition, Wait } from "./formats.ts";
import { type Impact, impactsOf, unknownNodesets } from "./impacts.ts";
import { interimDefinition, takesJobs } from "./interim.ts";
import { jobFit, type QueuedJob } from "./job-fit.ts";
import { stillKept } from "./kept-lines.ts";
import { waitOf } from "./waits.ts";

/**
 * The two Slurm reservations that close nodes to new jobs. Slurm drops a reservation when one of its nodes leaves
 * slurm.conf, so the nodes that stay need one of their own.
 */
export const CLOSINGS = ["replace", "remove"] as const;
export type Closing = (typeof CLOSINGS)[number];
/** The nodes that take no new job. */
export type Closed = Record<Closing, string[]>;

export interface SlurmNow {
  /**
   * Read before the nodes, so that a node that shows as both closed and powered down cannot have taken a job in
   * between.
   */
  closed: Closed;
  nodes: NodeGroup[];
  jobs: QueuedJob[];
  /** The nodes that have been awake since their last suspend hook, by the agent's ledger. */
  unsuspended?: ReadonlySet<string>;
  /** The nodes whose VMs may run jobs that Slurm has forgotten. A change waits for them as for busy ones. */
  guarded?: ReadonlySet<string>;
}

export const NOTHING_IN_SLURM: SlurmNow = { closed: { replace: [], remove: [] }, nodes: [], jobs: [] };

export interface ChangePlan {
  target: Definition;
  closed: Closed;
  powerDown: string[];
  /** Empty if `target` is the desired configuration. */
  waiting: Wait[];
}

/** False if the plan is the same whatever Slurm's nodes and jobs do. */
export function concernsJobs(applied: Definition, desired: Definition): boolean {
  return (
    applied.kept !== undefined || impactsOf(applied, desired).length + narrowedPartitions(applied, desired).length > 0
  );
}

/** Slurm's partitions that are removed, or lose a nodeset. */
function narrowedPartitions(applied: Definition, desired: Definition): Partition[] {
  const wanted = new Map(Object.entries(withPilots(desired.config).partitions));
  return Object.values(withPilots(applied.config).partitions).filter((partition) => {
    const then = wanted.get(partition.partition_name);
    return !then || !membersOf(partition).isSubsetOf(membersOf(then));
  });
}

function membersOf({ partition_nodeset, partition_nodeset_dyn }: Partition): Set<string> {
  return new Set([...partition_nodeset, ...partition_nodeset_dyn]);
}

export function planChange(applied: Definition, desired: Definition, now: SlurmNow): ChangePlan {
  const [old, next] = [withPilots(applied.config), withPilots(desired.config)];
  const states = new Map(
    now.nodes.flatMap((group) => expandHostlist(group.nodes).map((name) => [name, group] as const)),
  );
  // After slurmctld has lost its state, a node reads as powered down while its VM runs. That VM could join at the old
  // size.
  const isForgotten = (name: string): boolean => now.unsuspended?.has(name) === true && isIdleAndOff(states.get(name));
  const isAwake = (name: string): boolean =>
    !isAsleep(states.get(name)) || isForgotten(name) || now.guarded?.has(name) === true;
  const isClosed = new Set([...now.closed.replace, ...now.closed.remove]);
  const isRemoved = (name: string): boolean => findNode(old, name) !== undefined && !findNode(next, name);
  const [fitsNow, fitsThen] = [jobFit(applied), jobFit(desired)];
  const jobs = now.jobs.map((job) => ({
    ...job,
    held: expandHostlist(job.nodes),
    // The removed nodes that the job asks for by name. Slurm ends a job that asks for an unknown node.
    named: expandHostlist(job.required).filter(isRemoved),
  }));
  // These would be ended or stranded by the change, so they run first, and the nodes that they may need stay open.
  const goFirst = jobs.filter(
    (job) => job.state === "PENDING" && (job.named.length > 0 || (fitsNow(job) && !fitsThen(job))),
  );
  const nodesetOf = (name: string): string | undefined => findNode(old, name)?.nodeset.nodeset_name;
  const needed = new Set(
    goFirst.flatMap(({ partitions, required }) => [
      // Stryker disable next-line ArrayDeclaration: a name that is no nodeset matches no node
      ...partitions.flatMap((name) => old.partitions[name]?.partition_nodeset ?? []),
      // Named nodes count too, since the job's partition may be one that the site wrote into slurm.conf itself.
      ...expandHostlist(required).map(nodesetOf),
    ]),
  );
  const isNeeded = (name: string): boolean => needed.has(nodesetOf(name));

  const waiting: Wait[] = [];
  const toClose = new Set<string>();
  const impacts = impactsOf(applied, desired).filter((impact) => {
    const nodes = new Set(impact.nodes.filter((name) => states.has(name)));
    const open = new Set([...nodes].filter(isNeeded));
    for (const name of nodes.difference(open)) toClose.add(name);
    const awake = [...nodes].filter(isAwake);
    const users = jobs.filter(({ held, named }) => [...held, ...named].some((name) => nodes.has(name)));
    const first = goFirst.filter(({ partitions }) => partitions.some((name) => touches(impact, old.partitions[name])));
    const holders = impact.kind === "feature" ? first.length : awake.length + users.length + open.size;
    if (holders === 0 && nodes.isSubsetOf(isClosed)) return false;
    waiting.push(waitOf(subjectOf(impact), impact.cause, awake, [...users, ...first]));
    return true;
  });

  const partitions = new Set<string>();
  for (const partition of narrowedPartitions(applied, desired)) {
    const name = partition.partition_name;
    const stays = Object.hasOwn(next.partitions, name);
    const users = (stays ? goFirst : jobs).filter((job) => job.partitions.includes(name));
    // A removed partition is kept while it could still get a job, and while a nodeset that waits needs its SuspendTime.
    const isInUse = takesJobs(partition) || impacts.some((impact) => touches(impact, partition));
    if (users.length === 0 && (stays || !isInUse)) continue;
    partitions.add(name);
    waiting.push(waitOf(`partition ${name}`, stays ? "it loses a nodeset" : "it is removed", [], users));
  }
  for (const name of unknownNodesets(desired)) {
    waiting.push(waitOf(`nodeset ${name}`, "the functions have yet to publish its hardware", [], []));
  }

  const target = interimDefinition(applied, desired, { impacts, partitions });
  const spare = [...toClose].filter((name) => !now.guarded?.has(name));
  const kept = stillKept(applied, target).filter(({ nodeset, until }) => {
    if (until === "loadable" || until === "edited") return true;
    const nodes = new Set(
      Object.values(old.nodeset)
        .flatMap((each) =>
          // Stryker disable next-line ArrayDeclaration: Slurm has no state for a made-up node
          (nodeset ?? each.nodeset_name) === each.nodeset_name ? nodeNames(old, each) : [],
        )
        .filter((name) => states.has(name)),
    );
    if (jobs.some(({ held }) => held.some((name) => nodeset === undefined || nodes.has(name)))) return true;
    if (until === "off" && [...nodes].some(isAwake)) return true;
    if (nodeset === undefined) return false;
    // The nodes are free. They are closed for a moment, so that no job gets one just before its line changes.
    for (const name of nodes) toClose.add(name);
    if (nodes.isSubsetOf(isClosed)) return false;
    waiting.push(waitOf(`nodeset ${nodeset}`, "its nodes get the lines of this release", [], []));
    return true;
  });
  const closing = [...toClose];
  return {
    target: kept.length > 0 ? { ...target, kept } : target,
    closed: { replace: closing.filter((name) => !isRemoved(name)), remove: closing.filter(isRemoved) },
    powerDown: spare.filter(
      (name) =>
        // Stryker disable next-line OptionalChaining: a closed node is always in the old configuration
        isClosed.has(name) && !findNode(old, name)?.isStatic && (isSpare(states.get(name)) || isForgotten(name)),
    ),
    waiting,
  };
}

function touches({ nodesets }: Impact, partition: Partition | undefined): boolean {
  return nodesets.some((name) => partition?.partition_nodeset.includes(name));
}

/** Slurm has called the suspend hook, and the VM is gone or has had its SuspendTimeout. */
function isAsleep(state: NodeState | undefined): state is NodeState {
  // Stryker disable next-line ConditionalExpression: only nodes that have a state are asked about
  return state !== undefined && powerPhase(state) === "poweredDown";
}

/** A power-down of such a node only calls the suspend hook, and clears nothing that a person set. */
function isIdleAndOff(state: NodeState | undefined): boolean {
  return isAsleep(state) && !isOut(state);
}

/**
 * Whether an idle node may be powered down at once. That would clear a DRAIN and cancel a reboot, so such nodes wait
 * for their SuspendTime.
 */
function isSpare(state: NodeState | undefined): boolean {
  // Stryker disable next-line OptionalChaining: only nodes that have a state are asked about
  if (state?.base !== "IDLE" || powerPhase(state) !== "up" || isPowerDownPending(state)) return false;
  return !isDrained(state) && !state.flags.some((flag) => flag.startsWith("REBOOT"));
}

function subjectOf({ kind, nodesets }: Impact): string {
  return kind === "cluster" ? "cluster" : `nodeset ${nodesets.join()}`;
}
