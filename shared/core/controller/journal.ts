import { defineFormat } from "../versioned.ts";
import { hostlistSchema, integer, z } from "./hook-schemas.ts";

export const jobNodesSchema = z.object({ id: integer.nonnegative(), nodes: hostlistSchema });

const entrySchema = z.discriminatedUnion("kind", [
  z.object({
    kind: z.enum(["resume", "suspend"]),
    nodes: hostlistSchema,
    jobs: z.array(jobNodesSchema),
    isReboot: z.boolean(),
  }),
  /** Holds the place of a report in the order of events. */
  z.object({ kind: z.literal("mark") }),
]);

/** One entry of the spool. Its counter there, with the ledger's epoch, is its stamp. */
export type Entry = z.infer<typeof entrySchema>;
export type CallEntry = Exclude<Entry, { kind: "mark" }>;

export const ENTRY = defineFormat("spool entry", 1, entrySchema);
