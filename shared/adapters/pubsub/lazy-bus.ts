import type { Bus } from "../../ports/bus.ts";
import type { Connection } from "../connection.ts";
import { channelFor } from "./channel.ts";

type ClosableBus = Bus & { close(): Promise<void> };

/**
 * Checks the connection now, and loads the client at the first publish. A cold `create` publishes only after its call
 * to Compute, and many invocations publish nothing.
 */
export async function lazyBus(connection: Connection, cluster: string): Promise<ClosableBus> {
  const channel = await channelFor(connection);
  let opening: Promise<ClosableBus> | undefined;
  const open = async (): Promise<ClosableBus> => {
    try {
      return await (await import("./client.ts")).busOver(channel, cluster);
    } catch (error) {
      opening = undefined;
      throw error;
    }
  };
  return {
    publish: async (topic, body) => (await (opening ??= open())).publish(topic, body),
    close: async () => (await opening)?.close(),
  };
}
