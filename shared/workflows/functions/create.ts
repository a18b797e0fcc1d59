import { resolveDuplicates } from "../../core/fleet/removal/duplicates.ts";
import { applyLackingJobs, applyHookMessage } from "../../core/fleet/intake/apply-wish.ts";
import { applyLookups, countLookups, lookupsBeforeLaunch } from "../../core/fleet/intake/lookups.ts";
import { takeOverClaims } from "../../core/fleet/launch/create-call.ts";
import { earliestLaunchMs, planLaunches, readyUnits } from "../../core/fleet/launch/plan.ts";
import type { FleetDraft } from "../../core/fleet/records/draft.ts";
import type { Situation } from "../../core/fleet/situation.ts";
import { CREATE, type CreateMessage } from "../../core/formats/messages.ts";
import type { Cloud } from "../cloud.ts";
import { callClaims } from "../steps/launch.ts";
import { lookUp } from "../steps/look-up.ts";
import { openRecords, openSurveyedRecords } from "../steps/open-records.ts";
import { newLaunchId } from "../steps/random.ts";
import { Run } from "../steps/run.ts";

/**
 * A call that is refused at once is followed by another round, for the next zone or fallback. After this many, another
 * invocation carries on.
 */
const MAX_ROUNDS = 25;

/** The only workflow that makes machines. It records a resume call, then launches whatever the records call for. */
export async function runCreate(cloud: Cloud, message: CreateMessage): Promise<void> {
  const run = await Run.begin(cloud, { own: "create" });
  await launchWanted(run, message);
}

export async function launchWanted(run: Run, message: CreateMessage): Promise<void> {
  const { clock } = run.ports;
  const newId = (): string => newLaunchId(run.situation.config.slurm_cluster_name, clock);
  const applyWishes = (fleet: FleetDraft, situation: Situation): void => {
    if (message.kind === "resume") applyHookMessage(fleet, message, situation);
    if (earliestLaunchMs(fleet) !== undefined) applyLackingJobs(fleet, situation);
  };
  for (let round = 0; round < MAX_ROUNDS; round++) {
    // A trial on a draft that is never committed shows what must be read first. The wish and its claim can then be one
    // commit.
    const trial = round === 0 ? await openSurveyedRecords(run) : await openRecords(run);
    applyWishes(trial, run.situation);
    const ready = readyUnits(trial, run.situation);
    const { config } = run.situation;
    let facts = await run.factsOf(ready.map(({ nodeset }) => nodeset));
    const lookups = lookupsBeforeLaunch(trial, ready, run.situation, run.ownLookups.share);
    const sightings = await lookUp(run, trial, lookups);
    // During slow reads, Slurm may have been given other hardware for these nodes. A claim fixes what is bought.
    if (!(await run.refreshIfSlow())) return;
    if (run.situation.config !== config)
      facts = await run.factsOf(readyUnits(trial, run.situation).map(({ nodeset }) => nodeset));

    const { result, needs } = await run.decide((fleet, situation) => {
      applyWishes(fleet, situation);
      countLookups(fleet, lookups, situation);
      applyLookups(fleet, sightings, situation);
      const reportRequests = sightings.some(({ present }) => present.length > 1)
        ? resolveDuplicates(fleet, situation)
        : [];
      const repeated = takeOverClaims(fleet, situation);
      const { claimed, commands } = planLaunches(fleet, facts, situation, newId);
      return { result: { claimed, repeated }, commands: [...reportRequests, ...commands] };
    });
    if (run.idleBecause) return;
    const hasCalls = result.claimed.length + result.repeated.length > 0;
    // If the cluster has been paused meanwhile, a purge may have missed this claim, so no call is made. The claim is
    // taken over after the pause.
    if (hasCalls && !(await run.refreshIfSlow())) return;
    const isUnderWay = hasCalls ? await callClaims(run, result.claimed, result.repeated) : true;
    // A launch that the provider has queued no longer counts as a running operation, so another round may launch more.
    if (isUnderWay && !needs.isCreateDue && !result.claimed.some(({ isQueued }) => isQueued)) return;
    if (!(await run.refresh())) return;
  }
  await run.publish("create", CREATE.encode({ kind: "wake" }));
}
