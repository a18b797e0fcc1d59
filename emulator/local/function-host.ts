/**
 * A program: serves every function with the Functions Framework, each on a loopback port, and tells its parent which.
 * Its argument is that answer from an earlier run, to get the same ports again.
 */
import { once } from "node:events";
import type { AddressInfo } from "node:net";
import { getTestServer } from "@google-cloud/functions-framework/testing";
import "../../functions/index.ts";
import { FUNCTIONS } from "../../shared/core/deployment.ts";

// The framework's own command cannot be told to listen on loopback only; this is the server that it would start.
const ports = JSON.parse(process.argv[2] ?? "{}") as Record<string, number>;
for (const { name } of FUNCTIONS) {
  const server = getTestServer(name).listen(ports[name] ?? 0, "127.0.0.1");
  await once(server, "listening");
  ports[name] = (server.address() as AddressInfo).port;
}
process.send?.(ports);
