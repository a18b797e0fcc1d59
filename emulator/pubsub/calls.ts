import { authorizePubSub } from "../iam/pubsub.ts";
import { PubSubError } from "./message.ts";
import type { PubSubModel } from "./model.ts";

/** The service answers an idle pull, empty, after a while of its own choosing. */
const IDLE_PULL_MS = 20_000;

export interface CallContext {
  /** The `authorization` header. */
  authorization: string | undefined;
  signal?: AbortSignal;
}

export interface PublishRequest {
  topic: string;
  messages?: { data?: Buffer | string; attributes?: Record<string, string>; orderingKey?: string }[];
}

export interface PullRequest {
  subscription: string;
  maxMessages: number;
  returnImmediately: boolean;
}

export interface AcknowledgeRequest {
  subscription: string;
  ackIds: string[];
}

export function notImplemented(what: string): PubSubError {
  return new PubSubError("UNIMPLEMENTED", `${what} is not implemented.`);
}

function tokenIn({ authorization }: CallContext): string | undefined {
  return authorization?.replace(/^Bearer /, "");
}

export function publish(model: PubSubModel, request: PublishRequest, context: CallContext): object {
  authorizePubSub(model.iam, tokenIn(context), "publish", request.topic);
  const drafts = (request.messages ?? []).map(({ data = "", attributes, orderingKey }) => {
    if (orderingKey) throw notImplemented("ordering_key");
    return { data: typeof data === "string" ? Buffer.from(data, "base64") : data, attributes };
  });
  return { messageIds: model.publish(request.topic, drafts, tokenIn(context)) };
}

export async function pull(model: PubSubModel, request: PullRequest, context: CallContext): Promise<object> {
  authorizePubSub(model.iam, tokenIn(context), "consume", request.subscription);
  const { signal } = context;
  const waitMs = request.returnImmediately ? 0 : IDLE_PULL_MS;
  const leases = await model.pull(request.subscription, { maxMessages: request.maxMessages, waitMs, signal });
  return {
    receivedMessages: leases.map(({ ackId, deliveryAttempt, message: { id, data, attributes, publishedAtMs } }) => {
      const publishTime = { seconds: Math.floor(publishedAtMs / 1000), nanos: (publishedAtMs % 1000) * 1e6 };
      return { ackId, deliveryAttempt, message: { messageId: id, data, attributes, publishTime } };
    }),
  };
}

export function acknowledge(model: PubSubModel, request: AcknowledgeRequest, context: CallContext): object {
  authorizePubSub(model.iam, tokenIn(context), "consume", request.subscription);
  model.acknowledge(request.subscription, request.ackIds);
  return {};
}
