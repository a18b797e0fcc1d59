/** Takes the place of Google's admin APIs. It keeps what it is sent, gives it back, and notes each request. */
import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import { text } from "node:stream/consumers";
import { checksumsOf } from "../../../emulator/storage/checksums.ts";
import { SINK_WRITER } from "../stand-ins/outputs.ts";

/** The provider's name for each API, and the version that it expects in the address. */
export const APIS = {
  artifact_registry: "v1/",
  cloud_run: "v1/",
  cloud_scheduler: "v1/",
  cloudfunctions2: "v2/",
  compute: "v1/",
  firestore: "v1/",
  iam: "v1/",
  iam_beta: "v1/",
  logging: "v2/",
  monitoring: "",
  pubsub: "v1/",
  resource_manager: "v1/",
  secret_manager: "v1/",
  service_usage: "v1/",
  storage: "v1/",
};
const PROJECT_NUMBER = "42";

/** `name` is the path after the API and its version. */
export interface Request {
  method: string;
  api: string;
  name: string;
  query: Record<string, string>;
  body;
  status?: number;
}

const kept = new Map();
const keep = (name: string, resource) => kept.set(name, resource).get(name);
const within = (folder: string) => [...kept].flatMap(([name, it]) => (name.startsWith(`${folder}/`) ? [it] : []));
const finished = (response) => ({ name: "projects/p/locations/l/operations/1", done: true, response });
const lastOf = (name: string) => `${name.split("/").at(-1)}`;

function policy({ method, api, name, body }: Request) {
  const key = `policy of ${api} ${name.replace(/:\w+$/, "")}`;
  if (method === "PUT" || name.endsWith(":setIamPolicy")) keep(key, body.policy ?? body);
  return { ...kept.get(key), etag: "BwA=" };
}

function serviceUsage({ method, name, body }: Request) {
  if (method === "GET") return { services: within("services") };
  for (const id of body.serviceIds ?? [lastOf(name).replace(":enable", "")])
    keep(`services/${id}`, { name: `projects/${PROJECT_NUMBER}/services/${id}`, state: "ENABLED" });
  return finished({});
}

function compute({ method, name, body }: Request) {
  const link = (to: string) => `https://www.googleapis.com/compute/v1/${to}`;
  const isGoogles = /^projects\/[^/]+(\/zones\/[^/]+)?$|\/(images|machineTypes)\//.test(name);
  if (isGoogles) return { name: lastOf(name), id: PROJECT_NUMBER, selfLink: link(name) };
  if (method === "GET") return kept.get(name);
  if (method === "PATCH") Object.assign(kept.get(name), body);
  if (name.endsWith("/addResourcePolicies")) Object.assign(kept.get(name.replace(/\/\w+$/, "")), body);
  const done = { name: "operation", status: "DONE" };
  if (method === "PATCH" || !body.name) return done;
  const path = `${name}/${body.name}`;
  const [id, selfLink] = [String(kept.size), link(path)];
  const zone = /.*\/zones\/[^/]+/.exec(selfLink)?.[0];
  const made = {
    ...structuredClone(body),
    id,
    selfLink,
    zone,
    status: name.endsWith("instances") ? "RUNNING" : "READY",
  };
  const { metadata, tags } = made.properties ?? made;
  for (const part of [metadata, tags]) if (part) part.fingerprint = "AA==";
  keep(`${name}/${id}`, keep(path, made));
  return { ...done, targetId: id, targetLink: selfLink };
}

function storage({ method, name, query, body }: Request) {
  if (method === "GET") return name.endsWith("anywhereCaches") ? {} : kept.get(name);
  if (name === "b")
    return keep(`b/${body.name}`, {
      ...body,
      id: body.name,
      projectNumber: PROJECT_NUMBER,
      location: body.location.toUpperCase(),
    });
  const { content, ...object } = body;
  return keep(`${name}/${query.name}`, { ...object, name: query.name, ...checksumsOf(content), generation: "1" });
}

/** The APIs that follow Google's usual design. */
function standard({ method, api, name, query, body }: Request) {
  const save = (path: string, fields = {}) => keep(`${api} ${path}`, { ...body, name: path, ...fields });
  const add = (id: string, fields = {}) => save(`${name}/${id}`, fields);
  if (method === "GET") return kept.get(`${api} ${name.replace(/:access$/, "")}`);
  if (method === "PUT") return save(name);
  if (method === "PATCH") return finished(save(name, body.ttlConfig && { ttlConfig: { state: "ACTIVE" } }));
  if (name.endsWith(":addVersion")) return save(name.replace(":addVersion", "/versions/1"), { state: "ENABLED" });
  if (/:(enable|resume)$/.test(name)) return {};
  switch (lastOf(name)) {
    case "roles":
      return add(body.roleId, body.role);
    case "serviceAccounts": {
      const projectId = name.split("/")[1];
      const email = `${body.accountId}@${projectId}.iam.gserviceaccount.com`;
      return add(email, { ...body.serviceAccount, email, projectId, uniqueId: "1" });
    }
    case "secrets":
      return add(`${query.secretId}`);
    case "sinks":
      return add(body.name, { name: body.name, writerIdentity: SINK_WRITER });
    case "metrics":
      return add(body.name, { name: body.name });
    case "jobs":
      return add(lastOf(body.name), { state: "ENABLED" });
    case "alertPolicies":
      return add(String(kept.size));
    case "functions": {
      const serviceConfig = { ...body.serviceConfig, uri: `https://${query.functionId}.run.invalid` };
      return finished(add(`${query.functionId}`, { serviceConfig }));
    }
    default:
      return finished(add(`${query.databaseId ?? query.repository_id}`));
  }
}

function answer(request: Request) {
  const { api, name } = request;
  if (/:[gs]etIamPolicy$|\/iam$/.test(name)) return policy(request);
  if (api === "resource_manager")
    return { projectId: lastOf(name), projectNumber: PROJECT_NUMBER, lifecycleState: "ACTIVE" };
  return ({ service_usage: serviceUsage, compute, storage }[api] ?? standard)(request);
}

/** An upload has the object's fields in its first part, and `content` in its second. */
function bodyOf(raw: string, contentType = "") {
  const boundary = /boundary=(.*)/.exec(contentType)?.[1];
  // The provider sends a template's `nodeAffinities` as [null], and crashes if it gets that back.
  if (!boundary)
    return JSON.parse(raw || "{}", (_, it) => (Array.isArray(it) ? it.filter((each) => each !== null) : it));
  const [, fields, content] = raw.split(`--${boundary}`).map((part) => part.slice(part.indexOf("\r\n\r\n") + 4, -2));
  return { ...JSON.parse(`${fields}`), content };
}

/** It is also the provider's proxy, so that a request for any other address is noted as a `CONNECT`, and refused. */
export async function startRecorder(port: number): Promise<Request[]> {
  const requests: Request[] = [];
  async function serve(incoming: IncomingMessage, response: ServerResponse) {
    const url = new URL(`${incoming.url}`, "http://recorder");
    const [, api = "", name = ""] =
      /^(?:\/upload)?\/(\w+)(?:\/v\d)*\/(.*)/.exec(decodeURIComponent(url.pathname)) ?? [];
    const body = bodyOf(await text(incoming), incoming.headers["content-type"]);
    const request = {
      method: `${incoming.method}`,
      api: api.replace("_beta", ""),
      name,
      query: Object.fromEntries(url.searchParams),
      body,
    };
    const found = answer(request);
    const status = found ? 200 : 404;
    requests.push({ ...request, status });
    response.writeHead(status, { "content-type": "application/json" });
    response.end(JSON.stringify(found ?? { error: { code: status, message: `The recorder has no ${name}.` } }));
  }
  const server = createServer((incoming, response) => void serve(incoming, response));
  server.on("connect", ({ url }, socket) => {
    requests.push({ method: "CONNECT", api: "", name: `${url}`, query: {}, body: {} });
    socket.end("HTTP/1.1 403 Forbidden\r\n\r\n");
  });
  await once(server.listen(port, "127.0.0.1").unref(), "listening");
  return requests;
}
