import { z } from "zod";
import type { Cause } from "../fleet/records/schema.ts";
import { parseJson, validate } from "./all-formats.ts";
import type { MachineRef } from "../machines/machine.ts";

const entrySchema = z.object({
  protoPayload: z.object({
    methodName: z.string(),
    resourceName: z.string().regex(/\/zones\/[a-z0-9-]+\/instances\/[a-z0-9-]+$/, "expected the name of an instance"),
    authenticationInfo: z.object({ principalEmail: z.string().optional() }).optional(),
  }),
  timestamp: z.iso.datetime({ offset: true }).optional().catch(undefined),
  resource: z.object({ labels: z.object({ instance_id: z.string().regex(/^\d+$/) }) }),
});

const CAUSES: Record<string, (zone: string, who: string) => Cause> = {
  preempted: (zone) => ({ code: "preempted", text: `Compute Engine preempted the node's Spot VM in ${zone}` }),
  hostError: (zone) => ({ code: "host-error", text: `The host of the node's VM in ${zone} failed` }),
  terminateOnHostMaintenance: () => ({ code: "vm-stopped", text: "The node's VM was stopped for host maintenance" }),
  guestTerminate: () => ({ code: "vm-stopped", text: "The node's VM powered itself off" }),
  stop: (_, who) => ({ code: "vm-stopped", text: `The node's VM was stopped by ${who}` }),
  delete: (_, who) => ({ code: "vm-deleted", text: `The node's VM was deleted by ${who}` }),
  deferredDelete: () => ({ code: "vm-deleted", text: "The node's VM reached its run limit and was deleted" }),
};

/** The methods that the log sink passes on. API calls have a version in front, as in `v1.compute.instances.delete`. */
export const INTERRUPTING_METHODS = Object.keys(CAUSES).map((method) => `compute.instances.${method}`);

export interface Interruption {
  machine: MachineRef;
  cause: Cause;
  /** When it happened. */
  atMs?: number;
  /** The VM powered itself off, as one does whose boot has failed. */
  isByGuest?: true;
}

/** An audit log entry, as the sink publishes it. Undefined for one that interrupts nothing. */
export function decodeAuditEntry(text: string): Interruption | undefined {
  const { protoPayload, resource, timestamp } = validate("log entry", entrySchema, parseJson("log entry", text));
  const [, method = ""] = /(?:^|\.)compute\.instances\.(\w+)$/.exec(protoPayload.methodName) ?? [];
  const [zone = "", , name = ""] = protoPayload.resourceName.split("/").slice(-3);
  const who = protoPayload.authenticationInfo?.principalEmail ?? "someone else";
  const cause = Object.hasOwn(CAUSES, method) ? CAUSES[method]?.(zone, who) : undefined;
  const machine = { name, zone, id: resource.labels.instance_id };
  return (
    cause && {
      machine,
      cause,
      ...(timestamp && { atMs: Date.parse(timestamp) }),
      ...(method === "guestTerminate" && { isByGuest: true }),
    }
  );
}
