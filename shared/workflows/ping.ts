import { COMMANDS } from "../core/controller/commands.ts";
import { messageOf } from "../core/failure.ts";
import type { PingMessage } from "../core/messages.ts";
import type { Cloud } from "./cloud.ts";

/** Answers only after the reads that every real message begins with, so an answer shows that those work too. */
export async function runPing(cloud: Cloud, { token }: PingMessage): Promise<void> {
  const { bus, log } = cloud.ports;
  try {
    await Promise.all([cloud.readSituation(), cloud.records.read()]);
    await bus.publish("commands", COMMANDS.encode({ commands: [{ kind: "report", nodes: "", token }] }));
  } catch (error) {
    // A nack would slow real messages, and its sender repeats a ping anyway.
    log.error("Could not answer a ping", { error: messageOf(error) });
  }
}
