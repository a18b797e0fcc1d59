import { SYNC_PERIOD_SECONDS } from "../core/deployment.ts";
import { ProviderError } from "../core/failure.ts";
import { launchOf } from "../core/fleet/batches.ts";
import type { Head } from "../core/fleet/records.ts";
import { settle } from "../core/fleet/settle.ts";
import type { Launch } from "../core/machine.ts";
import type { RegisterMessage } from "../core/messages.ts";
import type { Progress, RunningLaunch } from "../ports/capacity.ts";
import type { Cloud } from "./cloud.ts";
import { openRecords } from "./observe.ts";
import { Run } from "./run.ts";
import { watch } from "./watch.ts";

/** By then a sync pass has sent the next follower. */
const FOLLOW_LIMIT_MS = 75_000;
/** Under load a wait returns at once. */
const BRISK: Pace = { limitMs: FOLLOW_LIMIT_MS, first: 250, longest: 5000 };
/** Shorter than a boot: a job that starts before Slurm has its nodes' addresses is requeued, and loses what it waited for. */
const QUEUED_POLL_MS = 10_000;
/** Keeps all waits together to 300 reads a minute. */
const QUEUED_READ_GAP_MS = 200;

interface Pace {
  limitMs: number;
  first: number;
  longest: number;
}

function queuedPace({ operations }: Head): Pace {
  const pollMs = Math.max(QUEUED_POLL_MS, Object.keys(operations).length * QUEUED_READ_GAP_MS);
  const limitMs = SYNC_PERIOD_SECONDS * 1000;
  return { limitMs, first: pollMs, longest: Math.min(pollMs, limitMs) };
}

export async function runRegister(cloud: Cloud, message: RegisterMessage): Promise<void> {
  const run = await Run.begin(cloud);
  // A sync pass takes up every operation and wait again when the pause is over.
  if (run.idleBecause) return;
  await (message.kind === "follow" ? follow(run, message) : watch(run, message.untilMs));
}

/** Follows an operation to its end, and settles its nodes. */
async function follow(run: Run, running: RunningLaunch): Promise<void> {
  const { head } = await openRecords(run);
  const operation = head.operations[running.id];
  if (!operation && !head.inherited.some(({ id }) => id === running.id)) return;
  const isLongWait =
    operation?.isQueued && !operation.cancelAfterMs && run.situation.nowMs - operation.claimedAtMs > FOLLOW_LIMIT_MS;
  const progress = await awaitEnd(
    run,
    running,
    operation && launchOf(operation),
    isLongWait ? queuedPace(head) : BRISK,
  );
  if (!progress.done || !(await run.refresh())) return;
  await run.decide((fleet, situation) => ({ result: settle(fleet, running.id, progress, situation) }));
}

async function awaitEnd(
  run: Run,
  running: RunningLaunch,
  launch: Launch | undefined,
  { limitMs, first, longest }: Pace,
): Promise<Progress> {
  const { capacity, clock, log } = run.ports;
  const startMs = clock.nowMs();
  for (let round = 0; round === 0 || Math.abs(clock.nowMs() - startMs) < limitMs; round++) {
    try {
      const progress = await capacity.follow(running, launch);
      if (progress.done) return progress;
    } catch (error) {
      // A nack would slow the whole subscription, and other operations with it.
      const isPassing = error instanceof ProviderError && ["throttled", "transient"].includes(error.failure.kind);
      if (!isPassing) throw error;
      if (round === 0)
        log.warn("Could not read an operation; trying again", { launch: running.id, error: error.message });
    }
    await clock.sleep(Math.min(first * 2 ** round, longest));
  }
  return { done: false };
}
