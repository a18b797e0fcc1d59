/** In a cool-down, a nodeset's powered-down nodes stay DOWN, so that Slurm picks nodes which can get a VM. */
import { openBreakerCause } from "./breaker.ts";
import { entryOf, type FleetDraft } from "../records/draft.ts";
import { keptText } from "../records/head-bounds.ts";
import type { Cause } from "../records/schema.ts";
import type { Situation } from "../situation.ts";

/** The `untilMs` of a cool-down that lasts as long as its cause. No `Date` can hold it. */
export const NO_END_MS = Number.MAX_SAFE_INTEGER;

export function beginCooldown(
  fleet: FleetDraft,
  nodeset: string,
  { code, text }: Cause,
  { config, nowMs }: Situation,
): void {
  fleet.put("cooldowns", nodeset, {
    code,
    text: keptText(text),
    untilMs: nowMs + config.tuning.cooldown_seconds * 1000,
  });
}

/** Why the nodeset is cooling down, and until when. An open breaker counts as a cool-down. */
export function cooldownOf(
  fleet: FleetDraft,
  nodeset: string,
  situation: Situation,
): (Cause & { untilMs: number }) | undefined {
  const { config, nowMs } = situation;
  const breaker = openBreakerCause(fleet, nodeset, situation);
  if (breaker) return { ...breaker, untilMs: nowMs + config.tuning.cooldown_seconds * 1000 };
  const cooldown = entryOf(fleet.head.cooldowns, nodeset);
  return cooldown && cooldown.untilMs > nowMs ? cooldown : undefined;
}
