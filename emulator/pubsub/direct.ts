import { subscriptionPath, topicPath } from "../../shared/adapters/pubsub/paths.ts";
import type { Bus, Inbox } from "../../shared/ports/bus.ts";
import { authorizePubSub } from "../iam/pubsub.ts";
import type { PubSubModel } from "./model.ts";

/** As many as the real adapter asks for. */
const MESSAGES_PER_PULL = 100;

/** `caller` is the identity that IAM and an interceptor see. */
export function directBus(model: PubSubModel, project: string, cluster: string, caller?: string): Bus {
  return {
    async publish(topic, body) {
      const path = topicPath(project, cluster, topic);
      authorizePubSub(model.iam, caller, "publish", path);
      model.publish(path, [{ data: Buffer.from(body) }], caller);
    },
  };
}

export function directInbox(model: PubSubModel, project: string, cluster: string, caller?: string): Inbox {
  const subscription = subscriptionPath(project, cluster, "commands");
  return {
    async pull(waitMs) {
      authorizePubSub(model.iam, caller, "consume", subscription);
      const leases = await model.pull(subscription, { maxMessages: MESSAGES_PER_PULL, waitMs });
      return leases.map(({ ackId, message }) => ({ ackId, body: message.body }));
    },
    async acknowledge(ackIds) {
      if (ackIds.length === 0) return;
      authorizePubSub(model.iam, caller, "consume", subscription);
      model.acknowledge(subscription, ackIds);
    },
  };
}
