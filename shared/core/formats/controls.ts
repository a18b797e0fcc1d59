import { z } from "zod";
import { OBJECTS } from "../deployment/resources.ts";
import { defineFormat, hostlistSchema, stampSchema } from "./all-formats.ts";

const replacementSchema = z.object({
  nodes: hostlistSchema,
  /** The stamp of a report that was begun after the order was given. VMs of a later generation are new. */
  stamp: stampSchema,
  /** When the bucket stored that report. */
  atMs: z.number(),
});
/** An order of `slurmburst replace`. Nothing marks it as done: it has no effect once its nodes' old VMs are gone. */
export type Replacement = z.infer<typeof replacementSchema>;

const controlsSchema = z.object({
  isPaused: z.boolean(),
  /** Nodes whose VMs are never deleted. */
  held: hostlistSchema,
  /** By nodeset, how often `slurmburst release` has named it. An open breaker closes when this count changes. */
  releases: z.record(z.string(), z.int()),
  replacements: z.array(replacementSchema).optional(),
  /** The stamp of the report at which a person let the VMs of the forgotten nodes go. A later loss is not covered. */
  lostStateReleasedAt: stampSchema.optional(),
});

/** What operators have ordered. It lives in the bucket, so that it outlasts Firestore. */
export type Controls = z.infer<typeof controlsSchema>;

export const CONTROLS = defineFormat("controls object", 1, controlsSchema, { keepsUnknown: true });

/** How often `slurmburst release` has named the nodeset. A stop that was recorded under another count is over. */
export function releasesOf({ releases }: Controls, nodeset: string): number {
  // `constructor` is a valid name for a nodeset.
  return Object.hasOwn(releases, nodeset) ? (releases[nodeset] ?? 0) : 0;
}

export function unreadableControlsText(why: string): string {
  return (
    `${why.replace(/\.?$/, ".")} No VM is made or deleted until it is mended. ` +
    `Correct ${OBJECTS.controls} under the cluster's bucket_path, or delete it, which ends every hold and the pause.`
  );
}

export const NO_CONTROLS: Controls = { isPaused: false, held: "", releases: {} };
