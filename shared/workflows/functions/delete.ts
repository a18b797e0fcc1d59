import { consoleFolder } from "../../core/deployment/resources.ts";
import { messageOf } from "../../core/machines/failure.ts";
import { applyHookMessage } from "../../core/fleet/intake/apply-wish.ts";
import { applySighting } from "../../core/fleet/intake/apply-sighting.ts";
import { countLookups, lookupsAtSuspend } from "../../core/fleet/intake/lookups.ts";
import { claimPlacementRemovals, recordPlacementRemoval } from "../../core/fleet/launch/placements.ts";
import { claimCancels } from "../../core/fleet/flex/cancels.ts";
import type { Operation } from "../../core/fleet/records/head-schema.ts";
import {
  type DeleteClaim,
  recordRemoval,
  claimDeletes,
  type RemovalOutcome,
} from "../../core/fleet/removal/deletes.ts";
import { restorePendingDelete } from "../../core/fleet/removal/pending-deletes.ts";
import { expandHostlist } from "../../core/slurm/hostlist.ts";
import { DELETE, type DeleteMessage } from "../../core/formats/messages.ts";
import { nodesetNameOf } from "../../core/slurm/names.ts";
import type { Cloud } from "../cloud.ts";
import { lookUp } from "../steps/look-up.ts";
import { followAll, openSurveyedRecords } from "../steps/open-records.ts";
import { Run } from "../steps/run.ts";
import { dismantleQueues } from "../steps/queue-cleanup.ts";
import { removePlacement } from "../steps/placements.ts";

/**
 * The most consoles that one invocation saves. VMs that were made together fail alike, and each console delays the
 * deletes.
 */
const MAX_CONSOLES = 3;
/** A delete call takes well under a second. */
const SLOW_DELETE_MS = 5000;

/** The only workflow that deletes machines. It records a suspend call, then deletes whatever the records call for. */
export async function runDelete(cloud: Cloud, message: DeleteMessage): Promise<void> {
  await deleteUnwanted(await Run.begin(cloud, { own: "delete" }), message);
}

export async function deleteUnwanted(run: Run, message: DeleteMessage): Promise<void> {
  if (message.kind === "dismantle") return dismantleQueues(run, message.queues);
  const before = await openSurveyedRecords(run);
  const suspended = message.kind === "suspend" ? expandHostlist(message.nodes) : [];
  const lookups = lookupsAtSuspend(before, suspended, run.situation, run.ownLookups.share);
  const sightings = await lookUp(run, before, lookups);
  // The reads took time, so the report is read again: a newer one may show that Slurm wants a node after all.
  if (sightings.length > 0 && !(await run.refresh())) return;
  const { policies, deletes, cancels } = await run.record((fleet, situation) => {
    countLookups(fleet, lookups, situation);
    for (const sighting of sightings) if (sighting.present.length > 0) applySighting(fleet, sighting, situation);
    if (message.kind === "suspend") applyHookMessage(fleet, message, situation);
    return {
      policies: claimPlacementRemovals(fleet, situation),
      deletes: claimDeletes(fleet, situation),
      cancels: claimCancels(fleet, situation),
    };
  });
  if (run.idleBecause) return;
  await Promise.all(
    deletes
      .filter((vm) => vm.keepsConsole)
      .slice(0, MAX_CONSOLES)
      .map((vm) => saveConsole(run, vm)),
  );
  await Promise.all(cancels.map((operation) => cancelWait(run, operation)));
  const [outcomes, removals] = await Promise.all([
    deletes.length > 0 ? removeWatched(run, deletes) : [],
    Promise.all(policies.map(async (claim) => ({ claim, outcome: await removePlacement(run.ports.capacity, claim) }))),
  ]);
  const { needs } = await run.decide((fleet, situation) => {
    for (const [at, vm] of deletes.entries()) if (outcomes[at]) recordRemoval(fleet, vm, outcomes[at], situation);
    for (const { claim, outcome } of removals) recordPlacementRemoval(fleet, claim, outcome, situation);
    return { result: undefined };
  });
  if (needs.isDeleteDue) await run.publish("delete", DELETE.encode({ kind: "wake" }));
}

/** Makes the delete calls. While a slow one is open, records that were lost meanwhile are told of it. */
async function removeWatched(run: Run, deletes: DeleteClaim[]): Promise<RemovalOutcome[]> {
  const { capacity, clock, log } = run.ports;
  const removal = capacity.remove(deletes);
  if (!deletes.some(({ unseen }) => unseen)) return removal;
  for (;;) {
    const outcomes = await Promise.race([removal, clock.sleep(SLOW_DELETE_MS)]);
    if (outcomes) return outcomes;
    await restorePendingDeletes(run, deletes).catch((error: unknown) =>
      log.warn("Could not check the records while a delete is slow", { error: messageOf(error) }),
    );
  }
}

async function restorePendingDeletes(run: Run, deletes: DeleteClaim[]): Promise<void> {
  if (!(await run.refresh())) return;
  const { head } = await openSurveyedRecords(run);
  if (!deletes.some(({ unseen }) => unseen && unseen.recordsId !== head.id)) return;
  const { needs } = await run.decide((fleet, situation) => {
    for (const vm of deletes) if (vm.unseen) restorePendingDelete(fleet, vm, vm.unseen, situation);
    return { result: undefined };
  });
  if (needs.isDeleteDue) await run.publish("delete", DELETE.encode({ kind: "wake" }));
}

async function cancelWait(run: Run, { launch: { id, nodes }, handle = "" }: Operation): Promise<void> {
  try {
    await run.ports.capacity.cancel?.({ id, handle });
    await followAll(run, [{ id, handle }]);
  } catch (error) {
    run.ports.log.warn("Could not cancel a wait for capacity; trying again soon", { nodes, error: messageOf(error) });
  }
}

async function saveConsole(run: Run, vm: DeleteClaim): Promise<void> {
  const { capacity, blobs, log } = run.ports;
  const object = `${consoleFolder(nodesetNameOf(run.situation.config, vm.name) ?? "")}${vm.name}-${vm.id}.txt`;
  try {
    await blobs.write(object, await capacity.readConsole(vm), null);
    log.info("Saved the console of a VM that did not join or was unhealthy", { nodes: vm.name, object });
  } catch (error) {
    log.warn("Could not save a console; the VM is deleted all the same", { nodes: vm.name, error: messageOf(error) });
  }
}
