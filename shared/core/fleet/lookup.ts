import type { Fleet } from "./fleet.ts";
import { learn, type Sighting } from "./learn.ts";
import type { Question } from "./listing.ts";
import { postponeForDoubt, readyUnits } from "./plan.ts";
import type { NodeRecord } from "./records.ts";
import type { Situation } from "./situation.ts";
import { namesOf, type Unit, updateAttempts } from "./units.ts";
import { failBoot } from "./verdicts.ts";

/** Compute allows about 1,500 reads a minute. A larger burst relies on the records, which the listings keep true. */
const MAX_ROUTINE_LOOKUPS = 50;

/** Before a node's first launch its name is looked up in every zone, for a VM that the records do not hold. */
export function lookupsDue(fleet: Fleet, situation: Situation, ready = readyUnits(fleet, situation)): Question[] {
  return splitUnchecked(fleet, ready).due.map((name) => ({ name, hintedZones: [], isEverywhere: true }));
}

function splitUnchecked(fleet: Fleet, ready: Unit[]): { due: string[]; waived: string[] } {
  const lacking = ready.filter(({ attempt }) => attempt.check !== "done").flatMap((unit) => unit.lacking);
  const withCheck = (check: string): string[] => namesOf(lacking.filter(([, { attempt }]) => attempt?.check === check));
  const [routine, forced] = [withCheck("due"), withCheck("forced")];
  const isBurst = routine.length > MAX_ROUTINE_LOOKUPS && fleet.head.isSurveyed;
  return isBurst ? { due: forced, waived: routine } : { due: [...routine, ...forced], waived: [] };
}

function isLookupDue({ attempt }: NodeRecord): boolean {
  return attempt?.check === "due";
}

export function takeLookups(fleet: Fleet, sightings: Sighting[], situation: Situation): void {
  const isAnyDue = fleet.records(isLookupDue).length > 0;
  const { waived } = splitUnchecked(fleet, isAnyDue ? readyUnits(fleet, situation) : []);
  updateAttempts(fleet, waived, () => ({ check: "done" }));
  for (const sighting of sightings) {
    const { name, isWhole, isForeign, isGuarded } = sighting;
    if (!learn(fleet, sighting, situation)) continue;
    const record = fleet.get(name);
    if (record?.wish.want !== "boot") continue;
    if (isForeign) {
      const text = `A VM named ${name} exists and is not this cluster's. Rename or delete it`;
      failBoot(fleet, [name], record.wish.jobs?.[0], { code: "name-taken", text, retry: "counted" }, situation);
      fleet.update(name, { restUntilMs: situation.nowMs + situation.config.tuning.cooldown_seconds * 1000 });
    } else if (isWhole || isGuarded || (fleet.head.isSurveyed && record.attempt?.check !== "forced")) {
      // With records to go by, one zone that cannot be read must not stop launches in the others.
      updateAttempts(fleet, [name], () => ({ check: "done" }));
    } else postponeForDoubt(fleet, name, situation);
  }
}
