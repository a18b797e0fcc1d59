import { ProviderError } from "../../core/failure.ts";
import type { Launch } from "../../core/machine.ts";
import type { Progress, RunningLaunch } from "../../ports/capacity.ts";
import type { Context } from "./context.ts";
import { operationFailure } from "./errors.ts";
import { readPlaces } from "./instances.ts";
import { isActive, queueIn, readRequest, requestParams } from "./queue-parts.ts";
import { launchFailure } from "./recipe.ts";
import { operationSchema } from "./replies.ts";

export async function followQueued(context: Context, running: RunningLaunch, launch?: Launch): Promise<Progress> {
  const queue = queueIn(running.handle);
  const request = await readRequest(context, queue);
  if (isActive(request)) return { done: false };
  const names = launch?.names ?? request?.instances.map(({ name }) => name) ?? [];
  const places = names.map((name) => ({ name, zone: queue.zone }));
  const made = (await readPlaces(context, places)).flatMap((reading) => {
    if (reading.kind === "unreadable") throw new ProviderError(reading.failure);
    return reading.kind === "present" && reading.machine.launch === running.id ? reading.machine : [];
  });
  const failure = operationFailure([{ name: queue.name, status: "DONE", error: request?.status?.error }]);
  return failure === undefined ? { done: true, made } : { done: true, made, failure: launchFailure(failure, launch) };
}

/** Compute refuses this while a request is being made, and once its VMs are. Then `follow` ends by itself. */
export async function cancelQueued({ caller }: Context, { handle }: Pick<RunningLaunch, "handle">): Promise<void> {
  const params = requestParams(queueIn(handle));
  const method = "instanceGroupManagerResizeRequests.cancel";
  const { failure } = await caller.send({ method, params }, operationSchema, "write");
  if (failure && failure.kind !== "gone" && failure.kind !== "invalid") throw new ProviderError(failure);
}
