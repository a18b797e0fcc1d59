import { once } from "node:events";
import type { IncomingMessage } from "node:http";
import { text } from "node:stream/consumers";
import { messageOf } from "../../core/failure.ts";
import type { Bus } from "../../ports/bus.ts";
import type { Connection } from "../connection.ts";
import { ownFile } from "../own-files.ts";
import { topicPath } from "./paths.ts";

/** Enough for Google's error, but not for a proxy's whole page. */
const QUOTED_REPLY_CHARACTERS = 500;

export interface Authorization {
  project: string;
  headers: Record<string, string>;
}

/**
 * The hooks' publisher: the client library takes 0.6 s to load, and a hook makes one call. `deadlineMs` covers
 * a whole publish, credentials included. It tries once, since the agent sends whatever stays in the spool.
 */
export function restBus(connection: Connection, cluster: string, deadlineMs: number): Bus {
  const root = connection.endpoints.pubsub?.replace(/\/+$/, "") ?? `https://pubsub.${connection.universeDomain}`;
  return {
    async publish(topic, body) {
      const signal = AbortSignal.timeout(deadlineMs);
      try {
        const { project, headers } = readyAuthorization(connection) ?? (await fetchAuthorization(connection, signal));
        const url = new URL(`${root}/v1/${topicPath(project, cluster, topic)}:publish`);
        await post(url, headers, { messages: [{ data: Buffer.from(body).toString("base64") }] }, signal);
      } catch (error) {
        const reason = signal.aborted ? `no answer within ${deadlineMs} ms` : messageOf(error);
        throw new Error(`Cannot publish to the ${topic} topic at ${root}: ${reason}`, { cause: error });
      }
    },
  };
}

/** An incomplete connection takes the slow way, where `credentialsFor` says what is missing. */
function readyAuthorization({ accessToken, project, endpoints }: Connection): Authorization | undefined {
  const isLeftOut = endpoints.pubsub === undefined && Object.values(endpoints).some((url) => url !== undefined);
  if (accessToken === undefined || project === undefined || isLeftOut) return undefined;
  return { project, headers: { authorization: `Bearer ${accessToken}` } };
}

/** The auth library's requests and retries cannot be cancelled, so it runs in a thread, which can. */
async function fetchAuthorization(connection: Connection, signal: AbortSignal): Promise<Authorization> {
  const { Worker } = await import("node:worker_threads");
  const script = ownFile("shared/adapters/pubsub/authorization-thread.ts");
  const thread = new Worker(script, { workerData: connection });
  try {
    const [authorization] = (await once(thread, "message", { signal })) as [Authorization];
    return authorization;
  } finally {
    // A failure that comes after the deadline has nobody left to hear it.
    void thread.on("error", () => {}).terminate();
  }
}

async function post(url: URL, headers: Record<string, string>, json: object, signal: AbortSignal): Promise<void> {
  const { request } = url.protocol === "http:" ? await import("node:http") : await import("node:https");
  const response = await new Promise<IncomingMessage>((resolve, reject) => {
    // No agent, so no connection is kept for reuse.
    const options = {
      method: "POST",
      agent: false,
      signal,
      headers: { ...headers, "content-type": "application/json" },
    };
    request(url, options, resolve).on("error", reject).end(JSON.stringify(json));
  });
  const reply = await text(response);
  if (response.statusCode !== 200) {
    throw new Error(`HTTP ${response.statusCode}: ${reply.replace(/\s+/g, " ").slice(0, QUOTED_REPLY_CHARACTERS)}`);
  }
}
