import { z } from "zod";
import { addVm } from "./added-vms.ts";
import type { Route } from "./control-server.ts";
import { faultRoutes, type Targets } from "./faults.ts";
import { imageRoutes } from "./image-routes.ts";
import type { CallListing, VmListing } from "./listings.ts";
import { tpuListings } from "./tpu.ts";

const partSchema = z.strictObject({ part: z.string() });
const bookingSchema = z.strictObject({
  name: z.string(),
  zone: z.string(),
  machineType: z.string(),
  count: z.int().positive(),
  window: z.strictObject({ startMs: z.number(), endMs: z.number() }),
});

/** What a running cluster can be asked. */
export function routesOf(targets: Targets): Record<string, Route> {
  const { compute, tpu, parts } = targets;
  return {
    ...faultRoutes(targets),
    "add-vm": (body) => addVm(compute, targets.config(), body),
    ...imageRoutes(compute.catalog.disks),
    "future-reservation": (body) => {
      const booking = bookingSchema.parse(body);
      const known = compute.reservations.find(({ name }) => name === booking.name);
      if (known) Object.assign(known, booking);
      else compute.reservations.push(booking);
      return `The future reservation ${booking.name} is booked.`;
    },
    vms: (): VmListing[] => [
      ...compute.vms().map(({ name, id, zone, status, machineType, spot, image }): VmListing => {
        return { name, id, kind: "vm", zone, status, machineType, spot, image: image?.name };
      }),
      ...tpuListings(tpu),
    ],
    calls: (): CallListing[] =>
      [...compute.calls(), ...tpu.calls()]
        .map(({ at, method, url, body }) => ({ at, method, url, body }))
        .sort((a, b) => a.at - b.at),
    stop: (body) => parts.stop(partSchema.parse(body).part),
    start: (body) => parts.start(partSchema.parse(body).part),
  };
}
