/** What the servers of Google's JSON APIs have in common. */
import type { ServerResponse } from "node:http";

const HTTP_STATUSES: Record<string, number> = {
  INVALID_ARGUMENT: 400,
  FAILED_PRECONDITION: 400,
  UNAUTHENTICATED: 401,
  PERMISSION_DENIED: 403,
  NOT_FOUND: 404,
  ALREADY_EXISTS: 409,
  ABORTED: 409,
  RESOURCE_EXHAUSTED: 429,
  UNIMPLEMENTED: 501,
  UNAVAILABLE: 503,
};

export type JsonReply = [status: number, body: unknown];

/** `status` is the name of a gRPC status. */
export function refusal(status: string, message: string | undefined): JsonReply {
  const code = HTTP_STATUSES[status] ?? 500;
  return [code, { error: { code, message, status } }];
}

export function sendJson(response: ServerResponse, [status, body]: JsonReply, indent = 0): void {
  response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(body, null, indent));
}

export function bearerToken(authorization: string | undefined): string | undefined {
  return /^Bearer (.+)$/.exec(authorization ?? "")?.[1];
}
