import { z } from "zod";

/** What is read of the API's replies. The client gives null for a message that was left out. */

const labels = z.record(z.string(), z.string()).nullish();
const status = z.object({ code: z.number().default(2), message: z.string().default("No cause was given") });
/** Seconds are 64 bits, which the client gives as text. */
const timestamp = z
  .object({ seconds: z.coerce.number(), nanos: z.number().default(0) })
  .transform(({ seconds, nanos }) => seconds * 1000 + Math.floor(nanos / 1e6));
/** An enum value that the client does not know stays a number. */
const enumName = z.coerce.string();

const specSchema = z.object({
  acceleratorType: z.string().nullish(),
  acceleratorConfig: z.object({ type: enumName, topology: z.string() }).nullish(),
  runtimeVersion: z.string().nullish(),
  schedulingConfig: z
    .object({ spot: z.boolean(), preemptible: z.boolean(), reserved: z.boolean() })
    .partial()
    .nullish(),
  labels,
  metadata: labels,
});
export type NodeSpec = z.infer<typeof specSchema>;

export const nodeSchema = specSchema.extend({
  name: z.string(),
  state: enumName,
  createTime: timestamp,
  networkEndpoints: z.array(z.object({ ipAddress: z.string().optional() })).default([]),
  queuedResource: z.string().nullish(),
});
export type TpuNode = z.infer<typeof nodeSchema>;

export const queuedSchema = z.object({
  name: z.string(),
  createTime: timestamp,
  tpu: z.object({ nodeSpec: z.array(z.object({ node: specSchema })) }).nullish(),
  spot: z.object({}).nullish(),
  state: z.object({ state: enumName, failedData: z.object({ error: status.nullish() }).nullish() }),
});
export type QueuedResource = z.infer<typeof queuedSchema>;

export const pageSchema = z.object({
  nodes: z.array(nodeSchema).default([]),
  queuedResources: z.array(queuedSchema).default([]),
  unreachable: z.array(z.string()).default([]),
  nextPageToken: z.string().nullish(),
});

export const operationSchema = z.object({
  name: z.string(),
  done: z.boolean().default(false),
  error: status.nullish(),
});
export const namedSchema = z.object({ name: z.string() });
