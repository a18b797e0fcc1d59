import { consoleFolder } from "../core/deployment.ts";
import { messageOf } from "../core/failure.ts";
import type { Fleet } from "../core/fleet/fleet.ts";
import { hearMessage } from "../core/fleet/hear.ts";
import { learn } from "../core/fleet/learn.ts";
import type { Question } from "../core/fleet/listing.ts";
import { claimPlacementRemovals, notePlacementRemoval } from "../core/fleet/placements.ts";
import { pickCancels } from "../core/fleet/queue.ts";
import type { Operation } from "../core/fleet/records.ts";
import { type Doomed, noteRemoval, pickDoomed } from "../core/fleet/removal.ts";
import { isEmpty } from "../core/fleet/vms.ts";
import { expandHostlist } from "../core/hostlist.ts";
import { DELETE, type DeleteMessage } from "../core/messages.ts";
import { findNode, nodesetNameOf } from "../core/names.ts";
import type { Cloud } from "./cloud.ts";
import { ask, followAll, openSurveyedRecords } from "./observe.ts";
import { Run } from "./run.ts";
import { dismantleQueues } from "./queue-remains.ts";

/** A suspend of more unrecorded nodes than this leaves them to the next listing. */
const MAX_LOOKUPS = 50;
/** The VMs of one wave fail alike, and each console delays the deletes. */
const MAX_CONSOLES = 3;

/** The only workflow that deletes machines: it takes in a suspend, then deletes whatever the records call for. */
export async function runDelete(cloud: Cloud, message: DeleteMessage): Promise<void> {
  await deleteUnwanted(await Run.begin(cloud, { own: "delete" }), message);
}

export async function deleteUnwanted(run: Run, message: DeleteMessage): Promise<void> {
  if (message.kind === "dismantle") return dismantleQueues(run, message.queues);
  const before = await openSurveyedRecords(run);
  const questions = message.kind === "suspend" ? unrecordedAmong(run, before, expandHostlist(message.nodes)) : [];
  const sightings = await ask(run, before, questions);
  // The reads took time, and the newest report has the last word.
  if (sightings.length > 0 && !(await run.refresh())) return;
  const { policies, doomed, cancels } = await run.record((fleet, situation) => {
    for (const sighting of sightings) if (sighting.present.length > 0) learn(fleet, sighting, situation);
    if (message.kind === "suspend") hearMessage(fleet, message, situation);
    return {
      policies: claimPlacementRemovals(fleet, situation),
      doomed: pickDoomed(fleet, situation),
      cancels: pickCancels(fleet, situation),
    };
  });
  if (run.idleBecause) return;
  await Promise.all(
    doomed
      .filter((vm) => vm.keepsConsole)
      .slice(0, MAX_CONSOLES)
      .map((vm) => saveConsole(run, vm)),
  );
  await Promise.all(cancels.map((operation) => cancelWait(run, operation)));
  const [outcomes, removals] = await Promise.all([
    doomed.length > 0 ? run.ports.capacity.remove(doomed) : [],
    Promise.all(policies.map(async (claim) => ({ claim, outcome: await run.ports.capacity.removePlacement(claim) }))),
  ]);
  const { needs } = await run.decide((fleet, situation) => {
    for (const [at, vm] of doomed.entries()) if (outcomes[at]) noteRemoval(fleet, vm, outcomes[at], situation);
    for (const { claim, outcome } of removals) notePlacementRemoval(fleet, claim, outcome, situation);
    return { result: undefined };
  });
  if (needs.isDeleteDue) await run.publish("delete", DELETE.encode({ kind: "wake" }));
}

/** Nodes that may have a VM which the records do not hold, such as one that slurm-gcp made since the last pass. */
function unrecordedAmong(run: Run, fleet: Fleet, names: string[]): Question[] {
  const { config } = run.situation;
  const unrecorded = names.filter(
    (name) => findNode(config, name) && isEmpty(fleet.get(name)) && !fleet.get(name)?.verdict,
  );
  return unrecorded.length > MAX_LOOKUPS
    ? []
    : unrecorded.map((name) => ({ name, hintedZones: [], isEverywhere: true }));
}

async function cancelWait(run: Run, { launch: { id, nodes }, handle = "" }: Operation): Promise<void> {
  try {
    await run.ports.capacity.cancel({ id, handle });
    await followAll(run, [{ id, handle }]);
  } catch (error) {
    run.ports.log.warn("Could not cancel a wait for capacity; trying again soon", { nodes, error: messageOf(error) });
  }
}

async function saveConsole(run: Run, vm: Doomed): Promise<void> {
  const { capacity, blobs, log } = run.ports;
  const object = `${consoleFolder(nodesetNameOf(run.situation.config, vm.name) ?? "")}${vm.name}-${vm.id}.txt`;
  try {
    await blobs.write(object, await capacity.readConsole(vm), null);
    log.info("Saved the console of a VM that did not join", { nodes: vm.name, object });
  } catch (error) {
    log.warn("Could not save a console; the VM is deleted all the same", { nodes: vm.name, error: messageOf(error) });
  }
}
