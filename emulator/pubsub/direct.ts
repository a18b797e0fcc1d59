import { subscriptionPath, topicPath } from "../../shared/adapters/pubsub/paths.ts";
import type { Bus, Inbox } from "../../shared/ports/bus.ts";
import type { PubSubModel } from "./model.ts";

/** As many as the real adapter asks for. */
const MESSAGES_PER_PULL = 100;

/** `caller` is the identity that an interceptor sees. */
export function directBus(model: PubSubModel, project: string, cluster: string, caller?: string): Bus {
  return {
    async publish(topic, body) {
      model.publish(topicPath(project, cluster, topic), [{ data: Buffer.from(body) }], caller);
    },
  };
}

export function directInbox(model: PubSubModel, project: string, cluster: string): Inbox {
  const subscription = subscriptionPath(project, cluster, "commands");
  return {
    async pull(waitMs) {
      const leases = await model.pull(subscription, { maxMessages: MESSAGES_PER_PULL, waitMs });
      return leases.map(({ ackId, message }) => ({ ackId, body: message.body }));
    },
    async acknowledge(ackIds) {
      if (ackIds.length > 0) model.acknowledge(subscription, ackIds);
    },
  };
}
