import * as gcp from "@pulumi/gcp";
import type * as pulumi from "@pulumi/pulumi";
import { databaseName, type Topic, topicName } from "../shared/core/deployment/resources.ts";
import {
  accountEmail,
  accountId,
  BUILDER,
  GRANTS,
  identitiesOf,
  type IdentityName,
  INVOKER,
  projectGrantsOf,
} from "../shared/core/deployment/identities.ts";
import { KEY_KINDS, keySecretOf, passwordSecretOf } from "./keys.ts";
import type { Scope } from "./scope.ts";

/** In Cloud Storage, replacing an object needs the permission to delete it. */
const OBJECT_PERMISSIONS = {
  reads: ["storage.objects.get"],
  creates: ["storage.objects.create"],
  writes: ["storage.objects.create", "storage.objects.delete"],
  lists: ["storage.objects.list"],
};
type ObjectRoles = Record<keyof typeof OBJECT_PERMISSIONS, pulumi.Output<string>>;

/**
 * The provider can undelete a custom role for 7 days. After that its id is unusable for a month. So a role's id holds
 * the week in which it is made: such an id is either new, or was deleted less than 7 days ago.
 */
const ROLE_UNDELETE_MS = 7 * 86_400_000;

/** An IAM member that gets an identity's grants. `label` begins the names of its Pulumi resources. */
interface Holder {
  label: string;
  member: string;
}

export function addAccounts(scope: Scope): void {
  const { project, cluster } = scope.site;
  for (const identity of [...identitiesOf(scope.site.config), INVOKER, BUILDER] as const) {
    scope.add(gcp.serviceaccount.Account, `account-${identity}`, {
      project,
      accountId: accountId(cluster, identity),
      displayName: `slurmburst ${cluster}: ${identity}`,
    });
  }
}

/**
 * Grants all of GRANTS except `pulls`, which `grantPulls` does. Each grant adds one member to a policy, so other
 * clusters' grants stay.
 */
export function addGrants(scope: Scope): void {
  const { project, cluster } = scope.site;
  const roleFor = (verb: keyof ObjectRoles) => addRole(scope, `${verb}-objects`, OBJECT_PERMISSIONS[verb]);
  const objectRoles = {
    reads: roleFor("reads"),
    creates: roleFor("creates"),
    writes: roleFor("writes"),
    lists: roleFor("lists"),
  };
  for (const identity of identitiesOf(scope.site.config)) {
    const grants = GRANTS[identity];
    grantInProject(scope, identity);
    for (const holder of holdersOf(scope, identity)) {
      const { label, member } = holder;
      grantObjects(scope, identity, holder, objectRoles);
      for (const topic of grants.publishes) {
        const args = { project, topic: topicName(cluster, topic), role: "roles/pubsub.publisher", member };
        scope.add(gcp.pubsub.TopicIAMMember, `${label}-publishes-${topic}`, args);
      }
      for (const email of grants.actsAsNodes
        ? new Set([...nodeAccounts(scope), ...scope.options.templateAccounts])
        : []) {
        const args = { serviceAccountId: accountPath(project, email), role: "roles/iam.serviceAccountUser", member };
        scope.add(gcp.serviceaccount.IAMMember, `${label}-acts-as-${email}`, args);
      }
      if (grants.readsMungeKey) grantKeys(scope, holder);
    }
  }
}

/** Only the stack's own controller runs slurmdbd, so no stand-in and no node may read this. */
export function grantPassword(scope: Scope): void {
  const { site } = scope;
  const secret = passwordSecretOf(site);
  if (secret === undefined) return;
  scope.add(gcp.secretmanager.SecretIamMember, "controller-reads-database-password", {
    secretId: secret.path,
    role: "roles/secretmanager.secretAccessor",
    member: `serviceAccount:${accountEmail(site.project, site.cluster, "controller")}`,
  });
}

export function grantPulls(scope: Scope, topic: Topic, subscription: gcp.pubsub.Subscription): void {
  const pullers = identitiesOf(scope.site.config).filter((identity) => GRANTS[identity].pulls.includes(topic));
  for (const { label, member } of pullers.flatMap((identity) => holdersOf(scope, identity))) {
    scope.add(gcp.pubsub.SubscriptionIAMMember, `${label}-pulls-${topic}`, {
      project: scope.site.project,
      subscription: subscription.name,
      role: "roles/pubsub.subscriber",
      member,
    });
  }
}

function grantKeys(scope: Scope, { label, member }: Holder): void {
  for (const kind of KEY_KINDS) {
    const secret = keySecretOf(scope.site, kind);
    if (secret === undefined) continue;
    const args = { secretId: secret.path, role: "roles/secretmanager.secretAccessor", member };
    scope.add(gcp.secretmanager.SecretIamMember, `${label}-reads-${kind}-key`, args);
  }
}

function grantInProject(scope: Scope, identity: IdentityName): void {
  const { project, cluster } = scope.site;
  const expression = `resource.name == "projects/${project}/databases/${databaseName(cluster)}"`;
  const conditions = { project: undefined, database: { title: "own database", expression } };
  for (const part of ["project", "database"] as const) {
    const permissions = part === "project" ? projectGrantsOf(identity, scope.site.config) : GRANTS[identity].database;
    if (permissions.length === 0) continue;
    const role = addRole(scope, `${identity}-${part}`, permissions);
    for (const { label, member } of holdersOf(scope, identity)) {
      scope.add(gcp.projects.IAMMember, `${label}-${part}`, { project, role, member, condition: conditions[part] });
    }
  }
}

function grantObjects(scope: Scope, identity: IdentityName, { label, member }: Holder, roles: ObjectRoles): void {
  const { bucket, prefix } = scope.site;
  const { objects } = GRANTS[identity];
  for (const verb of ["reads", "creates", "writes"] as const) {
    if (objects[verb].length === 0) continue;
    const starts = objects[verb].map((start) =>
      JSON.stringify(`projects/_/buckets/${bucket}/objects/${prefix}${start}`),
    );
    const expression = starts.map((start) => `resource.name.startsWith(${start})`).join(" || ");
    const condition = { title: `${verb} own objects`, expression };
    scope.add(gcp.storage.BucketIAMMember, `${label}-${verb}-objects`, {
      bucket,
      role: roles[verb],
      member,
      condition,
    });
  }
  // Listing is a permission on the bucket, so no condition can limit it to a prefix.
  if (objects.lists)
    scope.add(gcp.storage.BucketIAMMember, `${label}-lists-objects`, { bucket, role: roles.lists, member });
}

function addRole(scope: Scope, name: string, permissions: readonly string[]): pulumi.Output<string> {
  const { project, cluster } = scope.site;
  const week = Math.floor(Date.now() / ROLE_UNDELETE_MS);
  const args = {
    project,
    // A cluster's name has no dot, so no two clusters share an id.
    roleId: `slurmburst.${cluster}.${name}.${week}`.replaceAll("-", "_"),
    title: `slurmburst ${cluster}: ${name}`,
    permissions: [...new Set(permissions)].sort(),
  };
  // An existing role keeps its id, although the week in `roleId` moves on.
  return scope.add(gcp.projects.IAMCustomRole, `role-${name}`, args, { ignoreChanges: ["roleId"] }).name;
}

/** The identity's own account, and whatever stands in for it: a site's controller, or a nodeset's own account. */
function holdersOf(scope: Scope, identity: IdentityName): Holder[] {
  const own = `serviceAccount:${accountEmail(scope.site.project, scope.site.cluster, identity)}`;
  const others: Partial<Record<IdentityName, string[]>> = {
    controller: scope.options.controllerMembers,
    node: nodeAccounts(scope).map((email) => `serviceAccount:${email}`),
  };
  const members = [...new Set([own, ...(others[identity] ?? [])])];
  return members.map((member) => ({ label: member === own ? identity : `${identity}-${member}`, member }));
}

function nodeAccounts({ site: { project, cluster, config } }: Scope): string[] {
  const named = Object.values(config.nodeset).flatMap(({ service_account: account }) => account?.email ?? []);
  return [accountEmail(project, cluster, "node"), ...named];
}

function accountPath(project: string, email: string): string {
  const home = /@([^.]+)\.iam\.gserviceaccount\.com$/.exec(email)?.[1] ?? project;
  return `projects/${home}/serviceAccounts/${email}`;
}
