import { z } from "zod";
import { windowSchema } from "../../core/controller/reservations.ts";
import type { Failure } from "../../core/failure.ts";
import type { Host, Maintenance, MaintenanceRequest } from "../../core/host.ts";
import type { ComputeCall } from "./api.ts";
import type { Context } from "./context.ts";
import { operationFailure } from "./errors.ts";
import { operationSchema } from "./replies.ts";

/** Parts of `resourceStatus`. */
export const HOST_FIELDS = [
  "physicalHostTopology(cluster,block,subblock)",
  "upcomingMaintenance(maintenanceStatus,canReschedule,windowStartTime,windowEndTime)",
];

/** For an announcement that has a start and no end. */
const USUAL_WINDOW_MS = 4 * 3_600_000;

/** An odd value here must not cost the listing, on which all else rests. */
const text = z.string().optional().catch(undefined);
const upcomingSchema = z.object({
  maintenanceStatus: text,
  canReschedule: z.boolean().catch(false),
  windowStartTime: text,
  windowEndTime: text,
});
const statusSchema = z
  .object({
    upcomingMaintenance: upcomingSchema.optional().catch(undefined),
    physicalHostTopology: z.object({ cluster: text, block: text, subblock: text }).optional().catch(undefined),
  })
  .catch({});

export function hostOf(resourceStatus: unknown): Host {
  const { upcomingMaintenance, physicalHostTopology } = statusSchema.parse(resourceStatus ?? {});
  const { cluster = "", block = "", subblock = "" } = physicalHostTopology ?? {};
  const maintenance = upcomingMaintenance && maintenanceOf(upcomingMaintenance);
  return {
    ...(maintenance && { maintenance }),
    ...(cluster + block + subblock !== "" && { position: [cluster, block, subblock] }),
  };
}

function maintenanceOf(upcoming: z.infer<typeof upcomingSchema>): Maintenance | undefined {
  const { maintenanceStatus, canReschedule, windowStartTime = "", windowEndTime = "" } = upcoming;
  const startMs = Date.parse(windowStartTime);
  const window = windowSchema.safeParse({
    startMs,
    endMs: Date.parse(windowEndTime) || startMs + USUAL_WINDOW_MS,
  }).data;
  if (!window && maintenanceStatus === undefined) return undefined;
  return { ...(window && { window }), isOngoing: maintenanceStatus === "ONGOING", canReschedule };
}

export async function performMaintenance(
  { caller }: Context,
  requests: MaintenanceRequest[],
): Promise<(Failure | undefined)[]> {
  const calls = requests.map(
    ({ zone, id, requestId }): ComputeCall => ({
      method: "instances.performMaintenance",
      params: { zone, instance: id, requestId },
    }),
  );
  const outcomes = await caller.sendAll(calls, operationSchema, "write");
  return outcomes.map((outcome) =>
    outcome.failure === undefined ? operationFailure([outcome.value]) : outcome.failure,
  );
}
