import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { fingerprint } from "../../shared/core/deployment.ts";
import type { Vm } from "../compute/vm.ts";

const ROOT = "/computeMetadata/v1/";
const PREEMPTED = "instance/preempted";
const TOKEN_LIFE_SECONDS = 3599;

export type DescribedVm = Pick<Vm, "id" | "name" | "spot" | "properties">;

export interface MetadataServer {
  /** With its port, as `GCE_METADATA_HOST` takes it. */
  host: string;
  givePreemptionNotice(): void;
  close(): void;
}

function entriesOf({ id, name, spot, properties }: DescribedVm, project: string, token: string): Map<string, string> {
  const attributes = properties.metadata?.items ?? [];
  const entries = new Map([
    ["project/project-id", project],
    ["instance/id", id],
    ["instance/name", name],
    ["instance/scheduling/preemptible", spot ? "TRUE" : "FALSE"],
    [PREEMPTED, "FALSE"],
    ...attributes.map(({ key, value = "" }): [string, string] => [`instance/attributes/${key}`, value]),
  ]);
  if (Array.isArray(properties.serviceAccounts) && properties.serviceAccounts.length > 0) {
    const grant = { access_token: token, expires_in: TOKEN_LIFE_SECONDS, token_type: "Bearer" };
    entries.set("instance/service-accounts/default/token", JSON.stringify(grant));
  }
  return entries;
}

/** One VM's metadata server, on a loopback port of its own. */
export async function serveMetadata(vm: DescribedVm, project: string, token: string): Promise<MetadataServer> {
  const entries = entriesOf(vm, project, token);
  const waiting = new Map<() => void, string>();

  function answer(request: IncomingMessage, response: ServerResponse): void {
    if (request.headers["metadata-flavor"] !== "Google") return void response.writeHead(403).end();
    const { pathname, searchParams: query } = new URL(request.url ?? "", "http://127.0.0.1");
    const path = pathname.slice(ROOT.length);
    if (!pathname.startsWith(ROOT) || !entries.has(path)) return void response.writeHead(404).end();
    const etag = (): string => fingerprint(entries.get(path) ?? "");
    const send = (): void => {
      waiting.delete(send);
      if (response.headersSent) return;
      response.writeHead(200, { "Metadata-Flavor": "Google", ETag: etag() }).end(entries.get(path));
    };
    if (query.get("wait_for_change") !== "true" || (query.get("last_etag") ?? etag()) !== etag()) return send();
    waiting.set(send, path);
    const timer = query.has("timeout_sec") ? setTimeout(send, Number(query.get("timeout_sec")) * 1000) : undefined;
    response.on("close", () => {
      clearTimeout(timer);
      waiting.delete(send);
    });
  }

  const server = createServer(answer);
  await once(server.listen(0, "127.0.0.1"), "listening");
  return {
    host: `127.0.0.1:${(server.address() as AddressInfo).port}`,
    givePreemptionNotice: () => {
      entries.set(PREEMPTED, "TRUE");
      for (const [send, path] of waiting) if (path === PREEMPTED) send();
    },
    close: () => server.close().closeAllConnections(),
  };
}
