import { z } from "zod";
import { defineFormat, hostlistSchema } from "./formats.ts";

const controlsSchema = z.object({
  isPaused: z.boolean(),
  /** Nodes whose VMs are never deleted. */
  held: hostlistSchema,
  /** By nodeset, how often `release` has named it. A breaker closes when this differs from the count it opened at. */
  releases: z.record(z.string(), z.int()),
});

/** What operators have ordered. It lives in the bucket, so that it outlasts Firestore. */
export type Controls = z.infer<typeof controlsSchema>;

export const CONTROLS = defineFormat("controls object", 1, controlsSchema);

export const NO_CONTROLS: Controls = { isPaused: false, held: "", releases: {} };
