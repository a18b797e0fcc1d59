/** Gathers the facts by which core/controller/lost-state.ts finds the nodes that Slurm has forgotten. */
import { withPilots } from "../../core/config/sides.ts";
import { ENTRY } from "../../core/controller/journal.ts";
import type { Ledger } from "../../core/controller/ledger.ts";
import {
  continueWait,
  isAheadOf,
  remembersRun,
  signOfLoss,
  waitSecondsOf,
  type WaitEnd,
} from "../../core/controller/lost-state.ts";
import type { ListedJob } from "../../core/controller/job-memory.ts";
import { type Forgotten, forgottenIn, type Report } from "../../core/controller/report.ts";
import { decodeOr } from "../../core/formats/all-formats.ts";
import { epochOf, NEVER, type Stamp, stampOf } from "../../core/formats/stamp.ts";
import { messageOf } from "../../core/machines/failure.ts";
import { compressHostlist, expandHostlist } from "../../core/slurm/hostlist.ts";
import { findNode } from "../../core/slurm/names.ts";
import { hasStarted, type NodeGroup, type NodeState, powerPhase, type SlurmJob } from "../../core/slurm/node-state.ts";
import type { SpoolItem } from "../../ports/spool.ts";
import { readControls } from "../operator/controls.ts";
import type { AgentPorts, AppliedConfig } from "./ports.ts";

/** It comes from the bucket, so it outlasts the spool and the controller's host. */
export interface LastReport {
  report: Report;
  /** Known once the report has been read back. */
  writtenAtMs?: number;
}

/** What was read for a new report. The ledger has the hook calls up to `stamp`, and nothing yet of `states`. */
export interface Reading {
  stamp: Stamp;
  states: NodeGroup[];
  /** Every job that Slurm lists. */
  jobs: ListedJob[];
  ledger: Ledger;
  items: SpoolItem[];
}

const END_TEXTS: Record<WaitEnd, string> = {
  back: "Slurm has the forgotten nodes again",
  released: "Forgotten nodes were released",
  expired: "The wait for Slurm's state is over",
};

/** The forgotten nodes of the new report: those of the last one that still wait, and any new ones. */
export async function findForgotten(
  ports: AgentPorts,
  applied: AppliedConfig,
  { report, writtenAtMs }: LastReport,
  reading: Reading,
): Promise<Map<string, Forgotten>> {
  const config = withPilots(applied().config);
  const waitMs = waitSecondsOf(config) * 1000;
  const earlier = forgottenIn(report);
  // Most nodes of a large cluster were powered down and still are, so they are left out.
  const isAwake = (state: NodeState): boolean => earlier.size > 0 || powerPhase(state) !== "poweredDown";
  const before = byNode(report.groups.filter(({ state }) => isAwake(state)));
  const { suspended, resumed, ended } = callsSince(report.stamp, reading);
  const names = new Set([...before.keys(), ...resumed, ...earlier.keys()]);
  const now = byNode(reading.states, names);
  const ran = byNode(report.jobs.filter(hasStarted));
  const running = new Map(reading.jobs.filter(hasStarted).map((job) => [job.id, job.nodes]));
  const gone = report.jobs.filter((job) => hasStarted(job) && !running.has(job.id));
  const listed = new Map(reading.jobs.map((job) => [job.id, job]));
  const remembered = byNode(report.jobs.filter((job) => hasStarted(job) && remembersRun(job, listed.get(job.id))));
  const fromFuture = byNode(await notYetSubmitted(ports, gone));
  const releasedAt = earlier.size > 0 ? await readRelease(ports) : NEVER;

  const forgotten = new Map<string, Forgotten>();
  const signs = new Map<string, "proof" | "hint">();
  const ends: [string, WaitEnd][] = [];
  for (const name of names) {
    const [last, known, job] = [before.get(name), earlier.get(name), ran.get(name)];
    const facts = { before: last?.state, now: now.get(name), isResumed: resumed.has(name) };
    if (known) {
      const next = continueWait(known, {
        ...facts,
        isSuspended: suspended.has(name),
        isJobBack: expandHostlist(running.get(known.job ?? -1) ?? "").includes(name),
        isReleased: known.at <= releasedAt,
        reportedAtMs: writtenAtMs,
        waitMs,
      });
      if (typeof next === "string") ends.push([name, next]);
      else forgotten.set(name, next);
      // One that was up again can be forgotten a second time, and on a new VM.
      if (!last || powerPhase(last.state) !== "up") continue;
    }
    const life = reading.ledger.lives.get(name);
    const endedAt = Math.max(life?.endedAt ?? NEVER, last?.life.endedAt ?? NEVER);
    // A node shows as up for a moment after its life has ended, while a power-down is pending.
    const isOver = last?.life.stage === "ended";
    // An end that only the ledger has was pruned from the spool, and so came before any resume that is still there.
    const hadEnded = endedAt > report.stamp && !ended.has(name);
    // The ledger also knows of a resume that was pruned: as its newest call, or by its doubt of the end that followed.
    const hasResume = life?.call?.kind === "resume" && life.call.stamp > report.stamp;
    const wasResumed = endedAt > report.stamp ? life?.isDoubted === true : hasResume;
    const isResumed = wasResumed || (facts.isResumed && !hadEnded);
    if (isResumed) resumed.add(name);
    const sign = signOfLoss({
      ...facts,
      isResumed,
      before: isOver ? undefined : facts.before,
      isJobLost: job !== undefined && !remembered.has(name),
      isJobFromFuture: fromFuture.has(name),
      hasEnded: ended.has(name) || hadEnded,
    });
    if (sign && findNode(config, name)) signs.set(name, sign);
  }
  for (const [end, members] of Map.groupBy(ends, ([, each]) => each))
    ports.log.info(END_TEXTS[end], { nodes: compressHostlist(members.map(([name]) => name)) });
  if (waitMs === 0 || !signs.values().some((sign) => sign === "proof")) return forgotten;
  ports.log.warn("Slurm seems to have lost its state", { nodes: compressHostlist(signs.keys()) });
  for (const name of signs.keys()) {
    const job = (fromFuture.get(name) ?? ran.get(name))?.id;
    forgotten.set(name, { at: reading.stamp, job, isResumed: resumed.has(name) || undefined });
  }
  return forgotten;
}

function byNode<T extends { nodes: string }>(groups: T[], only?: Set<string>): Map<string, T> {
  const found = new Map<string, T>();
  for (const group of groups)
    for (const name of expandHostlist(group.nodes)) if (!only || only.has(name)) found.set(name, group);
  return found;
}

/**
 * The nodes of the hook calls since a report. If that is of another epoch, every call in the spool counts: a backup
 * controller's hooks run before its agent has a ledger.
 */
function callsSince(stamp: Stamp, { ledger, items }: Reading): Record<"suspended" | "resumed" | "ended", Set<string>> {
  const [suspended, resumed, ended] = [new Set<string>(), new Set<string>(), new Set<string>()];
  for (const { counter, body } of items) {
    if (epochOf(stamp) === ledger.epoch && stampOf(ledger.epoch, counter) <= stamp) continue;
    const entry = decodeOr(ENTRY, body, () => {});
    if (!entry || entry.kind === "mark") continue;
    for (const name of expandHostlist(entry.nodes)) {
      if (entry.kind === "suspend") suspended.add(name);
      if (entry.kind === "suspend" || entry.isReboot) ended.add(name);
      else if (!ended.has(name)) resumed.add(name);
    }
  }
  return { suspended, resumed, ended };
}

/** Those of the jobs that Slurm does not know, and whose ids it has yet to give out, as after a restore of old state. */
async function notYetSubmitted({ slurm }: AgentPorts, jobs: SlurmJob[]): Promise<SlurmJob[]> {
  if (jobs.length === 0) return [];
  const counter = await slurm.readJobCounter();
  const ahead = jobs.filter(({ id }) => isAheadOf(counter, id));
  if (ahead.length === 0) return [];
  const known = new Set((await slurm.readJobs(ahead.map(({ id }) => id))).map(({ id }) => id));
  return ahead.filter(({ id }) => !known.has(id));
}

/** Controls that cannot be read release nothing, and must not keep the agent from reporting. */
function readRelease({ blobs, log }: AgentPorts): Promise<Stamp> {
  return readControls(blobs).then(
    ({ lostStateReleasedAt = NEVER }) => lostStateReleasedAt,
    (error: unknown) => {
      log.debug("Could not read the controls", { error: messageOf(error) });
      return NEVER;
    },
  );
}
