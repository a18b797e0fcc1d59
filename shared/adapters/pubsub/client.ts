import type { protos } from "@google-cloud/pubsub-api";
// The package's index also loads generated message classes, which the clients do not use.
import * as v1 from "@google-cloud/pubsub-api/build/src/v1/index.js";
import { type CallOptions, grpc } from "google-gax";
import { messageOf } from "../../core/machines/failure.ts";
import type { Bus, Delivery, Inbox } from "../../ports/bus.ts";
import type { Connection } from "../connection.ts";
import { type Channel, channelFor } from "./channel.ts";
import { subscriptionPath, topicPath } from "./paths.ts";

/** Rides out a blip. Past it the caller's own retry (the spool, a redelivery) is the better one. */
const CALL_DEADLINE_MS = 10_000;
/** How long one pull stays open at the service before it is renewed. */
const OPEN_PULL_MS = 30_000;
/** The agent pulls again at once, and bounds by itself how many it holds. */
const MESSAGES_PER_PULL = 100;
/** An acknowledge request may hold 512 kB, and an id takes about 200 bytes. */
const ACK_IDS_PER_CALL = 1000;

interface Closable {
  close(): Promise<void>;
}

export async function connectBus(
  connection: Connection,
  cluster: string,
  deadlineMs?: number,
): Promise<Bus & Closable> {
  return busOver(await channelFor(connection), cluster, deadlineMs);
}

/** Uses Google's plain RPC client: the `Topic` class would hold each message back to batch it. */
export async function busOver(
  channel: Channel,
  cluster: string,
  deadlineMs: number = CALL_DEADLINE_MS,
): Promise<Bus & Closable> {
  const client = new v1.PublisherClient(channel.clientOptions);
  await client.initialize();
  return {
    async publish(topic, body) {
      const path = topicPath(channel.project, cluster, topic);
      try {
        await client.publish({ topic: path, messages: [{ data: Buffer.from(body) }] }, channel.retried(deadlineMs));
      } catch (error) {
        throw failure(`publish to ${path}`, error);
      }
    },
    close: () => client.close(),
  };
}

type PullCall = (
  request: protos.google.pubsub.v1.IPullRequest,
  options: CallOptions,
) => Promise<[protos.google.pubsub.v1.IPullResponse]> & { cancel(): void };

/**
 * A pull that outlasts `waitMs` is left open for the next call. Cutting it short could lose a reply on its way, and
 * those commands would come again only after the acknowledgement deadline.
 */
export async function connectInbox(
  connection: Connection,
  cluster: string,
  deadlineMs: number = CALL_DEADLINE_MS,
): Promise<Inbox & Closable> {
  const channel = await channelFor(connection);
  const client = new v1.SubscriberClient(channel.clientOptions);
  await client.initialize();
  const subscription = subscriptionPath(channel.project, cluster, "commands");
  // `client.pull` hides the call's `cancel`, without which an open pull would keep the process alive after `close`.
  const startPull = client.innerApiCalls.pull as PullCall;
  let open: ReturnType<PullCall> | undefined;
  let isClosed = false;

  return {
    async pull(waitMs) {
      if (isClosed) throw new Error(`Cannot pull from ${subscription}: the inbox is closed.`);
      open ??= startPull({ subscription, maxMessages: MESSAGES_PER_PULL }, channel.once(OPEN_PULL_MS));
      try {
        const reply = await within(waitMs, open);
        if (reply === undefined) return [];
        open = undefined;
        return (reply[0].receivedMessages ?? []).map(toDelivery);
      } catch (error) {
        open = undefined;
        if (isClosed || isDeadlineExceeded(error)) return [];
        throw failure(`pull from ${subscription}`, error);
      }
    },
    async acknowledge(allIds) {
      try {
        for (let start = 0; start < allIds.length; start += ACK_IDS_PER_CALL) {
          const ackIds = allIds.slice(start, start + ACK_IDS_PER_CALL);
          await client.acknowledge({ subscription, ackIds }, channel.retried(deadlineMs));
        }
      } catch (error) {
        throw failure(`acknowledge on ${subscription}`, error);
      }
    },
    async close() {
      isClosed = true;
      open?.cancel();
      await client.close();
    },
  };
}

async function within<T>(waitMs: number, work: Promise<T>): Promise<T | undefined> {
  const timeout = Promise.withResolvers<undefined>();
  const timer = setTimeout(() => timeout.resolve(undefined), waitMs);
  try {
    return await Promise.race([work, timeout.promise]);
  } finally {
    clearTimeout(timer);
  }
}

function toDelivery({ ackId, message }: protos.google.pubsub.v1.IReceivedMessage): Delivery {
  return { ackId: ackId ?? "", body: Buffer.from(message?.data ?? "").toString() };
}

function isDeadlineExceeded(error: unknown): boolean {
  return error instanceof Error && "code" in error && error.code === grpc.status.DEADLINE_EXCEEDED;
}

function failure(action: string, cause: unknown): Error {
  return new Error(`Cannot ${action}: ${messageOf(cause)}`, { cause });
}
