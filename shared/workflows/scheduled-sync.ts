import { LAST_PASS } from "../core/doctor/health.ts";
import { OBJECTS } from "../core/deployment.ts";
import { messageOf } from "../core/failure.ts";
import type { Cloud } from "./cloud.ts";
import { publishFleetStatus } from "./fleet-status.ts";
import { type PassResult, runSync } from "./sync.ts";

/** An operator's pass leaves no such trace, so that it cannot hide a scheduler that has stopped. */
export async function runScheduledSync(cloud: Cloud): Promise<PassResult> {
  const { blobs, log } = cloud.ports;
  const pass = await runSync(cloud);
  await publishFleetStatus(cloud, pass).catch((error: unknown) =>
    log.warn("Could not publish the fleet's status", { error: messageOf(error) }),
  );
  await blobs
    .write(OBJECTS.lastPass, LAST_PASS.encode({ coverage: pass.coverage }))
    .catch((error: unknown) => log.warn("Could not note the end of the pass", { error: messageOf(error) }));
  return pass;
}
