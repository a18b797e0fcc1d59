import { withHoldOf } from "../slurm/held-text.ts";
import { compressHostlist, expandHostlist } from "../slurm/hostlist.ts";
import type { FleetStatus } from "./types.ts";

type Events = FleetStatus["events"];

/**
 * Gives each failure whose cause was guessed the cause that a later event found, and drops that event. The history is
 * never rewritten, so every reader of it does this. A correction stays if its failure is no longer among the events.
 */
export function withCorrections(events: Events): Events {
  const byGuess = Map.groupBy(
    events.filter(({ kind }) => kind === "corrected"),
    ({ guessedAtMs }) => guessedAtMs,
  );
  if (byGuess.size === 0) return events;
  const used = new Set<Events[number]>();
  const corrected = events.flatMap((event) => {
    const corrections = event.kind === "failed" && event.guessedAtMs !== undefined && byGuess.get(event.guessedAtMs);
    if (!corrections) return [event];
    const left = new Set(expandHostlist(event.nodes));
    const own = corrections.filter(({ nodes }) => left.delete(nodes));
    for (const each of own) used.add(each);
    const found = [...Map.groupBy(own, ({ text }) => text)].map(([text, alike]) => ({
      ...event,
      id: `${event.id}-${alike[0]?.id}`,
      code: alike[0]?.code,
      text: withHoldOf(event.text, text),
      nodes: compressHostlist(alike.map(({ nodes }) => nodes)),
      guessedAtMs: undefined,
    }));
    return left.size > 0 ? [...found, { ...event, nodes: compressHostlist(left) }] : found;
  });
  return corrected.filter((event) => !used.has(event));
}
