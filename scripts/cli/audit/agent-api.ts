import { z } from "zod";
import type { ApiView } from "../../../shared/core/status/audit.ts";
import type { Ask } from "./json-service.ts";

const nodeSchema = z.object({
  name: z.string(),
  nodeset: z.string().nullable(),
  flags: z.array(z.string()),
  partitions: z.array(z.string()),
  gpus: z.number(),
  gpusAllocated: z.number(),
  gpusPreemptible: z.number(),
  isSchedulable: z.boolean(),
});
const vmSchema = z.object({ nodes: z.string(), state: z.string(), gpus: z.number().optional() });
const fleetSchema = z.object({
  cluster: z.string(),
  nowMs: z.number(),
  syncedAtMs: z.number().nullable(),
  fleet: z.object({ vms: z.array(vmSchema) }).nullable(),
});

export async function readApi(ask: Ask): Promise<ApiView> {
  const nodes = await ask("/api/nodes", z.array(nodeSchema));
  const partitions = await ask("/api/partitions", z.array(z.object({ name: z.string() })));
  const { cluster, nowMs, syncedAtMs, fleet } = await ask("/api/fleet", fleetSchema);
  return {
    cluster,
    nodes,
    partitions: partitions.map(({ name }) => name),
    fleet: fleet && syncedAtMs !== null ? { vms: fleet.vms, ageSeconds: (nowMs - syncedAtMs) / 1000 } : undefined,
  };
}
