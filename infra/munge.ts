import { randomBytes } from "node:crypto";
import * as gcp from "@pulumi/gcp";
import * as pulumi from "@pulumi/pulumi";
import { InputError } from "../shared/core/failure.ts";
import { mungeSecretName } from "../shared/core/identities.ts";
import type { Scope } from "./scope.ts";
import type { Site } from "./site.ts";

/** What munged takes. */
const KEY_BYTES = { least: 32, most: 1024 };

/** `munge_secret` as `projects/P/secrets/NAME`, and its version. */
export function mungeSecretOf({ config, project }: Site): { path: string; version: string } | undefined {
  if (config.munge_secret === undefined) return undefined;
  const [name = "", version = "latest"] = config.munge_secret.split("/versions/");
  return { path: name.includes("/") ? name : `projects/${project}/secrets/${name}`, version };
}

/** A secret of any other name is the site's, and only access to it is granted. */
function ownsSecret(site: Site): boolean {
  return mungeSecretOf(site)?.path === `projects/${site.project}/secrets/${mungeSecretName(site.cluster)}`;
}

export function checkMungeKey(site: Site, isGiven: boolean): void {
  const name = mungeSecretName(site.cluster);
  if (isGiven && !ownsSecret(site))
    throw new InputError(`The setting mungeKey would not be used. Write \`munge_secret: ${name}\`, or remove it.`);
  if (!isGiven && ownsSecret(site) && site.config.controller === undefined) {
    const cure = "base64 -w0 /etc/munge/munge.key | pulumi config set --secret mungeKey";
    throw new InputError(`The secret ${name} must hold your controller's munge key. Run: ${cure}`);
  }
}

/** `given` is in base64. Without it, a key is made. */
export function addMungeKey(scope: Scope, given: pulumi.Input<string> | undefined): void {
  if (!ownsSecret(scope.site)) return;
  const { project, cluster, region } = scope.site;
  const secret = scope.add(gcp.secretmanager.Secret, "munge-secret", {
    project,
    secretId: mungeSecretName(cluster),
    replication: { userManaged: { replicas: [{ location: region }] } },
  });
  const key = pulumi.secret(given ?? randomBytes(KEY_BYTES.most).toString("base64")).apply(checked);
  scope.add(
    gcp.secretmanager.SecretVersion,
    "munge-key",
    { secret: secret.id, secretData: key, isSecretDataBase64: true },
    // Each run makes another key, and only the first may count.
    { ignoreChanges: given === undefined ? ["secretData"] : [] },
  );
}

function checked(text: string): string {
  const base64 = text.replaceAll(/\s/g, "");
  const key = Buffer.from(base64, "base64");
  if (key.toString("base64") === base64 && key.length >= KEY_BYTES.least && key.length <= KEY_BYTES.most) return base64;
  throw new pulumi.RunError(
    `The setting mungeKey is no munge key. Give ${KEY_BYTES.least} to ${KEY_BYTES.most} bytes in base64.`,
  );
}
