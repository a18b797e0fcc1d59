/** What a sync pass does about the machines' hosts, once its decision is committed. */
import { OBJECTS } from "../core/deployment.ts";
import { messageOf } from "../core/failure.ts";
import type { Fleet } from "../core/fleet/fleet.ts";
import type { Survey } from "../core/fleet/pass.ts";
import { noteAnswer } from "../core/fleet/upkeep.ts";
import { workingVms } from "../core/fleet/vms.ts";
import { decodeOr } from "../core/formats.ts";
import type { MaintenanceRequest } from "../core/host.ts";
import { hasTopology, NO_TOPOLOGY, TOPOLOGY, updatedTopology } from "../core/topology.ts";
import type { Run } from "./run.ts";

export async function beginMaintenance(run: Run, requests: MaintenanceRequest[]): Promise<void> {
  if (requests.length === 0 || run.idleBecause) return;
  const failures = await run.ports.capacity.performMaintenance(requests);
  await run.record((fleet) => requests.forEach((request, at) => noteAnswer(fleet, request, failures[at])));
}

export async function publishTopology(run: Run, fleet: Fleet, { hosted }: Survey): Promise<void> {
  const { config } = run.situation;
  const { blobs, log } = run.ports;
  if (!hosted || run.idleBecause || !hasTopology(config)) return;
  const running = fleet
    .records()
    .flatMap(([, record]) => hosted.get(workingVms(record)[0]?.id ?? "") ?? [])
    .filter(({ state }) => state === "running");
  try {
    const blob = await blobs.read(OBJECTS.topology);
    const before = (blob && decodeOr(TOPOLOGY, blob.text, (error) => log.warn(error.message))) ?? NO_TOPOLOGY;
    const text = TOPOLOGY.encode(updatedTopology(before, running, config));
    if (text === (blob?.text ?? TOPOLOGY.encode(NO_TOPOLOGY))) return;
    if (await blobs.write(OBJECTS.topology, text, blob?.version ?? null)) log.info("Published the topology");
  } catch (error) {
    log.warn("Could not publish the topology; the next pass will", { error: messageOf(error) });
  }
}
