/** Puts the true end of a VM into a job's loss, which was remembered with a sync pass's guess. */
import { NEVER, type Stamp } from "../formats/stamp.ts";
import { compressHostlist, expandHostlist, namesAmong } from "../slurm/hostlist.ts";
import { isGuessedReason } from "../slurm/reasons.ts";
import { MAX_CULPRITS } from "./blame.ts";
import type { Loss } from "./job-memory.ts";

/** By node: the generation of a VM, if it is known. */
export type Generations = ReadonlyMap<string, Stamp | undefined>;

/**
 * Returns a function that gives a loss with `reason` for these VMs, or undefined if it has no guess about them. A loss
 * that was seen before a VM was made is not of that VM. Its other nodes keep their guess, as they may have ended otherwise.
 */
export function correctorOf(vms: Generations, reason: string): (loss: Loss) => Loss | undefined {
  const names = new Set(vms.keys());
  return (loss) => {
    const { seenAt = Infinity, others: before = [] } = loss;
    const parts = [{ nodes: loss.nodes, reason: loss.reason ?? "" }, ...before];
    const guessed = parts.flatMap((part) => (isGuessedReason(part.reason) ? namesAmong(part.nodes, names) : []));
    const meant = new Set(guessed.filter((name) => seenAt > (vms.get(name) ?? NEVER)));
    if (meant.size === 0) return undefined;
    const own = expandHostlist(loss.nodes);
    const isPlaced = loss.isVague && isGuessedReason(loss.reason ?? "") && own.some((name) => meant.has(name));
    const causes = parts.flatMap((part, index) =>
      (index > 0 ? expandHostlist(part.nodes) : own.filter((name) => !isPlaced || meant.has(name))).map((name) => {
        const cause = meant.has(name) && isGuessedReason(part.reason) ? reason : part.reason;
        return { name, cause, isFirst: index === 0 && (cause !== part.reason || !isGuessedReason(cause)) };
      }),
    );
    const [first, ...others] = [...Map.groupBy(causes, ({ cause }) => cause)]
      .sort(([, a], [, b]) => Number(b.some(({ isFirst }) => isFirst)) - Number(a.some(({ isFirst }) => isFirst)))
      .map(([cause, members]) => ({
        nodes: compressHostlist(new Set(members.map(({ name }) => name))),
        reason: cause,
      }));
    const rest = others.length > 0 ? others.slice(0, MAX_CULPRITS) : undefined;
    return { ...loss, ...first, others: rest, ...(isPlaced && { isVague: undefined }) };
  };
}
