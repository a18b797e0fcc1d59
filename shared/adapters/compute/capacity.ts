import { failureIn, ProviderError } from "../../core/machines/failure.ts";
import type { Launch } from "../../core/machines/machine.ts";
import { isTpu7x, TPU7X_CAUSE, TPU7X_CURE } from "../../core/machines/tpu7x.ts";
import type { Capacity, CloudFeatures, OperationHandle } from "../../ports/capacity.ts";
import type { Clock } from "../../ports/clock.ts";
import { invalid } from "../outcome.ts";
import type { ComputeApi } from "./transport/api.ts";
import { bulkInsertCall } from "./launch/bulk-insert.ts";
import { Caller } from "./transport/caller.ts";
import type { Context } from "./context.ts";
import { describeNodeset } from "./describe.ts";
import { followLaunch } from "./launch/follow.ts";
import { performMaintenance, reportHost } from "./hosts.ts";
import { readBootImages, readImageId } from "./images.ts";
import { listEverywhere, listNamed, readConsoleTail, readPlaces } from "./instances.ts";
import { labelJobs } from "./job-labels.ts";
import { findRunningLaunches, locateLaunch } from "./launch/operations.ts";
import { ensurePolicy, listPolicies, removePolicy } from "./policies.ts";
import { launchFailure } from "./launch/recipe.ts";
import { operationSchema } from "./transport/replies.ts";
import { handleOf, scopeOf } from "./transport/scope.ts";
import { isQueuedLaunch, withFlex } from "./flex/flex.ts";
import { cancelQueued, followQueued } from "./flex/queue-follow.ts";
import { removeMembersOrMachines } from "./flex/queue-members.ts";
import { isQueueHandle } from "./flex/queue-parts.ts";
import { dismantleQueue, listQueues } from "./flex/queue-cleanup.ts";
import { locateQueued, startQueued } from "./flex/queue-start.ts";
import { withoutNulls } from "./launch/whole-properties.ts";

/** One cluster's Compute Engine VMs. Nothing here loads a Google package, so it also runs in a simulation. */
export function computeCapacity(
  api: ComputeApi,
  { project, cluster, bucketPath }: Pick<Context, "project" | "cluster" | "bucketPath">,
  clock: Clock,
): Capacity & CloudFeatures {
  const context: Context = { caller: new Caller(api, project, clock), project, cluster, bucketPath, clock };
  return {
    describe: (nodeset, config, slurmVersion) => describeNodeset(context, nodeset, config, slurmVersion),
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
    listNamed: (names) => listNamed(context, names),
    performMaintenance: (requests) => performMaintenance(context, requests),
    reportHosts: (reports) => Promise.all(reports.map((report) => reportHost(context, report))),
    labelJobs: (labels) => labelJobs(context, labels),
    readImageId: (link) => readImageId(context, link),
    readBootImages: (machines) => readBootImages(context, machines),
    read: (places) => readPlaces(context, places),
    remove: (machines) => removeMembersOrMachines(context, machines),
    listPlacements: (regions) => listPolicies(context, regions),
    removePlacement: (policy) => removePolicy(context, policy),
    readConsole: (machine) => readConsoleTail(context, machine),
  };
}

async function startLaunch(context: Context, launch: Launch): Promise<OperationHandle> {
  const { caller, cluster } = context;
  // Only a template gets the type this far. It is refused here and not in `describe`, since the controller still needs
  // the nodeset's hardware.
  if (isTpu7x(launch.purchase.machineType)) throw invalid("TPU7X_NOT_SUPPORTED", `${TPU7X_CAUSE}. ${TPU7X_CURE}`);
  const call = withFlex(bulkInsertCall(cluster, launch), launch);
  if (isQueuedLaunch(launch)) return startQueued(context, launch, call);
  const sent = await withoutNulls(context, call).catch((error: unknown) => {
    throw new ProviderError(launchFailure(failureIn(error), launch));
  });
  await ensurePolicy(context, launch);
  const outcome = await caller.send(sent, operationSchema, "write");
  if (outcome.failure !== undefined) throw new ProviderError(launchFailure(outcome.failure, launch));
  return handleOf(scopeOf(launch), outcome.value.name);
}
