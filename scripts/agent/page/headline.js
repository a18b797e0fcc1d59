import { clockTime, count, duration, element, show } from "./elements.js";
import { namesOf } from "./hostlist.js";

/** @import { Cloud, Fleet } from "./api" */

/** Sync runs every minute, so this is several missed passes. */
const STALE_SYNC_MS = 300_000;

/** @type {(label: string, value: string, note?: string, isBad?: boolean) => HTMLElement} */
function figure(label, value, note, isBad = false) {
  const values = [element("dd", "value", value), element("dd", "quiet", note)];
  return element("div", isBad ? "figure bad" : "figure", element("dt", "", label), values);
}

/**
 * With no sign, since the configuration's prices are in any one currency.
 * @type {(amount: number) => string}
 */
function price(amount) {
  return amount.toLocaleString("en-US", { minimumFractionDigits: 2, maximumFractionDigits: 2 });
}

/** @type {(fleet: Fleet) => HTMLElement} */
function costFigure({ hourlyCost, maxHourlyCost }) {
  if (hourlyCost === undefined) return figure("Cost per hour", "–", "no prices are set");
  const note = maxHourlyCost === undefined ? "no cap" : `cap ${price(maxHourlyCost)}`;
  return figure("Cost per hour", price(hourlyCost), note, hourlyCost >= (maxHourlyCost ?? Infinity));
}

/** @type {(desired: string, applied: string) => HTMLElement} */
function configFigure(desired, applied) {
  if (desired === applied) return figure("Configuration", "Applied", `version ${desired}`);
  return figure("Configuration", "Differs", `desired ${desired}, applied ${applied}`, true);
}

/** @type {(cloud: Cloud, nowMs: number) => void} */
export function showHeadline({ fleet, syncedAtMs, appliedVersion }, nowMs) {
  if (!fleet) return show("headline", []);
  const size = (hostlist = "") => namesOf(hostlist).length;
  const stale = fleet.vms.reduce((sum, { nodes, isStale }) => sum + (isStale ? size(nodes) : 0), 0);
  const asides = [fleet.held && `${count(size(fleet.held))} on hold`, stale > 0 && `${count(stale)} stale`];
  const age = syncedAtMs ? nowMs - syncedAtMs : undefined;
  show("headline", [
    figure("Running", count(size(fleet.running)), asides.filter(Boolean).join(", ")),
    figure("Booting", count(size(fleet.booting))),
    figure("Failing", count(size(fleet.failing)), "", fleet.failing !== ""),
    costFigure(fleet),
    figure("Last sync", age === undefined ? "Never" : `${duration(age)} ago`, "", (age ?? Infinity) > STALE_SYNC_MS),
    configFigure(fleet.configVersion, appliedVersion),
  ]);
}

/** @type {(cloud: Cloud, nowMs: number) => void} */
export function showLimits({ fleet }, nowMs) {
  /** @type {(className: string, label: string, text: string) => HTMLElement} */
  const line = (className, label, text) => element("li", className, element("b", "", label), " ", text);
  const rests = (fleet?.rests ?? []).filter(({ untilMs }) => (untilMs ?? Infinity) > nowMs);
  const shortages = (fleet?.shortages ?? []).filter(({ untilMs }) => untilMs > nowMs);
  show("limits", [
    ...(fleet?.rollouts ?? []).map(({ nodeset, state, left, text }) =>
      line(
        state === "stopped" ? "notice bad" : "notice",
        "Rollout",
        `${nodeset}: ${state}, ${count(left)} left. ${text}`,
      ),
    ),
    ...rests.map(({ nodeset, code, text, untilMs }) =>
      untilMs === undefined
        ? line(
            "notice bad",
            "Breaker open",
            `${nodeset}: ${text}. Mend the cause, then run: slurmburst release ${nodeset}`,
          )
        : line("notice", "Cooling down", `${nodeset} until ${clockTime(untilMs)} (${code}): ${text}`),
    ),
    ...(fleet?.lostState ? [line("notice bad", "Lost state", fleet.lostState.text)] : []),
    ...(fleet?.repairStops ?? []).map(({ nodeset, text }) =>
      line("notice bad", "Unhealthy", `${text}. To go on, run: slurmburst release ${nodeset}`),
    ),
    ...shortages.map(({ zone, machineType, spot, untilMs }) =>
      line("notice", "Shortage", `${spot ? "Spot " : ""}${machineType} in ${zone}, until ${clockTime(untilMs)}`),
    ),
  ]);
}

/**
 * Why the cloud's side should not be taken as current.
 * @type {(cloud: Cloud, nowMs: number) => string[]}
 */
export function fleetWarnings({ fleet, syncedAtMs, pilots }, nowMs) {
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
