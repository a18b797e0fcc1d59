import type { Nodeset } from "../core/config/types.ts";
import { OBJECTS } from "../core/deployment.ts";
import { describeFailure, messageOf } from "../core/failure.ts";
import type { Fleet } from "../core/fleet/fleet.ts";
import type { FleetEvent } from "../core/fleet/history.ts";
import { followWindows } from "../core/fleet/maintenance.ts";
import { misfitOf } from "../core/fleet/options.ts";
import { decidePass, type Survey } from "../core/fleet/pass.ts";
import { adoptPlacements } from "../core/fleet/placements.ts";
import type { Needs } from "../core/fleet/review.ts";
import { freshReport, type Situation } from "../core/fleet/situation.ts";
import { decideUpkeep } from "../core/fleet/upkeep.ts";
import { heedWindows, windowedNodesets } from "../core/fleet/windows.ts";
import type { MachineShape } from "../core/machine.ts";
import type { Cloud } from "./cloud.ts";
import { launchWanted } from "./create.ts";
import { deleteUnwanted } from "./delete.ts";
import { encodeShapes } from "./facts.ts";
import { beginMaintenance, publishTopology } from "./hosts.ts";
import { followAll, openRecords, survey } from "./observe.ts";
import { surveyPlacements } from "./placements.ts";
import { Run } from "./run.ts";
import { findSpentQueues } from "./queue-remains.ts";

export interface PassResult {
  /** What the pass decided, and why. */
  events: FleetEvent[];
  /** Why none of it was done, if so. */
  idleBecause: string | undefined;
  isReportFresh: boolean;
  coverage: Survey["coverage"];
  /** The records as the pass left them, and what they ask of the other functions and the agent. */
  fleet: Fleet;
  needs: Needs;
  situation: Situation;
}

/** One pass of `slurmsync`. It changes only the records; `create`, `delete` and the agent act on them. */
export async function runSync(cloud: Cloud, { isDry = false } = {}): Promise<PassResult> {
  const run = await Run.begin(cloud, { isDry });
  const { log } = run.ports;
  const publishing = isDry
    ? undefined
    : publishFacts(run).catch((error: unknown) =>
        log.warn("Could not publish the nodesets' facts", { error: messageOf(error) }),
      );
  try {
    // The report is read before the cloud, so a node that it calls up had its VM before the listing began.
    const before = await openRecords(run);
    const placements = await surveyPlacements(run, before);
    const windowed = await run.factsOf(windowedNodesets(run.situation.config));
    const found = await survey(run, before);
    const { result: decided, needs } = await run.decide((fleet, situation) => {
      adoptPlacements(fleet, placements);
      heedWindows(fleet, windowed, situation);
      const commands = decidePass(fleet, found, situation);
      const { requests, unsent, commands: fences } = decideUpkeep(fleet, found, situation);
      commands.push(...fences, ...followWindows(fleet, found, situation));
      const started = Object.values(fleet.head.operations).flatMap(({ launch: { id }, handle }) =>
        handle ? { id, handle } : [],
      );
      return { result: { fleet, requests, unsent, operations: [...started, ...fleet.head.inherited] }, commands };
    });
    await followAll(run, decided.operations);
    await beginMaintenance(run, decided.requests, decided.unsent);
    await publishTopology(run, decided.fleet, found);
    await findSpentQueues(run, decided.fleet);
    if (run.idleBecause && needs.isDeleteDue) await deleteUnwanted(run, { kind: "wake" });
    if (run.idleBecause && needs.isCreateDue) await launchWanted(run, { kind: "wake" });
    const result = {
      idleBecause: run.idleBecause,
      isReportFresh: freshReport(run.situation) !== undefined,
      coverage: found.coverage,
    };
    if (!isDry) log.info("Finished a sync pass", { event: "pass", ...result, decisions: run.events.length });
    return { events: run.events, fleet: decided.fleet, needs, situation: run.situation, ...result };
  } finally {
    await publishing;
  }
}

async function publishFacts(run: Run): Promise<void> {
  const { blobs, log } = run.ports;
  const nodesets = Object.values(run.situation.config.nodeset);
  const [facts, published] = await Promise.all([run.factsOf(nodesets), blobs.read(OBJECTS.facts)]);
  const shapes: [Nodeset, MachineShape][] = [];
  const misfits: string[] = [];
  for (const nodeset of nodesets) {
    const known = facts.get(nodeset.nodeset_name);
    if (!known) continue;
    if ("failure" in known) {
      log.warn("Could not describe a nodeset", {
        nodeset: nodeset.nodeset_name,
        error: describeFailure(known.failure),
      });
      continue;
    }
    shapes.push([nodeset, known.shape]);
    misfits.push(
      ...nodeset.fallbacks.flatMap(({ machine_type }) => (machine_type && misfitOf(known, machine_type)) || []),
    );
  }
  const text = encodeShapes(shapes);
  if (text === published?.text) return;
  for (const misfit of misfits) log.error(`A fallback is not used: ${misfit}`, { alert: "bad-config" });
  await blobs.write(OBJECTS.facts, text);
}
