import { createServer, type IncomingMessage, type Server, type ServerResponse } from "node:http";
import { json } from "node:stream/consumers";
import { messageOf } from "../../shared/core/failure.ts";
import { notImplemented, publish } from "./calls.ts";
import { PubSubError, type Status } from "./message.ts";
import type { PubSubModel } from "./model.ts";
import { checkJson, PROTOS } from "./protos.ts";

const HTTP_STATUSES: Record<Status | "INTERNAL", number> = {
  INVALID_ARGUMENT: 400,
  FAILED_PRECONDITION: 400,
  UNAUTHENTICATED: 401,
  PERMISSION_DENIED: 403,
  NOT_FOUND: 404,
  ALREADY_EXISTS: 409,
  INTERNAL: 500,
  UNIMPLEMENTED: 501,
  UNAVAILABLE: 503,
};

/** The REST form of `Publish`, not yet bound to a port. */
export function restApi(model: PubSubModel): Server {
  return createServer((request, response) => {
    answer(model, request).then(
      (body) => send(response, 200, body),
      (error: unknown) => {
        const { status, detail } =
          error instanceof PubSubError ? error : { status: "INTERNAL" as const, detail: messageOf(error) };
        const code = HTTP_STATUSES[status];
        send(response, code, { error: { code, message: detail, status } });
      },
    );
  });
}

async function answer(model: PubSubModel, request: IncomingMessage): Promise<object> {
  const topic = /^\/v1\/(projects\/[^/]+\/topics\/[^/]+):publish$/.exec(request.url ?? "")?.[1];
  if (request.method !== "POST" || topic === undefined) throw notImplemented(`${request.method} ${request.url}`);
  const body = await json(request).catch((error: unknown) => {
    throw new PubSubError("INVALID_ARGUMENT", `Invalid JSON payload received: ${messageOf(error)}`);
  });
  const fields = checkJson(PROTOS.lookupType("google.pubsub.v1.PublishRequest"), body);
  return publish(model, { ...fields, topic }, { authorization: request.headers.authorization });
}

function send(response: ServerResponse, status: number, body: object): void {
  response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(body));
}
