import { randomBytes } from "node:crypto";
import * as gcp from "@pulumi/gcp";
import * as pulumi from "@pulumi/pulumi";
import { settingsOf } from "../shared/core/config/controller.ts";
import { InputError } from "../shared/core/machines/failure.ts";
import { mungeSecretName, slurmKeySecretName } from "../shared/core/deployment/identities.ts";
import type { Scope } from "./scope.ts";
import type { Site } from "./site.ts";

/** The keys with which Slurm's daemons know each other: that of `auth/munge` and that of `auth/slurm`. */
export const KEY_KINDS = ["munge", "slurm"] as const;
export type KeyKind = (typeof KEY_KINDS)[number];

/** In base64. Where the stack makes the controller, it also makes a key that is not given. */
export interface GivenKeys {
  mungeKey?: pulumi.Input<string>;
  slurmKey?: pulumi.Input<string>;
}

export interface Secret {
  path: string;
  version: string;
}

const KEYS = {
  munge: {
    setting: "mungeKey",
    configKey: "munge_secret",
    secretName: mungeSecretName,
    file: "/etc/munge/munge.key",
    // The sizes that munged accepts.
    bytes: { least: 32, most: 1024 },
  },
  slurm: {
    setting: "slurmKey",
    configKey: "slurm_key_secret",
    secretName: slurmKeySecretName,
    file: "/etc/slurm/slurm.key",
    // Slurm takes any slurm.key that is not empty, and Secret Manager holds 64 KiB.
    bytes: { least: 1, most: 65_536 },
  },
} as const;

/** The largest key that munged accepts, and the size that Slurm's manual gives for slurm.key. */
const NEW_KEY_BYTES = 1024;

/** `munge_secret` or `slurm_key_secret` as `projects/P/secrets/NAME`, and its version. */
export function keySecretOf({ config, project }: Site, kind: KeyKind): Secret | undefined {
  return secretOf(project, config[KEYS[kind].configKey]);
}

/** The secret with the password of the site's accounting database. */
export function passwordSecretOf({ config, project }: Site): Secret | undefined {
  return secretOf(project, settingsOf(config.controller?.accounting)?.database?.password_secret);
}

function secretOf(project: string, written: string | undefined): Secret | undefined {
  if (written === undefined) return undefined;
  const [name = "", version = "latest"] = written.split("/versions/");
  return { path: name.includes("/") ? name : `projects/${project}/secrets/${name}`, version };
}

/** Whether the stack makes this secret. One of any other name is the site's, and the stack only grants access to it. */
function ownsSecret(site: Site, kind: KeyKind): boolean {
  return keySecretOf(site, kind)?.path === `projects/${site.project}/secrets/${KEYS[kind].secretName(site.cluster)}`;
}

export function checkKeys(site: Site, given: GivenKeys): void {
  for (const kind of KEY_KINDS) {
    const { setting, configKey, secretName, file } = KEYS[kind];
    const name = secretName(site.cluster);
    const isGiven = given[setting] !== undefined;
    if (isGiven && !ownsSecret(site, kind)) {
      const lines = `${kind === "slurm" ? "`enable_slurm_auth: true` and " : ""}\`${configKey}: ${name}\``;
      throw new InputError(`The setting ${setting} would not be used. Write ${lines}, or remove it.`);
    }
    if (!isGiven && ownsSecret(site, kind) && site.config.controller === undefined) {
      const cure = `base64 -w0 ${file} | pulumi config set --secret ${setting}`;
      throw new InputError(`The secret ${name} must hold your controller's ${kind} key. Run: ${cure}`);
    }
  }
}

export function addKeys(scope: Scope, given: GivenKeys): void {
  for (const kind of KEY_KINDS) if (ownsSecret(scope.site, kind)) addKey(scope, kind, given[KEYS[kind].setting]);
}

function addKey(scope: Scope, kind: KeyKind, given: pulumi.Input<string> | undefined): void {
  const { project, cluster, region } = scope.site;
  const secret = scope.add(gcp.secretmanager.Secret, `${kind}-secret`, {
    project,
    secretId: KEYS[kind].secretName(cluster),
    replication: { userManaged: { replicas: [{ location: region }] } },
  });
  const key = pulumi.secret(given ?? randomBytes(NEW_KEY_BYTES).toString("base64"));
  scope.add(
    gcp.secretmanager.SecretVersion,
    `${kind}-key`,
    { secret: secret.id, secretData: key.apply((text) => checked(kind, text)), isSecretDataBase64: true },
    // Each run of this program makes a new random key, but the stored one must stay.
    { ignoreChanges: given === undefined ? ["secretData"] : [] },
  );
}

function checked(kind: KeyKind, text: string): string {
  const { setting, bytes } = KEYS[kind];
  const base64 = text.replaceAll(/\s/g, "");
  const key = Buffer.from(base64, "base64");
  if (key.toString("base64") === base64 && key.length >= bytes.least && key.length <= bytes.most) return base64;
  throw new pulumi.RunError(
    `The setting ${setting} is no ${kind} key. Give ${bytes.least} to ${bytes.most} bytes in base64.`,
  );
}
