/** The thread in which `rest.ts` turns credentials into request headers. */
import { parentPort, workerData } from "node:worker_threads";
import type { Connection } from "../connection.ts";
import { credentialsFor } from "../credentials.ts";
import type { Authorization } from "./rest.ts";

const { projectId, authClient } = await credentialsFor(workerData as Connection, "pubsub");
const headers = Object.fromEntries(await authClient.getRequestHeaders());
parentPort?.postMessage({ project: projectId, headers } satisfies Authorization);
