import { z } from "zod";
import { authorizeStorage } from "../iam/storage.ts";
import { checksumsOf, objectChecksums } from "./checksums.ts";
import { StorageError, type StorageModel, type StoredObject } from "./model.ts";
import { parseMultipart } from "./multipart.ts";

export interface StorageCall {
  /** The bearer token. */
  token: string;
  method: string;
  url: URL;
  contentType: string;
  body: Buffer;
}

export interface StorageReply {
  headers: Record<string, string>;
  body: string | Buffer;
}

const generation = z.string().regex(/^\d+$/).transform(Number).optional();
const getQuery = z.strictObject({ alt: z.enum(["json", "media"]).optional(), generation });
const listQuery = z.strictObject({ prefix: z.string().default(""), pageToken: z.base64url().default("") });
const insertQuery = z.strictObject({
  name: z.string(),
  uploadType: z.enum(["multipart", "media"]),
  ifGenerationMatch: generation,
});
const insertFields = z.strictObject({
  contentType: z
    .string()
    .regex(/^[ -~]+$/)
    .optional(),
  md5Hash: z.string().optional(),
  crc32c: z.string().optional(),
});

/** The JSON API's `objects.get`, `objects.list` and `objects.insert` in one request. */
export async function answerCall(model: StorageModel, call: StorageCall): Promise<StorageReply> {
  const { method, url } = call;
  const query = Object.fromEntries(url.searchParams);
  const [, upload, bucket, name] = /^(\/upload)?\/storage\/v1\/b\/([^/]+)\/o(?:\/([^/]+))?$/.exec(url.pathname) ?? [];
  if (bucket && method === "GET" && !upload) {
    authorizeStorage(
      model,
      call.token,
      name ? { verb: "get", bucket, name: decodeName(name) } : { verb: "list", bucket },
    );
    return name ? getObject(model, bucket, decodeName(name), query) : listObjects(model, bucket, query);
  }
  if (bucket && method === "POST" && upload && !name && /^(multipart|media)$/.test(query.uploadType ?? "")) {
    return insertObject(model, bucket, query, call);
  }
  throw new StorageError(501, "notImplemented", `${method} ${url.pathname}${url.search}: not implemented`);
}

export function jsonReply(value: object): StorageReply {
  return { headers: { "content-type": "application/json; charset=UTF-8" }, body: JSON.stringify(value) };
}

function getObject(model: StorageModel, bucket: string, name: string, query: unknown): StorageReply {
  const { alt, generation: wanted } = parse(getQuery, query);
  const object = model.read(bucket, name);
  if (object === undefined || (wanted !== undefined && wanted !== object.generation)) {
    throw new StorageError(404, "notFound", `No such object: ${bucket}/${name}`);
  }
  if (alt !== "media") return jsonReply(resourceOf(object));
  model.counters.downloads++;
  const { crc32c, md5Hash } = objectChecksums(object);
  const headers = {
    "content-type": object.contentType,
    "x-goog-generation": String(object.generation),
    "x-goog-hash": `crc32c=${crc32c},md5=${md5Hash}`,
    // Without this one the client skips its checksum.
    "x-goog-stored-content-encoding": "identity",
  };
  return { headers, body: object.data };
}

function listObjects(model: StorageModel, bucket: string, query: unknown): StorageReply {
  const { prefix, pageToken } = parse(listQuery, query);
  const { objects, next } = model.list(bucket, prefix, Buffer.from(pageToken, "base64url").toString());
  return jsonReply({
    kind: "storage#objects",
    items: objects.length === 0 ? undefined : objects.map(resourceOf),
    nextPageToken: next && Buffer.from(next).toString("base64url"),
  });
}

async function insertObject(
  model: StorageModel,
  bucket: string,
  query: unknown,
  call: StorageCall,
): Promise<StorageReply> {
  const { name, uploadType, ifGenerationMatch } = parse(insertQuery, query);
  authorizeStorage(model, call.token, { verb: "insert", bucket, name, ifGeneration: ifGenerationMatch });
  const { metadata, data } =
    uploadType === "media"
      ? { metadata: { contentType: call.contentType }, data: call.body }
      : parseMultipart(call.contentType, call.body);
  const fields = parse(insertFields, metadata);
  const actual = checksumsOf(data);
  for (const hash of ["md5Hash", "crc32c"] as const) {
    if (fields[hash] !== undefined && fields[hash] !== actual[hash]) {
      throw new StorageError(400, "invalid", `The provided ${hash} does not match the calculated ${actual[hash]}.`);
    }
  }
  const upload = { data, contentType: fields.contentType, ifGeneration: ifGenerationMatch };
  const object = await model.writeInTime(bucket, name, upload);
  if (object === undefined) throw new StorageError(412, "conditionNotMet", "A precondition did not hold.");
  return jsonReply(resourceOf(object));
}

function resourceOf(object: StoredObject): object {
  const time = new Date(object.createdAtMs).toISOString();
  return {
    kind: "storage#object",
    bucket: object.bucket,
    name: object.name,
    generation: String(object.generation),
    metageneration: "1",
    contentType: object.contentType,
    size: String(object.sizeBytes),
    ...objectChecksums(object),
    timeCreated: time,
    updated: time,
  };
}

function parse<T>(schema: z.ZodType<T>, value: unknown): T {
  const result = schema.safeParse(value);
  if (!result.success) throw new StorageError(400, "invalid", z.prettifyError(result.error));
  return result.data;
}

function decodeName(encoded: string): string {
  try {
    return decodeURIComponent(encoded);
  } catch {
    throw new StorageError(400, "invalid", "The object name is not percent-encoded UTF-8.");
  }
}
