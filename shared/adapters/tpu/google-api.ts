import { createRequire } from "node:module";
import { z } from "zod";
import { InputError } from "../../core/failure.ts";
import { replyIn } from "../compute/google-clients.ts";
import type { Connection } from "../connection.ts";
import { credentialsFor } from "../credentials.ts";
import { STATUS_NAMES, type TpuApi, type TpuMethod, type TpuReply, type TpuStatus } from "./api.ts";

/** The API answers within seconds, also to a create. A claim's lease has room for no more. */
const CALL_TIMEOUT_MS = 15_000;

const errorSchema = z.object({ error: z.object({ status: z.enum(STATUS_NAMES), message: z.string() }) });

type ClientMethod = (request: object, options: object) => Promise<unknown[]>;
/** What is used of the client. The package's own declarations are for an older google-gax. */
type Client = Record<TpuMethod, ClientMethod> & { initialize(): Promise<unknown> };

/** The Cloud TPU API over `@google-cloud/tpu`. Nothing is loaded, and no credential sought, before the first call. */
export function connectTpu(connection: Connection): TpuApi {
  let loading: Promise<Client> | undefined;
  return {
    async call({ method, request }): Promise<TpuReply> {
      loading ??= loadClient(connection).catch((error: unknown) => {
        loading = undefined;
        throw error;
      });
      try {
        const client = await loading;
        const options = { timeout: CALL_TIMEOUT_MS, retry: null, autoPaginate: false };
        const [first, second, page] = await client[method](request, options);
        // A write gives a poller and then the operation; a listing gives its items, the next request and then the page.
        return { body: method.startsWith("get") ? first : method.startsWith("list") ? page : second };
      } catch (error) {
        const status = statusIn(error);
        if (status === undefined) throw error;
        return { error: status };
      }
    },
  };
}

async function loadClient(connection: Connection): Promise<Client> {
  const version = connection.versions.tpu ?? "v2";
  if (version !== "v2" && version !== "v2alpha1") {
    throw new InputError(`TPU VMs have no API version "${version}". Set endpoint_versions.tpu to v2 or v2alpha1.`);
  }
  const { projectId, authClient } = await credentialsFor(connection, "tpu");
  const { universeDomain } = connection;
  const root = new URL(connection.endpoints.tpu ?? `https://tpu.${universeDomain}`);
  const protocol = root.protocol.slice(0, -1);
  const port = Number(root.port || (protocol === "http" ? 80 : 443));
  const require = createRequire(import.meta.url);
  const { TpuClient } = require(`@google-cloud/tpu/build/src/${version}/tpu_client.js`) as {
    TpuClient: new (options: object, gax: unknown) => Client;
  };
  const options = { apiEndpoint: root.hostname, port, protocol, fallback: true, universeDomain, projectId, authClient };
  // With the google-gax that it brings along, the client ignores timeouts.
  const client = new TpuClient(options, require("google-gax"));
  // A method that has to initialize the client itself turns a failure into an unhandled rejection.
  await client.initialize();
  return client;
}

/** The client's `code` comes from the HTTP status, which several codes share. The body's `status` tells them apart. */
function statusIn(error: unknown): TpuStatus | undefined {
  if (error instanceof InputError) return { code: STATUS_NAMES.indexOf("INVALID_ARGUMENT"), message: error.message };
  const stated = errorSchema.safeParse(replyIn(error)?.body).data?.error;
  return stated && { code: STATUS_NAMES.indexOf(stated.status), message: stated.message };
}
