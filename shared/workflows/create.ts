import { resolveDoubles } from "../core/fleet/doubles.ts";
import { hearLackingJobs, hearMessage } from "../core/fleet/hear.ts";
import { lookupsDue, takeLookups } from "../core/fleet/lookup.ts";
import { launchGateMs, plan, readyUnits } from "../core/fleet/plan.ts";
import type { Fleet } from "../core/fleet/fleet.ts";
import type { Situation } from "../core/fleet/situation.ts";
import { CREATE, type CreateMessage } from "../core/messages.ts";
import type { Cloud } from "./cloud.ts";
import { callClaims, takeOverClaims } from "./launch.ts";
import { ask, openRecords, openSurveyedRecords } from "./observe.ts";
import { newLaunchId } from "./random.ts";
import { Run } from "./run.ts";

/** Each round follows a refusal that came at once. After this many, another invocation carries on. */
const MAX_ROUNDS = 25;

/** The only workflow that makes machines: it takes in a resume, then launches whatever the records call for. */
export async function runCreate(cloud: Cloud, message: CreateMessage): Promise<void> {
  const run = await Run.begin(cloud, { own: "create" });
  await launchWanted(run, message);
}

export async function launchWanted(run: Run, message: CreateMessage): Promise<void> {
  const { clock } = run.ports;
  const newId = (): string => newLaunchId(run.situation.config.slurm_cluster_name, clock);
  const hearAll = (fleet: Fleet, situation: Situation): void => {
    if (message.kind === "resume") hearMessage(fleet, message, situation);
    if (launchGateMs(fleet) !== undefined) hearLackingJobs(fleet, situation);
  };
  for (let round = 0; round < MAX_ROUNDS; round++) {
    // A trial on a draft shows what must be read, so that the wish and its claim can be one commit.
    const trial = round === 0 ? await openSurveyedRecords(run) : await openRecords(run);
    hearAll(trial, run.situation);
    const ready = readyUnits(trial, run.situation);
    const facts = await run.factsOf(ready.map(({ nodeset }) => nodeset));
    const sightings = await ask(run, trial, lookupsDue(trial, run.situation, ready));

    const { result, needs } = await run.decide((fleet, situation) => {
      hearAll(fleet, situation);
      takeLookups(fleet, sightings, situation);
      const questions = sightings.some(({ present }) => present.length > 1) ? resolveDoubles(fleet, situation) : [];
      const repeated = takeOverClaims(fleet, situation);
      const { claimed, commands } = plan(fleet, facts, situation, newId);
      return { result: { claimed, repeated }, commands: [...questions, ...commands] };
    });
    if (run.idleBecause) return;
    const hasCalls = result.claimed.length + result.repeated.length > 0;
    // A purge that has ended never saw this claim. It is taken over when the pause and its lease are over.
    if (hasCalls && !(await run.refreshIfSlow())) return;
    const isUnderWay = hasCalls ? await callClaims(run, result.claimed, result.repeated) : true;
    // A call that was queued makes room for the next at once.
    if (isUnderWay && !needs.isCreateDue && !result.claimed.some(({ isQueued }) => isQueued)) return;
    if (!(await run.refresh())) return;
  }
  await run.publish("create", CREATE.encode({ kind: "wake" }));
}
