/**
 * Notices that slurmctld has lost its state, by comparing Slurm with the last report. Slurm takes a node from up to
 * powered down only through POWERING_DOWN and its suspend hook, so a node that has skipped both is "forgotten": its VM
 * may still run a job. The reports list such nodes until the state is back or the wait is over, and the removal gate
 * keeps their VMs meanwhile.
 */
import type { Config } from "../config/types.ts";
import { expandHostlist } from "../slurm/hostlist.ts";
import {
  isDown,
  isPowerDownPending,
  type NodeGroup,
  type NodeState,
  powerPhase,
  type SlurmJob,
} from "../slurm/node-state.ts";
import { hasTimedOut } from "../slurm/reasons.ts";
import type { ListedJob } from "./job-memory.ts";
import type { Life } from "./ledger.ts";
import { type Forgotten, forgottenIn, type Report } from "./report.ts";

/** Without `tuning.lost_state_seconds`: time to notice and to restore a backup, at a cost that is bounded. */
const DEFAULT_WAIT_SECONDS = 6 * 3600;
/**
 * An old snapshot can show a node as up at the address of an earlier VM. Slurm calls every such node at its start, so
 * one that has not become NOT_RESPONDING after this long has answered.
 */
const ANSWER_MS = 120_000;

export function waitSecondsOf({ tuning }: Config): number {
  return tuning.lost_state_seconds ?? DEFAULT_WAIT_SECONDS;
}

/** What has happened to a node since the last report. */
export interface NodeChange {
  /** The last report's state. */
  before: NodeState | undefined;
  /** Undefined if Slurm does not know the node. */
  now: NodeState | undefined;
  /** The last report showed jobs running on it, and Slurm remembers the run of none. */
  isJobLost: boolean;
  /** Slurm has yet to give out the id of such a job. */
  isJobFromFuture: boolean;
  /** The suspend hook has been called, the node has rebooted, or it was seen to power down. */
  hasEnded: boolean;
  /** The resume hook has been called, with no suspend or reboot before it. */
  isResumed: boolean;
}

/**
 * `proof`: only a loss of state explains the change. `hint`: it has other explanations too, so the node counts as
 * forgotten only if another node gives proof.
 */
export function signOfLoss(change: NodeChange): "proof" | "hint" | undefined {
  const { before, now, hasEnded, isResumed } = change;
  const was = before && powerPhase(before);
  const is = now ? powerPhase(now) : "poweredDown";
  // A new job may have taken the node before this report, and may even have given it up again. But a person's power_up
  // of a running node looks the same.
  // Stryker disable next-line ConditionalExpression: a node that is up is known, so that test is for the types
  const hasLeft = is !== "up" || (now !== undefined && isPowerDownPending(now));
  if (was === "up" && hasLeft && isResumed) return change.isJobLost ? "proof" : "hint";
  if (hasEnded) return undefined;
  // A node that was booting may have come up and started a job since.
  if (was !== "up") return (was === "poweringUp" || isResumed) && is === "poweredDown" ? "hint" : undefined;
  if (change.isJobFromFuture) return "proof";
  if (is === "up" || is === "poweringDown") return undefined;
  // A new job has taken the node, and its hook has yet to run or was lost.
  if (change.isJobLost) return "proof";
  // Slurm leaves a node powered down when a power-up times out, before any hook has run.
  return is === "poweredDown" && !(now && hasTimedOut(now)) ? "proof" : "hint";
}

/**
 * Whether Slurm knows that a job has run. `now` is what it lists under that id: an ended job stays for MinJobAge, and
 * one that ran waits again only after a requeue.
 */
export function remembersRun(ran: SlurmJob, now: ListedJob | undefined): boolean {
  if (now?.user !== ran.user) return false;
  return (now.state !== "PENDING" && now.state !== "CONFIGURING") || (now.facts?.requeues ?? 0) > 0;
}

/** Slurm's next job id, and the range in which ids go round. */
export interface JobCounter {
  next: number;
  first: number;
  max: number;
}

/** Whether the counter has gone back past this id. It has wrapped instead if the way forward from the id is shorter. */
export function isAheadOf({ next, first, max }: JobCounter, id: number): boolean {
  return id >= next && id <= max && id - next < max - id + (next - first);
}

export interface WaitFacts extends Pick<NodeChange, "before" | "now" | "isResumed"> {
  isSuspended: boolean;
  /** The job that the node ran before the loss runs there again. */
  isJobBack: boolean;
  /** A person has said that the VM may go. */
  isReleased: boolean;
  /**
   * When the bucket stored the last report, unless that is gone. Only that clock is used, since the controller's may be
   * wrong or be set.
   */
  reportedAtMs: number | undefined;
  waitMs: number;
}

export type WaitEnd = "back" | "released" | "expired";

/** What the next report says of a forgotten node, or why it is no longer one. */
export function continueWait(forgotten: Forgotten, facts: WaitFacts): Forgotten | WaitEnd {
  const { at, job, sinceMs = facts.reportedAtMs } = forgotten;
  const { reportedAtMs } = facts;
  // The state also shows a resume whose hook call was lost.
  const isBooting = [facts.before, facts.now].some((state) => state && powerPhase(state) === "poweringUp");
  const isResumed = forgotten.isResumed === true || facts.isResumed || isBooting;
  // A resume of a forgotten node ends in a suspend, since its VM does not boot again. Any other suspend is a hook that
  // came late, or a person's power_down.
  if (facts.isReleased || (facts.isSuspended && !isResumed && job === undefined)) return "released";
  const isUp = isAnswering(facts.now);
  const upSinceMs = isUp && isAnswering(facts.before) ? (forgotten.upSinceMs ?? reportedAtMs) : undefined;
  const hasPassed = (ms: number, fromMs = Infinity): boolean => (reportedAtMs ?? -Infinity) - fromMs >= ms;
  if (isUp && (job === undefined || facts.isJobBack || hasPassed(ANSWER_MS, upSinceMs))) return "back";
  if (hasPassed(facts.waitMs, sinceMs)) return "expired";
  return { at, job, sinceMs, upSinceMs, isResumed: isResumed || undefined };
}

function isAnswering(state: NodeState | undefined): boolean {
  return state !== undefined && powerPhase(state) === "up" && !isDown(state) && !state.flags.includes("NOT_RESPONDING");
}

/** The nodes that the last report lists as forgotten, and those that the next one will: up in it, and now off. */
export function guardedNodes(report: Report, lives: ReadonlyMap<string, Life>, now: NodeGroup[]): Set<string> {
  // Stryker disable next-line ArrayDeclaration: a made-up node is not off
  const wasUp = report.groups.flatMap(({ nodes, life }) => (life.stage === "up" ? expandHostlist(nodes) : []));
  const unended = new Set(wasUp.filter((name) => lives.get(name)?.stage !== "ended"));
  // Stryker disable next-line ArrayDeclaration: a made-up node was not up
  const off = now.flatMap((group) => (powerPhase(group) === "poweredDown" ? expandHostlist(group.nodes) : []));
  return new Set([...forgottenIn(report).keys(), ...off.filter((name) => unended.has(name))]);
}
