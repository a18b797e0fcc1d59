import { gunzipSync, gzipSync } from "node:zlib";

/** A document has one of the two body fields. The TTL policy is set on the third. */
export const FIELDS = { text: "body", gzip: "bodyGzip", expiry: "expiresAt" } as const;

/** Small bodies stay readable in the console. Larger ones are packed, so that 50,000 records fit one 10 MiB commit. */
const MAX_PLAIN_BODY_BYTES = 16 * 1024;
/**
 * A document of records fits one chunk, which the C library gives back to the system. It keeps the memory of small
 * ones, and a cold read of 50,000 records would leave 30 MB of those.
 */
const UNPACK_CHUNK_BYTES = 256 * 1024;

export function packBody(body: string): string | Uint8Array {
  return Buffer.byteLength(body) > MAX_PLAIN_BODY_BYTES ? gzipSync(body) : body;
}

export function unpackBody(path: string, stored: unknown): string {
  if (typeof stored === "string") return stored;
  if (stored instanceof Uint8Array) return gunzipSync(stored, { chunkSize: UNPACK_CHUNK_BYTES }).toString();
  throw new Error(`The document ${path} has no body, so slurmburst did not write it. Delete it.`);
}
