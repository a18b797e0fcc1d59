import { createRequire } from "node:module";
import type { ComputeCall, ComputeMethod, ComputeReply } from "./api.ts";
import { type Endpoint, replyIn, timeoutMsOf } from "./endpoint.ts";

export { replyIn };

type ClientMethod = "bulkInsert" | "get" | "getSerialPortOutput";

/** What is used of a client. The package's own declarations describe all of Compute, and slow every type check. */
type Client = Record<ClientMethod, (request: object, options: object) => Promise<[{ latestResponse?: object }]>> & {
  initialize(): Promise<unknown>;
};

const ROUTES: Partial<Record<ComputeMethod, [service: string, method: ClientMethod]>> = {
  "instances.bulkInsert": ["Instances", "bulkInsert"],
  "regionInstances.bulkInsert": ["RegionInstances", "bulkInsert"],
  "instances.getSerialPortOutput": ["Instances", "getSerialPortOutput"],
  "instanceTemplates.get": ["InstanceTemplates", "get"],
  "regionInstanceTemplates.get": ["RegionInstanceTemplates", "get"],
  "machineTypes.get": ["MachineTypes", "get"],
};

/**
 * The clients of `@google-cloud/compute`, each loaded alone and on first use: the package's index loads them all. They
 * are for other programs: slurmburst itself calls over REST.
 */
export class GoogleClients {
  readonly #endpoint: Endpoint;
  readonly #clients = new Map<string, Client>();

  constructor(endpoint: Endpoint) {
    this.#endpoint = endpoint;
  }

  /** Undefined for a call that is not theirs to make. */
  call(call: ComputeCall): Promise<ComputeReply> | undefined {
    const route = ROUTES[call.method];
    // The clients drop a null, and with it the removal of a template's setting.
    return route === undefined || call.version !== undefined || holdsNull(call.body)
      ? undefined
      : this.#send(call, ...route);
  }

  async #send({ method, params, body }: ComputeCall, service: string, name: ClientMethod): Promise<ComputeReply> {
    const client = this.#clients.get(service) ?? this.#load(service);
    // A method that has to initialize the client itself turns a failure into an unhandled rejection.
    await client.initialize();
    const request = body === undefined ? params : { ...params, bulkInsertInstanceResourceResource: body };
    try {
      const [response] = await client[name](request, { timeout: timeoutMsOf(method), retry: null });
      return { status: 200, body: restJsonOf(response.latestResponse ?? response) };
    } catch (error) {
      const reply = replyIn(error);
      if (reply === undefined) throw error;
      return reply;
    }
  }

  #load(service: string): Client {
    const { root, version, universeDomain, projectId, authClient } = this.#endpoint;
    const file = service.replace(/(?<=.)[A-Z]/g, "_$&").toLowerCase();
    const path = `@google-cloud/compute/build/src/${version === "beta" ? "v1beta" : "v1"}/${file}_client.js`;
    const exported = createRequire(import.meta.url)(path) as Record<string, new (options: object) => Client>;
    const ServiceClient = exported[`${service}Client`];
    if (ServiceClient === undefined) throw new Error(`${path} exports no ${service}Client`);
    const protocol = root.protocol.slice(0, -1);
    const port = Number(root.port || (protocol === "http" ? 80 : 443));
    const address = { apiEndpoint: root.hostname, port, protocol, fallback: true };
    const client = new ServiceClient({ ...address, universeDomain, projectId, authClient });
    this.#clients.set(service, client);
    return client;
  }
}

function holdsNull(value: unknown): boolean {
  return value === null || (typeof value === "object" && Object.values(value).some(holdsNull));
}

/** A decoded message has markers for its optional fields and empty lists for those left out. REST JSON has neither. */
function restJsonOf(message: object): unknown {
  const isPadding = (key: string, value: unknown): boolean =>
    value === null || key === `_${typeof value === "string" ? value : ""}` || (Array.isArray(value) && !value.length);
  return JSON.parse(JSON.stringify(message, (key, value: unknown) => (isPadding(key, value) ? undefined : value)));
}
