import { findNode } from "../names.ts";
import { openBreaker } from "./breaker.ts";
import { entryOf, type Fleet } from "./fleet.ts";
import type { Cause } from "./records.ts";
import type { Situation } from "./situation.ts";

/** What a failure means for the job: another try that counts towards its limit, one that does not, or none. */
export type Retry = "counted" | "free" | "never";

export interface Failing extends Cause {
  retry: Retry;
}

/** The node has lost the VM of its present life. */
export function failLostNode(fleet: Fleet, name: string, cause: Cause & { holdJob?: number }, address?: string): void {
  const record = fleet.get(name);
  if (!record || record.verdict?.evenIfUp) return;
  fleet.update(name, {
    verdict: { ...record.verdict, ...cause, life: record.wish.stamp, evenIfUp: true, address, isSent: undefined },
  });
  fleet.note([name], { kind: "failed", code: cause.code, text: cause.text, job: record.wish.jobs?.[0] });
}

/**
 * A job gets all its new nodes or none, so `names` holds every booting node of it. Their VMs go with the suspend that
 * follows: a node that has come up meanwhile is not failed, and may be running another job already.
 */
export function failBoot(
  fleet: Fleet,
  names: string[],
  job: number | undefined,
  failing: Failing,
  situation: Situation,
): void {
  const heldBecause = job === undefined ? undefined : whyHold(fleet, job, failing.retry, situation);
  const text = heldBecause ? `Job ${job} is held, ${heldBecause}: ${failing.text}` : failing.text;
  const holdJob = heldBecause ? job : undefined;
  for (const name of names) {
    const record = fleet.get(name);
    if (!record || record.verdict) continue;
    fleet.update(name, { verdict: { code: failing.code, text, life: record.wish.stamp, evenIfUp: false, holdJob } });
    fleet.note([name], { kind: "failed", code: failing.code, text, job });
  }
}

/** Counts a node that has lost its machine before it was up. All that one decision finds so are the same try. */
export function countTry(fleet: Fleet, name: string, cause: Cause, situation: Situation): Cause & { holdJob?: number } {
  const { wish, attempt, verdict } = fleet.get(name) ?? {};
  const job = wish?.jobs?.[0];
  if (job === undefined || !attempt || verdict) return cause;
  const last = entryOf(fleet.head.jobFailures, String(job));
  const isCounted = last?.atMs === situation.nowMs;
  // Whichever of the job's nodes is failed first must hold it.
  const earlier = last?.count === 0 ? afterTries(job, situation.config.tuning.max_job_retries + 1) : undefined;
  const heldBecause = isCounted ? earlier : whyHold(fleet, job, "counted", situation);
  return heldBecause ? { ...cause, text: `Job ${job} is held, ${heldBecause}: ${cause.text}`, holdJob: job } : cause;
}

function whyHold(fleet: Fleet, job: number, retry: Retry, { config, nowMs }: Situation): string | undefined {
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

export function beginCooldown(
  fleet: Fleet,
  nodeset: string,
  { code, text }: Cause,
  { config, nowMs }: Situation,
): void {
  fleet.put("cooldowns", nodeset, { code, text, untilMs: nowMs + config.tuning.cooldown_seconds * 1000 });
}

/** Why a nodeset's idle nodes are kept out of Slurm's choice, and until when. */
export function restOf(fleet: Fleet, nodeset: string, situation: Situation): (Cause & { untilMs: number }) | undefined {
  const { config, nowMs } = situation;
  const breaker = openBreaker(fleet, nodeset, situation);
  if (breaker) return { ...breaker, untilMs: nowMs + config.tuning.cooldown_seconds * 1000 };
  const cooldown = entryOf(fleet.head.cooldowns, nodeset);
  return cooldown && cooldown.untilMs > nowMs ? cooldown : undefined;
}

export function isResting(fleet: Fleet, name: string, situation: Situation): boolean {
  if ((fleet.get(name)?.restUntilMs ?? 0) > situation.nowMs) return true;
  const nodeset = findNode(situation.config, name)?.nodeset.nodeset_name;
  return nodeset !== undefined && restOf(fleet, nodeset, situation) !== undefined;
}
