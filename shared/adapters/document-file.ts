import { z } from "zod";
import { decodeOr, defineFormat } from "../core/formats.ts";
import { Turns } from "../core/turns.ts";
import type { Log } from "../ports/log.ts";
import type { DocumentWrite, StateStore, StoredDocument } from "../ports/state-store.ts";

/** One text that is replaced whole. Only one process uses it. */
export interface KeptText {
  load(): Promise<string | undefined>;
  save(text: string): Promise<void>;
}

const FILE = defineFormat(
  "file of records",
  1,
  z.object({
    writes: z.int(),
    documents: z.array(z.object({ path: z.string(), body: z.string(), version: z.string() })),
  }),
);

/** Documents that expire are history, which a pass has published long before so many more are written. */
const MAX_PASSING_DOCUMENTS = 1000;

/** A state store in one file. Documents that expire are kept in memory only. A damaged file is records that were lost. */
export function documentFile(file: KeptText, log: Log): StateStore {
  let kept: Map<string, StoredDocument> | undefined;
  const passing = new Map<string, StoredDocument>();
  let writes = 0;
  const turns = new Turns();

  async function load(): Promise<Map<string, StoredDocument>> {
    if (kept) return kept;
    const text = await file.load();
    const onDamage = (error: Error): void => log.warn("Beginning the records anew", { error: error.message });
    const found = text === undefined ? undefined : decodeOr(FILE, text, onDamage);
    writes = Math.max(writes, found?.writes ?? 0);
    kept = new Map(found?.documents.map((document) => [document.path, document]));
    return kept;
  }

  function inTurn<T>(act: (documents: Map<string, StoredDocument>) => T | Promise<T>): Promise<T> {
    return turns.take(() => load().then(act));
  }

  async function commit(documents: Map<string, StoredDocument>, changes: DocumentWrite[]): Promise<boolean> {
    const versionOf = (path: string): string | null => (documents.get(path) ?? passing.get(path))?.version ?? null;
    if (changes.some(({ path, ifVersion }) => ifVersion !== undefined && ifVersion !== versionOf(path))) return false;
    const version = String(++writes);
    const next = new Map(documents);
    for (const { path, body, expiresAtMs } of changes) {
      if (body === null) next.delete(path);
      else if (expiresAtMs === undefined && next.get(path)?.body !== body) next.set(path, { path, body, version });
    }
    // A save that fails may have happened, so the file is read again after it.
    kept = undefined;
    await file.save(FILE.encode({ writes, documents: [...next.values()] }));
    kept = next;
    for (const { path, body, expiresAtMs } of changes) {
      passing.delete(path);
      if (body !== null && expiresAtMs !== undefined) passing.set(path, { path, body, version });
    }
    for (const path of passing.keys()) if (passing.size > MAX_PASSING_DOCUMENTS) passing.delete(path);
    return true;
  }

  return {
    read: (paths) => inTurn((documents) => paths.map((path) => documents.get(path) ?? passing.get(path))),
    commit: (changes) => inTurn((documents) => commit(documents, changes)),
    list: (collection) =>
      inTurn((documents) =>
        [...documents.values(), ...passing.values()]
          .filter(({ path }) => path.slice(0, path.lastIndexOf("/")) === collection)
          .sort((a, b) => (a.path < b.path ? -1 : 1)),
      ),
  };
}
