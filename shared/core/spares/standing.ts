import { type NodeState, RESERVATION_FLAGS } from "../slurm/node-state.ts";

/** `ready`: idle and up. `coming`: idle, and booting or yet to answer. `off`: powered down, and free to power up. */
export type Standing = "ready" | "coming" | "off" | "other";

/** These flags do not keep a job off an idle node. Any that is not named in this file might. */
const HARMLESS_FLAGS = new Set(["CLOUD", "PLANNED"]);
const COMING_FLAGS = new Set(["POWER_UP", "POWERING_UP", "NOT_RESPONDING"]);

export function standingOf({ base, flags }: NodeState): Standing {
  const telling = flags.filter((flag) => !HARMLESS_FLAGS.has(flag));
  if (base !== "IDLE" || telling.some((flag) => flag !== "POWERED_DOWN" && !COMING_FLAGS.has(flag))) return "other";
  // Slurm leaves POWER_UP on a node that registers just after a repeated power_up.
  if (telling.every((flag) => flag === "POWER_UP")) return "ready";
  if (!telling.includes("POWERED_DOWN") || telling.some((flag) => flag.startsWith("POWER") && flag !== "POWERED_DOWN"))
    return "coming";
  return telling.length === 1 ? "off" : "other";
}

/** Whether the node is idle, and up or booting. A reservation may have come over it since it was powered up. */
export function isUnusedSpare(state: NodeState): boolean {
  const flags = state.flags.filter((flag) => !RESERVATION_FLAGS.has(flag));
  return ["ready", "coming"].includes(standingOf({ ...state, flags }));
}
