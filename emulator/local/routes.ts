import { z } from "zod";
import type { ComputeModel } from "../compute/model.ts";
import type { Route } from "./control-server.ts";
import type { Parts } from "./parts.ts";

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
export function routesOf(compute: ComputeModel, parts: Parts): Record<string, Route> {
  return {
    vms: (): VmListing[] =>
      compute.vms().map(({ name, id, zone, status, machineType, spot }) => {
        return { name, id, kind: "vm", zone, status, machineType, spot };
      }),
    calls: (): CallListing[] => compute.calls().map(({ at, method, url, body }) => ({ at, method, url, body })),
    stop: (body) => parts.stop(partSchema.parse(body).part),
    start: (body) => parts.start(partSchema.parse(body).part),
  };
}
