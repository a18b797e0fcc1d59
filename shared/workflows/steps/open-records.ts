/** Opens the records at the start of a workflow, and begins new ones if they were lost. */
import type { FleetDraft } from "../../core/fleet/records/draft.ts";
import { applySurvey } from "../../core/fleet/intake/survey.ts";
import { REGISTER } from "../../core/formats/messages.ts";
import type { RunningLaunch } from "../../ports/capacity.ts";
import { RecordsLostError } from "../state/fleet-store.ts";
import type { Run } from "./run.ts";
import { queueRegions } from "../../core/fleet/flex/queue-cleanup.ts";
import { surveyCloud } from "./observe.ts";

/**
 * Reads the records, or begins new ones. Those start with the creates that are running, whose VMs may not be listed
 * yet.
 */
export async function openRecords(run: Run): Promise<FleetDraft> {
  const existing = await run.readRecords();
  if (existing) return existing;
  await run.rebuild.share("begin", () => beginRecords(run));
  const fleet = await run.records.read();
  if (!fleet) throw new RecordsLostError();
  return fleet;
}

async function beginRecords(run: Run): Promise<void> {
  const inherited = await findRunningCreates(run);
  await run.records.initialize(inherited);
  run.ports.log.debug("Found no stored state; beginning from what the cloud holds", { operations: inherited.length });
  await followAll(run, (await run.records.read())?.head.inherited ?? []);
}

export async function findRunningCreates({
  ports: { capacity },
  situation: { config },
}: Run): Promise<RunningLaunch[]> {
  const regions = Object.values(config.nodeset).map(({ region }) => region);
  const running = (await capacity.runningLaunches?.(regions)) ?? [];
  return [...running, ...((await capacity.queues?.(queueRegions(config))) ?? [])];
}

/** Like `openRecords`, but records that are not yet complete first get a listing applied. */
export async function openSurveyedRecords(run: Run): Promise<FleetDraft> {
  const fleet = await openRecords(run);
  if (fleet.head.isSurveyed) return fleet;
  await run.rebuild.share("survey", async () => {
    const found = await surveyCloud(run, fleet);
    await run.record((draft, situation) => applySurvey(draft, found, situation));
  });
  return openRecords(run);
}

/** Has `register` follow each of these operations. */
export async function followAll(run: Run, operations: { id: string; handle: string }[]): Promise<void> {
  if (run.idleBecause) return;
  await Promise.all(
    operations.map(({ id, handle }) => run.publish("register", REGISTER.encode({ kind: "follow", id, handle }))),
  );
}
