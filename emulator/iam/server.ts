import { createServer, type IncomingMessage } from "node:http";
import { json } from "node:stream/consumers";
import { z } from "zod";
import { messageOf } from "../../shared/core/failure.ts";
import { accountEmail, GRANTS, IDENTITY_NAMES } from "../../shared/core/identities.ts";
import { listenOnLoopback } from "../listen.ts";
import type { WireServer } from "../timeline.ts";
import { BAD_CREDENTIALS, type Iam } from "./model.ts";

type Reply = [status: number, body: object];

const testSchema = z.strictObject({ permissions: z.array(z.string()) });

/** Resource Manager's `projects.getIamPolicy` and `projects.testIamPermissions`, and IAM's `roles.get`, on one port. */
export async function serveIam(iam: Iam, port = 0): Promise<WireServer> {
  const server = createServer((request, response) => {
    void answer(iam, request)
      .catch((error: unknown) => refusal(400, "INVALID_ARGUMENT", messageOf(error)))
      .then(([status, body]) =>
        response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(body)),
      );
  });
  return listenOnLoopback(server, port);
}

async function answer(iam: Iam, request: IncomingMessage): Promise<Reply> {
  const holder = iam.holderOf(/^Bearer (.+)$/.exec(request.headers.authorization ?? "")?.[1]);
  if (holder === undefined) return refusal(401, "UNAUTHENTICATED", BAD_CREDENTIALS);
  const { project, cluster } = iam.deployment;
  const resource = `projects/${project}`;
  const call = `${request.method} ${request.url}`;
  if (call === `POST /v1/${resource}:testIamPermissions`) {
    const permissions = testSchema
      .parse(await json(request))
      .permissions.filter((name) => iam.holds(holder, name, resource));
    return [200, permissions.length > 0 ? { permissions } : {}];
  }
  const roles = IDENTITY_NAMES.filter((identity) => GRANTS[identity].project.length > 0).map((identity) => ({
    name: `${resource}/roles/slurmburst_${identity}`,
    members: [`serviceAccount:${accountEmail(project, cluster, identity)}`],
    includedPermissions: GRANTS[identity].project.filter((name) => iam.holds(identity, name, resource)),
  }));
  const role = roles.find(({ name }) => call === `GET /v1/${name}`);
  if (!role && call !== `POST /v1/${resource}:getIamPolicy`)
    return refusal(501, "UNIMPLEMENTED", `${call}: not implemented`);
  if (!iam.holds(holder, role ? "iam.roles.get" : "resourcemanager.projects.getIamPolicy", resource)) {
    return refusal(403, "PERMISSION_DENIED", "The caller does not have permission");
  }
  if (role) return [200, { name: role.name, includedPermissions: role.includedPermissions }];
  return [200, { version: 1, bindings: roles.map(({ name, members }) => ({ role: name, members })) }];
}

function refusal(code: number, status: string, message: string): Reply {
  return [code, { error: { code, message, status } }];
}
