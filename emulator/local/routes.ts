import { z } from "zod";
import { addVm } from "./added-vms.ts";
import type { Route } from "./control-server.ts";
import { faultRoutes, type Targets } from "./faults.ts";

export interface VmListing {
  name: string;
  id: string;
  kind: "vm";
  zone: string;
  status: string;
  machineType: string;
  spot: boolean;
}

export interface CallListing {
  /** Epoch milliseconds. */
  at: number;
  /** As in the discovery document, such as `compute.instances.delete`. */
  method: string;
  url: string;
  body?: unknown;
}

const partSchema = z.strictObject({ part: z.string() });

/** What a running cluster can be asked. */
export function routesOf(targets: Targets): Record<string, Route> {
  const { compute, parts } = targets;
  return {
    ...faultRoutes(targets),
    "add-vm": (body) => addVm(compute, targets.config(), body),
    vms: (): VmListing[] =>
      compute.vms().map(({ name, id, zone, status, machineType, spot }) => {
        return { name, id, kind: "vm", zone, status, machineType, spot };
      }),
    calls: (): CallListing[] => compute.calls().map(({ at, method, url, body }) => ({ at, method, url, body })),
    stop: (body) => parts.stop(partSchema.parse(body).part),
    start: (body) => parts.start(partSchema.parse(body).part),
  };
}
