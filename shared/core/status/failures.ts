/** Sorts the events in which a node failed, for the metrics and the page. */
import { compressHostlist, expandHostlist } from "../slurm/hostlist.ts";
import type { ReasonCode } from "../slurm/reasons.ts";
import type { FleetStatus } from "./types.ts";

type Event = FleetStatus["events"][number];

export interface NodeFailure extends Pick<Event, "atMs" | "nodes" | "text" | "job"> {
  /**
   * `refused`: one attempt was refused, and another may follow. `failed`: the node got no machine, or one that did not
   * join or had a fault. `lost`: its machine was taken away, as Spot VMs are every day.
   */
  kind: "refused" | "failed" | "lost";
  reason: string;
}

const LOSS_CODES = new Set<string | undefined>([
  "preempted",
  "host-error",
  "vm-deleted",
  "vm-stopped",
  "vm-vanished",
  "pilot-evicted",
  "pilot-ended",
] satisfies ReasonCode[]);

/**
 * The stored kinds mean something else: `failed` is any verdict, a preemption's too, and `lost` is a machine that ran
 * and did not join. One commit can hold both for a node, and they then count as one failed boot.
 */
export function failuresIn(events: Event[]): NodeFailure[] {
  const keysOf = (wanted: Event["kind"]): Set<string> =>
    new Set(
      events.flatMap(({ kind, nodes, atMs }) =>
        kind === wanted ? expandHostlist(nodes).map((name) => `${name} ${atMs}`) : [],
      ),
    );
  const [unjoined, failed] = [keysOf("lost"), keysOf("failed")];
  return events.flatMap(({ kind: stored, code, nodes, atMs, text, job }): NodeFailure[] => {
    if (stored !== "refused" && stored !== "failed" && stored !== "lost") return [];
    const kindFor = (name: string): NodeFailure["kind"] | undefined => {
      if (stored === "refused") return stored;
      if (stored === "lost") return failed.has(`${name} ${atMs}`) ? undefined : "failed";
      return LOSS_CODES.has(code) && !unjoined.has(`${name} ${atMs}`) ? "lost" : "failed";
    };
    const reason = code ?? (stored === "lost" ? "boot-failed" : stored);
    return [...Map.groupBy(expandHostlist(nodes), kindFor)].flatMap(([kind, names]) =>
      kind ? { kind, reason, nodes: compressHostlist(names), atMs, text, job } : [],
    );
  });
}
