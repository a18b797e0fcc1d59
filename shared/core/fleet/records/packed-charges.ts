/** The charges of jobs that shared a node, as the history stores them: about 30 bytes each, where an object takes 200. */
import { chunksOf } from "../../chunks.ts";
import type { Charge, HistoryPage, PackedCharges } from "./history.ts";

/** A block of this many fits a document beside the other rows of a page. */
const CHARGES_PER_BLOCK = 2000;
const NUMBERS_PER_CHARGE = 5;

export function packCharges(charges: Charge[]): PackedCharges[] {
  return chunksOf(charges, CHARGES_PER_BLOCK).map((some) => {
    const block: PackedCharges = { terms: [], owners: [], rows: [] };
    const places = new Map<string, number>();
    const placeIn = <Entry>(list: Entry[], entry: Entry): number => {
      const key = JSON.stringify(entry);
      const place = places.get(key) ?? list.push(entry) - 1;
      places.set(key, place);
      return place;
    };
    for (const { job = 0, user, account, partition, nodeMs, sinceMs, ...terms } of some) {
      const owner = placeIn(block.owners, [user ?? null, account ?? null, partition ?? null]);
      block.rows.push(job, placeIn(block.terms, terms), owner, nodeMs, terms.untilMs - sinceMs);
    }
    return block;
  });
}

/** Every charge of a page, packed or not. */
export function* chargesOf({ usage, shares = [] }: HistoryPage): Generator<Charge> {
  yield* usage;
  for (const { terms, owners, rows } of shares) {
    for (let at = 0; at < rows.length; at += NUMBERS_PER_CHARGE) {
      const [bought, owner] = [terms[rows[at + 1] ?? -1], owners[rows[at + 2] ?? -1]];
      if (!bought || !owner) continue;
      yield {
        nodeset: bought.nodeset,
        machineType: bought.machineType,
        spot: bought.spot,
        hourlyCost: bought.hourlyCost,
        job: rows[at],
        user: owner[0] ?? undefined,
        account: owner[1] ?? undefined,
        partition: owner[2] ?? undefined,
        nodeMs: rows[at + 3] ?? 0,
        sinceMs: bought.untilMs - (rows[at + 4] ?? 0),
        untilMs: bought.untilMs,
      };
    }
  }
}

export function billedMsOf(pages: HistoryPage[]): number {
  let billedMs = 0;
  for (const page of pages) for (const { nodeMs } of chargesOf(page)) billedMs += nodeMs;
  return billedMs;
}
