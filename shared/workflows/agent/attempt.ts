import { chunksOf } from "../../core/chunks.ts";
import { decideFailedCall } from "../../core/controller/refusal.ts";
import { errorFields } from "../../core/machines/failure.ts";
import type { LogFields } from "../../ports/log.ts";
import type { AgentPorts } from "./ports.ts";

/**
 * Makes one change in Slurm, and returns whether it was made. It throws only if slurmctld cannot be reached, so that a
 * change which Slurm will never take holds up nothing else. `change` must be safe to repeat.
 */
export async function attempt(
  { slurm, log }: Pick<AgentPorts, "slurm" | "log">,
  what: string,
  fields: LogFields,
  change: () => Promise<void>,
): Promise<boolean> {
  // Tests whether slurmctld is reachable, with the read that costs it least.
  const answers = (): Promise<boolean> =>
    slurm.readReservations().then(
      () => true,
      () => false,
    );
  for (let tries = 1; ; tries++) {
    try {
      await change();
      return true;
    } catch (error) {
      const next = decideFailedCall({ isReachable: await answers(), tries });
      if (next === "keep") throw error;
      if (next === "repeat") continue;
      log.error(`Could not ${what}; going on without`, { ...fields, ...errorFields(error) });
      return false;
    }
  }
}

/** As `attempt`, for many items at once. A batch that fails is halved, so that only the item at fault is given up. */
export async function attemptBatch<Item>(
  ports: Pick<AgentPorts, "slurm" | "log">,
  what: string,
  fields: LogFields,
  batch: Item[],
  change: (part: Item[]) => Promise<void>,
): Promise<void> {
  if (batch.length === 1) {
    await attempt(ports, what, fields, () => change(batch));
    return;
  }
  try {
    await change(batch);
  } catch {
    for (const half of chunksOf(batch, Math.ceil(batch.length / 2)))
      await attemptBatch(ports, what, fields, half, change);
  }
}
