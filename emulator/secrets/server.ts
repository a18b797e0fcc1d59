import { once } from "node:events";
import { createServer, type IncomingMessage } from "node:http";
import type { AddressInfo } from "node:net";
import type { WireServer } from "../timeline.ts";

const ACCESS = /^\/v1\/(projects\/[^/]+\/secrets\/[^/]+)\/versions\/(?:latest|1):access$/;

type Reply = [status: number, body: object];

function refusal(code: number, status: string, message: string): Reply {
  return [code, { error: { code, status, message } }];
}

function answer(
  secrets: ReadonlyMap<string, Buffer>,
  readers: string[],
  { method, url = "", headers }: IncomingMessage,
): Reply {
  const token = /^Bearer (.+)$/.exec(headers.authorization ?? "")?.[1];
  if (token === undefined) return refusal(401, "UNAUTHENTICATED", "The request has no bearer token.");
  const name = ACCESS.exec(url)?.[1];
  if (method !== "GET" || name === undefined) return refusal(501, "UNIMPLEMENTED", `${method} ${url}: not implemented`);
  if (!readers.includes(token)) return refusal(403, "PERMISSION_DENIED", "secretmanager.versions.access is denied.");
  const data = secrets.get(name)?.toString("base64");
  if (data === undefined) return refusal(404, "NOT_FOUND", `Secret [${name}] not found.`);
  return [200, { name: `${name}/versions/1`, payload: { data } }];
}

/** Secret Manager's `versions.access`, for one version each of `projects/P/secrets/NAME`. `readers` are bearer tokens. */
export async function serveSecrets(secrets: ReadonlyMap<string, Buffer>, readers: string[]): Promise<WireServer> {
  const server = createServer((request, response) => {
    const [status, body] = answer(secrets, readers, request);
    response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(body, null, 2));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    close: () => new Promise((resolve) => server.close(() => resolve()).closeAllConnections()),
  };
}
