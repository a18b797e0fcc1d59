import { authorizeFirestore } from "../iam/firestore.ts";
import { batchGetRequest, commitRequest, parseRequest, queryRequest, wireDocument, wireTimestamp } from "./messages.ts";
import type { FirestoreModel } from "./model.ts";
import { checkId, FirestoreError } from "./rules.ts";

/** A decoded request and its bearer token in, the messages of its reply out. */
export type Call = (request: unknown, token: string) => object[] | Promise<object[]>;

const DATABASE_NAME = /^projects\/[^/]+\/databases\/(\(default\)|[a-z][a-z\d-]{2,61}[a-z\d])$/;
const DATABASE_NAME_PARTS = 4;

/** The methods of `google.firestore.v1.Firestore` that slurmburst uses. */
export function firestoreCalls(model: FirestoreModel, databaseId?: string): Record<string, Call> {
  function checkDatabase(database: string): void {
    const id = DATABASE_NAME.exec(database)?.[1];
    if (id === undefined) throw new FirestoreError("INVALID_ARGUMENT", `"${database}" is not a database name.`);
    if (id !== (databaseId ?? id)) throw new FirestoreError("NOT_FOUND", `The database ${id} does not exist.`);
  }

  return {
    BatchGetDocuments(request, token) {
      authorizeFirestore(model.iam, token, "get");
      const { database, documents } = parseRequest(batchGetRequest, request);
      checkDatabase(database);
      // Firestore promises no order, so the documents are reversed to expose a caller that relies on one.
      const names = [...new Set(documents)].reverse();
      const readTime = wireTimestamp(model.nowUs());
      return model
        .get(names.map((name) => pathIn(database, name)))
        .map((one, index) =>
          one ? { found: wireDocument(database, one), readTime } : { missing: names[index], readTime },
        );
    },
    RunQuery(request, token) {
      authorizeFirestore(model.iam, token, "query");
      const { parent, structuredQuery } = parseRequest(queryRequest, request);
      const database = parent.split("/", DATABASE_NAME_PARTS).join("/");
      checkDatabase(database);
      const [{ collectionId }] = structuredQuery.from;
      checkId(collectionId);
      const readTime = wireTimestamp(model.nowUs());
      const found = model.list(pathIn(database, `${parent}/${collectionId}`));
      return found.length === 0
        ? [{ readTime }]
        : found.map((one) => ({ document: wireDocument(database, one), readTime }));
    },
    async Commit(request, token) {
      const { database, writes } = parseRequest(commitRequest, request);
      authorizeFirestore(model.iam, token, writes);
      checkDatabase(database);
      const sent = writes.map(({ name, ...write }) => ({ path: pathIn(database, name), ...write }));
      const result = await model.commitInTurn(sent);
      if (result.kind === "refused")
        throw new FirestoreError(result.code, `The precondition on ${result.path} failed.`);
      const writeResults = result.documents.map((one) => (one ? { updateTime: wireTimestamp(one.updateTimeUs) } : {}));
      return [{ writeResults, commitTime: wireTimestamp(result.commitTimeUs) }];
    },
  };
}

function pathIn(database: string, name: string): string {
  const root = `${database}/documents/`;
  if (!name.startsWith(root)) throw new FirestoreError("INVALID_ARGUMENT", `"${name}" is not in ${database}.`);
  return name.slice(root.length);
}
