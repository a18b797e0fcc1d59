import type { FleetEvent } from "./history.ts";

const WARNINGS = new Set<FleetEvent["kind"]>(["refused", "rolledBack", "lost", "failed", "suspected"]);
/** These need a person whether or not the cluster acts on its decisions. */
const LASTING_ALERTS = new Set<string | undefined>([
  "controller-silent",
  "lost-state",
  "unreadable-controls",
  "damaged-records",
  "newer-records",
]);

/** The level at which an event is logged. `isIdle`: it is not acted on, as in a pause, a dry run or shadow mode. */
export function logLevelOf(
  { kind, code }: Pick<FleetEvent, "kind" | "code">,
  isIdle: boolean,
): "info" | "warn" | "error" {
  if (isIdle && !LASTING_ALERTS.has(code)) return "info";
  if (kind === "alert") return "error";
  return WARNINGS.has(kind) ? "warn" : "info";
}
