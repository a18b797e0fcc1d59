/** The two kinds of failed node, one that lost its VM and one that got none, and what they mean for the job's tries. */
import { heldText } from "../../slurm/held-text.ts";
import { failNode } from "./failure-gate.ts";
import { entryOf, type FleetDraft } from "../records/draft.ts";
import type { Cause, Verdict } from "../records/schema.ts";
import type { Situation } from "../situation.ts";

/** What a failure means for the job: another try that counts towards its limit, one that does not, or none. */
type Retry = "counted" | "free" | "never";

export interface Failing extends Cause {
  retry: Retry;
}

/** Fails a node that has lost its VM, even if Slurm takes it for up. */
export function failLostNode(
  fleet: FleetDraft,
  name: string,
  cause: Cause & Pick<Verdict, "holdJob" | "graceUntilMs" | "address" | "guessedAtMs">,
  situation: Situation,
): void {
  failNode(fleet, name, { ...cause, evenIfUp: true }, fleet.get(name)?.wish.jobs?.[0], situation);
}

/**
 * Fails booting nodes. A job gets all its new nodes or none, so `names` holds every booting node of it. Their VMs are
 * left to the suspend hook that follows: a node that has come up meanwhile is not failed, and may be running another
 * job already.
 */
export function failBoot(
  fleet: FleetDraft,
  names: string[],
  job: number | undefined,
  failing: Failing,
  situation: Situation,
): void {
  const heldBecause = job === undefined ? undefined : whyHold(fleet, job, failing.retry, situation);
  const text = job !== undefined && heldBecause ? heldText(job, heldBecause, failing.text) : failing.text;
  const holdJob = heldBecause ? job : undefined;
  for (const name of names)
    failNode(fleet, name, { code: failing.code, text, evenIfUp: false, holdJob }, job, situation);
}

/**
 * Counts a try for the job of a node that lost its machine before it was up, and returns the cause, with a hold if the
 * job has no tries left. All nodes of a job that one decision finds count as one try.
 */
export function countTry(
  fleet: FleetDraft,
  name: string,
  cause: Cause,
  situation: Situation,
): Cause & { holdJob?: number } {
  const { wish, attempt, verdict } = fleet.get(name) ?? {};
  const job = wish?.jobs?.[0];
  if (job === undefined || !attempt || verdict) return cause;
  const last = entryOf(fleet.head.jobFailures, String(job));
  const isCounted = last?.atMs === situation.nowMs;
  // A count of 0 means that this decision has used up the job's tries. Each node then carries the hold, as any may be
  // failed first.
  const earlier = last?.count === 0 ? afterTries(job, situation.config.tuning.max_job_retries + 1) : undefined;
  const heldBecause = isCounted ? earlier : whyHold(fleet, job, "counted", situation);
  return heldBecause ? { ...cause, text: heldText(job, heldBecause, cause.text), holdJob: job } : cause;
}

/** Counts the try if it is to be counted, and returns why the job is held, if it is. */
function whyHold(fleet: FleetDraft, job: number, retry: Retry, { config, nowMs }: Situation): string | undefined {
  if (retry !== "counted") return retry === "never" ? "as it can never start" : undefined;
  const count = (entryOf(fleet.head.jobFailures, String(job))?.count ?? 0) + 1;
  const isSpent = count > config.tuning.max_job_retries;
  // A released job gets its full number of tries again.
  fleet.put("jobFailures", String(job), { count: isSpent ? 0 : count, atMs: nowMs });
  return isSpent ? afterTries(job, count) : undefined;
}

function afterTries(job: number, count: number): string {
  return `after ${count} tries (scontrol release ${job} tries again)`;
}
