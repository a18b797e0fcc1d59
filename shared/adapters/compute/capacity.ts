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
import { listEverywhere, readConsoleTail, readPlaces, removeMachines } from "./instances.ts";
import { findRunningLaunches, locateLaunch } from "./operations.ts";
import { launchFailure } from "./recipe.ts";
import { operationSchema } from "./replies.ts";
import { handleOf, scopeOf } from "./scope.ts";

/** One cluster's Compute Engine VMs. Nothing here loads a Google package, so it also runs in a simulation. */
export function computeCapacity(
  api: ComputeApi,
  { project, cluster, bucketPath }: Pick<Context, "project" | "cluster" | "bucketPath">,
  clock: Clock,
): Capacity {
  const context: Context = { caller: new Caller(api, project, clock), project, cluster, bucketPath, clock };
  return {
    describe: (nodeset, config) => describeNodeset(context, nodeset, config),
    create: (launch) => startLaunch(context, launch),
    locate: (launch) => locateLaunch(context, launch),
    runningLaunches: (regions) => findRunningLaunches(context, regions),
    follow: (running, launch) => followLaunch(context, running, launch),
    // A bulk operation waits in no queue, and Compute has no way to stop one.
    cancel: () => Promise.resolve(),
    list: () => listEverywhere(context),
    read: (places) => readPlaces(context, places),
    remove: (machines) => removeMachines(context, machines),
    readConsole: (machine) => readConsoleTail(context, machine),
  };
}

async function startLaunch({ caller, cluster }: Context, launch: Launch): Promise<OperationHandle> {
  const outcome = await caller.send(bulkInsertCall(cluster, launch), operationSchema, "write");
  if (outcome.failure !== undefined) throw new ProviderError(launchFailure(outcome.failure, launch));
  return handleOf(scopeOf(launch), outcome.value.name);
}
