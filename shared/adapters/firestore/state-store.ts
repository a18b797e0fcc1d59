import { FirestoreClient } from "@google-cloud/firestore-api/client_v1";
import { credentials as channelCredentials, status } from "@grpc/grpc-js";
import { databaseName } from "../../core/deployment/resources.ts";
import { messageOf } from "../../core/machines/failure.ts";
import {
  type DocumentWrite,
  InvalidCommitError,
  type StateStore,
  type StoredDocument,
} from "../../ports/state-store.ts";
import type { Connection } from "../connection.ts";
import { type Credentials, credentialsFor } from "../credentials.ts";
import { CHANNEL_RECOVERY, callStore, STORE_DEADLINE_MS, statusOf } from "../store-call.ts";
import { documentFromWire, type WireDocument, writeToWire } from "./documents.ts";

/** ABORTED is contention for a document. The others are failed preconditions. After each, nothing was written. */
const LOST_RACE_CODES = new Set<unknown>([
  status.FAILED_PRECONDITION,
  status.ALREADY_EXISTS,
  status.NOT_FOUND,
  status.ABORTED,
]);
const PASSING_CODES = new Set<unknown>([
  status.UNAVAILABLE,
  status.INTERNAL,
  status.RESOURCE_EXHAUSTED,
  status.ABORTED,
]);

/** A reply of `batchGetDocuments` or `runQuery`. */
type Replies = AsyncIterable<{ found?: WireDocument | null; document?: WireDocument | null }>;

/**
 * This uses Google's RPC client, because the document API has no deadlines and always retries a commit. A
 * repeat of a commit whose reply was lost fails its own precondition, and would report a write as not made.
 */
export async function connectStateStore(
  connection: Connection,
  cluster: string,
  deadlineMs = STORE_DEADLINE_MS,
): Promise<StateStore & { close(): Promise<void> }> {
  const credentials = await credentialsFor(connection, "firestore");
  const { client, identity } = await openClient(connection, credentials);
  const database = `projects/${credentials.projectId}/databases/${databaseName(cluster)}`;
  const root = `${database}/documents`;
  const options = (timeout: number) => ({
    timeout,
    retry: null,
    retryRequestOptions: { retries: 0, noResponseRetries: 0 },
    otherArgs: { headers: { "google-cloud-resource-prefix": database, ...identity } },
  });
  const failure = (verb: string, cause: unknown, Kind: typeof InvalidCommitError = Error): Error =>
    new Kind(`Cannot ${verb} the Firestore database ${databaseName(cluster)}: ${messageOf(cause)}`, { cause });

  async function fetchDocuments(open: (timeoutMs: number) => Replies): Promise<StoredDocument[]> {
    try {
      const isPassing = (error: unknown): boolean => PASSING_CODES.has(statusOf(error));
      const found = await callStore((timeoutMs) => documentsIn(open(timeoutMs)), isPassing, deadlineMs);
      return found.map((one) => documentFromWire(root, one));
    } catch (error) {
      throw failure("read", error);
    }
  }

  return {
    async read(paths) {
      if (paths.length === 0) return [];
      const documents = [...new Set(paths)].map((path) => `${root}/${path}`);
      const found = await fetchDocuments((ms) => client.batchGetDocuments({ database, documents }, options(ms)));
      const byPath = new Map(found.map((document) => [document.path, document]));
      return paths.map((path) => byPath.get(path));
    },
    async commit(writes) {
      if (writes.length === 0) return true;
      const request = { database, writes: writes.map((write) => writeToWire(root, write)) };
      try {
        await callStore(
          (ms) => client.commit(request, options(ms)),
          // Only an aborted commit is certain to have had no effect, and so is safe to repeat.
          (error) => statusOf(error) === status.ABORTED,
          deadlineMs,
        );
        return true;
      } catch (error) {
        if (isLostRace(error, writes)) return false;
        throw failure("write to", error, statusOf(error) === status.INVALID_ARGUMENT ? InvalidCommitError : Error);
      }
    },
    list(collection) {
      const ids = collection.split("/");
      const collectionId = ids.pop();
      const request = { parent: [root, ...ids].join("/"), structuredQuery: { from: [{ collectionId }] } };
      return fetchDocuments((ms) => client.runQuery(request, options(ms)));
    },
    close: () => client.close(),
  };
}

async function documentsIn(replies: Replies): Promise<WireDocument[]> {
  const documents: WireDocument[] = [];
  for await (const reply of replies) {
    const document = reply.found ?? reply.document;
    if (document) documents.push(document);
  }
  return documents;
}

async function openClient(
  connection: Connection,
  { projectId, authClient }: Credentials,
): Promise<{ client: FirestoreClient; identity: Record<string, string> }> {
  const endpoint = connection.endpoints.firestore === undefined ? undefined : new URL(connection.endpoints.firestore);
  const isPlain = endpoint?.protocol === "http:";
  const client = new FirestoreClient({
    projectId,
    authClient,
    universeDomain: connection.universeDomain,
    ...(endpoint && { apiEndpoint: endpoint.hostname, port: Number(endpoint.port || (isPlain ? 80 : 443)) }),
    ...(isPlain && { sslCreds: channelCredentials.createInsecure() }),
    ...CHANNEL_RECOVERY,
  });
  // Left to the first call, a failure here would be an unhandled rejection inside the client.
  await client.initialize();
  // gRPC attaches credentials only over TLS. A token given outright is sent by hand; discovered ones never are.
  const token = isPlain ? connection.accessToken : undefined;
  return { client, identity: token === undefined ? {} : { authorization: `Bearer ${token}` } };
}

function isLostRace(error: unknown, writes: DocumentWrite[]): boolean {
  // A missing database is NOT_FOUND too, and only the words tell it from a missing document.
  if (/\bdatabase \S+ does not exist/i.test(messageOf(error))) return false;
  return LOST_RACE_CODES.has(statusOf(error)) && writes.some((write) => write.ifVersion !== undefined);
}
