import { ProviderError } from "../../core/failure.ts";
import type { Launch } from "../../core/machine.ts";
import type { Capacity, OperationHandle } from "../../ports/capacity.ts";
import type { Clock } from "../../ports/clock.ts";
import type { ComputeApi } from "./api.ts";
import { bulkInsertCall } from "./bulk-insert.ts";
import { Caller } from "./caller.ts";
import type { Context } from "./context.ts";
import { describeNodeset } from "./describe.ts";
import { followLaunch } from "./follow.ts";
import { performMaintenance } from "./hosts.ts";
import { listEverywhere, readConsoleTail, readPlaces, removeMachines } from "./instances.ts";
import { findRunningLaunches, locateLaunch } from "./operations.ts";
import { ensurePolicy, listPolicies, removePolicy } from "./policies.ts";
import { launchFailure } from "./recipe.ts";
import { operationSchema } from "./replies.ts";
import { handleOf, scopeOf } from "./scope.ts";
import { isQueuedLaunch, withFlex } from "./flex.ts";
import { cancelQueued, followQueued } from "./queue-follow.ts";
import { isQueueHandle } from "./queue-parts.ts";
import { dismantleQueue, listQueues } from "./queue-remains.ts";
import { locateQueued, startQueued } from "./queue-start.ts";
import { tailorFacts } from "./tailoring.ts";

/** One cluster's Compute Engine VMs. Nothing here loads a Google package, so it also runs in a simulation. */
export function computeCapacity(
  api: ComputeApi,
  { project, cluster, bucketPath }: Pick<Context, "project" | "cluster" | "bucketPath">,
  clock: Clock,
): Capacity {
  const context: Context = { caller: new Caller(api, project, clock), project, cluster, bucketPath, clock };
  return {
    describe: async (nodeset, config) => tailorFacts(context, nodeset, await describeNodeset(context, nodeset, config)),
    create: (launch) => startLaunch(context, launch),
    locate: (launch) => (isQueuedLaunch(launch) ? locateQueued : locateLaunch)(context, launch),
    runningLaunches: (regions) => findRunningLaunches(context, regions),
    follow: (running, launch) =>
      (isQueueHandle(running.handle) ? followQueued : followLaunch)(context, running, launch),
    // A bulk operation waits in no queue, and Compute has no way to stop one.
    cancel: (running) => (isQueueHandle(running.handle) ? cancelQueued(context, running) : Promise.resolve()),
    queues: (regions) => listQueues(context, regions),
    dismantle: (queue) => dismantleQueue(context, queue),
    list: (options) => listEverywhere(context, undefined, options?.withHosts),
    performMaintenance: (requests) => performMaintenance(context, requests),
    read: (places) => readPlaces(context, places),
    remove: (machines) => removeMachines(context, machines),
    listPlacements: (regions) => listPolicies(context, regions),
    removePlacement: (policy) => removePolicy(context, policy),
    readConsole: (machine) => readConsoleTail(context, machine),
  };
}

async function startLaunch(context: Context, launch: Launch): Promise<OperationHandle> {
  const { caller, cluster } = context;
  const call = withFlex(bulkInsertCall(cluster, launch), launch);
  if (isQueuedLaunch(launch)) return startQueued(context, launch, call);
  await ensurePolicy(context, launch);
  const outcome = await caller.send(call, operationSchema, "write");
  if (outcome.failure !== undefined) throw new ProviderError(launchFailure(outcome.failure, launch));
  return handleOf(scopeOf(launch), outcome.value.name);
}
