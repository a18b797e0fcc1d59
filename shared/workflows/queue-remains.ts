import { ProviderError } from "../core/failure.ts";
import type { Fleet } from "../core/fleet/fleet.ts";
import { queueRegions, spentQueues } from "../core/fleet/queue-remains.ts";
import { DELETE } from "../core/messages.ts";
import type { RunningLaunch } from "../ports/capacity.ts";
import type { Run } from "./run.ts";

/** Hands `delete` what queued launches have left and nothing needs. */
export async function findSpentQueues(run: Run, before: Fleet): Promise<void> {
  const regions = queueRegions(run.situation.config, before);
  if (regions.length === 0 || run.idleBecause) return;
  await tryForNow(run, "Could not list what queued launches have left", async () => {
    const listed = await run.ports.capacity.queues(regions);
    const queues = await run.record((fleet, { config }) => spentQueues(fleet, listed, config));
    if (queues.length > 0) await run.publish("delete", DELETE.encode({ kind: "dismantle", queues }));
  });
}

export async function dismantleQueues(run: Run, queues: RunningLaunch[]): Promise<void> {
  if (run.idleBecause) return;
  const complaint = "Could not remove what a queued launch has left";
  await Promise.all(queues.map((queue) => tryForNow(run, complaint, () => run.ports.capacity.dismantle(queue))));
}

async function tryForNow(run: Run, complaint: string, act: () => Promise<void>): Promise<void> {
  try {
    await act();
  } catch (error) {
    if (!(error instanceof ProviderError)) throw error;
    run.ports.log.warn(`${complaint}; the next pass tries again`, { error: error.message });
  }
}
