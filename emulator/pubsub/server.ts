import { once } from "node:events";
import { type AddressInfo, createServer, type Socket } from "node:net";
import { ServerCredentials } from "@grpc/grpc-js";
import type { WireServer } from "../timeline.ts";
import { grpcApi } from "./grpc-api.ts";
import type { PubSubModel } from "./model.ts";
import { restApi } from "./rest-api.ts";

/** How an HTTP/2 connection begins, and no HTTP/1 method does. */
const HTTP2_OPENING = "PRI";

/** Serves gRPC and REST on one port, as Google's emulator does, so that one endpoint setting covers both. */
export async function servePubSub(model: PubSubModel, port: number = 0): Promise<WireServer> {
  const grpc = grpcApi(model);
  const injector = grpc.createConnectionInjector(ServerCredentials.createInsecure());
  const rest = restApi(model);
  const sockets = new Set<Socket>();

  const route = (socket: Socket): void => {
    const opening = socket.read(HTTP2_OPENING.length) as Buffer | null;
    if (opening === null) {
      socket.once("readable", () => route(socket));
      return;
    }
    socket.unshift(opening);
    if (opening.toString() === HTTP2_OPENING) injector.injectConnection(socket);
    else rest.emit("connection", socket);
  };
  const listener = createServer({ noDelay: true }, (socket) => {
    sockets.add(socket);
    socket.on("close", () => sockets.delete(socket)).on("error", () => socket.destroy());
    route(socket);
  });
  await once(listener.listen(port, "127.0.0.1"), "listening");

  return {
    url: `http://127.0.0.1:${(listener.address() as AddressInfo).port}`,
    async close() {
      const closed = new Promise((resolve) => listener.close(resolve));
      grpc.forceShutdown();
      for (const socket of sockets) socket.destroy();
      await closed;
    },
  };
}
