import { type CallOptions, type ClientOptions, grpc } from "google-gax";
import type { Connection } from "../connection.ts";
import { credentialsFor } from "../credentials.ts";
import { CHANNEL_RECOVERY } from "../store-call.ts";

const RETRY_DELAY_MS = { initial: 100, maximum: 500 } as const;
/** Repeating a publish or an acknowledgement is harmless, as delivery is at least once anyway. */
const RETRIED_CODES = [
  grpc.status.ABORTED,
  grpc.status.CANCELLED,
  grpc.status.INTERNAL,
  grpc.status.RESOURCE_EXHAUSTED,
  grpc.status.UNAVAILABLE,
  grpc.status.UNKNOWN,
];

/** What the publisher and the subscriber client both need to reach the service. */
export interface Channel {
  project: string;
  clientOptions: ClientOptions;
  /** For a call that is tried again until the deadline. */
  retried(deadlineMs: number): CallOptions;
  once(deadlineMs: number): CallOptions;
}

export async function channelFor(connection: Connection): Promise<Channel> {
  const { projectId, authClient } = await credentialsFor(connection, "pubsub");
  const endpoint = connection.endpoints.pubsub === undefined ? undefined : new URL(connection.endpoints.pubsub);
  const isPlaintext = endpoint?.protocol === "http:";
  // gRPC attaches credentials only under TLS, so without it a ready token goes as an ordinary header.
  const headers = isPlaintext && connection.accessToken ? { authorization: `Bearer ${connection.accessToken}` } : {};
  const callOptions = (timeout: number): CallOptions => ({ timeout, otherArgs: { headers: { ...headers } } });
  return {
    project: projectId,
    clientOptions: {
      projectId,
      authClient,
      universeDomain: connection.universeDomain,
      ...CHANNEL_RECOVERY,
      ...(endpoint && { servicePath: endpoint.hostname, port: Number(endpoint.port || (isPlaintext ? 80 : 443)) }),
      ...(isPlaintext && { sslCreds: grpc.credentials.createInsecure() }),
    },
    once: (deadlineMs) => ({ ...callOptions(deadlineMs), retry: null }),
    retried: (deadlineMs) => ({
      ...callOptions(deadlineMs),
      retry: {
        retryCodes: RETRIED_CODES,
        backoffSettings: {
          initialRetryDelayMillis: RETRY_DELAY_MS.initial,
          retryDelayMultiplier: 2,
          maxRetryDelayMillis: RETRY_DELAY_MS.maximum,
          initialRpcTimeoutMillis: deadlineMs,
          rpcTimeoutMultiplier: 1,
          maxRpcTimeoutMillis: deadlineMs,
          totalTimeoutMillis: deadlineMs,
        },
      },
    }),
  };
}
