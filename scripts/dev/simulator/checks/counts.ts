/**
 * Holds the counts that `status`, the page and the metrics show to the Slurm model. The expected ones come from that
 * model's own fields and from what the simulator's people did, and use none of the product's rules.
 */
import { OBJECTS } from "../../../../shared/core/deployment/resources.ts";
import { expandHostlist } from "../../../../shared/core/slurm/hostlist.ts";
import { censusOf } from "../../../../shared/core/status/census.ts";
import type { NodeView } from "../../../../emulator/slurm/model.ts";
import { PLAIN_REASONS } from "../faults/people.ts";
import type { Checking } from "./checking.ts";

const GROUPS = ["running", "booting", "failing", "down", "stopping", "off"] as const;
type Group = (typeof GROUPS)[number];

/** Reasons that slurmburst or Slurm gives although nothing is wrong with the node. */
const NO_FAULT = /^slurmburst:(held|replacing) |^((POWER_DOWN_ASAP|Reboot ASAP|reboot \w+)( : |$))+$/;

/** Looks whenever the agent writes a report, which it does after each change. */
export function watchCounts({ cluster, witness, fail }: Checking): void {
  cluster.around.observers.push(({ name, args: [object] }) => {
    if (name !== "blobs.write" || object !== OBJECTS.report) return;
    const nodes = cluster.slurm.nodes();
    const rows = nodes.map((node) => ({ ...node, state: node.base, reason: node.reason ?? null }));
    const census = censusOf(rows, undefined);
    const counted = new Map<string, Group>();
    let total = 0;
    for (const group of GROUPS) {
      total += census[group]?.count ?? 0;
      for (const node of expandHostlist(census[group]?.nodes ?? "")) counted.set(node, group);
    }
    if (total !== nodes.length) fail("counts", `The counts add up to ${total}, and Slurm has ${nodes.length} nodes`);
    for (const node of nodes) {
      const group = counted.get(node.name);
      const expected = groupsOf(node, witness.takenOutAtMs.has(node.name));
      if (group && expected.includes(group)) continue;
      const state = `${[node.base, ...node.flags].join("+")} (${node.reason})`;
      fail("counts", `${node.name} is ${state}, and counts as ${group}, not as ${expected.join(" or ")}`);
    }
  });
}

function groupsOf({ base, flags, reason, jobs }: NodeView, mayBePersons: boolean): Group[] {
  const has = (...wanted: string[]): boolean => wanted.some((flag) => flags.includes(flag));
  if (base === "DOWN" || has("DRAIN")) {
    if (PLAIN_REASONS.some((each) => each === reason)) return ["down"];
    // A person can type a Reason of Slurm's or of ours, and sinfo then shows no difference either.
    if (mayBePersons) return ["down", "failing"];
    return (reason === undefined || NO_FAULT.test(reason)) && !has("INVALID_REG") ? ["down"] : ["failing"];
  }
  if (has("POWERING_UP")) return ["booting"];
  if (!has("POWERED_DOWN", "POWERING_DOWN")) return ["running"];
  if (has("POWER_UP") || (jobs.length > 0 && base !== "IDLE")) return ["booting"];
  if (has("POWERING_DOWN")) return ["stopping"];
  return has("NOT_RESPONDING", "INVALID_REG") ? ["down"] : ["off"];
}
