import { InputError } from "../../core/failure.ts";
import type { Connection } from "../connection.ts";
import { credentialsFor } from "../credentials.ts";
import type { ComputeApi } from "./api.ts";
import type { Endpoint } from "./endpoint.ts";
import { GoogleClients } from "./google-clients.ts";
import { restBatch, restCall } from "./rest.ts";

/**
 * Compute over Google's clients, and over REST with the same credentials where they cannot do the job.
 *
 * Creating, and describing a nodeset for it, go through the clients. Listings and reads need `fields=`, which the
 * clients drop, and deletes need batches, which they lack. The first client also takes over a second and 150 MB to
 * load, which a lone delete or a wait does not repay. So `register` and `delete` never load one.
 */
export async function connectCompute(connection: Connection): Promise<{ api: ComputeApi; project: string }> {
  const version = connection.versions.compute ?? "v1";
  if (version !== "v1" && version !== "beta") {
    throw new InputError(
      `Compute has no client for the API version "${version}". Set endpoint_versions.compute to v1 or beta.`,
    );
  }
  const { projectId, authClient } = await credentialsFor(connection, "compute");
  const { universeDomain } = connection;
  const root = new URL(connection.endpoints.compute ?? `https://compute.${universeDomain}`);
  const endpoint: Endpoint = { root, version, universeDomain, projectId, authClient };
  const clients = new GoogleClients(endpoint);
  return {
    project: projectId,
    api: {
      call: (call) => clients.call(call) ?? restCall(endpoint, call),
      batch: (calls) => restBatch(endpoint, calls),
    },
  };
}
