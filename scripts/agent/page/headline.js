import { clockTime, count, duration, element, show } from "./elements.js";
import { namesOf } from "./hostlist.js";

/** Sync runs every minute, so this is several missed passes. */
const STALE_SYNC_MS = 300_000;

function figure(label, value, note, isBad = false) {
  const values = [element("dd", "value", value), element("dd", "quiet", note)];
  return element("div", isBad ? "figure bad" : "figure", element("dt", "", label), values);
}

function dollars(amount) {
  return amount.toLocaleString("en-US", { style: "currency", currency: "USD" });
}

function costFigure({ hourlyCost, maxHourlyCost }) {
  if (hourlyCost === undefined) return figure("Cost per hour", "–", "no prices are set");
  const note = maxHourlyCost === undefined ? "no cap" : `cap ${dollars(maxHourlyCost)}`;
  return figure("Cost per hour", dollars(hourlyCost), note, hourlyCost >= maxHourlyCost);
}

function configFigure(desired, applied) {
  if (desired === applied) return figure("Configuration", "Applied", `version ${desired}`);
  return figure("Configuration", "Differs", `desired ${desired}, applied ${applied ?? "none"}`, true);
}

export function showHeadline({ fleet, syncedAtMs, appliedVersion }, nowMs) {
  if (!fleet) return show("headline", []);
  const size = (hostlist) => namesOf(hostlist).length;
  const age = syncedAtMs ? nowMs - syncedAtMs : undefined;
  show("headline", [
    figure("Running", count(size(fleet.running)), fleet.held && `${count(size(fleet.held))} on hold`),
    figure("Booting", count(size(fleet.booting))),
    figure("Failing", count(size(fleet.failing)), "", fleet.failing !== ""),
    costFigure(fleet),
    figure("Last sync", age === undefined ? "Never" : `${duration(age)} ago`, "", !(age <= STALE_SYNC_MS)),
    configFigure(fleet.configVersion, appliedVersion),
  ]);
}

export function showLimits({ fleet }, nowMs) {
  const line = (className, label, text) => element("li", className, element("b", "", label), " ", text);
  const rests = (fleet?.rests ?? []).filter(({ untilMs }) => !(untilMs <= nowMs));
  const shortages = (fleet?.shortages ?? []).filter(({ untilMs }) => untilMs > nowMs);
  show("limits", [
    ...rests.map(({ nodeset, code, text, untilMs }) =>
      untilMs === undefined
        ? line(
            "notice bad",
            "Breaker open",
            `${nodeset}: ${text}. Mend the cause, then run: slurmburst release ${nodeset}`,
          )
        : line("notice", "Cooling down", `${nodeset} until ${clockTime(untilMs)} (${code}): ${text}`),
    ),
    ...shortages.map(({ zone, machineType, spot, untilMs }) =>
      line("notice", "Shortage", `${spot ? "Spot " : ""}${machineType} in ${zone}, until ${clockTime(untilMs)}`),
    ),
  ]);
}

/** Why the cloud's side should not be taken as current. */
export function fleetWarnings({ fleet, syncedAtMs }, nowMs) {
  if (!fleet) return ["No sync pass has published the fleet yet, so only Slurm's side is shown."];
  const warnings = fleet.idleBecause ? [`Sync is changing nothing: ${fleet.idleBecause}`] : [];
  if (syncedAtMs && nowMs - syncedAtMs > STALE_SYNC_MS) {
    warnings.push(
      `The fleet's data is old: the last sync was ${duration(nowMs - syncedAtMs)} ago. Read slurmsync's log.`,
    );
  }
  return warnings;
}
