/**
 * A program: serves every function with the Functions Framework, each on a loopback port, and tells its parent which.
 * Its argument has the port of each function, by name; one that is left out gets any free port. A second argument
 * names the only function to serve. Requests are shared among instances by the limits that the stack deploys.
 */
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer, type Server } from "node:http";
import type { AddressInfo } from "node:net";
import { finished } from "node:stream";
import { pathToFileURL } from "node:url";
import { getTestServer } from "@google-cloud/functions-framework/testing";
import pLimit from "p-limit";
import { ownFile } from "../../shared/adapters/own-files.ts";
import { FUNCTIONS } from "../../shared/core/deployment/resources.ts";
import { FunctionInstances } from "../function-instances.ts";
import { tokenOf } from "./shell-env.ts";

/** Each load replaces the process's environment for a moment. */
const inTurn = pLimit(1);

/**
 * A function keeps the environment that it was loaded with, so loading it anew gives an instance with an identity and
 * caches of its own. The server is the one that the framework's own command would start, which cannot be told to listen
 * on loopback only.
 */
async function loadAs(name: string): Promise<Server> {
  const { env } = process;
  process.env = { ...env, SLURMBURST_ACCESS_TOKEN: tokenOf(name, env), FUNCTION_TARGET: process.argv[3] };
  await import(`${pathToFileURL(ownFile("functions/index.ts")).href}?instance=${randomUUID()}`);
  process.env = env;
  return getTestServer(name);
}

async function frontOf(name: string): Promise<Server> {
  const ready = [await loadAs(name)];
  const instances = new FunctionInstances(async () => ready.pop() ?? inTurn(loadAs, name));
  return createServer((request, response) =>
    instances.admit(({ instance, leave }) => {
      finished(response, leave);
      void instance.then((server) => server.emit("request", request, response));
    }),
  );
}

const ports = JSON.parse(process.argv[2] ?? "{}") as Record<string, number>;
for (const { name } of FUNCTIONS) {
  if ((process.argv[3] ?? name) !== name) continue;
  const server = (await frontOf(name)).listen(ports[name] ?? 0, "127.0.0.1");
  await once(server, "listening");
  ports[name] = (server.address() as AddressInfo).port;
}
process.send?.(ports);
