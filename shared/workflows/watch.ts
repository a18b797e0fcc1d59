import type { Fleet } from "../core/fleet/fleet.ts";
import { learn, type Sighting } from "../core/fleet/learn.ts";
import { ABSENCE_POLL_MS, type Work, workIn } from "../core/fleet/review.ts";
import { ask, openRecords } from "./observe.ts";
import { type Run, WATCH_HORIZON_MS } from "./run.ts";

/** The watcher reads this many awaited VMs in one round, within a small share of the read quota. */
const MAX_AWAITED_READS = 25;

/** Stands in for a timer: until its lease ends it confirms absences, and wakes the others when a wait is over. */
export async function watch(run: Run, untilMs: number): Promise<void> {
  const { clock } = run.ports;
  const isOver = ({ dueAtMs = Infinity }: Work, nowMs: number): boolean =>
    nowMs >= untilMs - ABSENCE_POLL_MS || dueAtMs > nowMs + WATCH_HORIZON_MS;
  for (;;) {
    const before = await openRecords(run);
    if (before.head.watchUntilMs !== untilMs) return;
    let work = workIn(before, run.situation);
    if (work.awaited.length > 0 || work.isCreateDue || work.isDeleteDue || isOver(work, clock.nowMs())) {
      const sightings = await readSome(run, before, work.awaited);
      const { result: hasEnded, needs } = await run.decide((fleet, situation) => {
        for (const sighting of sightings) learn(fleet, sighting, situation);
        const result = isOver(workIn(fleet, situation), situation.nowMs);
        // Giving up the lease in the same commit means that a wait which comes later finds no watcher, and starts one.
        if (result && fleet.head.watchUntilMs === untilMs) fleet.updateHead({ watchUntilMs: undefined });
        return { result };
      });
      if (hasEnded) return;
      work = needs;
    }
    await clock.sleep(Math.max(Math.min((work.dueAtMs ?? 0) - clock.nowMs(), ABSENCE_POLL_MS), 0));
  }
}

function readSome(run: Run, fleet: Fleet, awaited: string[]): Promise<Sighting[]> {
  const start = Math.floor(run.ports.clock.random() * Math.max(1, awaited.length - MAX_AWAITED_READS + 1));
  const chosen = awaited.slice(start, start + MAX_AWAITED_READS);
  return ask(
    run,
    fleet,
    chosen.map((name) => ({ name, hintedZones: [], isEverywhere: false })),
  );
}
