import { element } from "./elements.js";
import { show } from "./show.js";
import { count, duration, price } from "./text.js";

/** @import { Answers, Census, Cloud, Fleet } from "./api" */

/** Sync runs every minute, so this is several missed passes. */
const STALE_SYNC_MS = 300_000;

/** @type {(label: string, value: string, note?: string, isBad?: boolean) => HTMLElement} */
function figure(label, value, note, isBad = false) {
  const values = [element("dd", "value", value), element("dd", "quiet", note)];
  return element("div", isBad ? "figure bad" : "figure", element("dt", "", label), values);
}

/** @type {(fleet: Fleet) => HTMLElement} */
function costFigure({ hourlyCost, maxHourlyCost }) {
  if (hourlyCost === undefined) return figure("Cost per hour", "–", "no prices are set");
  const note = maxHourlyCost === undefined ? "no cap" : `cap ${price(maxHourlyCost)}`;
  return figure("Cost per hour", price(hourlyCost), note, hourlyCost >= (maxHourlyCost ?? Infinity));
}

/** @type {(desired: string, applied: string, isWaiting: boolean) => HTMLElement} */
function configFigure(desired, applied, isWaiting) {
  if (desired === applied) return figure("Configuration", "Applied", `version ${desired}`);
  return figure("Configuration", isWaiting ? "Waits" : "Differs", `desired ${desired}, applied ${applied}`, !isWaiting);
}

/** @type {(counts: Census) => HTMLElement[]} */
function countFigures({ basis, running, booting, failing, down, held, stale, unusedVms }) {
  /** @type {(group: Census["held"], words: string) => string} */
  const aside = (group, words) => (group?.count ? `${count(group.count)} ${words}` : "");
  /** @type {(...parts: string[]) => string} */
  const note = (...parts) => [...parts, basis === "sync" ? "at the last sync" : ""].filter(Boolean).join(", ");
  return [
    figure("Running", count(running.count), note(aside(stale, "stale"))),
    figure("Booting", count(booting.count), note()),
    figure("Failing", count(failing.count), note(aside(down, "more down or drained")), failing.count > 0),
    ...(held?.count ? [figure("On hold", count(held.count), "their VMs are kept")] : []),
    ...(unusedVms?.count ? [figure("Unused VMs", count(unusedVms.count), "still on, and costing money", true)] : []),
  ];
}

/** @type {(answers: Partial<Answers>) => void} */
export function showHeadline({ fleet: cloud, counts, changes }) {
  const figures = counts ? countFigures(counts) : [];
  if (!cloud?.fleet) return show("headline", figures);
  const { fleet, syncedAtMs, appliedVersion, nowMs } = cloud;
  const age = syncedAtMs ? nowMs - syncedAtMs : undefined;
  show("headline", [
    ...figures,
    costFigure(fleet),
    figure("Last sync", age === undefined ? "Never" : `${duration(age)} ago`, "", (age ?? Infinity) > STALE_SYNC_MS),
    configFigure(fleet.configVersion, appliedVersion, Boolean(changes?.waiting.length)),
  ]);
}

/**
 * Why the cloud's side should not be taken as current.
 * @type {(cloud: Cloud) => string[]}
 */
export function fleetWarnings({ fleet, syncedAtMs, pilots, nowMs }) {
  if (!fleet) return ["No sync pass has listed the VMs yet, so only Slurm's side is shown."];
  const warnings = fleet.idleBecause ? [`Sync changes nothing in this mode: ${fleet.idleBecause}.`] : [];
  warnings.push(...(fleet.unreadable ?? []));
  if (syncedAtMs && nowMs - syncedAtMs > STALE_SYNC_MS) {
    warnings.push(
      `The list of VMs is old: the last sync was ${duration(nowMs - syncedAtMs)} ago. Read slurmsync's log.`,
    );
  }
  if (pilots && nowMs - pilots.syncedAtMs > STALE_SYNC_MS) {
    warnings.push(`The pilots' data is ${duration(nowMs - pilots.syncedAtMs)} old. Read agent.log.`);
  } else if (pilots && !pilots.isSeen) {
    warnings.push("A schedd does not answer, so its pilots are shown as they were last seen. Read agent.log.");
  }
  return warnings;
}
