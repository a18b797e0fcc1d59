/** What each function does with a request. In compiled code this is a bundle: see scripts/package/bundle.ts. */
import type { HttpFunction } from "@google-cloud/functions-framework";
import type { Environment } from "../shared/adapters/connection.ts";
import { errorFields } from "../shared/core/machines/failure.ts";
import { FormatError } from "../shared/core/formats/all-formats.ts";
import { type PushedTopic, workflowFor } from "../shared/workflows/deliver.ts";
import { openEnvelope } from "./push.ts";
import { Runtime } from "./runtime.ts";

export type FunctionName = PushedTopic | "slurmsync";

const ACKNOWLEDGED = 204;
/** A dependency failed. Pub/Sub delivers the message again; the scheduler waits for its next turn. */
const TRY_AGAIN = 503;

export function handlerFor(name: FunctionName, env: Environment): HttpFunction {
  const runtime = new Runtime(name, env);
  return async (request, response) => {
    try {
      await (name === "slurmsync" ? handleSchedule(runtime) : handleMessage(runtime, name, request.body));
      response.status(ACKNOWLEDGED).end();
    } catch (error) {
      runtime.log.error("The request failed, and will be made again", errorFields(error));
      response.status(TRY_AGAIN).end();
    }
  };
}

async function handleMessage(runtime: Runtime, topic: PushedTopic, requestBody: unknown): Promise<void> {
  let workflow: ReturnType<typeof workflowFor>;
  try {
    workflow = workflowFor(topic, openEnvelope(requestBody));
  } catch (error) {
    if (!(error instanceof FormatError)) throw error;
    return runtime.log.error("Dropped a malformed message", { error: error.message });
  }
  await workflow((await runtime.connect()).cloud);
}

async function handleSchedule(runtime: Runtime): Promise<void> {
  const [{ cloud, config, warmUps }, { runScheduledSync }] = await Promise.all([
    runtime.connect(),
    import("../shared/workflows/steps/scheduled-sync.ts"),
  ]);
  await warmUps.afterPass(cloud, await runScheduledSync(cloud));
  await config.keep();
}
