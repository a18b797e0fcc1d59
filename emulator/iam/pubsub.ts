import { PubSubError } from "../pubsub/message.ts";
import { BAD_CREDENTIALS, type Iam } from "./model.ts";

const PERMISSIONS = { publish: "pubsub.topics.publish", consume: "pubsub.subscriptions.consume" } as const;

/** `path` is the topic's or the subscription's. To consume is to pull or to acknowledge. */
export function authorizePubSub(
  iam: Iam | undefined,
  token: string | undefined,
  action: keyof typeof PERMISSIONS,
  path: string,
): void {
  if (!iam) return;
  const holder = iam.holderOf(token);
  if (holder === undefined) throw new PubSubError("UNAUTHENTICATED", BAD_CREDENTIALS);
  if (iam.lacking(holder, [PERMISSIONS[action]], path)) {
    throw new PubSubError("PERMISSION_DENIED", "User not authorized to perform this action.");
  }
}
