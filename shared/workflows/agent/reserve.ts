import { isSameWindow, type Reservation, type Reserve, reservationName } from "../../core/controller/reservations.ts";
import { findNode, isOurName } from "../../core/slurm/names.ts";
import type { AgentPorts, AppliedConfig } from "./ports.ts";

/** Sets or removes each of these reservations of ours, if it is still as the sender saw it. */
export async function applyReserves(ports: AgentPorts, applied: AppliedConfig, commands: Reserve[]): Promise<void> {
  const present = new Map((await ports.slurm.readReservations()).map((each) => [reservationName(each), each]));
  for (const command of commands) await applyReserve(ports, applied, command, present.get(reservationName(command)));
}

async function applyReserve(
  { slurm, clock, log }: AgentPorts,
  applied: AppliedConfig,
  command: Reserve,
  held: Reservation | undefined,
): Promise<void> {
  const { node, purpose, window, expected } = command;
  const reservation = reservationName(command);
  const nowMs = clock.nowMs();
  // Removing needs only a name like ours, so that a node that has left the configuration can still lose its
  // reservation.
  const { config } = applied();
  const isOurNode = window ? findNode(config, node)?.name === node : isOurName(config, node);
  if (!isOurNode || !isSameWindow(held, expected, nowMs) || (window && window.endMs <= nowMs)) {
    return log.debug("Dropped a command that no longer fits", { command: command.kind, nodes: node });
  }
  const key = { node, purpose };
  const isDone = await (window ? slurm.setReservation({ ...key, ...window }) : slurm.removeReservation(key));
  const fields = { nodes: node, reservation, ...window };
  if (isDone) log.info(window ? "Reserved a node" : "Removed a reservation", fields);
  else log.warn("Slurm refused a reservation's change: a person's may have its name, or a job may use it", fields);
}
