import { z } from "zod";
import type { ModelDocument } from "./model.ts";
import { type FieldValue, FirestoreError } from "./rules.ts";

/** The part of each request that the emulator implements. Any other field of the protos is refused, not ignored. */

const timestamp = z
  .strictObject({
    seconds: z.number().default(0),
    nanos: z.number().min(0).max(999_999_999).multipleOf(1000, "must be whole microseconds").default(0),
  })
  .transform(({ seconds, nanos }) => seconds * 1e6 + nanos / 1000);

const value = z
  .strictObject({
    stringValue: z.string().optional(),
    bytesValue: z.instanceof(Uint8Array).optional(),
    timestampValue: timestamp.transform((timeUs) => ({ timeUs })).optional(),
  })
  .transform((one): FieldValue | undefined => one.stringValue ?? one.bytesValue ?? one.timestampValue)
  .pipe(z.custom<FieldValue>((one) => one !== undefined, "must have a type"));

const write = z
  .strictObject({
    update: z.strictObject({ name: z.string(), fields: z.record(z.string(), value).default({}) }).optional(),
    delete: z.string().optional(),
    currentDocument: z.strictObject({ exists: z.boolean().optional(), updateTime: timestamp.optional() }).optional(),
  })
  .transform(({ update, delete: deleted, currentDocument }) => ({
    name: update?.name ?? deleted ?? "",
    fields: update?.fields ?? null,
    precondition: currentDocument?.updateTime ?? currentDocument?.exists,
  }));

export const commitRequest = z.strictObject({ database: z.string(), writes: z.array(write).default([]) });
export const batchGetRequest = z.strictObject({ database: z.string(), documents: z.array(z.string()).default([]) });
export const queryRequest = z.strictObject({
  parent: z.string(),
  structuredQuery: z.strictObject({ from: z.tuple([z.strictObject({ collectionId: z.string() })]) }),
});

export function parseRequest<T>(schema: z.ZodType<T>, request: unknown): T {
  const result = schema.safeParse(request);
  if (result.success) return result.data;
  const unknown = result.error.issues.find((issue) => issue.code === "unrecognized_keys");
  if (unknown) throw new FirestoreError("UNIMPLEMENTED", `${unknown.keys.join(", ")}: not implemented`);
  throw new FirestoreError("INVALID_ARGUMENT", z.prettifyError(result.error));
}

export function wireTimestamp(timeUs: number): object {
  const seconds = Math.floor(timeUs / 1e6);
  return { seconds, nanos: (timeUs - seconds * 1e6) * 1000 };
}

export function wireDocument(database: string, document: ModelDocument): object {
  return {
    name: `${database}/documents/${document.path}`,
    fields: Object.fromEntries(Object.entries(document.fields).map(([name, one]) => [name, wireValue(one)])),
    createTime: wireTimestamp(document.createTimeUs),
    updateTime: wireTimestamp(document.updateTimeUs),
  };
}

function wireValue(one: FieldValue): object {
  if (typeof one === "string") return { stringValue: one };
  return one instanceof Uint8Array ? { bytesValue: one } : { timestampValue: wireTimestamp(one.timeUs) };
}
