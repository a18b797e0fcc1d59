/** Keeps an instance of `create` alive, so that the first job after a quiet time does not wait for a new one. */
import { CREATE } from "../../core/formats/messages.ts";
import { messageOf } from "../../core/machines/failure.ts";
import { nodeCount, nodeName } from "../../core/slurm/names.ts";
import type { Cloud } from "../cloud.ts";
import { readRequested } from "./observe.ts";
import { Run } from "./run.ts";

/**
 * Cloud Run keeps an idle instance for up to 15 minutes, free of charge, and a pass comes each minute. At this rate one
 * warm-up may be lost. docs/performance.md has the cost.
 */
export const PASSES_PER_WARM_UP = 5;

export const WARM_UP = CREATE.encode({ kind: "wake", isWarmUp: true });

/** Counts the scheduled passes of one instance of `slurmsync`, and sends the warm-ups. */
export class WarmUps {
  #passes = 0;

  /** A cluster that is paused or in shadow mode makes no VM, and so gets no warm-up. */
  async afterPass({ ports: { bus, log } }: Cloud, { idleBecause }: { idleBecause: string | undefined }): Promise<void> {
    if (++this.#passes % PASSES_PER_WARM_UP !== 0 || idleBecause) return;
    await bus
      .publish("create", WARM_UP)
      .catch((error: unknown) => log.warn("Could not send a warm-up", { error: messageOf(error) }));
  }
}

/**
 * Makes the reads that a resume begins with, and changes nothing. That renews what goes stale in an idle instance: the
 * configuration, the records, the nodesets' facts, each service's token and the channel to Firestore.
 */
export async function runWarmUp(cloud: Cloud): Promise<void> {
  try {
    const run = await Run.begin(cloud, { isDry: true });
    const { config } = run.situation;
    const nodesets = Object.values(config.nodeset).filter((nodeset) => nodeCount(nodeset) > 0);
    const [fleet] = await Promise.all([cloud.records.read(), run.factsOf(nodesets)]);
    const [first] = nodesets;
    if (!fleet || !first) return;
    await readRequested(run, fleet, [{ name: nodeName(config, first, 0), hintedZones: [], isEverywhere: true }]);
  } catch (error) {
    // The request does not fail: that would slow the delivery of real messages.
    cloud.ports.log.warn("Could not warm up", { error: messageOf(error) });
  }
}
