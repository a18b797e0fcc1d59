import { decodeAuditEntry } from "../core/formats/audit-event.ts";
import { type AlertsMessage, CREATE, DELETE, REGISTER } from "../core/formats/messages.ts";
import type { Cloud } from "./cloud.ts";
import { runCreate } from "./functions/create.ts";
import { runDelete } from "./functions/delete.ts";
import { runInterrupt } from "./functions/interrupt.ts";
import { runPing } from "./steps/ping.ts";
import { runWarmUp } from "./steps/warm-up.ts";
import { runRegister } from "./functions/register.ts";

export type PushedTopic = "create" | "delete" | "register" | "interrupt";

/**
 * The workflow for a Pub/Sub message, ready to run. Throws `FormatError` if the message is malformed, before anything
 * is begun.
 */
export function workflowFor(topic: PushedTopic, body: string): (cloud: Cloud) => Promise<void> {
  switch (topic) {
    case "create": {
      const message = CREATE.decode(body);
      if (message.kind === "wake" && message.isWarmUp) return runWarmUp;
      return message.kind === "ping" ? bind(runPing, message) : bind(runCreate, message);
    }
    case "delete": {
      const message = DELETE.decode(body);
      if (message.kind === "alerts") return bind(logAlerts, message);
      return message.kind === "ping" ? bind(runPing, message) : bind(runDelete, message);
    }
    case "register":
      return bind(runRegister, REGISTER.decode(body));
    case "interrupt": {
      const interruption = decodeAuditEntry(body);
      return interruption ? bind(runInterrupt, interruption) : () => Promise.resolve();
    }
  }
}

/** Logs the agent's alerts where the alert policies see them. See agent/alert-relay.ts. */
function logAlerts({ ports: { log } }: Cloud, { alerts }: AlertsMessage): Promise<void> {
  for (const { message, ...fields } of alerts) log.error(message, { ...fields, raisedBy: "agent" });
  return Promise.resolve();
}

function bind<T>(workflow: (cloud: Cloud, message: T) => Promise<void>, message: T): (cloud: Cloud) => Promise<void> {
  return (cloud) => workflow(cloud, message);
}
