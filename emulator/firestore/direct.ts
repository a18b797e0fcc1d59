import { FIELDS, packBody, unpackBody } from "../../shared/adapters/firestore/body.ts";
import { STORE_ATTEMPTS } from "../../shared/adapters/store-call.ts";
import {
  type DocumentWrite,
  InvalidCommitError,
  type StateStore,
  type StoredDocument,
} from "../../shared/ports/state-store.ts";
import { authorizeFirestore } from "../iam/firestore.ts";
import type { FirestoreModel, ModelDocument, ModelWrite } from "./model.ts";
import { type FieldValue, FirestoreError, MAX_DOCUMENT_BYTES } from "./rules.ts";

/** A commit with less text than this meets no size limit, even at three bytes a character, so it is not compressed. */
const MAX_UNPACKED_CHARACTERS = MAX_DOCUMENT_BYTES / 4;

/** The port straight over the model, with no client and no wire. */
export function directStateStore(model: FirestoreModel, caller?: string): StateStore {
  return {
    read: async (paths) => {
      authorizeFirestore(model.iam, caller, "get");
      const documents = await pastContention(() => model.get(paths));
      return documents.map((document) => document && storedDocument(document));
    },
    commit: async (writes) => {
      if (writes.length === 0) return true;
      const mustPack = writes.reduce((sum, { body }) => sum + (body?.length ?? 0), 0) > MAX_UNPACKED_CHARACTERS;
      const sent = writes.map((write) => modelWrite(write, mustPack));
      authorizeFirestore(model.iam, caller, sent);
      try {
        return (await pastContention(() => model.commitInTurn(sent))).kind === "committed";
      } catch (error) {
        if (isAborted(error) && writes.some(({ ifVersion }) => ifVersion !== undefined)) return false;
        const isInvalid = error instanceof FirestoreError && error.code === "INVALID_ARGUMENT";
        throw isInvalid ? new InvalidCommitError(error.message, { cause: error }) : error;
      }
    },
    list: async (collection) => {
      authorizeFirestore(model.iam, caller, "query");
      return (await pastContention(() => model.list(collection))).map(storedDocument);
    },
  };
}

/** Tries as often as the adapter does, without its pauses. */
async function pastContention<T>(call: () => T | Promise<T>, attempt = 1): Promise<T> {
  try {
    return await call();
  } catch (error) {
    if (!isAborted(error) || attempt === STORE_ATTEMPTS) throw error;
    return pastContention(call, attempt + 1);
  }
}

function isAborted(error: unknown): boolean {
  return error instanceof FirestoreError && error.code === "ABORTED";
}

function storedDocument({ path, fields, updateTimeUs }: ModelDocument): StoredDocument {
  return { path, body: unpackBody(fields[FIELDS.text] ?? fields[FIELDS.gzip], fields), version: String(updateTimeUs) };
}

function modelWrite({ path, body, ifVersion, expiresAtMs }: DocumentWrite, mustPack: boolean): ModelWrite {
  const precondition = ifVersion === undefined ? undefined : ifVersion !== null && Number(ifVersion);
  if (body === null) return { path, fields: null, precondition };
  const packed = mustPack ? packBody(body) : body;
  const fields: Record<string, FieldValue> = {};
  fields[typeof packed === "string" ? FIELDS.text : FIELDS.gzip] = packed;
  if (expiresAtMs !== undefined) fields[FIELDS.expiry] = { timeUs: Math.floor(expiresAtMs) * 1000 };
  return { path, fields, precondition };
}
