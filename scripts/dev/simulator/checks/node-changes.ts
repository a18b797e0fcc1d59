import { withPilots } from "../../../../shared/core/config/sides.ts";
import { findNode } from "../../../../shared/core/slurm/names.ts";
import type { StateChange } from "../../../../shared/ports/slurm.ts";
import type { Checking } from "./checking.ts";

/**
 * Checks that the agent never clears a person's DOWN or DRAIN, and changes only configured nodes (P5 in
 * docs/reliability.md).
 */
export function watchNodeChanges(checking: Checking): void {
  const { cluster, witness } = checking;
  cluster.around.observers.push(({ name, args }) => {
    if (name.startsWith("slurm.")) dropLiftedMarks(checking);
    if (name !== "slurm.setState") return;
    for (const node of args[0] as string[]) checkChange(checking, node, args[1] as StateChange);
  });
  // The end of a reboot lifts a DRAIN, and the node may drain itself before anything has looked at it.
  cluster.bootListeners.push(() => dropLiftedMarks(checking));
  cluster.jobListeners.push(({ kind, nodes }) => {
    // Slurm gives no job to a node that is DOWN or drained, so it has itself cleared what a person set.
    if (kind === "allocate") for (const name of nodes) witness.marks.delete(name);
  });
}

/**
 * Forgets a person's DOWN or DRAIN that Slurm itself has cleared, as at the end of a power-down or a reboot that they
 * asked for.
 */
function dropLiftedMarks({ cluster, witness }: Checking): void {
  for (const name of witness.marks.keys()) {
    const node = cluster.slurm.node(name);
    if (node && node.base !== "DOWN" && !node.flags.includes("DRAIN")) witness.marks.delete(name);
  }
}

function checkChange({ cluster, witness, fail }: Checking, name: string, change: StateChange): void {
  const node = cluster.slurm.node(name);
  if (!node) return;
  if (!findNode(withPilots(cluster.controller.applied.config), name))
    return fail("P5", `${name} is not configured, and was changed`);
  const mark = witness.marks.get(name);
  if (!mark) return;
  const isSeen = mark.isReported || (node.reason === mark.reason && witness.wasReadSince(name, mark.atMs));
  // Slurm 22.05 erases a Reason at a power-up, and the agent may give it back.
  const isKept = change.state === "down" && change.reason === (node.reason ?? mark.reason);
  if (isSeen && !isKept) fail("P5", `A person's "${mark.reason}" on ${name} was overruled with ${change.state}`);
  // A person's change between the agent's read and its write is lost. That is a documented limit, not a violation.
  if (!isSeen && !isKept) witness.marks.delete(name);
}
