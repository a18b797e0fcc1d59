/** Puts the true end of a VM into a job's loss, which was remembered with a sync pass's guess. */
import { NEVER, type Stamp } from "../formats/stamp.ts";
import { reasonWithHoldOf } from "../slurm/held-text.ts";
import { compressHostlist, expandHostlist, namesAmong } from "../slurm/hostlist.ts";
import { isGuessedReason } from "../slurm/reasons.ts";
import { MAX_CULPRITS } from "./blame.ts";
import type { Loss } from "./job-memory.ts";

/** By node: the generation of a VM, if it is known. */
export type Generations = ReadonlyMap<string, Stamp | undefined>;

/** Nodes of one loss that have the same Reason. */
type Part = NonNullable<Loss["others"]>[number];

/**
 * Returns a function that gives a loss with `reason` for these VMs, or undefined if it has no guess about them. A loss
 * that was seen before a VM was made is not of that VM. Its other nodes keep their guess, as they may have ended otherwise.
 */
export function correctorOf(vms: Generations, reason: string): (loss: Loss) => Loss | undefined {
  const names = new Set(vms.keys());
  return (loss) => {
    const { seenAt = Infinity } = loss;
    const [main, others] = [{ nodes: loss.nodes, reason: loss.reason ?? "" }, loss.others ?? []];
    const meantIn = (part: Part): string[] =>
      (isGuessedReason(part.reason) ? namesAmong(part.nodes, names) : []).filter(
        (name) => seenAt > (vms.get(name) ?? NEVER),
      );
    if ([main, ...others].every((part) => meantIn(part).length === 0)) return undefined;
    const corrected = (part: Part): Part[] => withReasonFor(part, meantIn(part), reason);
    // A vague loss lists all that the job had. Now it is known which of them it lost.
    const isPlaced = loss.isVague && meantIn(main).length > 0;
    const own = corrected(isPlaced ? { ...main, nodes: compressHostlist(meantIn(main)) } : main);
    const [first, ...rest] = mergedByReason([...own, ...others.flatMap(corrected)]);
    const kept = rest.length > 0 ? rest.slice(0, MAX_CULPRITS) : undefined;
    return { ...loss, ...first, others: kept, ...(isPlaced && { isVague: undefined }) };
  };
}

/** Splits `names` off the part and gives them `reason`. They come first, so that a known cause leads a guess. */
function withReasonFor(part: Part, names: string[], reason: string): Part[] {
  if (names.length === 0) return [part];
  const left = new Set(expandHostlist(part.nodes)).difference(new Set(names));
  const changed = { nodes: compressHostlist(names), reason: reasonWithHoldOf(part.reason, reason) };
  return left.size > 0 ? [changed, { ...part, nodes: compressHostlist(left) }] : [changed];
}

function mergedByReason(parts: Part[]): Part[] {
  const named = parts.filter(({ nodes }) => nodes !== "");
  return [...Map.groupBy(named, ({ reason }) => reason)].map(([reason, alike]) => ({
    nodes: compressHostlist(new Set(alike.flatMap(({ nodes }) => expandHostlist(nodes)))),
    reason,
  }));
}
