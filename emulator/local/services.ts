import { databaseName } from "../../shared/core/deployment.ts";
import { FirestoreModel } from "../firestore/model.ts";
import { serveFirestore } from "../firestore/server.ts";
import { provisionGooglePubSub, startGoogleFirestore, startGooglePubSub } from "../google-emulators.ts";
import { PubSubModel } from "../pubsub/model.ts";
import { provisionCluster } from "../pubsub/provision.ts";
import { servePubSub } from "../pubsub/server.ts";
import { realTimeline } from "../timeline.ts";
import { eventLog } from "./event-log.ts";
import { type FunctionUrls, loggedPusher } from "./functions.ts";
import type { Layout } from "./layout.ts";
import type { LocalConfig } from "./local-config.ts";
import type { Parts } from "./parts.ts";
import { recordProcess } from "./pid-ledger.ts";

/** Pub/Sub and Firestore, the two services that Google has emulators of. */
export interface Services {
  pubsubUrl: string;
  firestoreUrl: string;
  /** Makes the topics and subscriptions. */
  subscribe(urls: FunctionUrls): Promise<void>;
}

export async function startOwnServices(parts: Parts, layout: Layout, local: LocalConfig): Promise<Services> {
  const cluster = local.config.slurm_cluster_name;
  const [pubsub, firestore] = [new PubSubModel(realTimeline), new FirestoreModel(realTimeline)];
  const database = databaseName(cluster);
  const log = eventLog(layout, "pushes");
  return {
    pubsubUrl: await parts.addServer("pubsub", (port) => servePubSub(pubsub, port)),
    firestoreUrl: await parts.addServer("firestore", (port) => serveFirestore(firestore, { database, port })),
    subscribe: async (urls) =>
      provisionCluster(pubsub, local.project, cluster, (name) => loggedPusher(urls, name, log)),
  };
}

/** They are not among the parts, because they would come back from a stop empty. */
export async function startGoogleServices(layout: Layout, local: LocalConfig): Promise<Services> {
  const [pubsub, firestore] = await Promise.all([startGooglePubSub(), startGoogleFirestore()]);
  recordProcess(layout.pidsFile, "pubsub", pubsub.pid);
  recordProcess(layout.pidsFile, "firestore", firestore.pid);
  return {
    pubsubUrl: pubsub.url,
    firestoreUrl: firestore.url,
    subscribe: (urls) => provisionGooglePubSub(pubsub.url, local.project, local.config.slurm_cluster_name, urls),
  };
}
