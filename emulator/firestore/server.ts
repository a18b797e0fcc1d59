import { readFileSync } from "node:fs";
import { promisify } from "node:util";
import * as grpc from "@grpc/grpc-js";
import { fromJSON } from "@grpc/proto-loader";
import type { INamespace } from "protobufjs";
import { messageOf } from "../../shared/core/machines/failure.ts";
import { bearerToken } from "../http.ts";
import type { WireServer } from "../timeline.ts";
import { firestoreCalls } from "./calls.ts";
import type { FirestoreModel } from "./model.ts";
import { FirestoreError } from "./rules.ts";

export interface FirestoreServerOptions {
  /** The only database id that exists. Left out: every id names the model. */
  database?: string;
  /** Left out: a free one. */
  port?: number;
}

/** The service as the client package's own protos describe it. */
export function firestoreService(): grpc.ServiceDefinition {
  const protos = new URL("build/protos/v1.json", import.meta.resolve("@google-cloud/firestore/package.json"));
  const definitions = fromJSON(JSON.parse(readFileSync(protos, "utf8")) as INamespace, { longs: Number });
  return definitions["google.firestore.v1.Firestore"] as grpc.ServiceDefinition;
}

export async function serveFirestore(model: FirestoreModel, options: FirestoreServerOptions = {}): Promise<WireServer> {
  const service = firestoreService();
  const calls = firestoreCalls(model, options.database);

  async function answer(method: string, call: { request: unknown; metadata: grpc.Metadata }): Promise<object[]> {
    const token = bearerToken(String(call.metadata.get("authorization")[0]));
    if (token === undefined) throw new FirestoreError("UNAUTHENTICATED", "The request has no bearer token.");
    model.callers.add(token);
    const implementation = calls[method];
    if (implementation === undefined) throw new FirestoreError("UNIMPLEMENTED", `${method}: not implemented`);
    return implementation(call.request, token);
  }

  const unary =
    (method: string): grpc.handleUnaryCall<unknown, object> =>
    (call, reply) =>
      void answer(method, call).then(
        ([message]) => reply(null, message),
        (error: unknown) => reply(wireStatus(error)),
      );
  const streaming =
    (method: string): grpc.handleServerStreamingCall<unknown, object> =>
    (call) =>
      void answer(method, call).then(
        (messages) => {
          for (const message of messages) call.write(message);
          call.end();
        },
        (error: unknown) => call.emit("error", wireStatus(error)),
      );

  // gRPC's own 4 MB limit is lifted, so that the model can refuse an oversized request in Firestore's words.
  const server = new grpc.Server({ "grpc.max_receive_message_length": -1 });
  const handlers = Object.entries(service).map(([method, { responseStream }]) => {
    return [method, responseStream ? streaming(method) : unary(method)] as const;
  });
  server.addService(service, Object.fromEntries(handlers));
  const bind = promisify(server.bindAsync.bind(server));
  const port = await bind(`127.0.0.1:${options.port ?? 0}`, grpc.ServerCredentials.createInsecure());
  return { url: `http://127.0.0.1:${port}`, close: async () => server.forceShutdown() };
}

function wireStatus(error: unknown): Partial<grpc.StatusObject> {
  return { code: grpc.status[error instanceof FirestoreError ? error.code : "INTERNAL"], details: messageOf(error) };
}
