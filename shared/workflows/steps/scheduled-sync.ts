import { LAST_PASS } from "../../core/doctor/health.ts";
import { OBJECTS } from "../../core/deployment/resources.ts";
import { messageOf } from "../../core/machines/failure.ts";
import type { Cloud } from "../cloud.ts";
import { publishSpend } from "../state/publish-spend.ts";
import { publishFleetStatus } from "../state/publish-status.ts";
import { type PassResult, runSync } from "../functions/slurmsync.ts";

/**
 * A sync pass that also publishes the status, the spending and the time of the pass. `slurmburst sync` publishes none of
 * them, so that it cannot hide a scheduler that has stopped.
 */
export async function runScheduledSync(cloud: Cloud): Promise<PassResult> {
  const { blobs, log, version } = cloud.ports;
  const pass = await runSync(cloud);
  await publishFleetStatus(cloud, pass).catch((error: unknown) =>
    log.warn("Could not publish the status of the VMs", { error: messageOf(error) }),
  );
  await publishSpend(cloud, pass).catch((error: unknown) => {
    const [text, fields] = ["Could not publish what has been spent", { error: messageOf(error) }];
    // The agent cannot tell a record that is behind from that of a steady cluster.
    if (pass.situation.config.budgets?.length) log.error(text, { ...fields, alert: "budget-unknown" });
    else log.warn(text, fields);
  });
  await blobs
    .write(OBJECTS.lastPass, LAST_PASS.encode({ coverage: pass.coverage, version }))
    .catch((error: unknown) => log.warn("Could not note the end of the pass", { error: messageOf(error) }));
  return pass;
}
