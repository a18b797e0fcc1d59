/** Reads from the bucket what has been spent. It needs no Firestore, so the agent can use it. */
import { MONTH_SPEND, SPEND, type SpendLine, type SpendRecord } from "../../core/cost/spend.ts";
import { byMonth, carriedTo } from "../../core/cost/spend-lines.ts";
import { MONTHS_FOLDER, monthObject, OBJECTS } from "../../core/deployment/resources.ts";
import { decodeOr } from "../../core/formats/all-formats.ts";
import type { Blobs } from "../../ports/blobs.ts";
import { pilotObjects } from "../pilots/objects.ts";

/**
 * The record of the VMs and that of the pilots, as far as they exist. It throws if one cannot be fetched or decoded,
 * since that does not mean that nothing was spent.
 */
export async function readSpend(blobs: Blobs): Promise<SpendRecord[]> {
  const records = [blobs, pilotObjects(blobs)].map(async (side) => {
    const blob = await side.read(OBJECTS.spend);
    return blob ? [await asOfLastPass(side, SPEND.decode(blob.text))] : [];
  });
  return (await Promise.all(records)).flat();
}

export async function asOfLastPass(blobs: Blobs, spend: SpendRecord): Promise<SpendRecord> {
  const mark = spend.ahead?.length ? await blobs.read(OBJECTS.lastPass) : undefined;
  return mark ? carriedTo(spend, mark.writtenAtMs) : spend;
}

export interface SpentMonths {
  lines: SpendLine[];
  /** When the counting of the VMs' time began, or began anew. */
  beginnings: number[];
  unreadable: string[];
}

/** Every month's lines, for the VMs and the pilots. */
export async function readMonths(blobs: Blobs): Promise<SpentMonths> {
  const found: SpentMonths = { lines: [], beginnings: [], unreadable: [] };
  for (const side of [blobs, pilotObjects(blobs)]) {
    const add = (lines: SpendLine[], begunAtMs: number): void => {
      found.lines = found.lines.concat(lines);
      if (side === blobs) found.beginnings.push(begunAtMs);
    };
    // A month's object is written before its days leave the record, so in this order no month is missed.
    const blob = await side.read(OBJECTS.spend);
    const stored = blob && decodeOr(SPEND, blob.text, () => found.unreadable.push(blob.name));
    const record = stored && (await asOfLastPass(side, stored));
    const recent = byMonth([...(record?.billed ?? []), ...(record?.open ?? [])]);
    if (record) add(recent, record.begunAtMs);
    const inRecord = new Set(recent.map(([month]) => monthObject(month)));
    for (const { name } of await side.list(MONTHS_FOLDER)) {
      const object = MONTHS_FOLDER + name.slice(name.lastIndexOf("/") + 1);
      const text = inRecord.has(object) ? undefined : (await side.read(object))?.text;
      const month = text === undefined ? undefined : decodeOr(MONTH_SPEND, text, () => found.unreadable.push(name));
      if (month) add(month.lines, month.begunAtMs);
    }
  }
  return found;
}
