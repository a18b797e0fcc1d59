/** What a sync pass does about the machines' hosts, once its decision is committed. */
import type { SlurmView } from "../core/controller/report.ts";
import { OBJECTS } from "../core/deployment.ts";
import { messageOf } from "../core/failure.ts";
import type { Fleet } from "../core/fleet/fleet.ts";
import type { Survey } from "../core/fleet/pass.ts";
import type { Situation } from "../core/fleet/situation.ts";
import { isFencedAndIdle, noteAnswer, type UpkeepDecision, withdrawRequest } from "../core/fleet/upkeep.ts";
import { workingVms } from "../core/fleet/vms.ts";
import { decodeOr } from "../core/formats.ts";
import type { MaintenanceRequest } from "../core/host.ts";
import { hasTopology, NO_TOPOLOGY, TOPOLOGY, updatedTopology } from "../core/topology.ts";
import { awaitFreshReport } from "./fresh-report.ts";
import type { Run } from "./run.ts";

/** An agent that has just reported answers within a second or two. Without its answer, a later pass asks again. */
const ANSWER_WAIT_MS = 10_000;

/** Undefined also if the cluster has been paused meanwhile. */
async function askForReport(run: Run): Promise<SlurmView | undefined> {
  const send = (body: string): Promise<void> => run.publish("commands", body);
  const read = async (): Promise<Situation | undefined> => ((await run.refresh()) ? run.situation : undefined);
  return (await awaitFreshReport({ clock: run.ports.clock, send, read }, ANSWER_WAIT_MS))?.report;
}

export async function beginMaintenance(
  run: Run,
  due: MaintenanceRequest[],
  unsent?: UpkeepDecision["unsent"],
): Promise<void> {
  if (due.length === 0 || run.idleBecause) return;
  // Since the pass's report, a person or a loss of Slurm's state may have lifted a fence and let a job in.
  const report = await askForReport(run);
  const requests = due.filter(({ name }) => report && isFencedAndIdle(report, name));
  const failures = requests.length > 0 ? await run.ports.capacity.performMaintenance(requests) : [];
  await run.record((fleet) => {
    requests.forEach((request, at) => noteAnswer(fleet, request, failures[at]));
    for (const request of new Set(due).difference(new Set(requests))) {
      const step = unsent?.get(request.requestId);
      if (step) withdrawRequest(fleet, request, step);
    }
  });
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
